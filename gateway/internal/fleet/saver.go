package fleet

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fentaris/fentaris-go/engine/syncs"
	"github.com/fentaris/fentaris-go/gateway/adapter"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

const (
	reportsPerCommit = 500
	saveTimeout      = 30 * time.Second
	// loadKept is how long the load that a gateway published outlives it.
	loadKept = 5 * time.Minute
)

// saver writes what devices report, in batches and off their links. An agent repeats all of it when it connects, so
// what a crash loses comes back.
type saver struct {
	due     syncs.Signal
	failing atomic.Bool

	mu      sync.Mutex
	reports map[*entry]bool
	// manifests holds nil for one that is to be deleted.
	manifests map[adapter.CapabilityKey][]byte
}

func newSaver() saver {
	return saver{due: syncs.NewSignal(), reports: map[*entry]bool{}, manifests: map[adapter.CapabilityKey][]byte{}}
}

func (s *saver) report(e *entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reports[e] = true
	s.due.Raise()
}

func (s *saver) manifest(deviceID, mcp string, encoded []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.manifests[adapter.CapabilityKey{DeviceID: deviceID, MCP: mcp}] = encoded
	s.due.Raise()
}

// save runs until the fleet closes, and then writes once more.
func (f *Fleet) save() {
	tick := time.NewTicker(f.options.Timings.Heartbeat)
	defer tick.Stop()
	for f.ctx.Err() == nil {
		select {
		case <-f.saver.due:
		case <-tick.C:
			f.tidy()
			continue
		case <-f.ctx.Done():
			continue
		}
		err := f.flush(f.ctx, saveTimeout)
		if wasFailing := f.saver.failing.Swap(err != nil); err != nil && f.ctx.Err() == nil {
			if !wasFailing {
				f.options.Observer.Warn("device.save_failed", slog.Any("error", err))
			}
			pause(f.ctx, time.Second)
			f.saver.due.Raise()
		}
	}
	_ = f.flush(context.Background(), 2*time.Second) // Devices say it all again.
}

// flush writes manifests before the reports that refer to them. What fails stays due.
func (f *Fleet) flush(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	s := &f.saver
	s.mu.Lock()
	entries, manifests := slices.Collect(maps.Keys(s.reports)), s.manifests
	s.reports, s.manifests = map[*entry]bool{}, map[adapter.CapabilityKey][]byte{}
	s.mu.Unlock()

	var puts errgroup.Group
	puts.SetLimit(32)
	for key, encoded := range manifests {
		puts.Go(func() error {
			if _, enrolled := f.Identity(key.DeviceID); !enrolled {
				encoded = nil
			}
			err := f.manifests.Save(ctx, key, encoded)
			s.mu.Lock()
			defer s.mu.Unlock()
			if _, newer := s.manifests[key]; err != nil && !newer {
				s.manifests[key] = encoded
			}
			return err
		})
	}
	failure := errors.Join(puts.Wait(), f.tracker.saveHistory(ctx))
	for batch := range slices.Chunk(entries, reportsPerCommit) {
		if err := f.saveReports(ctx, batch); err != nil {
			failure = err
			for _, e := range batch {
				s.report(e)
			}
		}
	}
	return failure
}

func (f *Fleet) saveReports(ctx context.Context, entries []*entry) error {
	var writes []records.Write
	for _, e := range entries {
		e.mu.Lock()
		latest, superseded := e.report, e.report.Generation != e.claim.Generation || e.claim.Gateway != f.options.Node.ID()
		e.mu.Unlock()
		if e.enrolment.Load().Revoked() {
			writes = append(writes, f.reports.Deleting(e.id))
		} else if !superseded {
			writes = append(writes, f.reports.Putting(e.id, latest))
		}
	}
	if len(writes) == 0 {
		return nil
	}
	return f.options.DB.Commit(ctx, writes...)
}

// tidy runs once a heartbeat. It frees the manifests that no one uses, and tells other gateways of any change in load.
func (f *Fleet) tidy() {
	now, used, load := time.Now(), map[string]bool{}, map[string]int{}
	for _, e := range f.roster.all() {
		e.mu.Lock()
		if e.conn != nil && e.workloads > 0 {
			load[e.id] = e.workloads
		}
		if !e.enrolment.Load().Revoked() {
			for _, manifest := range e.report.Manifests {
				used[manifest.Hash] = true
			}
		}
		e.mu.Unlock()
	}
	f.manifests.Sweep(used, now)

	published, _ := f.loads.Lookup(f.options.Node.ID())
	if f.options.DB.Shared() && (!maps.Equal(load, published.Workloads) || (len(load) > 0 && published.Expires.Sub(now) < loadKept/2)) {
		_ = f.loads.Put(f.ctx, f.options.Node.ID(), gatewayLoad{Workloads: load, Expires: now.Add(loadKept)}) // The next tick tries again.
	}
}
