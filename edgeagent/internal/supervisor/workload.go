package supervisor

import (
	"context"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// instance is one server of one edition: a workload's, or a probe's.
type instance struct {
	edition *edition
	server  upstream.Server
	session upstream.Peer
	probe   bool
	calls   int
	endOnce sync.Once
}

// end returns once the instance's processes are gone.
func (s *Supervisor) end(i *instance) {
	i.endOnce.Do(func() {
		_ = i.server.Close() // How a server took its end changes nothing.
		s.mu.Lock()
		delete(s.instances, i)
		if !i.probe {
			s.running--
		}
		s.mu.Unlock()
		if !i.probe {
			s.announce(edgeproto.WorkloadStopped, i.edition, "")
		}
	})
}

// stop ends the chosen instances together, and waits for them. Chosen runs under the lock.
func (s *Supervisor) stop(chosen func(*instance) bool) {
	var stopping sync.WaitGroup
	s.mu.Lock()
	for i := range s.instances {
		if chosen(i) {
			stopping.Go(func() { s.end(i) })
		}
	}
	s.mu.Unlock()
	stopping.Wait()
}

// workload is one session's use of one deployment. It outlives a change of the owner's values, by starting anew.
type workload struct {
	supervisor  *Supervisor
	mcp, digest string
	user        string
	session     upstream.Peer

	// The supervisor's lock guards these.
	current *instance
	closed  bool
}

// Workload returns the server of one session, if the recipe that the route names is the one that is serving.
func (s *Supervisor) Workload(route edgeproto.Route, session upstream.Peer) (upstream.Server, error) {
	w := &workload{supervisor: s, mcp: route.MCP, digest: route.Digest, user: route.Subject, session: session}
	if _, err := w.deployment(s.Report()); err != nil {
		return nil, err
	}
	return w, nil
}

// deployment checks the gateway's claim against this device's own state.
func (w *workload) deployment(report *Report) (*deployment, error) {
	switch d := report.deployments[w.mcp]; {
	case d == nil:
		return nil, fault.New(fault.Unavailable, "%.64q is not deployed on this device: ask your operator to place it here.", w.mcp)
	case d.serving != nil && d.serving.owner != "" && d.serving.owner != w.user:
		return nil, fault.New(fault.Grant, "%s uses the account of this device's owner, and serves only them: use it on a device of your own.", w.mcp).
			With(fault.Details{MCP: w.mcp, Reason: "not_owner"})
	case d.serving != nil && d.serving.digest == w.digest:
		return d, nil
	case d.blocked != nil:
		return nil, d.blocked.fault(w.mcp)
	}
	return nil, fault.New(fault.Unavailable, "the device runs another recipe of %s than the call names: try again.", w.mcp).
		With(fault.Details{MCP: w.mcp, Reason: "recipe_changed"})
}

// enter returns the instance that takes a call, which leave must follow.
func (w *workload) enter() (*instance, error) {
	s := w.supervisor
	s.mu.Lock()
	defer s.mu.Unlock()
	report := s.Report() // Read under the lock, it never names an edition that has been retired.
	d, err := w.deployment(report)
	switch {
	case err != nil:
		return nil, err
	case w.closed || s.ctx.Err() != nil:
		return nil, fault.New(fault.Unavailable, "this session of %s has ended on the device: start a new one.", w.mcp)
	case w.current != nil && w.current.edition == d.serving:
	case s.running >= report.Capacity:
		return nil, fault.New(fault.Capacity, "the device already runs its limit of %d workloads (max_workloads): end a session, or try later.", report.Capacity).
			With(fault.Details{MCP: w.mcp})
	default:
		w.current = &instance{edition: d.serving, session: w.session, server: s.open(d.serving, w.user, w.session, d.callTimeout)}
		s.instances[w.current] = struct{}{}
		s.running++
		s.announce(edgeproto.WorkloadStarted, d.serving, "")
	}
	w.current.calls++
	return w.current, nil
}

// leave returns why the call was cut short, if the owner's side did that.
func (w *workload) leave(i *instance) *fault.Error {
	s := w.supervisor
	s.mu.Lock()
	defer s.mu.Unlock()
	if i.calls--; i.calls == 0 && i.edition.retired {
		go s.end(i) // Close waits for it too, since it is still among the instances.
	}
	return i.edition.withdrawn
}

// Call implements upstream.Server.
func (w *workload) Call(ctx context.Context, request upstream.Request) (upstream.Reply, error) {
	i, err := w.enter()
	if err != nil {
		return upstream.Reply{}, err
	}
	reply, err := i.server.Call(ctx, request)
	withdrawn := w.leave(i)
	if err == nil {
		return reply, nil
	}
	failure := fault.From(err, fault.Workload)
	if withdrawn != nil {
		details := withdrawn.Details
		details.Indeterminate = failure.Details.Indeterminate
		failure = withdrawn.With(details)
	}
	return upstream.Reply{}, failure
}

// Notify implements upstream.Server.
func (w *workload) Notify(method string, params jsontext.Value) {
	w.supervisor.mu.Lock()
	current := w.current
	w.supervisor.mu.Unlock()
	if current != nil {
		current.server.Notify(method, params)
	}
}

// Close implements upstream.Server.
func (w *workload) Close() error {
	w.supervisor.mu.Lock()
	current := w.current
	w.closed = true
	w.supervisor.mu.Unlock()
	if current != nil {
		w.supervisor.end(current)
	}
	return nil
}
