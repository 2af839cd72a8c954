package supervisor

import (
	"slices"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/edgeagent/internal/account"
	"github.com/fentaris/fentaris-go/edgeagent/internal/identity"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// ownerFor returns the one user whom a recipe serves, or "" if it serves all. It goes by the enrolment, which nothing that
// the gateway says on a link can change.
func (a Admitter) ownerFor(mcp string, recipe catalog.Recipe) (string, *Obstacle) {
	if !recipe.SignsIn() {
		return "", nil
	}
	if enrolment, _ := (identity.Folder{Dir: a.Store.StateDir}).Enrolment(); enrolment.Owner != "" {
		return enrolment.Owner, nil
	}
	return "", obstacle(edgeproto.OwnerRequired, "%s uses the account of a device's owner, and this device has no owner", mcp)
}

// SignInFor returns what the owner signs in to for a recipe, once all else is in order, and whether that is due.
func (a Admitter) SignInFor(mcp string, recipe catalog.Recipe) (server account.Server, due bool, blocked *Obstacle) {
	admitted, blocked := a.admitLaunch(mcp, recipe)
	if blocked != nil {
		return server, false, blocked
	}
	standing, err := a.Accounts.Standing(admitted.oauth, time.Now())
	return admitted.oauth, err != nil || standing.Need != account.Nothing, nil
}

// admitAccount adds the owner's sign-in to an admission.
func (a Admitter) admitAccount(admitted admission) (admission, *Obstacle) {
	var err error
	admitted.signIn, err = a.Accounts.Standing(admitted.oauth, time.Now())
	why := admitted.privacy.all.String(admitted.signIn.Why)
	switch {
	case err != nil:
		return admission{}, obstacle(edgeproto.Failed, "%s", admitted.privacy.all.String(err.Error()))
	case admitted.signIn.Need == account.First:
		return admission{}, obstacle(edgeproto.SetupRequired, "%s", why)
	case admitted.signIn.Need == account.Again:
		return admission{}, obstacle(edgeproto.SignInRequired, "%s", why)
	case admitted.signIn.Need == account.More:
		admitted.advice = edgeproto.Detail(why+": "+Next(admitted.oauth.MCP, edgeproto.SignInRequired)+" on the device", edgeproto.MaxDetail)
	}
	return admitted, nil
}

// tokensOf returns the source that all the servers of an edition share, or nil.
func (s *Supervisor) tokensOf(admitted admission) upstream.TokenSource {
	if admitted.oauth.OAuth == nil {
		return nil
	}
	return s.Admitter.Accounts.Tokens(admitted.oauth, admitted.signIn.ID, account.Host{Changed: s.stale.Raise, Go: s.refreshes.Go})
}

// refreshes are those in flight. One that was cut short could lose the only refresh token that still works.
type refreshes struct {
	mu      sync.Mutex
	closed  bool
	running sync.WaitGroup
}

// Go reports whether it has started the task.
func (r *refreshes) Go(task func()) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.closed {
		r.running.Go(task)
	}
	return !r.closed
}

func (r *refreshes) close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	r.running.Wait()
}

// pruneAccounts forgets the tokens of what the gateway has taken away, and any that a setup stored just after a denial.
func (s *Supervisor) pruneAccounts() {
	err := s.Admitter.Accounts.Prune(s.ctx, func(mcp string) bool {
		s.reconciling.Lock()
		desired := s.desired
		s.reconciling.Unlock()
		record, _ := s.Admitter.Store.Get(mcp) // Doubt is no reason to give anything up, nor is not knowing what is desired.
		return !record.Denied && (desired.Received.IsZero() || slices.ContainsFunc(desired.Deployments, func(d edgeproto.Deployment) bool {
			return d.MCP == mcp && (d.Recipe.OAuth() != nil || len(d.Grace) > 0 || d.Verify() != nil)
		}))
	})
	if err != nil && s.ctx.Err() == nil {
		s.Log.Warn("account.unpruned", "error", err)
	}
}

// hasLapsed reports whether an edition's token has run out with nothing to renew it.
func (e *edition) hasLapsed() bool {
	return !e.signIn.Lapses.IsZero() && time.Now().After(e.signIn.Lapses)
}

// announceLists has the gateway forget what an instance has listed for an account that no longer serves.
func (i *instance) announceLists() {
	for _, method := range []string{mcpwire.NotifyToolsChanged, mcpwire.NotifyPromptsChanged, mcpwire.NotifyResourcesChanged} {
		i.session.Notify(method, nil)
	}
}
