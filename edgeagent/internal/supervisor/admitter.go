package supervisor

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/edgeagent/internal/account"
	"github.com/fentaris/fentaris-go/edgeagent/internal/consent"
	"github.com/fentaris/fentaris-go/edgeagent/internal/install"
	"github.com/fentaris/fentaris-go/edgeagent/internal/ownerpolicy"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/sandbox"
	"github.com/fentaris/fentaris-go/engine/statefile"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// Admitter decides what may run on this device, from the state folder as it is at that moment. It starts nothing, so the
// owner's commands use it too.
type Admitter struct {
	Store    consent.Store
	Accounts account.Store
	Machine  adapter.Machine
	Installs *install.Coordinator
	// Executables may be nil.
	Executables adapter.ExecutablePolicy
}

// Obstacle is why a recipe cannot run. Its detail holds no secret and no granted path.
type Obstacle struct {
	Readiness edgeproto.Readiness
	Detail    string
}

func obstacle(readiness edgeproto.Readiness, format string, args ...any) *Obstacle {
	return &Obstacle{readiness, edgeproto.Detail(fmt.Sprintf(format, args...), edgeproto.MaxDetail)}
}

func denial(mcp string) *Obstacle {
	return obstacle(edgeproto.Denied, "the device's owner has denied %s", mcp)
}

// obstacleOf classifies a failure to resolve values or to start.
func obstacleOf(failure *fault.Error) *Obstacle {
	switch failure.Code {
	case fault.SetupRequired:
		return obstacle(edgeproto.SetupRequired, "%s", failure.Message)
	case fault.AccountRequired:
		return obstacle(edgeproto.SignInRequired, "%s", strings.TrimSuffix(failure.Message, account.Advice(failure.Details.MCP)))
	case fault.Grant:
		return obstacle(edgeproto.GrantInvalid, "%s", failure.Message)
	}
	return obstacle(edgeproto.Failed, "%s", failure.Message)
}

// Next says what the owner can do about a readiness.
func Next(mcp string, readiness edgeproto.Readiness) string {
	switch readiness {
	case edgeproto.SetupRequired, edgeproto.Denied, edgeproto.GrantInvalid, edgeproto.InstallRequired, edgeproto.SignInRequired:
		return "run `fentaris edge setup " + mcp + "`"
	case edgeproto.OwnerRequired:
		return "join again with an owner, or ask the operator to place " + mcp + " elsewhere"
	case edgeproto.Unenforceable:
		return "ask the operator to place " + mcp + " elsewhere"
	case edgeproto.Failed:
		return "see `fentaris edge logs " + mcp + "`"
	case edgeproto.InstallFailed:
		return "see `fentaris edge installation status`"
	case edgeproto.Blocked:
		return "see policy.hcl"
	}
	return ""
}

// fault is the answer to a call that meets the obstacle.
func (o *Obstacle) fault(mcp string) *fault.Error {
	code := fault.Workload
	switch o.Readiness {
	case edgeproto.SetupRequired, edgeproto.Denied, edgeproto.InstallRequired:
		code = fault.SetupRequired
	case edgeproto.SignInRequired:
		code = fault.AccountRequired
	case edgeproto.GrantInvalid, edgeproto.OwnerRequired:
		code = fault.Grant
	case edgeproto.Rejected:
		code = fault.Protocol
	case edgeproto.Starting, edgeproto.Installing:
		code = fault.Unavailable
	}
	message := strings.TrimSuffix(o.Detail, ".")
	if next := Next(mcp, o.Readiness); next != "" {
		message += ". On the device, " + next
	}
	return fault.New(code, "%s.", message).With(fault.Details{MCP: mcp, Reason: string(o.Readiness)})
}

func (a Admitter) policyFiles() []string {
	return []string{filepath.Join(a.Store.StateDir, "policy.hcl"), a.Machine.PolicyFile}
}

// Policy reads the owner's policy and the machine's.
func (a Admitter) Policy() (ownerpolicy.Policy, error) { return ownerpolicy.Load(a.policyFiles()...) }

// Enforcement says how much of a grant the operating system enforces here.
func (a Admitter) Enforcement() sandbox.Enforcement {
	if a.Machine.Unconfined {
		return sandbox.Enforcement{Gaps: []string{"this platform does not confine servers"}}
	}
	return sandbox.Support()
}

