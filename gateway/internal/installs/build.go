package installs

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/install"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/engine/statefile"
	"github.com/fentaris/fentaris-go/engine/syncs"
	"github.com/fentaris/fentaris-go/engine/telemetry"
)

const (
	maxBuilds = 2
	// A failure that may pass, such as a registry's, is tried again sooner than one that only the operator can mend.
	firstRetry, lastTransientRetry, lastRetry = 5 * time.Second, 5 * time.Minute, time.Hour
)

// build is an attempt that is running, or waits for its turn.
type build struct {
	done   chan struct{}
	cancel context.CancelFunc
	// phase is guarded by the lock.
	phase string
}

// begin starts a build, which belongs to no caller. The caller holds the lock.
func (i *Installs) begin(v *version, n need) {
	ctx, cancel := context.WithCancel(i.ctx)
	b := &build{done: make(chan struct{}), cancel: cancel, phase: "Waiting for other installations"}
	v.build = b
	i.running.Go(func() {
		defer cancel()
		t, err := i.attempt(ctx, b, n)
		i.mu.Lock()
		defer i.mu.Unlock()
		switch _, transient := errors.AsType[install.TransientError](err); {
		case err == nil:
			v.tree, v.failures, i.trees[t] = t, 0, true
		case ctx.Err() != nil:
		case transient:
			v.fail(i.public(err), lastTransientRetry)
		default:
			v.fail(i.public(err), lastRetry)
		}
		v.build = nil
		close(b.done)
		i.due.Raise()
	})
}

func (v *version) fail(reason string, longest time.Duration) {
	v.failure, v.retry = reason, time.Now().Add(syncs.Backoff(firstRetry, longest, v.failures))
	v.failures++
}

func (i *Installs) attempt(ctx context.Context, b *build, n need) (*tree, error) {
	select {
	case i.turns <- struct{}{}:
		defer func() { <-i.turns }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	t := newTree(filepath.Join(i.dir, strings.ToLower(rand.Text()[:12])), record{Name: n.name, Digest: n.digest}, time.Now())
	emit := func(event string, attrs ...slog.Attr) { i.emit(n.name, n.digest, event, attrs...) }
	attempt := &install.Attempt{
		Recipe: n.recipe, Dir: t.dir, Scratch: t.dir + ".scratch", Limits: install.DefaultLimits(), Allow: i.allow, Emit: emit,
		// The catalog may have gained a secret while the build waited.
		Hidden: append(i.Sandbox.HiddenFrom(n.catalog), i.Current().SecretFiles()...),
		Client: func() (*http.Client, error) { return &http.Client{}, nil },
		Progress: func(phase string) {
			i.mu.Lock()
			defer i.mu.Unlock()
			b.phase = phase
		},
	}
	attempt.Progress("Starting")
	emit("attempt", slog.String("outcome", "started"), slog.String("provider", string(n.recipe.Provider())))
	var err error
	if t.Measurement, err = attempt.Build(ctx); err == nil {
		err = statefile.Save(t.dir+recordSuffix, t.record)
	}
	switch {
	case err == nil:
		emit("attempt", slog.String("outcome", "succeeded"))
		emit("activation")
		return t, nil
	case ctx.Err() != nil:
		emit("attempt", slog.String("outcome", "interrupted"))
	default:
		i.logOutput(n, attempt.Output())
		emit("attempt", slog.String("outcome", "failed"), slog.String("reason", i.public(err)))
	}
	_ = statefile.RemoveTree(t.dir) // The gateway's next start tries again.
	return nil, err
}

// allow holds a step to what the Sandbox holds a server to: it is confined as it says, or does not run.
func (i *Installs) allow(_ catalog.Launch, declared catalog.Sandbox) error {
	if support := i.Sandbox.Support(); !i.Sandbox.Lenient && !support.Covers(declared) {
		return errors.New("this machine cannot confine its steps (" + strings.Join(support.Gaps, "; ") + "): place the MCP on a device")
	}
	return nil
}

// logOutput masks the catalog's secrets, though no step is given one: under `dev` a step may be unconfined.
func (i *Installs) logOutput(n need, output string) {
	var secrets []string
	for name := range n.catalog.Secrets {
		if value, err := i.Secret(n.catalog, name); err == nil {
			secrets = append(secrets, value)
		}
	}
	for line := range strings.Lines(redact.New(append(redact.Pieces(secrets...), secrets...)...).String(output)) {
		i.Observer.Log.Warn("installation output", "installation", n.name, "line", strings.TrimSpace(line))
	}
}

// public words an error for the gateway's users: on one line, bounded, and with no local path.
func (i *Installs) public(err error) string {
	private := []string{i.Sandbox.StateDir}
	if home, _ := os.UserHomeDir(); len(home) > 1 {
		private = append(private, home)
	}
	return strings.TrimSuffix(telemetry.CleanText(redact.Line(redact.New(private...).String(err.Error()))), ".")
}
