// Package link keeps a device connected to its gateway, through sleep, network faults and restarts, until it is revoked.
package link

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/edgeagent/internal/identity"
	"github.com/fentaris/fentaris-go/edgeagent/internal/supervisor"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/statefile"
)

// Config is what a Link needs.
type Config struct {
	Device   *identity.Device
	StateDir string
	// Version is the newest protocol version to offer.
	Version edgeproto.Version
	// Facts are completed with the supervisor's capacity.
	Facts edgeproto.Facts
	Log   *slog.Logger
	// Backoff is the first wait after a failure. The longest is 32 times as long.
	Backoff time.Duration
}

// State is how the link stands.
type State struct {
	Online bool
	// Synced is set once the gateway has sent its desired state on this connection.
	Synced bool
	// Problem is why the last attempt failed or the last connection ended.
	Problem error
	// Welcome is the last one.
	Welcome edgeproto.Welcome
	// Reported is the last report that was sent on this connection.
	Reported *supervisor.Report
}

// Link is the agent's end of its connections, one after another.
type Link struct {
	Config
	instance string

	mu    sync.Mutex
	state State
}

// seen is what the gateway may never go below.
type seen struct {
	Generation int64 `json:"generation"`
}

func seenPath(stateDir string) string { return filepath.Join(stateDir, "link.json") }

// Erase forgets the connections of an enrolment that has ended.
func Erase(stateDir string) error { return statefile.Remove(seenPath(stateDir)) }

// New returns a link that is not connected yet.
func New(config Config) *Link {
	last, _ := statefile.Load[seen](seenPath(config.StateDir)) // The gateway keeps the count too.
	return &Link{Config: config, instance: rand.Text(), state: State{Welcome: edgeproto.Welcome{Generation: last.Generation}}}
}

// State returns how the link stands now.
func (l *Link) State() State {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state
}

func (l *Link) update(change func(*State)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.state)
}

// Run serves the gateway's calls. It returns nil when ctx ends, and otherwise only a refusal that no retry can mend.
func (l *Link) Run(ctx context.Context, workloads *supervisor.Supervisor) error {
	for failures := 0; ; failures++ {
		lasted, err := l.serve(ctx, workloads)
		l.update(func(s *State) { *s = State{Problem: err, Welcome: s.Welcome} })
		if refusal, ok := errors.AsType[*edgeproto.Refusal](err); ok && refusal.Final() {
			return err
		}
		if ctx.Err() != nil {
			return nil
		}
		if lasted > 16*l.Backoff && !isClone(err) {
			failures = 0
		}
		wait := pause(l.Backoff, failures, err)
		l.Log.Warn("link.down", "error", Explain(err), "retry_in", wait.Round(time.Millisecond))
		l.Device.Client.HTTP.CloseIdleConnections() // They may have died with the link.
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(wait):
		}
	}
}

func (l *Link) connect(ctx context.Context, facts edgeproto.Facts, desiredVersion int64, accept func(edgeproto.Welcome) func(*edgeproto.Stream)) (*edgeproto.Link, error) {
	conn, err := l.Device.Dial(ctx)
	if err != nil {
		return nil, err
	}
	link, err := edgeproto.Greet(ctx, conn, l.Device.Client.Key, edgeproto.Hello{
		MaxVersion: l.Version, Instance: l.instance, Generation: l.State().Welcome.Generation, DesiredVersion: desiredVersion, Facts: facts,
	}, accept)
	if err == nil {
		_ = statefile.Save(seenPath(l.StateDir), seen{link.Welcome.Generation}) // A full disk must not cost the link.
	}
	return link, err
}

// Fetch connects only to save the desired state, for an owner whose agent is not running.
func (l *Link) Fetch(ctx context.Context) error {
	version := supervisor.LoadDesired(l.StateDir).Version
	link, err := l.connect(ctx, l.Facts, version, func(edgeproto.Welcome) func(*edgeproto.Stream) { return func(*edgeproto.Stream) {} })
	if err != nil {
		return err
	}
	defer link.Close()
	for {
		message, err := link.Recv(ctx)
		if err != nil {
			return err
		}
		if message.Desired == nil {
			continue
		}
		if err = supervisor.CheckDesired(*message.Desired, version); err == nil {
			_, err = supervisor.SaveDesired(l.StateDir, *message.Desired)
		}
		return err
	}
}
