package live

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/store"
)

// The bounds on what a version says of itself.
const (
	maxMessage = 4096
	maxCommit  = 100
)

// commitTimeout bounds a write that goes on after its caller has left.
const commitTimeout = time.Minute

// ErrStale refuses a change that was planned against a catalog which has since been replaced.
var ErrStale = errors.New("the plan is stale")

// Candidate is a catalog that passed its tests and suits this gateway.
type Candidate struct {
	Catalog *catalog.Catalog

	sources *config.Sources
	// rollbackOf is the stored version that it came from, if it did.
	rollbackOf int64
}

// Compile makes a candidate of sources. Their mistakes, failing tests included, are a config.Diagnostics.
func (c *Catalog) Compile(ctx context.Context, sources *config.Sources) (*Candidate, error) {
	return c.compileWith(ctx, c.requests, sources)
}

func (c *Catalog) compileWith(ctx context.Context, compiler *compiler, sources *config.Sources) (*Candidate, error) {
	cat, err := compiler.compile(ctx, sources)
	if err != nil {
		return nil, err
	}
	return &Candidate{Catalog: cat, sources: sources}, c.suits(cat)
}

// Recall makes a candidate of a stored version. It is the stored catalog that comes back, not its sources compiled anew.
func (c *Catalog) Recall(ctx context.Context, version int64) (*Candidate, error) {
	cat, err := c.versions.catalog(ctx, version)
	if err != nil {
		return nil, err
	}
	sources, err := c.versions.texts.Get(ctx, keyOf(version))
	if err != nil {
		return nil, err
	}
	return &Candidate{Catalog: cat, sources: sources, rollbackOf: version}, c.suits(cat)
}

func (c *Catalog) suits(cat *catalog.Catalog) error {
	if cat.Gateway.Tenant != c.options.DB.Tenant() {
		return fmt.Errorf("the configuration is for tenant %q, and this gateway serves tenant %q: check the gateway's address, and `tenant` in the gateway block",
			cat.Gateway.Tenant, c.options.DB.Tenant())
	}
	if c.options.Check != nil {
		return c.options.Check(cat)
	}
	return nil
}

// Base identifies the catalog that a change was planned against.
type Base struct {
	Version int64
	Digest  string
}

// Change says who applies a candidate, and why.
type Change struct {
	Author, Credential, Client, Commit, Message string
	// Base, if set, must still be the newest version.
	Base *Base
}

// Applied is the outcome of an apply.
type Applied struct {
	*Snapshot
	// Changed is false when the candidate was being served already.
	Changed bool
}

// Apply makes the candidate the next version, unless it means the same as the newest. When it returns, this gateway
// is serving it. If it then differs from the gateway's folder, that folder is not applied until the two agree again.
func (c *Catalog) Apply(ctx context.Context, candidate *Candidate, change Change) (Applied, error) {
	if len(change.Message) > maxMessage || len(change.Commit) > maxCommit {
		return Applied{}, fmt.Errorf("a message may have at most %d bytes, and a commit %d", maxMessage, maxCommit)
	}
	pinned := !c.folderHolds(ctx, candidate)
	c.writing.Lock()
	defer c.writing.Unlock()
	newest, err := c.catchUp(ctx)
	if err != nil {
		return Applied{}, err
	}
	serving := c.Current()
	if base := change.Base; base != nil && (base.Version != serving.Version || base.Digest != serving.Catalog.Digest()) {
		return Applied{}, fmt.Errorf("%w: it was made against catalog %d (%.19s), and the gateway has %d (%.19s). Plan again",
			ErrStale, base.Version, base.Digest, serving.Version, serving.Catalog.Digest())
	}
	if candidate.Catalog.Digest() == serving.Catalog.Digest() {
		return Applied{Snapshot: serving}, c.versions.pin(ctx, newest, newest.Pinned && pinned)
	}
	origin := OriginApply
	if candidate.rollbackOf != 0 {
		origin = OriginRollback
	}
	next, err := c.commit(ctx, newest, candidate, pinned, origin, change)
	return Applied{Snapshot: next, Changed: true}, err
}

// commit stores the version after newest and serves it. The caller holds c.writing.
func (c *Catalog) commit(ctx context.Context, newest head, candidate *Candidate, pinned bool, origin string, change Change) (*Snapshot, error) {
	version := Version{
		Version: newest.Version + 1, Digest: candidate.Catalog.Digest(), Time: time.Now().UTC(), RollbackOf: candidate.rollbackOf,
		Origin: origin, Author: change.Author, Commit: change.Commit, Message: change.Message,
	}
	next, err := NewSnapshot(version.Version, candidate.Catalog)
	if err != nil {
		return nil, err
	}
	if c.options.CheckChange != nil {
		if err := c.options.CheckChange(c.Current().Catalog, candidate.Catalog); err != nil {
			return nil, err
		}
	}
	// A write that is cut short may or may not have happened, so a caller who leaves does not cut it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), commitTimeout)
	defer cancel()
	if err := c.versions.append(ctx, version, candidate, pinned); err != nil {
		return nil, err
	}
	c.serve(next)
	if origin == OriginFolder {
		c.reloaded(nil) // Whoever hears of the version must not still find the folder's last mistake.
	}
	c.options.Observer.Event("catalog.applied", slog.Int64("version", version.Version), slog.String("digest", version.Digest),
		slog.String("origin", version.Origin), slog.String("author", version.Author))
	if c.options.Audit != nil {
		action := OriginApply
		if origin == OriginRollback {
			action = origin
		}
		c.options.Audit(store.AuditEntry{
			Time: version.Time, Action: action, User: version.Author, Credential: change.Credential, Client: change.Client,
			Name: version.Digest, CatalogVersion: version.Version, Outcome: "ok", Detail: version.Message,
		})
	}
	return next, nil
}
