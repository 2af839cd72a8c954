package cloudsandbox

import (
	"context"
	"crypto/rand"
	"errors"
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

// caches keeps servers' homes and temporary folders in a slot, by their owners' ids.
type caches struct {
	slot, homes, temps string
	room               int64
	due                syncs.Signal

	// mu is held while a folder is renamed out of use, so that no server starts in one that is being removed.
	mu   sync.Mutex
	held map[string]*holding

	// measured belongs to the sweep.
	measured map[string]home
}

// holding counts an owner's servers, which share a temporary folder.
type holding struct {
	servers int
	temp    string
}

// home is one that was found idle.
type home struct {
	id    string
	used  time.Time
	bytes int64
}

func openCaches(slot string) *caches {
	c := &caches{
		slot: slot, homes: filepath.Join(slot, "homes"), temps: filepath.Join(slot, tempsFolder),
		room: maxHomes, due: syncs.NewSignal(), held: map[string]*holding{},
	}
	_ = statefile.RemoveTree(c.temps) // What a crash has left only takes room.
	return c
}

func (c *caches) home(id string) string { return filepath.Join(c.homes, id, "home") }
func (c *caches) data(id string) string { return filepath.Join(c.homes, id, "data") }

// hold keeps an owner's folders until release is called. The temporary one goes with its last holder.
func (c *caches) hold(id string) (temp string, release func(), err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	h := c.held[id]
	if h == nil {
		if temp, err = c.makeTemp(); err != nil {
			return "", nil, err
		}
		h = &holding{temp: temp}
		c.held[id] = h
	}
	h.servers++
	c.touch(id)
	return h.temp, sync.OnceFunc(func() {
		c.touch(id)
		c.mu.Lock()
		h.servers--
		last := h.servers == 0
		if last {
			delete(c.held, id)
		}
		c.mu.Unlock()
		if last {
			_ = statefile.RemoveTree(h.temp) // The slot's next claim tries again.
		}
		c.due.Raise()
	}), nil
}

// makeTemp makes a folder with a short name, and never returns one that was there.
func (c *caches) makeTemp() (temp string, err error) {
	if err := os.MkdirAll(c.temps, 0o700); err != nil {
		return "", err
	}
	for range 10 {
		temp = filepath.Join(c.temps, rand.Text()[:6])
		if err = os.Mkdir(temp, 0o700); !errors.Is(err, fs.ErrExist) {
			break
		}
	}
	return temp, err
}

func (c *caches) touch(id string) {
	_ = os.Chtimes(filepath.Join(c.homes, id), time.Time{}, time.Now()) // It may be yet to be made.
}

// discard removes a home, unless its owner has a server running.
func (c *caches) discard(id string) {
	aside := filepath.Join(c.homes, discarded+rand.Text())
	c.mu.Lock()
	moved := c.held[id] == nil && os.Rename(filepath.Join(c.homes, id), aside) == nil
	c.mu.Unlock()
	if moved {
		_ = statefile.RemoveTree(aside) // The next sweep or start tries again.
	}
}

func (c *caches) run(ctx context.Context) {
	for {
		sweepSlots(ctx, c.slot, time.Now())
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
			c.discard(h.id)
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
		held := c.held[entry.Name()] != nil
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
