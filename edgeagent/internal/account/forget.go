package account

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fentaris/fentaris-go/engine/statefile"
)

const (
	// revokeWait is how long providers get for all that one command revokes.
	revokeWait    = 10 * time.Second
	maxForgetting = 8
)

// Forget drops an MCP's tokens, and revokes them if the provider answers soon.
func (s Store) Forget(ctx context.Context, mcp string) error {
	if _, err := os.Stat(s.entry(mcp).path()); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return s.forget(ctx, []entry{s.entry(mcp)}, func(record) bool { return true })
}

// Prune is Forget for each MCP that is not kept. Keep is asked again once no sign-in can come between.
func (s Store) Prune(ctx context.Context, keep func(mcp string) bool) error {
	unwanted := func(r record) bool { return r.SignIn.ID != "" && !keep(r.MCP) }
	all, err := s.entries()
	var chosen []entry
	for _, e := range all {
		if r, _ := e.load(); unwanted(r) { // One that cannot be read is left alone.
			chosen = append(chosen, e)
		}
	}
	return errors.Join(err, s.forget(ctx, chosen, unwanted))
}

// Clear is Forget for every MCP, and leaves no file.
func (s Store) Clear(ctx context.Context) error {
	all, err := s.entries()
	if err = errors.Join(err, s.forget(ctx, all, func(record) bool { return true })); err != nil {
		return err
	}
	return os.RemoveAll(s.dir())
}

func (s Store) entries() (all []entry, _ error) {
	files, err := os.ReadDir(s.dir())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, file := range files {
		if name, isRecord := strings.CutSuffix(file.Name(), ".json"); isRecord {
			all = append(all, entry{s, name})
		}
	}
	return all, err
}

func (s Store) forget(ctx context.Context, entries []entry, unwanted func(record) bool) error {
	revoking, cancel := context.WithTimeout(context.WithoutCancel(ctx), revokeWait)
	defer cancel()
	var forgetting errgroup.Group
	forgetting.SetLimit(maxForgetting)
	for _, e := range entries {
		forgetting.Go(func() error {
			unlock, err := e.acquire(ctx)
			if err != nil {
				return err
			}
			defer unlock()
			r, damage := e.load()
			if !unwanted(r) {
				return nil
			}
			held, _ := e.read(r) // What cannot be read cannot be revoked.
			s.revoke(revoking, r.MCP, held)
			if err := errors.Join(e.emptySlot(0), e.emptySlot(1)); err != nil {
				return err
			}
			if damage != nil {
				return statefile.Remove(e.path())
			}
			r.SignIn = signIn{}
			return e.save(r)
		})
	}
	return forgetting.Wait()
}

// revoke is only a courtesy to the provider: no one holds the tokens afterwards, whatever it answers.
func (s Store) revoke(ctx context.Context, mcp string, held stored) {
	ctx, cancel := context.WithTimeout(ctx, revokeWait)
	defer cancel()
	_ = s.client(Server{MCP: mcp, OAuth: held.OAuth, ClientSecret: held.ClientSecret}).Revoke(ctx, held.Grant)
}
