package fleet

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// ErrNoSuchDevice is the same for a device that is unknown and one that is someone else's.
func ErrNoSuchDevice(name string) error {
	return fault.New(fault.UnauthorizedTarget, "there is no device named %.70q among yours: see `fentaris edge list`.", name)
}

// managed returns the enrolled device with a name, if the caller owns it or is an admin.
func (f *Fleet) managed(ctx context.Context, who auth.Principal, name string) (*entry, error) {
	if err := f.options.DB.Sync(ctx); err != nil {
		return nil, err
	}
	e := f.roster.named(name)
	if e == nil || (!who.IsAdmin() && (!who.ActsAsUser() || who.User == "" || e.enrolment.Load().Owner != who.User)) {
		return nil, ErrNoSuchDevice(name)
	}
	return e, nil
}

// Edit changes the fields that are set. With ExpectedVersion, it applies only to that inventory version.
type Edit struct {
	Name, Description *string
	Tags, Pools       *[]string
	ExpectedVersion   *int64
}

func (edit Edit) applyTo(before enrolment) (enrolment, error) {
	if edit.ExpectedVersion != nil && *edit.ExpectedVersion != before.Version {
		return before, fault.New(fault.InventoryConflict, "%q is at inventory version %d, not %d: look at it again with `fentaris edge get`.",
			before.Name, before.Version, *edit.ExpectedVersion).With(fault.Details{Device: before.Name})
	}
	after := before
	if edit.Name != nil {
		after.Name = *edit.Name
	}
	if edit.Description != nil {
		after.Description = *edit.Description
	}
	if edit.Tags != nil {
		after.Tags = sortedSet(*edit.Tags)
	}
	if edit.Pools != nil {
		after.Pools = sortedSet(*edit.Pools)
	}
	if after.Owner == "" && len(after.Pools) == 0 {
		return before, fault.New(fault.InputInvalid, "a device with no owner needs a pool: name one, or revoke the device.").With(fault.Details{Field: "pool"})
	}
	if !reflect.DeepEqual(before, after) {
		after.Version++
	}
	return after, after.Validate()
}

// Update edits a device's entry in the inventory.
func (f *Fleet) Update(ctx context.Context, who auth.Principal, name string, edit Edit) (Device, error) {
	e, err := f.managed(ctx, who, name)
	if err == nil && edit.Pools != nil {
		_, err = f.checkPools(who, *edit.Pools)
	}
	if err != nil {
		return Device{}, err
	}
	err = f.rewrite(ctx, e, func(enrolled *enrolment) (also []records.Write, err error) {
		oldKey := fold(enrolled.Name)
		if *enrolled, err = edit.applyTo(*enrolled); err != nil || fold(enrolled.Name) == oldKey {
			return nil, err
		}
		if _, err := f.names.Get(ctx, fold(enrolled.Name)); err == nil {
			return nil, fault.New(fault.NameConflict, "%s", errNameTaken(enrolled.Name).Message)
		}
		return []records.Write{f.names.Deleting(oldKey), f.names.Creating(fold(enrolled.Name), e.id)}, nil
	})
	if err != nil {
		return Device{}, err
	}
	after := e.enrolment.Load()
	f.record(who, "device.update", after.Name, fmt.Sprintf("was %q; now %s, tags %q", name, after.describe(), after.Tags))
	return f.describe(e), nil
}

// rewrite changes an enrolment by compare-and-set, together with the writes that change returns. A device that has
// been revoked gives errRevoked.
func (f *Fleet) rewrite(ctx context.Context, e *entry, change func(*enrolment) ([]records.Write, error)) error {
	return records.Retry(ctx, func() error {
		row, err := f.enrolments.Row(ctx, e.id)
		if err != nil {
			return err
		}
		if row.Value.revoked() {
			return errRevoked
		}
		also, err := change(&row.Value)
		if err != nil {
			return err
		}
		return f.options.DB.Commit(ctx, append(also, f.enrolments.Putting(e.id, row.Value).At(row.Revision))...)
	})
}

// SetDefault makes a device the one that user_default_device() gives its owner, unless their user block names another.
func (f *Fleet) SetDefault(ctx context.Context, who auth.Principal, name string) (Device, error) {
	e, err := f.managed(ctx, who, name)
	if err != nil {
		return Device{}, err
	}
	owner := e.enrolment.Load().Owner
	if owner == "" {
		return Device{}, fault.New(fault.InputInvalid, "%q has no owner, so it is no one's default.", e.name())
	}
	declared := f.roster.named(f.options.Catalog.Current().Catalog.Users[owner].DefaultDevice)
	if declared != nil && declared != e && declared.enrolment.Load().Owner == owner {
		return Device{}, fmt.Errorf("the configuration makes %q the default of %s: change default_device in their user block", declared.name(), owner)
	}
	err = f.rewrite(ctx, e, func(enrolled *enrolment) (also []records.Write, _ error) {
		enrolled.Default = true
		for _, other := range f.roster.ownedBy(owner) {
			if other != e && other.enrolment.Load().Default {
				row, err := f.enrolments.Row(ctx, other.id)
				if err != nil {
					return nil, err
				}
				row.Value.Default = false
				also = append(also, f.enrolments.Putting(row.Key, row.Value).At(row.Revision))
			}
		}
		return also, nil
	})
	if err != nil {
		return Device{}, err
	}
	f.record(who, "device.default", e.name(), "for "+owner)
	return f.describe(e), nil
}

