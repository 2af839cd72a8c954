package edgeagent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/edgeagent/internal/control"
	"github.com/fentaris/fentaris-go/edgeagent/internal/install"
	"github.com/fentaris/fentaris-go/edgeagent/internal/supervisor"
	"github.com/fentaris/fentaris-go/engine/telemetry"
)

var errUnnamed = errors.New("name an installation: `fentaris edge installation status` lists them")

// Installation is where one version of a managed installation stands on this device.
type Installation struct {
	Name    string               `json:"name"`
	Digest  string               `json:"digest"`
	Summary string               `json:"summary"`
	State   adapter.InstallState `json:"state"`
	// Detail is why it failed, or what a running attempt is doing.
	Detail   string `json:"detail,omitzero"`
	Next     string `json:"next,omitzero"`
	Attempts int    `json:"attempts"`
	// Serving is the digest of the version that a launch runs. After a rollback it differs from Digest.
	Serving string `json:"serving,omitzero"`
	// MCPs names those that need this version. One that none needs is kept for a rollback, or awaits cleanup.
	MCPs []string `json:"mcps"`
	// Log is the end of what a failed attempt printed.
	Log string `json:"log,omitzero"`
}

// Removal is what a cleanup did to one installation.
type Removal struct {
	Name    string `json:"name"`
	Folders int    `json:"folders"`
	Bytes   int64  `json:"bytes"`
	// InUse counts what is no longer needed, and stays because a server runs from it or an attempt is under way.
	InUse int `json:"inUse"`
}

func newInstallation(s install.Status) Installation {
	return Installation{
		Name: s.Name, Digest: s.Digest, Summary: s.Summary, State: s.State, Detail: cmp.Or(s.Phase, s.Reason), Next: s.Next(),
		Attempts: s.Attempts, Serving: s.Serving, MCPs: s.MCPs, Log: s.Log,
	}
}

func (a *Agent) newCoordinator() *install.Coordinator {
	return install.New(install.Options{
		StateDir: a.options.StateDir, Adapters: a.options.Installers, Log: a.log,
		Policy:  func() (install.Policy, error) { return a.admitter.Policy() },
		Client:  func() (*http.Client, error) { return a.httpClient(nil) },
		Support: a.admitter.Enforcement,
	})
}

// needs returns the installation of this name that the gateway desires, or all of them for "", one for each name.
func (a *Agent) needs(desired supervisor.Desired, name string) ([]install.Need, error) {
	var needs []install.Need
	var names []string
	for _, deployment := range desired.Deployments {
		for _, need := range install.NeedsOf(deployment.MCP, deployment.Recipe) {
			if deployment.Verify() != nil || slices.Contains(names, need.Name) {
				continue
			}
			if names = append(names, need.Name); name == "" || name == need.Name {
				needs = append(needs, need)
			}
		}
	}
	if name != "" && needs == nil {
		return nil, fmt.Errorf("no server on this device needs an installation named %q: they need %s", name, listed(names))
	}
	return needs, nil
}

// need is needs for one name. With fresh it first asks the gateway; otherwise it works offline.
func (a *Agent) need(ctx context.Context, name string, fresh bool) (install.Need, error) {
	desired, err := a.known(ctx, fresh)
	if err != nil {
		return install.Need{}, err
	}
	if name == "" {
		return install.Need{}, errUnnamed
	}
	needs, err := a.needs(desired, name)
	if err != nil {
		return install.Need{}, err
	}
	return needs[0], nil
}

// known returns the desired state, and records what it needs in case no agent is running to do so.
func (a *Agent) known(ctx context.Context, fresh bool) (desired supervisor.Desired, err error) {
	if fresh {
		desired, err = a.desired(ctx)
	} else if _, err = a.identity.Enrolment(); err == nil {
		desired = supervisor.LoadDesired(a.options.StateDir)
	}
	if err == nil {
		a.admitter.Retain(desired, a.log)
	}
	return desired, err
}

// Installations lists the versions that are needed or kept, of one installation or, for "", of all. It never touches
// the network.
func (a *Agent) Installations(ctx context.Context, name string) ([]Installation, error) {
	desired, err := a.known(ctx, false)
	if err != nil {
		return nil, err
	}
	all, err := a.admitter.Installs.All()
	list := []Installation{}
	for _, status := range all {
		if name == "" || name == status.Name {
			list = append(list, newInstallation(status))
		}
	}
	if err == nil && len(list) == 0 {
		_, err = a.needs(desired, name)
	}
	return list, err
}

