package fleet

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet/desired"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// revokedKept is how long a revoked device stays in the inventory. After that its agent is told that it is unknown.
const revokedKept = 90 * 24 * time.Hour

// tables is all that the fleet stores. A device's records are keyed by its id.
type tables struct {
	enrolments *records.Cache[enrolment]
	claims     *records.Cache[claim]
	reports    *records.Cache[report]
	loads      *records.Cache[gatewayLoad]
	history    *records.Cache[desired.History]
	// names maps the folded name of each device that is not revoked to its id, and so keeps names unique.
	names       *records.Table[string]
	credentials *records.Table[credentials]
	applicants  *records.Table[applicant]
	joinTokens  *records.Table[joinToken]
	guesses     *records.Table[guesses]
	secrets     *records.Table[[]byte]
	// revocations says when each key was revoked, and outlasts its enrolment.
	revocations *records.Table[time.Time]
}

func openTables(ctx context.Context, db *records.DB) (tables, error) {
	t := tables{
		names:       records.NewTable[string](db, "device_name"),
		credentials: records.NewTable[credentials](db, "device_credentials"),
		applicants:  records.NewTable[applicant](db, "device_applicant"),
		joinTokens:  records.NewTable[joinToken](db, "join_token"),
		guesses:     records.NewTable[guesses](db, "device_code_guesses"),
		secrets:     records.NewTable[[]byte](db, "fleet_secret"),
		revocations: records.NewTable[time.Time](db, "device_revocation"),
	}
	var errs [5]error
	t.enrolments, errs[0] = records.NewCache[enrolment](ctx, db, "device")
	t.claims, errs[1] = records.NewCache[claim](ctx, db, "device_claim")
	t.reports, errs[2] = records.NewCache[report](ctx, db, "device_report")
	t.loads, errs[3] = records.NewCache[gatewayLoad](ctx, db, "gateway_load")
	t.history, errs[4] = records.NewCache[desired.History](ctx, db, "recipe_history")
	return t, errors.Join(errs[:]...)
}

// Grant says whose a device is: a user's, some pools', or both.
type Grant struct {
	Owner string   `json:"owner,omitzero"`
	Pools []string `json:"pools,omitempty"`
}

// enrolment is a device's identity, and what people have decided about it.
type enrolment struct {
	edgeproto.Profile
	Grant
	PublicKey ed25519.PublicKey `json:"public_key"`
	Enrolled  time.Time         `json:"enrolled"`
	Default   bool              `json:"default,omitzero"`
	Version   int64             `json:"version"`
	Revoked   time.Time         `json:"revoked,omitzero"`
}

func (e enrolment) revoked() bool { return !e.Revoked.IsZero() }

func (e enrolment) Expiry() time.Time {
	if !e.revoked() {
		return time.Time{}
	}
	return e.Revoked.Add(revokedKept)
}

// claim says which connection of a device is the current one. It is written by compare-and-set before that connection
// is welcomed.
type claim struct {
	Generation int64  `json:"generation"`
	Gateway    string `json:"gateway"`
	Instance   string `json:"instance"`
	// Displaced lists the last few instances that another took over from. Only a clone comes back.
	Displaced []string  `json:"displaced,omitempty"`
	CloneSeen time.Time `json:"clone_seen,omitzero"`
	// Disconnected is set when an operator has ended this connection.
	Disconnected bool `json:"disconnected,omitzero"`
	// Commands are an operator's last, for the holder to pass on. Commanded rises with each set.
	Commands  []edgeproto.InstallationCommand `json:"commands,omitempty"`
	Commanded int64                           `json:"commanded,omitzero"`
}

// report is what the holder of a connection knows of the device. Other gateways, and this one after a restart, read it.
// Its maps are replaced, never changed.
type report struct {
	Generation int64 `json:"generation"`
	// Presence is Online from the agent's first status until the link ends.
	Presence Status            `json:"presence"`
	Since    time.Time         `json:"since,omitzero"`
	Protocol edgeproto.Version `json:"protocol"`
	Facts    edgeproto.Facts   `json:"facts,omitzero"`

	// DesiredHash identifies the content of DesiredVersion.
	DesiredHash    string `json:"desired_hash,omitzero"`
	DesiredVersion int64  `json:"desired_version,omitzero"`
	AckedVersion   int64  `json:"acked_version,omitzero"`

	Statuses  map[string]edgeproto.DeploymentStatus `json:"statuses,omitempty"`
	Manifests map[string]manifestRef                `json:"manifests,omitempty"`
}

// manifestRef points into the capability cache, or says why a manifest was refused.
type manifestRef struct {
	// Digest is the recipe's, and Hash the content's.
	Digest  string `json:"digest"`
	Hash    string `json:"hash,omitzero"`
	Problem string `json:"problem,omitzero"`
}

// gatewayLoad counts the workloads of each busy device that one gateway holds: one write stands for all their heartbeats.
type gatewayLoad struct {
	Workloads map[string]int `json:"workloads,omitempty"`
	Expires   time.Time      `json:"expires"`
}

func (l gatewayLoad) Expiry() time.Time { return l.Expires }

func hashOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// fold gives names that differ only in letter case the same key.
func fold(name string) string { return strings.ToLower(strings.ToUpper(name)) }