// Disconnect ends a device's current connection, on whichever gateway holds it. Its agent may connect again.
func (f *Fleet) Disconnect(ctx context.Context, who auth.Principal, name string) (Device, error) {
	e, err := f.managed(ctx, who, name)
	if err != nil {
		return Device{}, err
	}
	_, err = f.claims.Update(ctx, e.id, func(held *claim) error {
		held.Disconnected = true
		return nil
	})
	if err != nil && !errors.Is(err, records.ErrNotFound) {
		return Device{}, err
	}
	f.record(who, "device.disconnect", e.name(), "")
	return f.describe(e), nil
}

// Command asks a device to act on the installations of an MCP.
func (f *Fleet) Command(ctx context.Context, who auth.Principal, name, mcp string, action edgeproto.InstallationAction) (Device, error) {
	e, err := f.managed(ctx, who, name)
	if err != nil {
		return Device{}, err
	}
	device := f.describe(e)
	deployment, _ := device.Deployment(mcp)
	if device.Status != Online {
		return Device{}, away(device.Status, device.Name, mcp)
	}
	if len(deployment.Installations) == 0 {
		return Device{}, fmt.Errorf("%.70q has no managed installation on %q: see `fentaris edge get`", mcp, device.Name)
	}
	if action == edgeproto.RetryInstallation && deployment.Readiness != edgeproto.InstallFailed {
		return Device{}, fmt.Errorf("no installation of %.70q has failed on %q: see `fentaris edge get`", mcp, device.Name)
	}
	_, err = f.claims.Update(ctx, e.id, func(held *claim) error {
		held.Commanded, held.Commands = held.Commanded+1, nil
		for _, installation := range deployment.Installations {
			held.Commands = append(held.Commands, edgeproto.InstallationCommand{Action: action, Digest: installation.Digest})
		}
		return nil
	})
	if err != nil {
		return Device{}, err
	}
	f.record(who, "device.installation", device.Name, string(action)+" for "+mcp)
	return device, nil
}

// Revoke ends a device's enrolment for good, and frees its name.
func (f *Fleet) Revoke(ctx context.Context, who auth.Principal, name string) (Device, error) {
	e, err := f.managed(ctx, who, name)
	if err == nil {
		err = f.revoke(ctx, who, e)
	}
	if err != nil {
		return Device{}, err
	}
	return f.describe(e), nil
}

// revoke is one commit. Every gateway follows from it: the holder ends the link, and all stop listing its tools.
func (f *Fleet) revoke(ctx context.Context, who auth.Principal, e *entry) error {
	err := f.rewrite(ctx, e, func(enrolled *enrolment) ([]records.Write, error) {
		enrolled.Revoked, enrolled.Default, enrolled.Version = time.Now().UTC(), false, enrolled.Version+1
		return []records.Write{
			f.names.Deleting(fold(enrolled.Name)), f.credentials.Deleting(e.id), f.claims.Deleting(e.id), f.reports.Deleting(e.id),
			f.revocations.Putting(e.id, enrolled.Revoked),
		}, nil
	})
	if errors.Is(err, errRevoked) {
		return nil
	} else if err != nil {
		return err
	}
	e.mu.Lock()
	for mcp := range e.report.Manifests {
		f.saver.manifest(e.id, mcp, nil)
	}
	e.mu.Unlock()
	f.record(who, "device.revoke", e.name(), "")
	return nil
}

// RevokeUser ends a user's devices, and the join tokens and approvals that are for them or by them. It returns how
// many devices there were.
func (f *Fleet) RevokeUser(ctx context.Context, who auth.Principal, user string) (int, error) {
	// The ways in go first, so that no device joins behind the sweep.
	err := errors.Join(
		deleteWhere(ctx, f.joinTokens, func(token joinToken) bool { return token.Approval.involves(user) }),
		deleteWhere(ctx, f.applicants, func(waiting applicant) bool { return waiting.Approval.involves(user) }),
		f.options.DB.Sync(ctx),
	)
	owned := f.roster.ownedBy(user)
	for _, e := range owned {
		err = errors.Join(err, f.revoke(ctx, who, e))
	}
	return len(owned), err
}

func deleteWhere[T any](ctx context.Context, table *records.Table[T], doomed func(T) bool) error {
	rows, err := table.List(ctx, "")
	for _, row := range rows {
		if doomed(row.Value) {
			err = errors.Join(err, table.Delete(ctx, row.Key))
		}
	}
	return err
}
