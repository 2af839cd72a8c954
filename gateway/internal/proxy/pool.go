package proxy

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// workloadKey says who shares a workload: on a device one session, and in the cloud what the isolation says.
type workloadKey struct {
	mcp, target, device string
	user, session       string
}

// pool holds the workloads. Its lock guards the bookkeeping in them and in their sessions, and is never held for I/O.
type pool struct {
	mu        sync.Mutex
	workloads map[workloadKey]*workload
	// started counts the workloads that each user has in each place.
	started map[occupant]int
	// processes counts those that run on this machine, and processesOf each user's.
	processes   int
	processesOf map[string]int
	closing     sync.WaitGroup
}

func keyOf(s *Session, v *version, mcp string, at place) workloadKey {
	key := workloadKey{mcp: mcp, target: at.target, device: at.route.DeviceID}
	isolation := catalog.IsolateSession
	if declared := v.Catalog.MCPs[mcp]; declared != nil && at.target == catalog.Cloud {
		isolation = declared.Isolation
	}
	if isolation != catalog.IsolateShared {
		key.user = s.identity.user
	}
	if isolation != catalog.IsolateShared && isolation != catalog.IsolateUser {
		key.session = s.id
	}
	return key
}

// acquire returns the workload for a call, which must release it. One of an older recipe or connection is replaced.
func (p *Proxy) acquire(s *Session, v *version, mcp string, at place) (*workload, error) {
	key, digest := keyOf(s, v, mcp, at), cmp.Or(at.route.Digest, v.launches[mcp])
	p.pool.mu.Lock()
	defer p.pool.mu.Unlock()
	if s.detached {
		return nil, endByOperator.fault()
	}
	w := p.pool.workloads[key]
	// A call that began under an older catalog does not bring back what a newer one replaced.
	if w != nil && (w.generation != at.route.Generation || w.digest != digest && w.version <= v.Version) {
		p.pool.retire(w)
		w = nil
	}
	if w == nil {
		refusal := p.checkShare(key.occupant(), p.pool.started[key.occupant()], mcp)
		if refusal == nil && v.startsProcess(key) {
			refusal = p.checkProcesses(key.user, mcp)
		}
		if refusal != nil {
			refusal.Details.Target = key.target
			return nil, refusal
		}
		w = p.newWorkload(key, digest, v, at)
		p.pool.count(w, 1)
		p.pool.workloads[key] = w
	}
	w.calls++
	if _, attached := s.workloads[w]; !attached {
		s.workloads[w], w.sessions[s] = struct{}{}, struct{}{}
		w.tell(s, mcpwire.MethodSubscribe)
	}
	return w, nil
}

// running returns the workload that the session's call would get, if it exists.
func (o *pool) running(key workloadKey) *workload {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.workloads[key]
}

func (o *pool) of(s *Session) []*workload {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Collect(maps.Keys(s.workloads))
}

func (o *pool) sessionsOf(w *workload) []*Session {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Collect(maps.Keys(w.sessions))
}

// detach takes a session off the workloads that match, or with no filter off all and for good. A workload ends with
// its last session.
func (o *pool) detach(s *Session, matches func(*workload) bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	s.detached = s.detached || matches == nil
	for w := range s.workloads {
		if matches != nil && !matches(w) {
			continue
		}
		delete(s.workloads, w)
		if delete(w.sessions, s); len(w.sessions) == 0 {
			o.retire(w)
		} else {
			w.tell(s, mcpwire.MethodUnsubscribe)
		}
	}
}

// retire gives a workload no more calls, and ends it after those in flight. The caller holds the lock.
func (o *pool) retire(w *workload) {
	delete(o.workloads, w.key)
	for s := range w.sessions {
		delete(s.workloads, w)
	}
	clear(w.sessions)
	w.retired = true
	o.closing.Add(1)
	o.closeIfIdle(w)
}

// hold keeps a workload that the caller has acquired for one more release.
func (w *workload) hold() {
	w.proxy.pool.mu.Lock()
	defer w.proxy.pool.mu.Unlock()
	w.calls++
}

func (w *workload) release() {
	o := &w.proxy.pool
	o.mu.Lock()
	defer o.mu.Unlock()
	w.calls--
	o.closeIfIdle(w)
}

func (o *pool) closeIfIdle(w *workload) {
	if !w.retired || w.calls > 0 {
		return
	}
	o.count(w, -1)
	go func() {
		defer o.closing.Done()
		if err := w.server.Close(); err != nil {
			w.proxy.Observer.Warn("workload.not_stopped", slog.String("mcp", w.key.mcp), slog.Any("error", err))
		}
		close(w.closed)
		w.proxy.Observer.Detail("workload.stopped", slog.String("mcp", w.key.mcp), slog.String("target", w.key.target))
	}()
}

func (o *pool) matching(matches func(workloadKey) bool) (found []*workload) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for key, w := range o.workloads {
		if matches(key) {
			found = append(found, w)
		}
	}
	return found
}
