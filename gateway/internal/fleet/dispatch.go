package fleet

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// Check is the dispatch check, for a caller who is known to be allowed the MCP on the device. It passes when
// assignment, connection, desired recipe, readiness and manifest agree, and returns the device's part of the route.
func (f *Fleet) Check(deviceID, mcp string) (edgeproto.Route, error) {
	e := f.roster.get(deviceID)
	if e == nil {
		return edgeproto.Route{}, fault.New(fault.Unavailable, "this session's device is no longer enrolled: start a new session.").
			With(fault.Details{Reason: string(Revoked), MCP: mcp})
	}
	state := f.tracker.current()
	e.mu.Lock()
	defer e.mu.Unlock()
	if status := f.status(e); status != Online {
		return edgeproto.Route{}, errNotOnline(status, e.name(), mcp)
	}
	want := e.assignment(state).Find(mcp)
	if want == nil {
		return edgeproto.Route{}, fault.New(fault.Unavailable, "%s is not assigned to %q: try again, and then ask your operator.", mcp, e.name()).
			With(fault.Details{Reason: "unassigned", MCP: mcp, Device: e.name()})
	}
	deployment := evaluate(want, &e.report)
	if deployment.Serving == "" {
		return edgeproto.Route{}, errNotServing(deployment, e.name())
	}
	return edgeproto.Route{DeviceID: deviceID, Generation: e.report.Generation, MCP: mcp, Digest: deployment.Serving}, nil
}

func errNotOnline(status Status, device, mcp string) *fault.Error {
	err := fault.New(fault.Unavailable, "%q is offline: unless it is just reconnecting, start its agent there with `fentaris edge run` or `fentaris edge service start`.", device)
	switch status {
	case Revoked:
		err = fault.New(fault.Unavailable, "%q was revoked: start a new session to use another device.", device)
	case Stale:
		err = fault.New(fault.Unavailable, "%q has stopped answering: wake it, or check its network.", device)
	case Online:
		err, status = fault.New(fault.Unavailable, "%q has reconnected, and the server's state there is gone. The call was not sent: try again.", device), "reconnected"
	}
	return err.With(fault.Details{Reason: string(status), MCP: mcp, Device: device})
}

// Workload returns the server for a route that Check gave and the caller completed. It works for that connection
// generation only, and must be closed. Session takes what belongs to no call.
func (f *Fleet) Workload(route edgeproto.Route, session upstream.Peer) upstream.Server {
	// A session's id is a secret of its client, and the device may be someone else's.
	sum := sha256.Sum256([]byte(route.Subject + "\n" + route.Session))
	route.Session = hex.EncodeToString(sum[:16])
	remote := &edgeproto.Remote{Route: route, Session: session, Open: func(ctx context.Context, purpose edgeproto.Purpose) (*edgeproto.Stream, error) {
		return f.openStream(ctx, relayRequest{DeviceID: route.DeviceID, Generation: route.Generation, Purpose: purpose, Subject: route.Subject}, true)
	}}
	remote.CallTimeout = f.callTimeout(route.MCP)
	w := &workload{Server: remote, release: func() {}}
	if e := f.roster.get(route.DeviceID); e != nil {
		e.mu.Lock()
		remote.Device, remote.Version = e.name(), e.report.Protocol
		e.mu.Unlock()
		e.opened.Add(1)
		w.release = sync.OnceFunc(func() { e.opened.Add(-1) })
	}
	if f.options.Transport != nil {
		w.Server = upstream.Foreign(f.options.Transport.Workload(route, session, remote))
	}
	return w
}

// callTimeout is the one that the device was told with its desired state.
func (f *Fleet) callTimeout(mcp string) time.Duration {
	timeout := catalog.DefaultCallTimeout
	if declared := f.options.Catalog.Current().Catalog.MCPs[mcp]; declared != nil {
		timeout = cmp.Or(declared.CallTimeout, timeout)
	}
	return time.Duration(timeout)
}

// workload counts towards its device's load until it is closed.
type workload struct {
	upstream.Server
	release func()
}

func (w *workload) Close() error {
	w.release()
	return w.Server.Close()
}

// relayService is how a gateway reaches a device whose connection another holds.
const relayService = "device"

// relayRequest is the first message of a relayed stream. The rest pass to and from the device as they are.
type relayRequest struct {
	DeviceID   string            `json:"device_id"`
	Generation int64             `json:"generation"`
	Purpose    edgeproto.Purpose `json:"purpose"`
	Subject    string            `json:"subject,omitzero"`
}

// openStream returns a stream to exactly the connection that the request names.
func (f *Fleet) openStream(ctx context.Context, request relayRequest, mayRelay bool) (*edgeproto.Stream, error) {
	e := f.roster.get(request.DeviceID)
	if e == nil {
		return nil, edgeproto.ErrClosed
	}
	e.mu.Lock()
	status, held, c := f.status(e), e.lease, e.conn
	e.mu.Unlock()
	switch {
	case status != Online || held.Generation != request.Generation:
		return nil, errNotOnline(status, e.name(), "")
	case c != nil && c.generation() == request.Generation:
		if request.Purpose == edgeproto.ForWorkload {
			e.serve(request.Subject)
		}
		return c.open(request.Purpose)
	case !mayRelay:
		return nil, errNotOnline(Offline, e.name(), "")
	}
	prelude, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	s, err := f.options.Node.Open(ctx, held.Gateway, relayService)
	if err != nil {
		return nil, err
	}
	if err := s.Send(ctx, prelude); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// open looks at leaving after the call is counted, so that a drain either waits for the call or has it refused.
func (c *connection) open(purpose edgeproto.Purpose) (*edgeproto.Stream, error) {
	s, err := c.link.OpenFor(purpose)
	if err == nil && c.leaving.Load() {
		s.Close()
		return nil, fault.New(fault.Unavailable, "the device's gateway is stopping. The call was not sent: try again.").With(fault.Details{Reason: "disconnected"})
	}
	return s, err
}

// relay serves a stream from another gateway.
func (f *Fleet) relay(from *edgeproto.Stream) {
	var request relayRequest
	prelude, err := from.Recv(f.ctx)
	if err != nil || json.Unmarshal(prelude, &request) != nil {
		return
	}
	to, err := f.openStream(f.ctx, request, false)
	if err != nil {
		code := fault.Unavailable
		if errors.Is(err, edgeproto.ErrBusy) {
			code = fault.Capacity
		}
		edgeproto.Decline(from, fault.From(err, code))
		return
	}
	edgeproto.Splice(from, to)
}
