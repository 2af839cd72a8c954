package install

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/install"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/engine/statefile"
	"github.com/fentaris/fentaris-go/engine/telemetry"
)

var (
	errWithdrawn = errors.New("its approval was withdrawn")
	failed       = slog.String("outcome", "failed")
)

// Ensure installs an approved recipe unless it is installed or has failed, and returns nil once it can be launched.
// If another process is installing it, Ensure waits and passes that one's progress on. progress may be nil.
func (c *Coordinator) Ensure(ctx context.Context, name string, recipe *catalog.Install, progress func(string)) error {
	return c.ensure(ctx, name, recipe, progress, false)
}

// Retry is Ensure that also tries again after a failure, replaces files that were altered, and ends a rollback.
func (c *Coordinator) Retry(ctx context.Context, name string, recipe *catalog.Install, progress func(string)) error {
	return c.ensure(ctx, name, recipe, progress, true)
}

func (c *Coordinator) ensure(ctx context.Context, name string, recipe *catalog.Install, progress func(string), again bool) error {
	if err := c.Check(name, recipe); err != nil {
		return err
	}
	shown := ""
	show := func(phase string) {
		if progress != nil && phase != "" && phase != shown {
			shown = phase
			progress(phase)
		}
	}
	before := c.Status(name, recipe)
	waiting, cancel := context.WithTimeout(ctx, 2*recipe.TimeLimit()+time.Minute)
	defer cancel()
	unlock, err := c.await(waiting, workKey(name), false, func() { show(c.Status(name, recipe).Phase) })
	if err != nil {
		return err
	}
	defer unlock()
	if err := c.settle(name); err != nil {
		return err
	}
	// An attempt that another process made meanwhile counts as the retry.
	due, err := c.due(ctx, name, recipe, again && c.Status(name, recipe).Attempts == before.Attempts)
	if err == nil && due {
		err = c.attempt(ctx, name, recipe, show)
	}
	if status := c.Status(name, recipe); err == nil && status.Problem() != "" {
		return errors.New(strings.TrimSuffix(status.Problem()+": "+status.Next(), ": "))
	}
	return err
}

// due reports whether an attempt is to be made.
func (c *Coordinator) due(ctx context.Context, name string, recipe *catalog.Install, again bool) (bool, error) {
	r, err := c.load(name)
	if err != nil {
		return false, err
	}
	v := r.version(recipe.Digest())
	if again && usable(v) && c.verify(ctx, name, v) == nil {
		return false, c.update(name, func(r record) error {
			r.version(v.Digest).RolledBackTo = ""
			r.activate(v.Digest)
			return nil
		})
	}
	if state, _ := r.state(v.Digest); refused(v) || !again && (state == adapter.InstallFailed || r.serving(v.Digest) != nil) {
		return false, nil
	}
	if c.Approver != nil {
		if err := c.consult(ctx, name, recipe, approved(v)); err != nil {
			return false, fmt.Errorf("ask for approval of %s: %w", name, err)
		}
		if r, err = c.load(name); err != nil {
			return false, err
		}
	}
	return approved(r.version(recipe.Digest())), nil
}

// attempt stages, verifies and activates. The caller holds the work lock.
func (c *Coordinator) attempt(ctx context.Context, name string, recipe *catalog.Install, show func(string)) error {
	digest, folder := recipe.Digest(), strings.ToLower(rand.Text()[:12])
	job := &adapter.InstallJob{Name: name, Recipe: recipe, Dir: c.artifactDir(name, folder), Scratch: c.artifactDir(name, folder+".scratch")}
	err := c.update(name, func(r record) error {
		v := r.add(recipe)
		next := adapter.InstallAttempt{Number: lastAttempt(v).Number + 1, Folder: folder, Started: time.Now()}
		v.Attempts, job.Grant = append(v.Attempts[max(len(v.Attempts)-keptAttempts+1, 0):], next), v.Approval.Grant
		return nil
	})
	if err != nil {
		return fmt.Errorf("record the attempt to install %s: %w", name, err)
	}
	c.emit("attempt", name, digest, slog.String("outcome", "started"), slog.String("provider", string(recipe.Provider())))
	job.Progress = func(phase string) {
		_ = c.update(name, func(r record) error { // Progress that is not stored is no reason to stop.
			lastAttempt(r.version(digest)).Phase = phase
			return nil
		})
		show(phase)
	}

	attempt := c.builder.attempt(job)
	attempt.Emit = func(event string, attrs ...slog.Attr) { c.emit(event, name, digest, attrs...) }
	attempt.Measure = func(ctx context.Context) (string, error) { return c.Verifier.Measure(ctx, recipe, job.Dir) }
	attempt.Continue = func() error {
		if r, err := c.load(name); err == nil && !approved(r.version(digest)) {
			return errWithdrawn
		}
		return nil
	}
	measurement, failure := attempt.Build(ctx)
	if failure == nil {
		failure = c.update(name, func(r record) error {
			v := r.version(digest)
			if !approved(v) || v.Approval.Grant != job.Grant {
				return errWithdrawn
			}
			v.Artifact, v.RolledBackTo = adapter.InstallArtifact{Folder: folder, Measurement: measurement}, ""
			lastAttempt(v).Ended, lastAttempt(v).Phase = time.Now(), ""
			r.activate(digest)
			return nil
		})
	}
	if failure != nil {
		return c.fail(ctx, job, failure, attempt.Output())
	}
	c.emit("attempt", name, digest, slog.String("outcome", "succeeded"))
	c.emit("activation", name, digest)
	_, _ = c.clean(name, true) // What is left shows in the health checks.
	return nil
}

// fail removes what an attempt made before it records why, so that a full disk has room for the record.
func (c *Coordinator) fail(ctx context.Context, job *adapter.InstallJob, failure error, log string) error {
	_ = statefile.RemoveTree(job.Dir) // What is left is swept later.
	if trusted, ok := errors.AsType[printedError](failure); ok {
		log = trusted.printed
	}
	_, passing := errors.AsType[install.TransientError](failure)
	reason := c.public(failure, job.Grant.Path)
	if errors.Is(failure, syscall.ENOSPC) || errors.Is(failure, syscall.EDQUOT) || strings.Contains(strings.ToLower(log), "no space left on device") {
		reason, passing = "the disk is full (`fentaris edge installation cleanup` may free some of it)", true
	}
	if ctx.Err() != nil {
		reason = "the attempt was interrupted"
	}
	digest := job.Recipe.Digest()
	c.emit("attempt", job.Name, digest, failed, slog.String("reason", reason))
	err := c.update(job.Name, func(r record) error {
		last := lastAttempt(r.version(digest))
		last.Ended, last.Failure, last.Log = time.Now(), reason, log
		last.Transient, last.Interrupted = passing, ctx.Err() != nil || errors.Is(failure, errWithdrawn)
		return nil
	})
	if log != "" && ctx.Err() == nil {
		reason += "\n" + log
	}
	return errors.Join(fmt.Errorf("%s was not installed: %s", job.Name, reason), err)
}

// public words an error for the gateway: on one line, bounded, and with no local path.
func (c *Coordinator) public(err error, granted string) string {
	private := []string{c.options.StateDir, granted}
	if home, _ := os.UserHomeDir(); len(home) > 1 {
		private = append(private, home)
	}
	return telemetry.CleanText(redact.Line(redact.New(private...).String(err.Error())))
}
