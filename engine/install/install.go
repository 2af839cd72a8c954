// Package install builds a pinned installation in a folder, and measures it, on a device or in the cloud. Who may have
// one, which folder is in use and when it goes are the caller's business.
//
// The folder is never moved, because virtual environments and build scripts write their own path into what they make.
package install

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/statefile"
)

// watchEvery is how often a running attempt's size is looked at.
const watchEvery = 250 * time.Millisecond

// Limits bound one attempt.
type Limits struct {
	DownloadBytes, InstalledBytes int64
	Files                         int
	// Expansion is how many times its own size an archive may unpack to.
	Expansion int64
	// OutputBytes is how much one command may print.
	OutputBytes int64
}

// DefaultLimits are far above what a server needs.
func DefaultLimits() Limits {
	return Limits{DownloadBytes: 1 << 30, InstalledBytes: 4 << 30, Files: 200_000, Expansion: 200, OutputBytes: 8 << 20}
}

// TransientError marks a failure whose cause may pass by itself.
type TransientError struct{ Err error }

func (t TransientError) Error() string { return t.Err.Error() }
func (t TransientError) Unwrap() error { return t.Err }

// Attempt is one try at building a recipe that has no Problems.
type Attempt struct {
	Recipe *catalog.Install
	// Dir is filled, and Scratch is removed afterwards. Both are made.
	Dir, Scratch string
	// Hidden is kept from every command, as in a sandbox.Spec.
	Hidden []string
	Limits Limits
	// Client returns what downloads.
	Client func() (*http.Client, error)
	// Progress hears what is happening, in a few words, and Emit of the events "source" and "verification".
	Progress func(phase string)
	Emit     func(event string, attrs ...slog.Attr)

	// Allow, if set, is asked before each command, and Continue several times a second. An error ends the attempt.
	Allow    func(catalog.Launch, catalog.Sandbox) error
	Continue func() error
	// Provide, Fetch and Measure, if set, replace the recipe's provider, its source, and Limits.Measure.
	Provide, Fetch func(context.Context) error
	Measure        func(context.Context) (string, error)

	output tail
}

// Build fills the folder within the recipe's timeout, and returns its measurement. After a failure the folder is gone.
func (a *Attempt) Build(ctx context.Context) (measurement string, err error) {
	limit := a.Recipe.TimeLimit()
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it took longer than its timeout of %s", catalog.Duration(limit)))
	defer cancel()
	ctx, stop := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	watching.Go(func() { stop(a.watch(ctx)) })
	if measurement, err = a.build(ctx); err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	stop(nil)
	watching.Wait()
	// The caller sweeps what is left of either.
	if _ = statefile.RemoveTree(a.Scratch); err != nil {
		_ = statefile.RemoveTree(a.Dir)
	}
	return measurement, err
}

func (a *Attempt) build(ctx context.Context) (measurement string, err error) {
	if err := errors.Join(os.MkdirAll(a.Dir, 0o700), os.MkdirAll(a.Scratch, 0o700)); err != nil {
		return "", err
	}
	err = a.provide(ctx)
	a.Emit("source", outcome(err), slog.String("origin", a.Recipe.Summary()))
	if err != nil {
		return "", err
	}
	a.Progress("Verifying")
	if err = finishOutputs(a.Recipe, a.Dir); err == nil {
		measurement, err = a.measure(ctx)
	}
	a.Emit("verification", outcome(err))
	return measurement, err
}

func (a *Attempt) provide(ctx context.Context) error {
	switch provider := a.Recipe.Provider(); {
	case a.Provide != nil:
		return a.Provide(ctx)
	case provider == catalog.ProviderNodePackage:
		return a.installNodePackage(ctx)
	case provider == catalog.ProviderPython:
		return a.installPython(ctx)
	case provider == catalog.ProviderBinary:
		return a.installBinary(ctx)
	case provider == catalog.ProviderCustom:
		return a.installCustom(ctx)
	default:
		return fmt.Errorf("the provider %q cannot install here", provider)
	}
}

func (a *Attempt) measure(ctx context.Context) (string, error) {
	if a.Measure != nil {
		return a.Measure(ctx)
	}
	return a.Limits.Measure(ctx, a.Dir)
}

// watch returns when the attempt must stop.
func (a *Attempt) watch(ctx context.Context) error {
	for pause := watchEvery; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		began := time.Now()
		for _, dir := range []string{a.Dir, a.Scratch} {
			if err := a.Limits.admit(Usage(dir)); err != nil {
				return err
			}
		}
		if a.Continue != nil {
			if err := a.Continue(); err != nil {
				return err
			}
		}
		pause = max(watchEvery, 10*time.Since(began))
	}
}

func outcome(err error) slog.Attr {
	if err != nil {
		return slog.String("outcome", "failed")
	}
	return slog.String("outcome", "succeeded")
}
