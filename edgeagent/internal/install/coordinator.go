// Package install puts approved, pinned servers on a device, and hands out only outputs that it has verified.
//
// An attempt builds in a folder that nothing refers to, and is activated by one write of the installation's record.
package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"time"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/install"
	"github.com/fentaris/fentaris-go/engine/sandbox"
	"github.com/fentaris/fentaris-go/engine/telemetry"
)

// Policy is what the agent's own policy says about installing.
type Policy interface {
	AllowExecutable(path string) error
	AllowPackage(name string) error
	RequireSandbox() bool
	Resolver(name string) (program string, ok bool)
}

// Options configure a Coordinator. Adapters, Limits and FreeBytes may be left out.
type Options struct {
	StateDir string
	// Policy is asked afresh for every attempt and launch.
	Policy   func() (Policy, error)
	Adapters adapter.Installers
	Log      *slog.Logger
	// Client returns what downloads, with the agent's proxy and trust settings.
	Client  func() (*http.Client, error)
	Support func() sandbox.Enforcement
	Limits  install.Limits
	// FreeBytes is the free space under which the storage check warns.
	FreeBytes uint64
}

// Coordinator manages the installations of one state folder. Any number of goroutines and processes may use it at once.
type Coordinator struct {
	adapter.Installers
	options *Options
	builder builder
}

// New returns a Coordinator. It touches no file.
func New(options Options) *Coordinator {
	options.Limits, options.FreeBytes = cmp.Or(options.Limits, install.DefaultLimits()), cmp.Or(options.FreeBytes, 1<<30)
	c := &Coordinator{Installers: options.Adapters, options: &options, builder: builder{&options}}
	c.Store = cmp.Or[adapter.InstallStore](c.Store, fileStore(c.path("records")))
	c.Lock = cmp.Or[adapter.InstallLock](c.Lock, fileLock(c.path("locks")))
	c.Verifier = cmp.Or[adapter.InstallVerifier](c.Verifier, contentVerifier{&options.Limits})
	return c
}

func (c *Coordinator) path(parts ...string) string {
	return filepath.Join(c.options.StateDir, "install", filepath.Join(parts...))
}

func (c *Coordinator) artifactDir(name, folder string) string {
	return c.path("artifacts", fileName(name), folder)
}

// emit logs an event, and passes it on to the sink if there is one.
func (c *Coordinator) emit(what, name, digest string, attrs ...slog.Attr) {
	attrs = append([]slog.Attr{slog.String("installation", name), slog.String("digest", digest)}, attrs...)
	event := telemetry.Clean(telemetry.Event{Time: time.Now(), Name: "installation." + what, Attrs: attrs})
	c.options.Log.LogAttrs(context.Background(), slog.LevelInfo, event.Name, event.Attrs...)
	if c.Telemetry != nil {
		c.Telemetry.Emit(event)
	}
}

// Check returns why this device will not install or launch a recipe, whether or not it is approved.
func (c *Coordinator) Check(name string, recipe *catalog.Install) error {
	if !catalog.ValidInstallName(name) || recipe == nil {
		return errors.New("the installation has no valid name or no recipe")
	}
	if problems := recipe.Problems(); len(problems) > 0 {
		return fmt.Errorf("the recipe is refused: %w", problems[0])
	}
	policy, err := c.options.Policy()
	if err != nil {
		return err
	}
	switch recipe.Provider() {
	case catalog.ProviderNodePackage:
		return policy.AllowPackage(recipe.NodePackage.Package)
	case catalog.ProviderPython:
		return policy.AllowPackage(recipe.Python.Package)
	}
	return nil
}
