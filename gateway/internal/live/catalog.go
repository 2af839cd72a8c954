package live

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/syncs"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/store"
)

// retryPause is the wait before a version that could not be loaded or stored is tried again.
const retryPause = time.Second

// Options is what a Catalog needs.
type Options struct {
	// DB also names the tenant. A catalog for another is refused.
	DB       *records.DB
	Observer *observe.Observer
	// Audit, if set, is told of each new version. It must not block.
	Audit func(store.AuditEntry)
	// Check, if set, may refuse a catalog that this gateway could not serve.
	Check func(*catalog.Catalog) error
	// CheckChange, if set, may do so too, just before a version is stored. No plan asks it, so it may look at the machine.
	CheckChange func(serving, next *catalog.Catalog) error
}

// Catalog is the versioned catalog of one tenant. It is safe for concurrent use.
type Catalog struct {
	current
	options    Options
	versions   *versions
	rejections *records.Table[[]Rejection]
	// requests compiles for plans and applies, and reloads for the folder, so that neither waits for the other.
	requests, reloads *compiler

	// writing is held from reading the head to serving the version that replaces it.
	writing sync.Mutex

	state  sync.Mutex
	folder *Folder
	// reloadError says why the folder is not being served, and loadError why the newest stored version is not.
	reloadError, loadError error

	background context.Context
	stop       context.CancelFunc
	workers    sync.WaitGroup
}

// Open serves the newest stored version, or an empty catalog if there is none, and follows what other gateways apply.
func Open(ctx context.Context, options Options) (*Catalog, error) {
	moved := syncs.NewSignal()
	versions, err := openVersions(ctx, options.DB, moved.Raise)
	if err != nil {
		return nil, err
	}
	c := &Catalog{options: options, versions: versions, requests: newCompiler(), reloads: newCompiler()}
	c.rejections = records.NewTable[[]Rejection](options.DB, "catalog-rejections")
	first, err := c.At(ctx, 0)
	if err != nil {
		return nil, err
	}
	c.serve(first)
	if _, err := c.catchUp(ctx); err != nil {
		return nil, err
	}
	c.background, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	c.workers.Go(func() { c.followOthers(moved) })
	return c, nil
}

// Close stops watching the folder and the store.
func (c *Catalog) Close() {
	c.stop()
	c.workers.Wait()
}

// Latest is Current after a look at the store, for a plan that must not start from a version already replaced.
func (c *Catalog) Latest(ctx context.Context) (*Snapshot, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	_, err := c.catchUp(ctx)
	return c.Current(), err
}

// catchUp serves the newest stored version, and returns the head that names it.
func (c *Catalog) catchUp(ctx context.Context) (head, error) {
	newest, err := c.versions.head(ctx)
	if err != nil || newest.Version <= c.Current().Version {
		return newest, err
	}
	next, err := c.At(ctx, newest.Version)
	if ctx.Err() == nil {
		c.state.Lock()
		c.loadError = err
		c.state.Unlock()
	}
	if err == nil {
		c.serve(next)
	}
	return newest, err
}

func (c *Catalog) followOthers(moved <-chan struct{}) {
	var retry <-chan time.Time
	for {
		select {
		case <-c.background.Done():
			return
		case <-moved:
		case <-retry:
		}
		failedBefore := retry != nil
		retry = nil
		if _, err := c.Latest(c.background); err != nil && c.background.Err() == nil {
			if retry = time.After(retryPause); !failedBefore {
				c.options.Observer.Warn("catalog.load_failed", slog.String("error", err.Error()))
			}
		}
	}
}

// Err is not nil while a newer version is stored that this gateway cannot load. It must then refuse calls: that
// version may deny them.
func (c *Catalog) Err() error {
	c.state.Lock()
	defer c.state.Unlock()
	return c.loadError
}

// At returns a stored version. Version 0 is the empty catalog that the first one replaced.
func (c *Catalog) At(ctx context.Context, version int64) (*Snapshot, error) {
	if version == 0 {
		empty := catalog.New()
		empty.Gateway.Tenant = c.options.DB.Tenant()
		return NewSnapshot(0, empty.Seal())
	}
	cat, err := c.versions.catalog(ctx, version)
	if err != nil {
		return nil, err
	}
	snapshot, err := NewSnapshot(version, cat)
	if err != nil {
		return nil, fmt.Errorf("load catalog %d (was it written by a newer Fentaris?): %w", version, err)
	}
	return snapshot, nil
}

// History returns the stored versions, newest first.
func (c *Catalog) History(ctx context.Context) ([]Version, error) { return c.versions.history(ctx) }
