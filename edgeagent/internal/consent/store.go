package consent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/statefile"
)

const lockWait = 30 * time.Second

// Store keeps one record for each MCP. Any number of processes may use it at once.
type Store struct {
	Ground
	Credentials adapter.Credentials
}

// ServersFolder holds the private folders of each MCP, in the state folder.
const ServersFolder = "servers"

// DataDir is the canonical path of an MCP's path.data, which need not exist yet.
func (s Store) DataDir(mcp string) string {
	state, err := canonical(s.StateDir)
	if err != nil {
		state = s.StateDir // Nothing has been agreed to, then.
	}
	return filepath.Join(state, ServersFolder, statefile.Name(mcp), "data")
}

func (s Store) dir() string { return filepath.Join(s.StateDir, "consent") }

func (s Store) path(mcp string) string { return filepath.Join(s.dir(), statefile.Name(mcp)+".json") }

// recipe reads the agreed recipe. One with members that this agent does not know has another digest, and is not used.
func (c Consent) recipe() (catalog.Recipe, bool) {
	var recipe catalog.Recipe
	err := json.Unmarshal(c.Recipe, &recipe)
	return recipe, err == nil && recipe.Digest() == c.Digest
}

// Get returns an MCP's record, which is empty when its owner has said nothing.
func (s Store) Get(mcp string) (Record, error) {
	record, err := statefile.Load[Record](s.path(mcp))
	record.MCP = mcp
	return record, err
}

// Update changes a record under the store's lock, and saves it when change reports true.
func (s Store) Update(ctx context.Context, mcp string, change func(*Record) bool) (Record, error) {
	unlock, err := statefile.Lock(ctx, filepath.Join(s.StateDir, "consent.lock"), lockWait)
	if err != nil {
		return Record{}, err
	}
	defer unlock()
	record, err := s.Get(mcp)
	if err != nil {
		return Record{}, err
	}
	before := record.Values
	if !change(&record) {
		return record, nil
	}
	if err := statefile.Save(s.path(mcp), record); err != nil {
		return Record{}, err
	}
	for name, value := range before {
		if value.Credential != "" && value.Credential != record.Values[name].Credential {
			_ = s.Credentials.Delete(value.Credential) // The record is saved, and nothing refers to the old secret.
		}
	}
	return record, nil
}

// Agree records the owner's consent to a recipe, with the checked values that are new. It takes effect whole or not at all.
func (s Store) Agree(ctx context.Context, mcp string, recipe catalog.Recipe, supplied map[string][]string) (err error) {
	changed := map[string]Value{}
	defer func() {
		for _, value := range changed {
			if err != nil && value.Credential != "" {
				_ = s.Credentials.Delete(value.Credential) // Nothing refers to it.
			}
		}
	}()
	for name, values := range supplied {
		value := Value{Kind: recipe.Setup[name].Kind, Values: values}
		if isPath(recipe.Setup[name]) || value.Kind == catalog.FieldSecret {
			value.Reference = rand.Text()
		}
		if isWrittenFile(recipe.Setup[name]) {
			if err := makeIfMissing(values[0]); err != nil {
				return fmt.Errorf("make the file for %s: %w", name, err)
			}
		}
		if value.Kind == catalog.FieldSecret {
			value.Values, value.Credential = nil, "secret-"+rand.Text()
			if err := s.Credentials.Set(value.Credential, []byte(values[0])); err != nil {
				return fmt.Errorf("store %s: %w", name, err)
			}
		}
		changed[name] = value
	}
	consent, err := newConsent(recipe)
	if err != nil {
		return err
	}
	_, err = s.Update(ctx, mcp, func(r *Record) bool {
		r.agree(consent, changed)
		return true
	})
	return err
}

// Follow notes the recipe that the gateway wants. It consents to it when automatic accepts the step from the last one.
func (s Store) Follow(ctx context.Context, mcp string, recipe catalog.Recipe, automatic func(last catalog.Recipe) bool) (Record, error) {
	consent, err := newConsent(recipe)
	if err != nil {
		return Record{}, err
	}
	return s.Update(ctx, mcp, func(r *Record) bool {
		if last, ok := r.Last(); ok && !r.Denied && !r.Agreed(consent.Digest) && automatic(last) {
			consent.Automatic = true
			r.agree(consent, nil)
			return true
		}
		return r.use(consent.Digest)
	})
}

func newConsent(recipe catalog.Recipe) (Consent, error) {
	encoded, err := json.Marshal(recipe, json.Deterministic(true))
	return Consent{Digest: recipe.Digest(), Recipe: encoded, At: time.Now()}, err
}

// Clear forgets every consent, value and secret.
func (s Store) Clear() error {
	entries, err := os.ReadDir(s.dir())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		record, _ := statefile.Load[Record](filepath.Join(s.dir(), entry.Name())) // A damaged record goes too.
		for _, value := range record.Values {
			if value.Credential == "" {
				continue
			}
			if err := s.Credentials.Delete(value.Credential); err != nil {
				return err
			}
		}
	}
	return os.RemoveAll(s.dir())
}