// CheckSandbox says why a recipe's hosts, memory or processes cannot be enforced here, or returns nil.
func (a Admitter) CheckSandbox(recipe catalog.Recipe) error {
	switch {
	case !recipe.Sandbox.Strict():
		return nil
	case install.IsContainer(recipe):
		return errors.New("its sandbox block sets hosts, memory or processes, which are not enforced in a container")
	}
	return a.Enforcement().Check(recipe.Sandbox)
}

// Assess returns what keeps a deployment from starting, or nil. What hinders only some calls has the readiness Ready.
func (a Admitter) Assess(deployment edgeproto.Deployment) *Obstacle {
	if err := deployment.Verify(); err != nil {
		return obstacle(edgeproto.Rejected, "%s", fault.From(err, fault.Protocol).Message)
	}
	admitted, blocked := a.admit(deployment.MCP, deployment.Recipe)
	if admitted.advice != "" {
		return &Obstacle{edgeproto.Ready, admitted.advice}
	}
	return blocked
}

// Allows returns why a recipe could not run whatever the owner answers, or nil.
func (a Admitter) Allows(mcp string, recipe catalog.Recipe) error {
	if err := a.CheckSandbox(recipe); err != nil {
		return err
	}
	if _, blocked := a.ownerFor(mcp, recipe); blocked != nil {
		return fmt.Errorf("%s: %s", blocked.Detail, Next(mcp, blocked.Readiness))
	}
	policy, err := a.Policy()
	if err != nil {
		return err
	}
	return a.allowRecipe(policy, recipe)
}

// admission is a recipe that may start now, with its holes filled.
type admission struct {
	record  consent.Record
	local   consent.Resolved
	launch  catalog.Launch
	privacy privacy
	// installs says where the outputs are. They are verified only for a launch.
	installs *install.Use
	// fingerprint changes whenever the recipe would be launched with other values or files.
	fingerprint string

	// oauth is set for a recipe with that block, and signIn for one to which the owner signs in.
	oauth  account.Server
	signIn account.Standing
	// advice says what some calls lack.
	advice string
}

// admit makes every check, in the order of who has the last word: denial, sandbox, policy, consent, installation, values, sign-in.
func (a Admitter) admit(mcp string, recipe catalog.Recipe) (admission, *Obstacle) {
	admitted, blocked := a.admitLaunch(mcp, recipe)
	if blocked != nil || !recipe.SignsIn() {
		return admitted, blocked
	}
	return a.admitAccount(admitted)
}

// admitLaunch makes all but the last.
func (a Admitter) admitLaunch(mcp string, recipe catalog.Recipe) (admitted admission, blocked *Obstacle) {
	record, err := a.Store.Get(mcp)
	hide := newPrivacy(consent.Resolved{}, a.Store.Ground).all.String
	if err != nil {
		return admitted, obstacle(edgeproto.Failed, "%s", hide(err.Error()))
	}
	if record.Denied {
		return admitted, denial(mcp)
	}
	if err := a.CheckSandbox(recipe); err != nil {
		return admitted, obstacle(edgeproto.Unenforceable, "%v", err)
	}
	policy, err := a.Policy()
	if err == nil {
		err = a.allowRecipe(policy, recipe)
	}
	if err != nil {
		return admitted, obstacle(edgeproto.Blocked, "%s", hide(err.Error()))
	}
	owner, blocked := a.ownerFor(mcp, recipe)
	if blocked != nil {
		return admitted, blocked
	}
	if !record.Agreed(recipe.Digest()) {
		if len(record.Consents) > 0 {
			return admitted, obstacle(edgeproto.SetupRequired, "%s has changed since the device's owner agreed to it", mcp)
		}
		return admitted, obstacle(edgeproto.SetupRequired, "the device's owner has not agreed to %s yet", mcp)
	}
	installs, blocked := a.installed(mcp, recipe)
	if blocked != nil {
		return admitted, blocked
	}
	local, err := a.Store.Resolve(record, recipe)
	if err != nil {
		return admitted, obstacleOf(newPrivacy(local, a.Store.Ground).fault(err, fault.Workload))
	}
	admitted = admission{record: record, local: local, privacy: newPrivacy(local, a.Store.Ground)}
	admitted.installs, admitted.fingerprint = installs, record.Fingerprint(recipe)+installs.Fingerprint()
	resolve := func(part catalog.Part) ([]string, error) {
		if part.Install != "" {
			return installs.Output(part)
		}
		if values := local.Of(part); values != nil {
			return values, nil
		}
		return nil, fmt.Errorf("%s has no value on a device: ask the operator to declare it as a setup field", part)
	}
	admitted.launch, err = recipe.Expand(resolve)
	if oauth := recipe.OAuth(); err == nil && oauth != nil {
		admitted.oauth = account.Server{MCP: mcp, Owner: owner, Launch: admitted.launch, OAuth: oauth, Hide: admitted.privacy.all}
		for _, part := range oauth.ClientSecret {
			admitted.oauth.SecretID += record.Values[part.Setup].Credential
		}
		admitted.oauth.ClientSecret, err = oauth.ClientSecret.Expand(resolve)
	}
	if err == nil && recipe.Stdio != nil {
		admitted.launch.Command, err = upstream.LookPath(admitted.launch)
	}
	if err != nil {
		return admission{}, obstacleOf(admitted.privacy.fault(err, fault.Workload))
	}
	if recipe.Stdio != nil {
		if err = policy.AllowLaunch(admitted.launch); err == nil && a.Executables != nil {
			err = a.Executables.Allow(mcp, admitted.launch)
		}
		if err != nil {
			return admission{}, obstacle(edgeproto.Blocked, "%s", admitted.privacy.all.String(err.Error()))
		}
	}
	return admitted, nil
}

