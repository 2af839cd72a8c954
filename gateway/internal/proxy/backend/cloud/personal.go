package cloud

import (
	"context"
	"crypto/sha256"
	"runtime"
	"strings"
	"time"
	"weak"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/account"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
)

const (
	// maxPersonalManifests bounds those that are one person's each. One more takes the place of the least used.
	maxPersonalManifests = 50_000
	// maxPersonalProbes bounds the processes that run only to list what one person is offered.
	maxPersonalProbes = 32
)

// intern returns an equal manifest that is in memory already, or else this one. Most people are offered the same.
func (f *family) intern(listed *upstream.Manifest) *upstream.Manifest {
	hash := sha256.New()
	if listed == nil || json.MarshalWrite(hash, listed, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)) != nil {
		return listed
	}
	digest := [sha256.Size]byte(hash.Sum(nil))
	f.mu.Lock()
	defer f.mu.Unlock()
	if known := f.manifests[digest].Value(); known != nil {
		return known
	}
	f.manifests[digest] = weak.Make(listed)
	runtime.AddCleanup(listed, func(digest [sha256.Size]byte) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.manifests[digest].Value() == nil {
			delete(f.manifests, digest)
		}
	}, digest)
	return listed
}

// takeTurn waits until one more process may run to list for one person.
func (b *Backend) takeTurn(ctx context.Context) (done func()) {
	select {
	case b.personalProbes <- struct{}{}:
		return func() { <-b.personalProbes }
	case <-ctx.Done():
		return func() {}
	}
}

// mayBeTheirValues reports whether a server has failed to start with values that a person gave, in a way that says
// less than a 401 would.
func (p *probe) mayBeTheirValues(failure fault.Error) bool {
	route := p.entry.route
	return failure.Details.Reason == "start_failed" && len(route.Catalog.MCPs[route.MCP].UserValues) > 0 &&
		(route.Process || strings.Contains(failure.Message, "answered HTTP 403"))
}

// Forget drops the manifest that an account was listed, once that account has changed.
func (b *Backend) Forget(id account.ID) {
	generation, _ := b.Accounts.Generation(b.Current(), id)
	b.mu.Lock()
	defer b.mu.Unlock()
	if e, known := b.personal.Peek(id); known && e.route.Generation != generation {
		b.personal.Remove(id)
	}
}

// ForgetIdle drops the old manifests of people who have no session here.
func (b *Backend) ForgetIdle(now time.Time, present map[string]bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, id := range b.personal.Keys() {
		if e, _ := b.personal.Peek(id); !present[id.User] && e.probing == nil && now.Sub(e.due) > b.MaxAge {
			b.personal.Remove(id)
		}
	}
}

// Seen returns each distinct manifest that people's own accounts have been listed for an MCP, with one of those people.
func (b *Backend) Seen(mcp string) (sources []backend.Source) {
	b.mu.Lock()
	defer b.mu.Unlock()
	seen := map[*manifest.Index]bool{nil: true}
	for _, e := range b.personal.Values() {
		if index := e.index.Load(); e.route.MCP == mcp && !seen[index] {
			seen[index], sources = true, append(sources, backend.Source{Route: e.route, Index: index})
		}
	}
	return sources
}
