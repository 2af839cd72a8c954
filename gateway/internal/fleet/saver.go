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
	"github.com/fentaris/fentaris-go/gateway/internal/fleet/manifestcache"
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
	options Options
	tables
	roster  *roster
	tracker *tracker
	cache   *manifestcache.Cache

	due     syncs.Signal
	failing atomic.Bool

	mu      sync.Mutex
	entries map[*entry]bool
	// manifests holds nil for one that is to be deleted.
	manifests map[adapter.CapabilityKey][]byte
}

func newSaver(options Options, t tables, roster *roster, tracker *tracker, cache *manifestcache.Cache) *saver {
	return &saver{
		options: options, tables: t, roster: roster, tracker: tracker, cache: cache,
		due: syncs.NewSignal(), entries: map[*entry]bool{}, manifests: map[adapter.CapabilityKey][]byte{},
	}
}

func (s *saver) queueReport(e *entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.entries[e] = true
	s.due.Raise()
}

func (s *saver) queueManifest(deviceID, mcp string, encoded []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.manifests[adapter.CapabilityKey{DeviceID: deviceID, MCP: mcp}] = encoded
	s.due.Raise()
}

// run works until ctx ends, and then writes once more.
func (s *saver) run(ctx context.Context) {
	tick := time.NewTicker(s.options.Timings.Heartbeat)
	defer tick.Stop()
	for ctx.Err() == nil {
		select {
		case <-s.due:
		case <-tick.C:
			s.housekeep(ctx)
			continue
		case <-ctx.Done():
			continue
		}
		err := s.flush(ctx, saveTimeout)
		wasFailing := s.failing.Swap(err != nil)
		if err != nil && ctx.Err() == nil {
			if !wasFailing {
				s.options.Observer.Warn("device.save_failed", slog.Any("error", err))
			}
			sleep(ctx, time.Second)
			s.due.Raise()
		}
	}
	_ = s.flush(context.Background(), 2*time.Second) // Devices say it all again.
}

// flush writes manifests before the reports that refer to them. What fails stays due.
func (s *saver) flush(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	s.mu.Lock()
	entries, manifests := slices.Collect(maps.Keys(s.entries)), s.manifests
	s.entries, s.manifests = map[*entry]bool{}, map[adapter.CapabilityKey][]byte{}
	s.mu.Unlock()

	var puts errgroup.Group
	puts.SetLimit(32)
	for key, encoded := range manifests {
		puts.Go(func() error {
			if e := s.roster.get(key.DeviceID); e == nil || e.revoked() {
				encoded = nil
			}
			err := s.cache.Save(ctx, key, encoded)
			s.mu.Lock()
			defer s.mu.Unlock()
			if _, newer := s.manifests[key]; err != nil && !newer {
				s.manifests[key] = encoded
			}
			return err
		})
	}
	failure := errors.Join(puts.Wait(), s.tracker.saveHistory(ctx))
	for batch := range slices.Chunk(entries, reportsPerCommit) {
		if err := s.saveReports(ctx, batch); err != nil {
			failure = err
			for _, e := range batch {
				s.queueReport(e)
			}
		}
	}
	return failure
}

func (s *saver) saveReports(ctx context.Context, entries []*entry) error {
	var writes []records.Write
	for _, e := range entries {
		e.mu.Lock()
		latest, superseded := e.report, e.report.Generation != e.lease.Generation || e.lease.Gateway != s.options.Node.ID()
		e.mu.Unlock()
		if e.revoked() {
			writes = append(writes, s.reports.Deleting(e.id))
		} else if !superseded {
			writes = append(writes, s.reports.Putting(e.id, latest))
		}
	}
	if len(writes) == 0 {
		return nil
	}
	return s.options.DB.Commit(ctx, writes...)
}

// housekeep runs once a heartbeat. It frees the manifests that no one uses, and tells other gateways of any change in load.
func (s *saver) housekeep(ctx context.Context) {
	now, used, load := time.Now(), map[string]bool{}, map[string]int{}
	for _, e := range s.roster.all() {
		e.mu.Lock()
		if e.conn != nil && e.workloads > 0 {
			load[e.id] = e.workloads
		}
		if !e.revoked() {
			for _, manifest := range e.report.Manifests {
				used[manifest.Hash] = true
			}
		}
		e.mu.Unlock()
	}
	s.cache.Sweep(used, now)

	published, _ := s.loads.Lookup(s.options.Node.ID())
	if s.options.DB.Shared() && (!maps.Equal(load, published.Workloads) || (len(load) > 0 && published.Expires.Sub(now) < loadKept/2)) {
		_ = s.loads.Put(ctx, s.options.Node.ID(), gatewayLoad{Workloads: load, Expires: now.Add(loadKept)}) // The next tick tries again.
	}
}
