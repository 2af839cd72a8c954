package supervisor

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/edgeagent/internal/ownerpolicy"
	"github.com/fentaris/fentaris-go/edgeagent/internal/serverlog"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// deployment is one desired MCP as the last reconciliation left it.
type deployment struct {
	digest      string
	callTimeout time.Duration
	// blocked is why the desired recipe does not serve, and nil when it does.
	blocked *Obstacle
	// wanted is the desired recipe, and fallback an earlier one under grace, each only if it may start.
	wanted, fallback *edition
	// serving is the one of them that takes calls, if any.
	serving       *edition
	installations []edgeproto.InstallationStatus
}

func (d *deployment) editions() []*edition {
	if d == nil {
		return nil
	}
	return slices.DeleteFunc([]*edition{d.wanted, d.fallback}, func(e *edition) bool { return e == nil })
}

// mcpName is what can safely be shown inside a command that the owner is told to run.
var mcpName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// CheckDesired refuses a desired state that no honest gateway sends.
func CheckDesired(desired edgeproto.Desired, lastVersion int64) error {
	refuse := func(format string, args ...any) error {
		return fmt.Errorf("%w: %s", edgeproto.ErrProtocol, fmt.Sprintf(format, args...))
	}
	if desired.Version < lastVersion {
		return refuse("its desired state went back from version %d to %d", lastVersion, desired.Version)
	}
	if len(desired.Deployments) > MaxDeployments {
		return refuse("it desires more than the limit of %d deployments", MaxDeployments)
	}
	seen := map[string]bool{}
	for _, deployment := range desired.Deployments {
		if seen[deployment.MCP] || len(deployment.MCP) > 256 || !mcpName.MatchString(deployment.MCP) {
			return refuse("it desires %.64q, which is no name for an MCP or comes twice", deployment.MCP)
		}
		seen[deployment.MCP] = true
	}
	return nil
}

// reconcile makes a change under the lock, checks every deployment anew, publishes the result, and waits for the
// workloads that must stop at once.
func (s *Supervisor) reconcile(change func()) {
	s.reconciling.Lock()
	if s.ctx.Err() != nil {
		s.reconciling.Unlock()
		return
	}
	change()
	s.policyStamp = s.stampPolicy()
	policy, _ := s.Admitter.Policy() // A broken policy blocks each deployment, which then says why.
	before := s.Report()
	after := &Report{
		Status: edgeproto.Status{DesiredVersion: s.desired.Version}, Capacity: policy.MaxWorkloads(),
		Outdated: make(chan struct{}), deployments: map[string]*deployment{},
	}
	for _, desired := range s.desired.Deployments {
		d := s.settle(desired, policy, before.deployments[desired.MCP])
		after.deployments[desired.MCP] = d
		status := d.status(desired)
		s.reportInstalls(&status, desired, before.deployments[desired.MCP])
		d.installations, after.Status.Deployments = status.Installations, append(after.Status.Deployments, status)
		if d.serving != nil {
			after.Manifests = append(after.Manifests, d.serving.manifest)
		}
		s.logChange(desired.MCP, before.deployments[desired.MCP], d)
	}
	s.retainInstalls()
	s.unpruned.Raise()
	s.report.Store(after)
	for mcp, old := range before.deployments {
		for _, e := range old.editions() {
			if now := after.deployments[mcp]; now == nil || e != now.wanted && e != now.fallback {
				s.retire(e)
			}
		}
	}
	maps.DeleteFunc(s.logs, func(mcp string, _ *serverlog.Log) bool { return after.deployments[mcp] == nil })
	maps.DeleteFunc(s.copies, func(mcp string, _ *upstream.Copies) bool { return after.deployments[mcp] == nil })
	close(before.Outdated)
	s.reconciling.Unlock()
	s.withdrawForbidden()
	s.stop(func(i *instance) bool { return i.edition.withdrawn != nil })
}

// withdrawForbidden reaches the editions that the gateway has replaced and that are still finishing calls, once the
// policy forbids them, their installation loses its approval, or the owner changes a value that they run with.
func (s *Supervisor) withdrawForbidden() {
	finishing := map[*edition]bool{}
	s.mu.Lock()
	for i := range s.instances {
		if i.edition.retired && i.edition.withdrawn == nil {
			finishing[i.edition] = true
		}
	}
	s.mu.Unlock()
	for e := range finishing {
		var why *fault.Error
		_, blocked := s.Admitter.admit(e.mcp, e.recipe)
		if blocked != nil && blocked.Readiness != edgeproto.Blocked {
			_, blocked = s.Admitter.installed(e.mcp, e.recipe)
		}
		if blocked != nil && (blocked.Readiness == edgeproto.Blocked || blocked.Readiness == edgeproto.InstallRequired) {
			why = blocked.fault(e.mcp)
		} else if record, err := s.Admitter.Store.Get(e.mcp); err == nil && record.Fingerprint(e.recipe) != e.values {
			why = valuesChanged(e.mcp)
		}
		s.mu.Lock()
		e.withdrawn = cmp.Or(e.withdrawn, why)
		s.mu.Unlock()
	}
}

