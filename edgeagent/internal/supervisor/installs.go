package supervisor

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/edgeagent/internal/consent"
	"github.com/fentaris/fentaris-go/edgeagent/internal/install"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
)

const maxInstalls = 2

// installing is the agent's work on one recipe, for as long as some agreed deployment needs it.
type installing struct {
	ctx    context.Context
	cancel context.CancelFunc
	// wanted is set afresh by each reconciliation.
	wanted bool
	// tried is set by the first try of this run, and retry when the gateway asks for another.
	busy, tried, retry bool
	notBefore          time.Time
}

// Retain records as needed the installations of the desired recipes, and of the earlier ones that may serve under
// grace. A failure is only logged: a full disk must not keep the owner from the status or from a cleanup.
func (a Admitter) Retain(desired Desired, log *slog.Logger) {
	if desired.Received.IsZero() {
		return // Not knowing what is desired is no reason to give anything up.
	}
	var needs []install.Need
	for _, deployment := range desired.Deployments {
		if len(deployment.Recipe.Installs)+len(deployment.Grace) == 0 || deployment.Verify() != nil || deployment.Recipe.CheckInstalls() != nil {
			continue
		}
		needs = append(needs, install.NeedsOf(deployment.MCP, deployment.Recipe)...)
		for _, grace := range deployment.Grace {
			record, _ := a.Store.Get(deployment.MCP) // Nothing serves from a damaged record.
			if recipe, agreed := record.Recipe(grace.Digest); agreed {
				needs = append(needs, install.NeedsOf(deployment.MCP, recipe)...)
			}
		}
	}
	if err := a.Installs.Retain(needs); err != nil {
		log.Warn("installation.unretained", "error", err)
	}
}

// installed returns where a recipe's outputs are, or what the installations lack.
func (a Admitter) installed(mcp string, recipe catalog.Recipe) (*install.Use, *Obstacle) {
	use, waiting := a.Installs.Resolve(mcp, recipe)
	switch waiting.State {
	case "":
		return use, nil
	case adapter.InstallFailed:
		return nil, obstacle(edgeproto.InstallFailed, "%s", waiting.Problem())
	case adapter.InstallApproved, adapter.InstallInstalling, adapter.InstallRemoved:
		return nil, obstacle(edgeproto.Installing, "%s", waiting.Problem())
	}
	return nil, obstacle(edgeproto.InstallRequired, "%s", waiting.Problem())
}

// tend starts the installations of a deployment that the policy allows and the owner has agreed to. The caller is
// reconciling.
func (s *Supervisor) tend(desired edgeproto.Deployment, record consent.Record) {
	agreed := slices.IndexFunc(record.Consents, func(c consent.Consent) bool { return c.Digest == desired.Digest })
	if len(desired.Recipe.Installs) == 0 || agreed < 0 || record.Denied || s.Admitter.Allows(desired.MCP, desired.Recipe) != nil {
		return
	}
	installs := s.Admitter.Installs
	for name, recipe := range desired.Recipe.Installs {
		if record.Consents[agreed].Automatic {
			if err := installs.ApproveByPolicy(name, recipe); err != nil {
				s.Log.Warn("installation.unapproved", "installation", name, "error", err)
			}
		}
		status := installs.Status(name, recipe)
		work := s.installing[name+status.Digest]
		if work == nil {
			work = &installing{}
			work.ctx, work.cancel = context.WithCancel(s.ctx)
			s.installing[name+status.Digest] = work
		}
		work.wanted = true
		run := installs.Ensure
		switch status.State {
		case adapter.InstallApproved, adapter.InstallInstalling, adapter.InstallRemoved:
			if time.Now().Before(work.notBefore) {
				continue
			}
		case adapter.InstallApprovalRequired:
			if work.tried || installs.Approver == nil {
				continue
			}
		case adapter.InstallFailed:
			// Only the owner may accept manual software as it now is, or end a rollback.
			asked := work.retry && recipe.Manual == nil
			if run = installs.Retry; status.Held || !asked && (work.tried || !status.Transient) {
				continue
			}
		default:
			continue
		}
		if !work.busy {
			work.busy, work.tried, work.retry = true, true, false
			s.background.Go(func() { s.work(work, func() error { return run(work.ctx, name, recipe, nil) }) })
		}
	}
}

