package edgeagent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fentaris/fentaris-go/edgeagent/internal/control"
	"github.com/fentaris/fentaris-go/edgeagent/internal/identity"
	"github.com/fentaris/fentaris-go/edgeagent/internal/link"
	"github.com/fentaris/fentaris-go/edgeagent/internal/supervisor"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/statefile"
	"github.com/fentaris/fentaris-go/engine/telemetry"
)

const (
	runLock = "run.lock"
	// syncLimit is how long an owner's command waits for news from the gateway, before it goes by the last it had.
	syncLimit = 5 * time.Second
)

// Run serves the gateway until ctx ends, and then returns nil once every server has stopped. It reconnects through
// any network fault. When the device is revoked, it erases its key, consents, values and data, and returns ErrRevoked.
func (a *Agent) Run(ctx context.Context) error {
	if _, err := a.identity.Enrolment(); err != nil {
		return err
	}
	if _, err := a.ask(ctx, command{Verb: verbStatus}); err == nil {
		return fmt.Errorf("an agent is already running for %s: see `fentaris edge status`", a.options.StateDir)
	}
	unlock, err := statefile.Lock(ctx, a.path(runLock), 2*syncLimit)
	if err != nil {
		return err
	}
	defer unlock()
	device, err := a.device()
	if err = errors.Join(err, a.secureFolder()); err != nil {
		return err
	}
	defer device.Client.HTTP.CloseIdleConnections()
	if _, err := a.admitter.Policy(); err != nil {
		a.log.Error("policy.broken", "error", err, "next", "mend it; no server starts until then")
	}
	return a.conclude(a.serve(ctx, device))
}

func (a *Agent) serve(ctx context.Context, device *identity.Device) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	running := &running{link: a.newLink(device), stop: stop, workloads: supervisor.Start(supervisor.Config{
		Admitter: a.admitter, Processes: a.options.Processes, HTTP: device.Client.HTTP, Log: a.log, Recheck: a.recheck,
	})}
	defer running.workloads.Close()
	closeControl, err := control.Serve(a.options.StateDir, running.answer)
	if err != nil {
		return err
	}
	defer closeControl()
	running.workloads.Refresh() // A denial may have come while no one was listening.
	if err := running.link.Run(ctx, running.workloads); err != nil || !errors.Is(context.Cause(ctx), ErrNotEnrolled) {
		return err
	}
	return ErrNotEnrolled
}

// conclude acts on a refusal that ends the enrolment. The caller holds the run lock.
func (a *Agent) conclude(err error) error {
	switch {
	case edgeproto.Refused(err, edgeproto.ReasonRevoked):
		a.log.Warn("device.revoked")
		return errors.Join(ErrRevoked, a.erase(), a.identity.Forget(true))
	case edgeproto.Refused(err, edgeproto.ReasonUnknownDevice):
		// Nothing is erased: the gateway may only have started on the wrong database.
		return fmt.Errorf("the gateway does not know this device: if that is to stay so, run `fentaris edge join` again: %w", err)
	}
	return err
}

func (a *Agent) newLink(device *identity.Device) *link.Link {
	return link.New(link.Config{
		Device: device, StateDir: a.options.StateDir, Version: edgeproto.Version(a.options.ProtocolVersion),
		Facts: a.facts(), Log: a.log, Backoff: a.backoff,
	})
}

func (a *Agent) facts() edgeproto.Facts {
	facts := edgeproto.Facts{Platform: a.admitter.Machine.OS + "/" + a.admitter.Machine.Arch, Sandbox: "not enforced", Features: []string{"stdio", "http"}}
	if enforcement := a.admitter.Enforcement(); enforcement.Files {
		facts.Sandbox, facts.Features = enforcement.Mechanism, append(facts.Features, "sandbox")
	}
	facts.AgentVersion = telemetry.Version()
	return facts
}

// desired returns what the gateway wants of this device, as fresh as can be had quickly.
func (a *Agent) desired(ctx context.Context) (supervisor.Desired, error) {
	if _, err := a.identity.Enrolment(); err != nil {
		return supervisor.Desired{}, err
	}
	syncing, cancel := context.WithTimeout(ctx, syncLimit)
	defer cancel()
	err := a.sync(syncing)
	desired := supervisor.LoadDesired(a.options.StateDir)
	switch {
	case errors.Is(err, ErrRevoked):
		return desired, err
	case desired.Received.IsZero() && err != nil:
		return desired, fmt.Errorf("the gateway has not yet said what this device should run: %w", explained{err})
	}
	return desired, nil
}

// sync waits for the running agent to hear from the gateway, or asks the gateway itself when no agent is running.
func (a *Agent) sync(ctx context.Context) error {
	for {
		if _, err := a.ask(ctx, command{Verb: verbSync}); !errors.Is(err, control.ErrNoAgent) {
			return err
		}
		unlock, err := statefile.Lock(ctx, a.path(runLock), 20*time.Millisecond)
		if errors.Is(err, statefile.ErrLocked) {
			continue // An agent is starting or stopping.
		}
		if err != nil {
			return err
		}
		defer unlock()
		device, err := a.device()
		if err != nil {
			return err
		}
		defer device.Client.HTTP.CloseIdleConnections()
		return a.conclude(a.newLink(device).Fetch(ctx))
	}
}