func valuesChanged(mcp string) *fault.Error {
	return fault.New(fault.Workload, "the device's owner changed the values or the installation of %s, which restarted it: try again.", mcp)
}

// settle decides which recipe of one MCP may start and which serves.
func (s *Supervisor) settle(desired edgeproto.Deployment, policy ownerpolicy.Policy, old *deployment) *deployment {
	d := &deployment{digest: desired.Digest, callTimeout: desired.CallTimeout.Duration()}
	if desired.Verify() != nil {
		d.blocked = s.Admitter.Assess(desired)
		return d
	}
	record, err := s.Admitter.Store.Follow(s.ctx, desired.MCP, desired.Recipe, func(last catalog.Recipe) bool {
		return policy.AutoConsent(last, desired.Recipe)
	})
	if err != nil {
		s.Log.Warn("consent.unsaved", "mcp", desired.MCP, "error", err)
	}
	s.tend(desired, record)
	if d.wanted, d.blocked = s.edition(desired.MCP, desired.Recipe, old); d.blocked == nil {
		d.serving = d.wanted
		return d
	}
	for _, grace := range desired.Grace {
		recipe, agreed := record.Recipe(grace.Digest)
		if !agreed || grace.Digest == desired.Digest || time.Now().Round(0).Sub(s.desired.Received) >= grace.Remaining.Duration() {
			continue
		}
		fallback, blocked := s.edition(desired.MCP, recipe, old)
		if blocked == nil {
			d.serving = fallback
		}
		if d.fallback = fallback; fallback != nil {
			break
		}
	}
	return d
}

// edition returns a recipe's edition if it may start, and an obstacle unless it is ready. An edition that the last
// reconciliation had is kept, with its workloads.
func (s *Supervisor) edition(mcp string, recipe catalog.Recipe, old *deployment) (*edition, *Obstacle) {
	admitted, blocked := s.Admitter.admit(mcp, recipe)
	if blocked != nil {
		return nil, blocked
	}
	var e *edition
	for _, earlier := range old.editions() {
		if earlier.matches(admitted) && !s.isWithdrawn(earlier) {
			e = earlier
		}
	}
	if e == nil {
		e = s.newEdition(mcp, recipe, admitted)
		s.probe(e)
	}
	e.advice = admitted.advice
	if e.failures > 0 && !e.probing && time.Now().After(e.retryAt) {
		s.probe(e)
	}
	switch {
	case e.failure != nil:
		return e, e.failure
	case e.manifest == nil:
		return e, obstacle(edgeproto.Starting, "%s is starting", mcp)
	}
	return e, nil
}

func (s *Supervisor) isWithdrawn(e *edition) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return e.withdrawn != nil
}

// retire ends an edition. What the owner or the policy withdrew stops at once; what the gateway replaced, and what has lost
// only its sign-in, may first finish its calls.
func (s *Supervisor) retire(e *edition) {
	e.cancel()
	admitted, blocked := s.Admitter.admitLaunch(e.mcp, e.recipe)
	s.mu.Lock()
	defer s.mu.Unlock()
	e.retired = true
	switch {
	case blocked != nil:
		e.withdrawn = blocked.fault(e.mcp)
	case admitted.fingerprint != e.fingerprint:
		e.withdrawn = valuesChanged(e.mcp)
	}
	for i := range s.instances {
		if i.edition == e && e.owner != "" && i.session != nil {
			s.background.Go(i.announceLists)
		}
		if i.edition == e && i.calls == 0 {
			s.background.Go(func() { s.end(i) })
		}
	}
}

func (d *deployment) status(desired edgeproto.Deployment) edgeproto.DeploymentStatus {
	status := edgeproto.DeploymentStatus{MCP: desired.MCP, Digest: desired.Digest, Readiness: edgeproto.Ready}
	if d.blocked != nil {
		status.Readiness, status.Detail = d.blocked.Readiness, d.blocked.Detail
	} else {
		status.Detail = d.serving.advice
	}
	if d.serving != nil {
		status.Grants = d.serving.grants
	}
	if d.serving != nil && d.serving == d.fallback {
		status.Serving = d.serving.digest
	}
	return status
}

func (s *Supervisor) logChange(mcp string, old, now *deployment) {
	switch {
	case now.blocked == nil && (old == nil || old.blocked != nil):
		s.Log.Info("deployment.ready", "mcp", mcp)
	case now.blocked != nil && (old == nil || old.blocked == nil || *old.blocked != *now.blocked):
		s.Log.Info("deployment.waiting", "mcp", mcp, "readiness", string(now.blocked.Readiness), "detail", now.blocked.fault(mcp).Message)
	}
}
