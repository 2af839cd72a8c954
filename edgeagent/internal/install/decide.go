package install

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
)

// Who made a decision.
const (
	byOwner    = "owner"
	byPolicy   = "policy"
	byApprover = "approver"
)

// NeedsGrant reports whether approving a recipe takes the path of a local source.
func NeedsGrant(recipe *catalog.Install) bool {
	return recipe.Custom != nil && recipe.Custom.Grant != nil
}

// Approve records the owner's approval of exactly this recipe. source is the canonical path for a grant source, whose
// present content it pins. It may be empty if one was approved before.
func (c *Coordinator) Approve(ctx context.Context, name string, recipe *catalog.Install, source string) error {
	if err := c.Check(name, recipe); err != nil {
		return err
	}
	var grant adapter.InstallGrant
	if source != "" {
		if !NeedsGrant(recipe) {
			return fmt.Errorf("the installation %s takes no local source", name)
		}
		digest, err := c.options.Limits.Measure(ctx, source)
		if err != nil {
			return fmt.Errorf("read the source of %s: %w", name, err)
		}
		grant = adapter.InstallGrant{Path: source, Digest: digest}
	}
	return c.decide(name, recipe, adapter.InstallApproved, byOwner, func(v *adapter.InstallVersion) error {
		if source != "" && grant != v.Approval.Grant {
			v.Approval.Grant, v.Artifact, v.Attempts = grant, adapter.InstallArtifact{}, nil
		}
		if NeedsGrant(recipe) && v.Approval.Grant.Path == "" {
			return fmt.Errorf("%s is built from files that you choose: run `fentaris edge installation approve %[1]s --source PATH`", name)
		}
		return nil
	})
}

// ApproveByPolicy approves a recipe that auto_consent covers, unless someone has decided on it or has revoked or
// denied the version in use.
func (c *Coordinator) ApproveByPolicy(name string, recipe *catalog.Install) error {
	if err := c.Check(name, recipe); err != nil {
		return err
	}
	if r, err := c.load(name); err != nil || refused(r.version(r.Active)) {
		return err
	}
	return c.decide(name, recipe, adapter.InstallApproved, byPolicy, func(v *adapter.InstallVersion) error {
		if v.Approval.State != "" {
			return errUnchanged
		}
		return nil
	})
}

// Deny refuses one recipe until it is approved.
func (c *Coordinator) Deny(name string, recipe *catalog.Install) error {
	return c.decide(name, recipe, adapter.InstallDenied, byOwner, func(*adapter.InstallVersion) error { return nil })
}

func (c *Coordinator) decide(name string, recipe *catalog.Install, state adapter.InstallState, by string, prepare func(*adapter.InstallVersion) error) error {
	if !catalog.ValidInstallName(name) {
		return fmt.Errorf("%q is not the name of an installation", name)
	}
	decided := false
	err := c.update(name, func(r record) error {
		v := r.add(recipe)
		if err := prepare(v); err != nil {
			return err
		}
		v.Approval.State, v.Approval.By, v.Approval.At, decided = state, by, time.Now(), true
		return nil
	})
	if err == nil && decided {
		c.emit("approval", name, recipe.Digest(), slog.String("outcome", string(state)), slog.String("by", by))
	}
	return err
}

// consult gives the approver its say before an attempt.
func (c *Coordinator) consult(ctx context.Context, name string, recipe *catalog.Install, ownerApproved bool) error {
	agrees, err := c.Approver.Approve(ctx, name, recipe, ownerApproved)
	if err != nil || agrees == ownerApproved {
		return err
	}
	state := adapter.InstallDenied
	if agrees {
		state = adapter.InstallApproved
	}
	return c.decide(name, recipe, state, byApprover, func(v *adapter.InstallVersion) error {
		if refused(v) {
			return errUnchanged
		}
		return nil
	})
}

// Revoke withdraws the approval of every version of an installation. Cleanup then removes their files.
func (c *Coordinator) Revoke(name string) error {
	var revoked []string
	err := c.update(name, func(r record) error {
		if len(r.Versions) == 0 {
			return errors.New("nothing was ever approved under that name")
		}
		for _, v := range r.Versions {
			v.Approval, v.RolledBackTo = adapter.InstallApproval{State: adapter.InstallRevoked, By: byOwner, At: time.Now()}, ""
			revoked = append(revoked, v.Digest)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, digest := range revoked {
		c.emit("approval", name, digest, slog.String("outcome", string(adapter.InstallRevoked)), slog.String("by", byOwner))
	}
	return nil
}

// Rollback runs the last good version in place of a recipe, until that recipe is retried. It fetches nothing.
func (c *Coordinator) Rollback(ctx context.Context, name string, recipe *catalog.Install) error {
	unlock, err := c.await(ctx, workKey(name), false, nil)
	if err != nil {
		return err
	}
	defer unlock()
	r, err := c.load(name)
	if err != nil {
		return err
	}
	digest, earlier := recipe.Digest(), r.version(r.Active)
	if earlier.Digest == digest {
		earlier = r.version(r.Previous)
	}
	if err := canStandIn(earlier, recipe); err != nil {
		return fmt.Errorf("%s cannot be rolled back: %w", name, err)
	}
	if err := c.verify(ctx, name, earlier); err != nil {
		return fmt.Errorf("%s cannot be rolled back: %w", name, err)
	}
	err = c.update(name, func(r record) error {
		v := r.add(recipe)
		if !approved(v) {
			return fmt.Errorf("the desired version of %s is not approved, so there is no upgrade to undo: approve it first", name)
		}
		v.RolledBackTo = earlier.Digest
		r.activate(earlier.Digest)
		return nil
	})
	if err == nil {
		c.emit("rollback", name, digest, slog.String("to", earlier.Digest))
	}
	return err
}

func canStandIn(earlier *adapter.InstallVersion, recipe *catalog.Install) error {
	was := recipeOf(earlier)
	if was == nil || !usable(earlier) {
		return errors.New("no earlier version is installed and approved")
	}
	if (was.Container == nil) != (recipe.Container == nil) {
		return errors.New("only one of the two versions is a container")
	}
	for output := range recipe.Outputs {
		if _, ok := was.Outputs[output]; !ok {
			return fmt.Errorf("the earlier version has no output %q", output)
		}
	}
	return nil
}
