package cloudsandbox

import (
	"context"
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/engine/statefile"
	"github.com/fentaris/fentaris-go/engine/syncs"
)

const (
	// The homes that no server is using are kept for maxIdle, and the most recent of them up to maxHomes bytes.
	maxIdle  = 30 * 24 * time.Hour
	maxHomes = 10 << 30
	// entryBytes is what a file or a folder takes at the least.
	entryBytes = 4 << 10
	// sweepGap is the least time between two sweeps, and sweepEvery the most.
	sweepGap, sweepEvery = time.Minute, 24 * time.Hour
	// discarded starts the name of a folder that is being removed.
	discarded = "old-"
)

// caches keeps servers' homes and temporary folders, each under its owner's id.
type caches struct {
	homes, temps string
	room         int64
	due          syncs.Signal

	// mu is held while a folder is renamed out of use, so that no server starts in one that is being removed.
	mu   sync.Mutex
	held map[string]int

	// measured belongs to the sweep.
	measured map[string]home
}

// home is one that was found idle.
type home struct {
	id    string
	used  time.Time
	bytes int64
}

func openCaches(stateDir string) *caches {
	c := &caches{
		homes: filepath.Join(stateDir, "homes"), temps: filepath.Join(stateDir, "tmp"), room: maxHomes, due: syncs.NewSignal(), held: map[string]int{},
	}
	_ = statefile.RemoveTree(c.temps) // What a crash has left only takes room.
	return c
}

func (c *caches) home(id string) string { return filepath.Join(c.homes, id, "home") }
func (c *caches) data(id string) string { return filepath.Join(c.homes, id, "data") }
func (c *caches) temp(id string) string { return filepath.Join(c.temps, id) }

// hold keeps an owner's folders until release is called. The temporary one goes with its last holder.
func (c *caches) hold(id string) (release func()) {
	c.mu.Lock()
	c.held[id]++
	c.mu.Unlock()
	c.touch(id)
	return sync.OnceFunc(func() {
		c.touch(id)
		c.mu.Lock()
		if c.held[id]--; c.held[id] == 0 {
			delete(c.held, id)
		}
		c.mu.Unlock()
		c.discard(c.temps, id)
		c.due.Raise()
	})
}

func (c *caches) touch(id string) {
	_ = os.Chtimes(filepath.Join(c.homes, id), time.Time{}, time.Now()) // It may be yet to be made.
}

// discard removes a folder, unless its owner has a server running.
func (c *caches) discard(parent, id string) {
	aside := filepath.Join(parent, discarded+rand.Text())
	c.mu.Lock()
	moved := c.held[id] == 0 && os.Rename(filepath.Join(parent, id), aside) == nil
	c.mu.Unlock()
	if moved {
		_ = statefile.RemoveTree(aside) // The next sweep or start tries again.
	}
}

func (c *caches) run(ctx context.Context) {
	for {
		c.sweep(ctx, time.Now())
		select {
		case <-ctx.Done():
			return
		case <-time.After(sweepGap):
		}
		select {
		case <-ctx.Done():
			return
		case <-c.due:
		case <-time.After(sweepEvery):
		}
	}
}

// sweep removes the idle homes that are too old, and those for which more recent ones leave no room.
func (c *caches) sweep(ctx context.Context, now time.Time) {
	idle := c.idle(ctx)
	slices.SortFunc(idle, func(a, b home) int { return b.used.Compare(a.used) })
	room := c.room
	c.measured = map[string]home{}
	for _, h := range idle {
		if ctx.Err() != nil {
			return
		}
		if h.bytes > room || now.Sub(h.used) > maxIdle || strings.HasPrefix(h.id, discarded) {
			c.discard(c.homes, h.id)
			continue
		}
		room, c.measured[h.id] = room-h.bytes, h
	}
}

// idle measures only the homes that were used since the last sweep.
func (c *caches) idle(ctx context.Context) (idle []home) {
	entries, _ := os.ReadDir(c.homes) // There may be none.
	for _, entry := range entries {
		c.mu.Lock()
		held := c.held[entry.Name()] > 0
		c.mu.Unlock()
		info, err := entry.Info()
		if held || err != nil {
			continue
		}
		h := c.measured[entry.Name()]
		if !h.used.Equal(info.ModTime()) {
			h = home{entry.Name(), info.ModTime(), sizeOf(ctx, filepath.Join(c.homes, entry.Name()))}
		}
		idle = append(idle, h)
	}
	return idle
}

// sizeOf takes a folder that it may not look into to be too large.
func sizeOf(ctx context.Context, folder string) (bytes int64) {
	err := filepath.WalkDir(folder, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if info, err := entry.Info(); err == nil {
			bytes += min(max(info.Size(), entryBytes), maxHomes)
		}
		return ctx.Err()
	})
	if err != nil {
		return maxHomes + 1
	}
	return bytes
}