// allowRecipe applies as much of the policy as needs no values, so that no one is asked about what cannot run.
func (a Admitter) allowRecipe(policy ownerpolicy.Policy, recipe catalog.Recipe) error {
	if recipe.Stdio == nil {
		return nil
	}
	if err := recipe.CheckInstalls(); err != nil {
		return err
	}
	for _, need := range install.NeedsOf("", recipe) {
		if err := a.Installs.Check(need.Name, need.Recipe); err != nil {
			return err
		}
	}
	if enforcement := a.Enforcement(); policy.RequireSandbox() && !install.IsContainer(recipe) && !enforcement.Covers(recipe.Sandbox) {
		return errors.New("policy.hcl sets require_sandbox, and this machine cannot enforce all of the sandbox: " + strings.Join(enforcement.Gaps, "; "))
	}
	launch, err := recipe.Expand(func(part catalog.Part) ([]string, error) { return []string{part.String()}, nil })
	if err == nil {
		launch.Command, err = upstream.LookPath(launch)
	}
	if err != nil {
		return nil // The program is not known yet. It is checked once it is.
	}
	return policy.AllowExecutable(launch.Command)
}

// launch is the one way to a process or a connection. It is called for each start, and trusts nothing seen before.
func (a Admitter) launch(ctx context.Context, e *edition, visited func(sandbox.Visit)) (upstream.Launch, *Obstacle) {
	mcp, recipe := e.mcp, e.recipe
	admitted, blocked := a.admit(mcp, recipe)
	if blocked != nil {
		return upstream.Launch{}, blocked
	}
	if !e.matches(admitted) {
		return upstream.Launch{}, obstacle(edgeproto.Starting, "the values of %s have just changed: try again", mcp)
	}
	if recipe.Stdio == nil {
		return upstream.Launch{Launch: admitted.launch, Redactor: admitted.privacy.all, Tokens: e.tokens}, nil
	}
	private := filepath.Join(a.Store.StateDir, consent.ServersFolder, statefile.Name(mcp))
	if err := admitted.installs.Hold(ctx); err != nil {
		return upstream.Launch{}, obstacle(edgeproto.InstallFailed, "%v", err)
	}
	launch, err := admitted.installs.Confine(admitted.launch, sandbox.Spec{
		Read: admitted.local.Read, Write: admitted.local.Write, Declared: recipe.Sandbox, Redactor: admitted.privacy.all, Visited: visited,
		Home: filepath.Join(private, "home"), Temp: tempPath(a.Store.StateDir, mcp), Data: admitted.local.Data, Hidden: []string{a.Store.StateDir},
	})
	if err != nil {
		admitted.installs.Release()
		return upstream.Launch{}, obstacleOf(admitted.privacy.fault(err, fault.Workload))
	}
	launch.Redactor, launch.Done = admitted.privacy.all, admitted.installs.Release
	return launch, nil
}
