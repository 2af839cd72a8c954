package live

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/syncs"
)

// maxReloadError bounds the text that status carries.
const maxReloadError = 8 << 10

// folderPatience bounds how long an apply waits to learn what the folder means.
const folderPatience = 2 * time.Second

// folderAuthor is the author of a version that the gateway read from its folder.
const folderAuthor = "gateway"

// Folder is the configuration that a gateway was started on.
type Folder struct {
	Dir     string
	Options config.Options
	// Watch applies the folder now and whenever it changes. Without it, the folder is read only into an empty store.
	Watch bool
	// Reread, which may be nil, makes a watcher read the folder again.
	Reread <-chan struct{}
}

// Status says how the served catalog stands to the folder.
type Status struct {
	// ReloadError says why the watched folder cannot be applied.
	ReloadError string
	// WatchPaused is set while an apply or a rollback keeps the catalog different from the watched folder.
	WatchPaused bool
}

// Status returns the state of the watcher.
func (c *Catalog) Status() Status {
	c.state.Lock()
	defer c.state.Unlock()
	newest, _ := c.versions.heads.Lookup(headKey)
	status := Status{WatchPaused: c.folder != nil && c.folder.Watch && newest.Pinned}
	if c.reloadError != nil {
		status.ReloadError = describeRejection(c.reloadError)
	}
	return status
}

// Follow reads the folder, and returns once that is done; watching goes on until Close. It fails only when there is
// nothing to serve: a folder with mistakes leaves the stored version serving, and Status says why. Call it once.
func (c *Catalog) Follow(ctx context.Context, folder Folder) error {
	c.state.Lock()
	c.folder = &folder
	c.state.Unlock()
	if !folder.Watch {
		return c.seed(ctx, folder)
	}

	first, reread := make(chan error, 1), syncs.NewSignal()
	c.workers.Go(func() {
		for {
			select {
			case <-folder.Reread:
				reread.Raise()
			case <-c.background.Done():
				return
			}
		}
	})
	c.workers.Go(func() {
		config.Watch(c.background, folder.Dir, folder.Options, reread, func(sources *config.Sources, err error) {
			if err == nil {
				err = c.reload(c.background, folder, sources, reread)
			}
			if errors.Is(err, errReplaced) {
				return
			}
			c.reloaded(err)
			select {
			case first <- err:
			default:
			}
		})
	})
	select {
	case err := <-first:
		if c.Current().Version == 0 {
			return err
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Catalog) seed(ctx context.Context, folder Folder) error {
	if c.Current().Version > 0 {
		return nil
	}
	sources, err := config.Read(folder.Dir, folder.Options)
	if err != nil {
		return err
	}
	candidate, err := c.compileWith(ctx, c.reloads, sources)
	if err != nil {
		return err
	}
	change := Change{Author: folderAuthor, Commit: config.GitCommit(ctx, folder.Dir)}
	c.writing.Lock()
	defer c.writing.Unlock()
	// Against the head of an empty store, so that a gateway which starts beside another undoes nothing.
	if _, err = c.commit(ctx, head{}, candidate, false, OriginFolder, change); errors.Is(err, ErrStale) {
		_, err = c.catchUp(ctx)
	}
	return err
}

// reload applies what the watcher read. When it is the store that fails, it asks for another read.
func (c *Catalog) reload(ctx context.Context, folder Folder, sources *config.Sources, reread syncs.Signal) error {
	seen := c.Current()
	candidate, err := c.compileUntilReplaced(ctx, folder, sources)
	if errors.Is(err, errReplaced) {
		reread.Raise()
	}
	if err != nil {
		return err
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	newest, err := c.catchUp(ctx)
	switch {
	case err != nil:
	case candidate.Catalog.Digest() == c.Current().Catalog.Digest():
		err = c.versions.pin(ctx, newest, false)
	case newest.Pinned:
		c.options.Observer.Warn("catalog.watch_paused", slog.Int64("version", newest.Version),
			slog.String("next", "make the folder agree with this version, or run `fentaris apply` on it"))
	case c.Current() != seen || !stillHolds(folder, sources):
		reread.Raise() // An apply of a later state of the folder may have overtaken this read.
	default:
		change := Change{Author: folderAuthor, Commit: config.GitCommit(ctx, folder.Dir)}
		_, err = c.commit(ctx, newest, candidate, false, OriginFolder, change)
	}
	if err != nil {
		time.AfterFunc(retryPause, reread.Raise)
		return fmt.Errorf("the folder is valid, and will be tried again: %w", err)
	}
	return nil
}

var errReplaced = errors.New("the folder changed while it was compiled, and is read again")

// compileUntilReplaced gives up a slow compile once the folder holds something else, which would have to wait for it.
func (c *Catalog) compileUntilReplaced(ctx context.Context, folder Folder, sources *config.Sources) (*Candidate, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	c.workers.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(retryPause):
				if !stillHolds(folder, sources) {
					cancel(errReplaced)
				}
			}
		}
	})
	return c.compileWith(ctx, c.reloads, sources)
}

func stillHolds(folder Folder, sources *config.Sources) bool {
	now, err := config.Read(folder.Dir, folder.Options)
	return err == nil && now.Equal(sources)
}

func (c *Catalog) reloaded(err error) {
	if c.background.Err() != nil {
		return
	}
	c.state.Lock()
	repeated := fmt.Sprint(c.reloadError) == fmt.Sprint(err)
	c.reloadError = err
	c.state.Unlock()
	if err != nil && !repeated && c.Current().Version > 0 {
		c.options.Observer.Warn("catalog.reload_failed", slog.Int64("serving", c.Current().Version), slog.String("error", describeRejection(err)))
		c.Reject(c.background, folderAuthor, OriginFolder, err)
	}
}

// folderHolds reports whether the gateway's folder, as it is now, means the same as the candidate.
func (c *Catalog) folderHolds(ctx context.Context, candidate *Candidate) bool {
	c.state.Lock()
	folder := c.folder
	c.state.Unlock()
	if folder == nil {
		return false
	}
	sources, err := config.Read(folder.Dir, folder.Options)
	if err != nil {
		return false
	}
	if sources.Equal(candidate.sources) && candidate.rollbackOf == 0 {
		return true
	}
	// The watcher corrects a wrong "no" when it has compiled the folder itself.
	ctx, cancel := context.WithTimeout(ctx, folderPatience)
	defer cancel()
	cat, err := c.reloads.compile(ctx, sources)
	return err == nil && cat.Digest() == candidate.Catalog.Digest()
}
