package fleet

import (
	"context"
	"errors"
	"time"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet/desired"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// tables is what the fleet stores about connections. A device's records are keyed by its id.
type tables struct {
	leases  *records.Cache[lease]
	reports *records.Cache[report]
	loads   *records.Cache[gatewayLoad]
	history *records.Cache[desired.History]
}

func openTables(ctx context.Context, db *records.DB) (tables, error) {
	var t tables
	var errs [4]error
	t.leases, errs[0] = records.NewCache[lease](ctx, db, "device_claim")
	t.reports, errs[1] = records.NewCache[report](ctx, db, "device_report")
	t.loads, errs[2] = records.NewCache[gatewayLoad](ctx, db, "gateway_load")
	t.history, errs[3] = records.NewCache[desired.History](ctx, db, "recipe_history")
	return t, errors.Join(errs[:]...)
}

// lease says which connection of a device is the current one. It is written by compare-and-set before that connection
// is welcomed.
type lease struct {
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
