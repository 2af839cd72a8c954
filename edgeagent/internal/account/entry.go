package account

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/oauthclient"
	"github.com/fentaris/fentaris-go/engine/statefile"
)

// lockWait outlasts a refresh.
const lockWait = 2 * oauthclient.MaxRefresh

// entry is all that is kept for one MCP. Its tokens are read and written only under its lock.
type entry struct {
	Store
	name string
}

// record is an entry's file. It holds no secret.
type record struct {
	MCP    string `json:"mcp"`
	SignIn signIn `json:"signIn,omitzero"`
	// Port is the last that the owner chose for the browser to return to.
	Port int `json:"port,omitzero"`
	// FirstIssuer is the only provider that gets the client secret with this SecretID.
	FirstIssuer string `json:"firstIssuer,omitzero"`
	SecretID    string `json:"secretId,omitzero"`
	// Newer keeps what a newer agent wrote.
	Newer jsontext.Value `json:",embed"`
}

// signIn repeats what readiness needs to know of a grant.
type signIn struct {
	ID      string    `json:"id"`
	Terms   string    `json:"terms"`
	Parts   parts     `json:"parts"`
	Ended   bool      `json:"ended,omitzero"`
	Lapses  time.Time `json:"lapses,omitzero"`
	Refused bool      `json:"refused,omitzero"`
	Wanted  []string  `json:"wanted,omitempty"`
}

// stored is what the credential store holds: a grant, and what it takes to revoke it once its recipe is gone.
type stored struct {
	Grant        *oauthclient.Grant `json:"grant"`
	OAuth        *catalog.OAuth     `json:"oauth"`
	ClientSecret string             `json:"clientSecret,omitzero"`
}

func (e entry) path() string { return filepath.Join(e.dir(), e.name+".json") }

func (e entry) load() (record, error) { return statefile.Load[record](e.path()) }

func (e entry) save(r record) error { return statefile.Save(e.path(), r) }

func (e entry) acquire(ctx context.Context) (unlock func(), err error) {
	return statefile.Lock(ctx, filepath.Join(e.dir(), e.name+".lock"), lockWait)
}

// lock returns the record as it is once no one else can change it.
func (e entry) lock(ctx context.Context) (r record, unlock func(), err error) {
	if unlock, err = e.acquire(ctx); err != nil {
		return r, nil, err
	}
	if r, err = e.load(); err != nil {
		unlock()
		return r, nil, err
	}
	return r, unlock, nil
}

// read returns no grant if there is none, or if it is missing or damaged. Its error is that of a store that may work later.
func (e entry) read(r record) (held stored, _ error) {
	value, err := e.readParts(r.SignIn.Parts)
	if err != nil && !errors.Is(err, adapter.ErrNoCredential) {
		return held, fmt.Errorf("the tokens of %s cannot be read: %w", r.MCP, err)
	}
	if json.Unmarshal(value, &held) != nil || held.Grant == nil || held.Grant.ID != r.SignIn.ID {
		return stored{}, nil
	}
	return held, nil
}

// write replaces the grant, whole or not at all.
func (e entry) write(r record, server Server, grant *oauthclient.Grant) error {
	value, err := json.Marshal(stored{grant, server.OAuth, server.ClientSecret})
	if err != nil {
		return errors.New("the provider's tokens are not text") // The cause would quote them.
	}
	old := r.SignIn.Parts
	r.SignIn = signIn{ID: grant.ID, Terms: server.terms(), Ended: grant.Ended, Refused: grant.Refused, Wanted: grant.Wanted}
	if grant.RefreshToken == "" {
		r.SignIn.Lapses = grant.Expires
	}
	if r.SignIn.Parts, err = e.writeParts(old, value); err != nil {
		return fmt.Errorf("store the tokens of %s: %w", r.MCP, err)
	}
	if err := e.save(r); err != nil {
		return err
	}
	_ = e.emptySlot(old.Slot) // What stays goes with the next write but one, or with the account.
	return nil
}
