// Package supervisor runs what the gateway desires and the owner allows: it checks each deployment, probes it for its
// manifest, and keeps one workload for each deployment and session.
package supervisor

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/edgeagent/internal/serverlog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/syncs"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/engine/visits"
)

const (
	// MaxDeployments bounds what a gateway can make one device keep track of.
	MaxDeployments = 1000
	maxProbes      = 4
	maxEvents      = 64
	// visitsFor is the longest that tries at hosts are gathered for the gateway.
	visitsFor = time.Minute
)

// Config is what a Supervisor needs.
type Config struct {
	Admitter  Admitter
	Processes adapter.Processes
	// HTTP reaches HTTP servers.
	HTTP *http.Client
	Log  *slog.Logger
	// Recheck is how often the policy files, grace periods and broken deployments are looked at again.
	Recheck time.Duration
}

// Report is the state of every deployment at one moment. It is never changed.
type Report struct {
	Status edgeproto.Status
	// Manifests holds one for each deployment that serves. A pointer changes only when the content does.
	Manifests []*edgeproto.Manifest
	// Capacity is the most workloads that may run at once.
	Capacity int
	// Outdated is closed when there is a newer report.
	Outdated chan struct{}

	deployments map[string]*deployment
}

// Supervisor is safe for concurrent use.
type Supervisor struct {
	Config
	report atomic.Pointer[Report]
	events chan edgeproto.Lifecycle
	visits *visits.Tally
	probes chan struct{}
	// stale asks for a reconciliation soon.
	stale syncs.Signal
	// unpruned asks for a look at the accounts that are no longer wanted.
	unpruned  syncs.Signal
	refreshes refreshes

	installSlots chan struct{}
	commands     chan edgeproto.InstallationCommand

	ctx        context.Context
	cancel     context.CancelFunc
	background sync.WaitGroup

	// reconciling guards the next five, and each edition's probe.
	reconciling sync.Mutex
	desired     Desired
	policyStamp string
	logs        map[string]*serverlog.Log
	copies      map[string]*upstream.Copies
	installing  map[string]*installing

	// mu guards instances, their counts of calls, and each edition's retirement.
	mu        sync.Mutex
	instances map[*instance]struct{}
	// running counts the instances that are not probes.
	running int
}

// Start returns a supervisor that works from the saved desired state until the gateway sends one.
func Start(config Config) *Supervisor {
	s := &Supervisor{
		Config: config, desired: LoadDesired(config.Admitter.Store.StateDir), visits: visits.NewTally(visitsFor),
		events: make(chan edgeproto.Lifecycle, maxEvents), probes: make(chan struct{}, maxProbes), stale: syncs.NewSignal(), unpruned: syncs.NewSignal(),
		logs: map[string]*serverlog.Log{}, copies: map[string]*upstream.Copies{}, instances: map[*instance]struct{}{},
		installing: map[string]*installing{}, installSlots: make(chan struct{}, maxInstalls), commands: make(chan edgeproto.InstallationCommand, maxEvents),
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.report.Store(&Report{Outdated: make(chan struct{})})
	emptyTemporaryFolders(config.Admitter.Store.StateDir)
	if err := s.Admitter.Installs.Recover(s.ctx); err != nil {
		s.Log.Warn("installation.unrecovered", "error", err)
	}
	s.Refresh()
	s.background.Go(s.watch)
	s.background.Go(func() { s.unpruned.Serve(s.ctx, 0, s.pruneAccounts) })
	return s
}

// Report returns the present state.
func (s *Supervisor) Report() *Report { return s.report.Load() }

// Events yields what happens to workloads. Events that no one takes are dropped.
func (s *Supervisor) Events() <-chan edgeproto.Lifecycle { return s.events }

// Visits holds the tries at hosts that the gateway has yet to be told of.
func (s *Supervisor) Visits() *visits.Tally { return s.visits }

// Apply takes the gateway's desired state. It refuses one that is older than the last, or past the limits.
func (s *Supervisor) Apply(desired edgeproto.Desired) (refusal error) {
	s.reconcile(func() {
		if refusal = CheckDesired(desired, s.desired.Version); refusal != nil {
			return
		}
		s.Log.Info("desired.received", "version", desired.Version, "deployments", len(desired.Deployments))
		var err error
		if s.desired, err = SaveDesired(s.Admitter.Store.StateDir, desired); err != nil {
			s.Log.Warn("desired.unsaved", "error", err)
		}
	})
	return refusal
}

// Refresh checks every deployment again.
func (s *Supervisor) Refresh() { s.reconcile(func() {}) }

// Reload takes in what the owner changed, and tries a failed MCP again. Once it returns, nothing that the owner has
// withdrawn is running.
func (s *Supervisor) Reload(mcp string) {
	// A denial waits for no reconciliation, which a keyring may be holding up. It also reaches the workloads that were
	// finishing their calls after the gateway withdrew them.
	if record, _ := s.Admitter.Store.Get(mcp); record.Denied {
		s.stop(func(i *instance) bool {
			if i.edition.mcp == mcp {
				i.edition.withdrawn = denial(mcp).fault(mcp)
			}
			return i.edition.mcp == mcp
		})
	}
	s.reconcile(func() {
		if d := s.Report().deployments[mcp]; d != nil && d.wanted != nil && d.wanted.failures > 0 && !d.wanted.probing {
			d.wanted.failure, d.wanted.failures = nil, 0
			s.probe(d.wanted)
		}
	})
}

// Workloads counts the running workloads of each MCP.
func (s *Supervisor) Workloads() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := map[string]int{}
	for i := range s.instances {
		if !i.probe {
			counts[i.edition.mcp]++
		}
	}
	return counts
}

// Close returns once every process has ended, and every new token is stored.
func (s *Supervisor) Close() {
	s.reconciling.Lock()
	s.cancel()
	s.reconciling.Unlock()
	s.stop(func(*instance) bool { return true })
	s.background.Wait()
	s.refreshes.close()
}

func (s *Supervisor) watch() {
	ticker := time.NewTicker(s.Recheck)
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.stale:
		case command := <-s.commands:
			s.obey(command)
		case <-ticker.C:
			if !s.mayHaveChanged() {
				continue
			}
		}
		s.Refresh()
	}
}

// mayHaveChanged keeps an idle agent idle: it costs two stats.
func (s *Supervisor) mayHaveChanged() bool {
	s.reconciling.Lock()
	defer s.reconciling.Unlock()
	for _, status := range s.Report().Status.Deployments {
		if status.Serving != "" || slices.Contains([]edgeproto.Readiness{edgeproto.Failed, edgeproto.GrantInvalid, edgeproto.Installing}, status.Readiness) ||
			slices.ContainsFunc(s.Report().deployments[status.MCP].editions(), (*edition).hasLapsed) {
			return true
		}
	}
	return s.stampPolicy() != s.policyStamp
}

func (s *Supervisor) stampPolicy() (stamp string) {
	for _, path := range s.Admitter.policyFiles() {
		if info, err := os.Stat(path); err == nil {
			stamp += fmt.Sprintln(path, info.ModTime(), info.Size(), info.Mode())
		}
	}
	return stamp
}

func (s *Supervisor) announce(event edgeproto.LifecycleEvent, e *edition, detail string) {
	s.Log.Debug(string(event), "mcp", e.mcp)
	s.emit(edgeproto.Lifecycle{Event: event, MCP: e.mcp, Digest: e.digest, Detail: detail})
}

func (s *Supervisor) emit(event edgeproto.Lifecycle) {
	select {
	case s.events <- event:
	default:
	}
}