func (s *Supervisor) work(work *installing, run func() error) {
	var err error
	select {
	case s.installSlots <- struct{}{}:
		err = run() // Its record and its events say how it went.
		<-s.installSlots
	case <-work.ctx.Done():
	}
	s.reconciling.Lock()
	if work.busy = false; err != nil {
		work.notBefore = time.Now().Add(s.Recheck) // A failure that could not be recorded must not be repeated at once.
	}
	s.reconciling.Unlock()
	s.stale.Raise()
}

// retainInstalls records what is needed, and abandons the work that this reconciliation did not want.
func (s *Supervisor) retainInstalls() {
	maps.DeleteFunc(s.installing, func(_ string, work *installing) bool {
		wanted := work.wanted
		if work.wanted = false; !wanted {
			work.cancel()
		}
		return !wanted
	})
	s.Admitter.Retain(s.desired, s.Log)
}

// reportInstalls adds the lifecycle to a deployment's status, and announces what has changed since the last one.
func (s *Supervisor) reportInstalls(status *edgeproto.DeploymentStatus, desired edgeproto.Deployment, before *deployment) {
	if len(desired.Recipe.Installs) == 0 || desired.Verify() != nil {
		return
	}
	status.LaunchDigest = edgeproto.LaunchDigest(desired.Recipe)
	for _, need := range install.NeedsOf(desired.MCP, desired.Recipe) {
		local := s.Admitter.Installs.Status(need.Name, need.Recipe)
		now := edgeproto.InstallationStatus{
			Name: local.Name, Digest: local.Digest, State: string(local.State), Approved: local.Approved,
			Attempts: local.Attempts, Detail: edgeproto.Detail(local.Reason, edgeproto.MaxDetail),
		}
		if local.State == adapter.InstallRolledBack {
			now.Detail = "the device's owner has rolled it back to " + local.Serving
		}
		status.Installations = append(status.Installations, now)
		event, notable := installEvents[local.State]
		if notable && before != nil && !slices.Contains(before.installations, now) {
			s.emit(edgeproto.Lifecycle{Event: event, MCP: desired.MCP, Digest: now.Digest, Detail: now.Detail})
		}
	}
}

var installEvents = map[adapter.InstallState]edgeproto.LifecycleEvent{
	adapter.InstallInstalled:  edgeproto.InstallationActivated,
	adapter.InstallRolledBack: edgeproto.InstallationActivated,
	adapter.InstallFailed:     edgeproto.InstallationFailed,
}

// Command queues what the gateway asks about an installation. One that finds the queue full is dropped.
func (s *Supervisor) Command(command edgeproto.InstallationCommand) {
	select {
	case s.commands <- command:
	default:
	}
}

func (s *Supervisor) obey(command edgeproto.InstallationCommand) {
	all, _ := s.Admitter.Installs.All() // What cannot be read is left alone.
	for _, status := range all {
		switch {
		case status.Digest != command.Digest:
		case command.Action == edgeproto.RetryInstallation && status.State == adapter.InstallFailed:
			s.reconcile(func() {
				if work := s.installing[status.Name+status.Digest]; work != nil {
					work.retry = true
				}
			})
		case command.Action == edgeproto.RemoveInstallation:
			removals, err := s.Admitter.Installs.Cleanup(s.ctx, status.Name)
			if err != nil {
				s.Log.Warn("installation.unpruned", "installation", status.Name, "error", err)
			}
			if len(removals) > 0 && removals[0].Folders > 0 {
				s.emit(edgeproto.Lifecycle{Event: edgeproto.InstallationRemoved, Digest: status.Digest})
			}
		}
	}
}
