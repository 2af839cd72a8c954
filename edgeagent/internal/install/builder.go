package install

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/install"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// builder adds to an attempt what only a device has: its owner's policy and programs, and the adapters. It knows
// nothing of records and locks.
type builder struct{ *Options }

// attempt returns the attempt that does a job, and gives the job its Run.
func (b builder) attempt(job *adapter.InstallJob) *install.Attempt {
	attempt := &install.Attempt{
		Recipe: job.Recipe, Dir: job.Dir, Scratch: job.Scratch, Hidden: []string{b.StateDir}, Limits: b.Limits,
		Client: b.Client, Progress: job.Progress, Allow: b.allowStep,
	}
	job.Run = func(ctx context.Context, command adapter.InstallCommand) (string, error) {
		return attempt.Run(ctx, install.Command(command))
	}
	switch provider := job.Recipe.Provider(); {
	case b.Adapters.Providers[provider] != nil:
		attempt.Provide = func(ctx context.Context) error { return b.Adapters.Providers[provider].Install(ctx, job) }
	case provider == catalog.ProviderContainer:
		attempt.Provide = func(ctx context.Context) error { return b.installContainer(ctx, job) }
	case provider == catalog.ProviderManual:
		attempt.Provide = func(ctx context.Context) error { return checkManual(ctx, job) }
	case provider == catalog.ProviderCustom:
		attempt.Fetch = b.source(attempt, job)
	}
	return attempt
}

// source is nil for one that an attempt fetches by itself.
func (b builder) source(attempt *install.Attempt, job *adapter.InstallJob) func(context.Context) error {
	switch source := job.Recipe.Custom.Source(); {
	case b.Adapters.Sources[source] != nil:
		return func(ctx context.Context) error { return b.Adapters.Sources[source].Fetch(ctx, job) }
	case source == catalog.SourceGrant:
		return func(ctx context.Context) error { return copyGrant(ctx, attempt, job) }
	case source == catalog.SourceResolver:
		return func(ctx context.Context) error { return b.askResolver(ctx, attempt, job) }
	}
	return nil
}

// allowStep asks the agent's policy about a command that is to run in the sandbox.
func (b builder) allowStep(launch catalog.Launch, declared catalog.Sandbox) error {
	policy, err := b.Policy()
	if err != nil {
		return err
	}
	if support := b.Support(); policy.RequireSandbox() && !support.Covers(declared) {
		return fmt.Errorf("require_sandbox is set, and the sandbox is not whole here: %s", strings.Join(support.Gaps, "; "))
	}
	return b.allow(launch)
}

// allow asks the agent's policy about a program.
func (b builder) allow(launch catalog.Launch) error {
	program, err := upstream.LookPath(launch)
	if err != nil {
		return err
	}
	policy, err := b.Policy()
	if err != nil {
		return err
	}
	return policy.AllowExecutable(program)
}

// runTrusted runs a program of the owner's outside the sandbox, with the owner's environment. Nothing that the gateway
// sent may be in that environment, or be taken for an option.
func (b builder) runTrusted(ctx context.Context, stdout io.Writer, args ...string) error {
	launch := catalog.Launch{Command: args[0], Args: args[1:], Env: ownerEnv()}
	if err := b.allow(launch); err != nil {
		return err
	}
	if printed, err := b.Limits.Run(ctx, upstream.Launch{Launch: launch}, stdout); err != nil {
		return printedError{fmt.Errorf("%s failed: %w", filepath.Base(args[0]), err), printed}
	}
	return nil
}

// printedError carries what a program printed, which is for the owner alone.
type printedError struct {
	error
	printed string
}

// ownerEnv returns the agent's variables, apart from its own.
func ownerEnv() map[string]string {
	env := map[string]string{}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		if name != "" && !strings.HasPrefix(strings.ToUpper(name), "FENTARIS_") {
			env[name] = value
		}
	}
	return env
}
