package fleet

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet/desired"
)

const (
	// goodbyeTimeout is how long an agent has to read a goodbye.
	goodbyeTimeout = 300 * time.Millisecond
	// A device's control messages are taken in at a bounded rate. A manifest counts once more for each manifestUnit.
	messageRate, messageBurst = 200, 4000
	manifestUnit              = 16 << 10
	// What a device causes in the log, above level debug, is bounded too.
	eventRate, eventBurst = 1, 200
)

// connection is one link of one device. It changes its entry only while it is that entry's connection, so the end of
// an old link cannot disturb a new one.
type connection struct {
	fleet *Fleet
	entry *entry
	link  *edgeproto.Link
	// ended is closed when the link has ended and that has been noted.
	ended   chan struct{}
	closing sync.Once
	// leaving is set when the link takes no more calls.
	leaving atomic.Bool

	// The entry's lock guards the rest. sent is the last desired state on this link.
	sent          map[string]*desired.Deployment
	pushing, redo bool
	// saved marks the MCPs for which a manifest from this link has gone to the cache.
	saved map[string]bool
}

func (c *connection) generation() int64 { return c.link.Welcome.Generation }

func (c *connection) awaitCalls(ctx context.Context) {
	for c.link.Calls() > 0 && c.link.Err() == nil && ctx.Err() == nil {
		sleep(ctx, 20*time.Millisecond)
	}
}

// update changes the device's report, if this is still its connection, and passes the change on.
func (c *connection) update(change func(*report)) {
	e := c.entry
	e.mu.Lock()
	before := e.report
	if e.conn == c {
		change(&e.report)
	}
	same := reflect.DeepEqual(before, e.report)
	e.mu.Unlock()
	if !same {
		c.fleet.saver.queueReport(e)
		c.fleet.changed(e.id)
	}
}

// attrs starts the attributes of an event.
func (c *connection) attrs(more ...slog.Attr) []slog.Attr {
	return append([]slog.Attr{slog.String("device", c.entry.name()), slog.Int64("generation", c.generation())}, more...)
}

func (c *connection) info(name string, attrs ...slog.Attr) {
	c.entry.emit(c.fleet.options.Observer.Event, name, c.attrs(attrs...)...)
}

func (c *connection) warn(name string, attrs ...slog.Attr) {
	c.entry.emit(c.fleet.options.Observer.Warn, name, c.attrs(attrs...)...)
}

func (c *connection) debug(name string, attrs ...slog.Attr) {
	c.fleet.options.Observer.Detail(name, c.attrs(attrs...)...)
}

// detach takes the device offline, the first time that it is called for the current connection.
func (c *connection) detach(presence Status, reason string) {
	current := false
	c.update(func(r *report) {
		if r.Presence == Online {
			r.Presence, r.Since = presence, time.Now()
		}
		c.entry.conn, current = nil, true
	})
	if current {
		c.info("device.disconnected", slog.String("reason", reason))
	}
}

// shutdown stops using the link at once, and ends it when the agent has had time to read why. It does not wait.
func (c *connection) shutdown(why *edgeproto.Refusal) {
	c.detach(Offline, string(why.Reason))
	c.closing.Do(func() {
		time.AfterFunc(goodbyeTimeout, func() { _ = c.link.Close() })
		go func() { _ = c.link.Send(context.Background(), edgeproto.Message{Goodbye: why}) }() // If it is lost, the next attempt is refused.
	})
}

// serve takes in the agent's control messages until the link ends.
func (c *connection) serve() {
	defer close(c.ended)
	for {
		message, err := c.link.Recv(context.Background())
		if err == nil {
			cost := 1
			if message.Manifest != nil {
				cost += len(message.Manifest.Content) / manifestUnit
			} else if message.Visits != nil {
				cost += min(len(message.Visits.Counts), edgeproto.MaxVisits) / visitsUnit
			}
			if wait := c.entry.messages.ReserveN(time.Now(), cost).Delay(); wait > 0 {
				select {
				case <-time.After(wait):
				case <-c.link.Done():
				}
			}
			err = c.handle(message)
		}
		if err != nil {
			c.end(err)
			return
		}
	}
}

func (c *connection) end(cause error) {
	switch {
	case errors.Is(cause, edgeproto.ErrProtocol):
		c.warn("device.misbehaved", slog.Any("error", cause))
		c.shutdown(edgeproto.Refuse(edgeproto.ReasonProtocol, "%v", cause))
		<-c.link.Done()
	case errors.Is(cause, edgeproto.ErrSilent):
		c.detach(Stale, "silent")
	default:
		c.detach(Offline, "closed")
	}
	_ = c.link.Close()
}

// reconcile has the desired state sent, if it differs from what was last sent. It does not wait.
func (c *connection) reconcile() {
	c.entry.mu.Lock()
	defer c.entry.mu.Unlock()
	c.redo = true
	if !c.pushing {
		c.pushing = true
		go c.push()
	}
}

func (c *connection) push() {
	for e := c.entry; ; {
		e.mu.Lock()
		again := c.redo && e.conn == c
		c.redo, c.pushing = false, again
		e.mu.Unlock()
		if !again {
			return
		}
		if next := c.nextDesired(c.fleet.tracker.current()); next != nil {
			c.debug("device.desired", slog.Int64("version", next.Version), slog.Int("deployments", len(next.Deployments)))
			if err := c.send(edgeproto.Message{Desired: next}); err != nil && c.link.Err() == nil {
				c.warn("device.desired_failed", slog.Any("error", err))
			}
		}
	}
}

// nextDesired returns what to send, or nil, and notes it as sent.
func (c *connection) nextDesired(state *desired.State) *edgeproto.Desired {
	e, now := c.entry, time.Now()
	e.mu.Lock()
	defer e.mu.Unlock()
	assigned := e.assignment(state)
	if e.conn != c || (c.sent != nil && assigned.Hash == e.report.DesiredHash) {
		return nil
	}
	if assigned.Hash != e.report.DesiredHash {
		e.report.DesiredHash, e.report.DesiredVersion = assigned.Hash, c.fleet.options.DB.Advance(e.report.DesiredVersion)
	}
	next := &edgeproto.Desired{Version: e.report.DesiredVersion}
	c.sent = map[string]*desired.Deployment{}
	for _, want := range assigned.Deployments {
		if sent := want.For(e.report.Protocol); sent != nil {
			c.sent[sent.Name], next.Deployments = sent, append(next.Deployments, sent.Message(now))
		}
	}
	for mcp := range e.report.Manifests {
		if c.sent[mcp] == nil {
			e.report.Manifests = maps.Clone(e.report.Manifests)
			delete(e.report.Manifests, mcp)
			c.fleet.saver.queueManifest(e.id, mcp, nil)
		}
	}
	return next
}

// send ends the link of an agent that keeps it alive and takes no control messages.
func (c *connection) send(message edgeproto.Message) error {
	ctx, cancel := context.WithTimeout(context.Background(), 4*c.fleet.options.Timings.StaleAfter)
	defer cancel()
	err := c.link.Send(ctx, message)
	if err != nil && ctx.Err() != nil {
		c.warn("device.misbehaved", slog.String("error", "it has stopped reading what it is sent"))
		_ = c.link.Close()
	}
	return err
}

func (c *connection) command(commands []edgeproto.InstallationCommand) {
	for _, command := range commands {
		_ = c.send(edgeproto.Message{Installation: &command}) // The inventory shows the outcome.
	}
}