// InstallationHealth returns the checks of managed installation.
func (a *Agent) InstallationHealth() []telemetry.Check { return a.admitter.Installs.Health(time.Now()) }

// DenyInstallation refuses the desired version of an installation until it is approved, and stops what runs from it.
func (a *Agent) DenyInstallation(ctx context.Context, name string) (Installation, error) {
	need, err := a.need(ctx, name, false)
	if err != nil {
		return Installation{}, err
	}
	return a.afterInstalling(ctx, need, a.admitter.Installs.Deny(name, need.Recipe))
}

// RevokeInstallation withdraws the approval of every version of an installation, stops what runs from them and removes
// their files. It returns the version that was known last.
func (a *Agent) RevokeInstallation(ctx context.Context, name string) (Installation, error) {
	versions, err := a.Installations(ctx, name)
	if err != nil || name == "" || len(versions) == 0 {
		return Installation{}, cmp.Or(err, errUnnamed)
	}
	if err := a.thenReload(ctx, a.admitter.Installs.Revoke(name)); err != nil {
		return Installation{}, err
	}
	_, err = a.admitter.Installs.Cleanup(ctx, name)
	last := versions[0]
	return Installation{Name: name, Digest: last.Digest, Summary: last.Summary, State: adapter.InstallRevoked, Attempts: last.Attempts, MCPs: last.MCPs}, err
}

// RollbackInstallation runs the last good version in place of the desired one, until that is retried or replaced.
func (a *Agent) RollbackInstallation(ctx context.Context, name string) (Installation, error) {
	need, err := a.need(ctx, name, false)
	if err != nil {
		return Installation{}, err
	}
	return a.afterInstalling(ctx, need, a.admitter.Installs.Rollback(ctx, name, need.Recipe))
}

// RetryInstallation installs an approved version again after a failure, an alteration or a rollback. progress may be nil.
func (a *Agent) RetryInstallation(ctx context.Context, name string, progress func(string)) (Installation, error) {
	need, err := a.need(ctx, name, true)
	if err != nil {
		return Installation{}, err
	}
	return a.afterInstalling(ctx, need, a.install(ctx, need, true, progress))
}

// CleanupInstallations removes the files that no server needs or runs from, of one installation or, for "", of all.
func (a *Agent) CleanupInstallations(ctx context.Context, name string) ([]Removal, error) {
	desired, err := a.known(ctx, false)
	if err == nil && desired.Received.IsZero() {
		err = errors.New("the gateway has not yet said what this device needs: start the agent first")
	}
	if err == nil && name != "" {
		_, err = a.Installations(ctx, name)
	}
	if err != nil {
		return nil, err
	}
	removed, err := a.admitter.Installs.Cleanup(ctx, name)
	removals := make([]Removal, len(removed))
	for i, removal := range removed {
		removals[i] = Removal(removal)
	}
	return removals, err
}

// install makes the attempt in this process, where its owner can watch. A running agent is told once it has begun, so
// that the gateway hears of it and the agent takes over if this process dies.
func (a *Agent) install(ctx context.Context, need install.Need, again bool, progress func(string)) error {
	run := a.admitter.Installs.Ensure
	if again {
		run = a.admitter.Installs.Retry
	}
	var begun sync.Once
	var reloading sync.WaitGroup
	defer reloading.Wait()
	return run(ctx, need.Name, need.Recipe, func(phase string) {
		begun.Do(func() { reloading.Go(func() { _ = a.thenReload(ctx, nil) }) }) // It is told again at the end.
		if progress != nil {
			progress(need.Name + ": " + phase)
		}
	})
}

// thenReload tells the running agent of a change, even one that failed, since a failure is recorded too.
func (a *Agent) thenReload(ctx context.Context, failure error) error {
	if _, err := a.ask(ctx, command{Verb: verbReload}); failure == nil && err != nil && !errors.Is(err, control.ErrNoAgent) {
		return fmt.Errorf("the change is saved, but the running agent has not taken it in: restart it: %w", err)
	}
	return failure
}

// afterInstalling waits until the running agent has started what it now can.
func (a *Agent) afterInstalling(ctx context.Context, need install.Need, failure error) (Installation, error) {
	if failure = a.thenReload(ctx, failure); failure == nil {
		_, _ = a.ask(ctx, command{Verb: verbSettle, MCP: need.MCP}) // How the server fares is for `status` to say.
	}
	return newInstallation(a.admitter.Installs.Status(need.Name, need.Recipe)), failure
}
