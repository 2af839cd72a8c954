package fleet

import (
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
)

const (
	maxDisplaced = 8
	// cloneBackoff is how long a clone is told to stay away.
	cloneBackoff = time.Minute
	// maxCounter keeps an agent from pushing its generation or desired version to where it would overflow.
	maxCounter = 1 << 52
)

var (
	errReplaced    = edgeproto.Refuse(edgeproto.ReasonReplaced, "a newer connection of this device took over")
	errDraining    = edgeproto.Refuse(edgeproto.ReasonDraining, "the gateway is stopping")
	errPartitioned = edgeproto.Refuse(edgeproto.ReasonDraining, "the gateway is cut off from the others")
)

// serveLink turns a request into a device's connection.
func (f *Fleet) serveLink(w http.ResponseWriter, r *http.Request) {
	token, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	device, err := f.Enrolment.Authenticate(r.Context(), token)
	if f.draining.Load() {
		err = errDraining
	} else if f.options.Node.Partitioned() {
		err = errPartitioned
	}
	if err != nil {
		f.writeRefusal(w, err)
		return
	}
	conn, err := edgeproto.AcceptWebSocket(w, r)
	if err != nil {
		return
	}
	e := f.roster.entryOf(device)
	var hello edgeproto.Hello
	link, err := edgeproto.Admit(f.ctx, conn, func(said edgeproto.Hello, version edgeproto.Version) (edgeproto.Welcome, error) {
		hello = said
		generation, err := f.acquireLease(e, hello)
		if err != nil {
			return edgeproto.Welcome{}, f.refusalFor(err)
		}
		timings := f.options.Timings
		return edgeproto.Welcome{
			Version: version, Tenant: f.options.DB.Tenant(), DeviceID: e.id, Name: e.name(), Generation: generation,
			Heartbeat: edgeproto.ToMillis(timings.Heartbeat), StaleAfter: edgeproto.ToMillis(timings.StaleAfter),
		}, nil
	})
	if err != nil {
		e.emit(f.options.Observer.Warn, "device.refused", slog.String("device", e.name()), slog.Any("error", err))
		return
	}
	// Returning frees this goroutine's stack and the request, which an idle link does not need.
	go f.attach(e, link, hello).serve()
}

// acquireLease makes a connection the device's current one, and returns its generation.
func (f *Fleet) acquireLease(e *entry, hello edgeproto.Hello) (int64, error) {
	switch {
	case !e.enrolment.Load().PublicKey.Equal(hello.Proof.PublicKey):
		return 0, edgeproto.Refuse(edgeproto.ReasonBadProof, "the access token belongs to another device's key")
	case hello.Generation > maxCounter || hello.DesiredVersion > maxCounter || len(hello.Instance) > maxWord:
		return 0, edgeproto.Refuse(edgeproto.ReasonProtocol, "the hello is out of bounds")
	}
	e.mu.Lock()
	occupied := f.isOnline(e)
	e.mu.Unlock()
	var clone, firstSeen bool
	held, err := f.leases.Upsert(f.ctx, e.id, func(held *lease, _ bool) error {
		rival := occupied && hello.Instance != held.Instance
		clone, firstSeen = rival && slices.Contains(held.Displaced, hello.Instance), false
		// A copy that keeps changing its instance pushes the real one off that list, but cannot hide the connections it made.
		if clone || rival && hello.Generation > 0 && held.Generation-hello.Generation >= maxDisplaced {
			firstSeen, held.CloneSeen = time.Since(held.CloneSeen) > time.Hour, time.Now()
		}
		if clone {
			return nil
		}
		if held.Instance != hello.Instance && held.Instance != "" {
			held.Displaced = append([]string{held.Instance}, held.Displaced[:min(len(held.Displaced), maxDisplaced-1)]...)
		}
		held.Generation = f.options.DB.Advance(max(held.Generation, hello.Generation))
		held.Gateway, held.Instance, held.Disconnected = f.options.Node.ID(), hello.Instance, false
		return nil
	})
	if err == nil && firstSeen {
		f.audit(auth.Principal{}, "device.clone", e.name(), "two running agents have this device's key")
	}
	if err != nil || !clone {
		return held.Generation, err
	}
	refusal := edgeproto.Refuse(edgeproto.ReasonClone,
		"another machine is connected with this device's key: on the copy, delete the agent's state folder and run `fentaris edge join`")
	refusal.RetryAfter = edgeproto.ToMillis(cloneBackoff)
	return 0, refusal
}

// refusalFor keeps the gateway's own failures in its log.
func (f *Fleet) refusalFor(err error) *edgeproto.Refusal {
	if refusal, ok := errors.AsType[*edgeproto.Refusal](err); ok {
		return refusal
	}
	f.options.Observer.Detail("device.request_failed", slog.Any("error", err))
	return edgeproto.Refuse(edgeproto.ReasonUnavailable, "the gateway cannot use its database: try again shortly")
}

// attach makes a welcomed link the device's connection, unless something has happened since it took the lease.
func (f *Fleet) attach(e *entry, link *edgeproto.Link, hello edgeproto.Hello) *connection {
	c := &connection{fleet: f, entry: e, link: link, ended: make(chan struct{}), saved: map[string]bool{}}
	e.mu.Lock()
	old, current := e.conn, e.lease.Generation == c.generation()
	if current {
		if e.report.Presence == Online {
			e.report.Presence, e.report.Since = Offline, time.Now()
		}
		e.conn, e.workloads, e.openedThen, e.orphaned = c, 0, 0, time.Time{}
		e.report.Generation, e.report.Protocol, e.report.Facts = c.generation(), link.Welcome.Version, hello.Facts
		if seen := max(hello.DesiredVersion, f.options.DB.Epoch()); seen > e.report.DesiredVersion {
			// A crash or a restore has lost what that version held.
			e.report.DesiredVersion, e.report.DesiredHash = seen, ""
		}
	}
	e.mu.Unlock()
	if current && old != nil {
		old.shutdown(errReplaced)
	}
	switch refusal := e.enrolment.Load().Refusal(f.options.Catalog.Current().Catalog); {
	case refusal != nil:
		c.shutdown(refusal)
	case !current:
		c.shutdown(errReplaced)
	case f.draining.Load():
		c.shutdown(errDraining)
	case f.options.Node.Partitioned():
		c.shutdown(errPartitioned)
	default:
		c.reconcile()
	}
	return c
}
