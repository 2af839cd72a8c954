package fleet

import (
	"context"
	"errors"
	"fmt"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet/enrol"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// Update edits a device's entry in the inventory.
func (f *Fleet) Update(ctx context.Context, who auth.Principal, edit adminapi.DeviceUpdate) (Device, error) {
	return f.outcome(f.Enrolment.Update(ctx, who, edit))
}

// SetDefault makes a device its owner's default.
func (f *Fleet) SetDefault(ctx context.Context, who auth.Principal, name string) (Device, error) {
	return f.outcome(f.Enrolment.SetDefault(ctx, who, name))
}

// outcome describes a device as it is after an operation, unless that failed.
func (f *Fleet) outcome(enrolled *enrol.Device, err error) (Device, error) {
	if err != nil {
		return Device{}, err
	}
	return f.describe(f.roster.entryOf(enrolled)), nil
}

// Disconnect ends a device's current connection, on whichever gateway holds it. Its agent may connect again.
func (f *Fleet) Disconnect(ctx context.Context, who auth.Principal, name string) (Device, error) {
	enrolled, err := f.Enrolment.Manageable(ctx, who, name)
	if err != nil {
		return Device{}, err
	}
	_, err = f.leases.Update(ctx, enrolled.ID, func(held *lease) error {
		held.Disconnected = true
		return nil
	})
	if err != nil && !errors.Is(err, records.ErrNotFound) {
		return Device{}, err
	}
	f.audit(who, "device.disconnect", enrolled.Name, "")
	return f.outcome(enrolled, nil)
}

// Command asks a device to act on the installations of an MCP.
func (f *Fleet) Command(ctx context.Context, who auth.Principal, name, mcp string, action edgeproto.InstallationAction) (Device, error) {
	enrolled, err := f.Enrolment.Manageable(ctx, who, name)
	if err != nil {
		return Device{}, err
	}
	device := f.describe(f.roster.entryOf(enrolled))
	deployment, _ := device.Deployment(mcp)
	if device.Status != Online {
		return Device{}, errNotOnline(device.Status, device.Name, mcp)
	}
	if len(deployment.Installations) == 0 {
		return Device{}, fmt.Errorf("%.70q has no managed installation on %q: see `fentaris edge get`", mcp, device.Name)
	}
	if action == edgeproto.RetryInstallation && deployment.Readiness != edgeproto.InstallFailed {
		return Device{}, fmt.Errorf("no installation of %.70q has failed on %q: see `fentaris edge get`", mcp, device.Name)
	}
	_, err = f.leases.Update(ctx, enrolled.ID, func(held *lease) error {
		held.Commanded, held.Commands = held.Commanded+1, nil
		for _, installation := range deployment.Installations {
			held.Commands = append(held.Commands, edgeproto.InstallationCommand{Action: action, Digest: installation.Digest})
		}
		return nil
	})
	if err != nil {
		return Device{}, err
	}
	f.audit(who, "device.installation", device.Name, string(action)+" for "+mcp)
	return device, nil
}

// Revoke ends a device's enrolment for good, and frees its name.
func (f *Fleet) Revoke(ctx context.Context, who auth.Principal, name string) (Device, error) {
	enrolled, err := f.Enrolment.Manageable(ctx, who, name)
	if err == nil {
		err = f.revoke(ctx, who, enrolled)
	}
	return f.outcome(enrolled, err)
}

// revokeSelf is a device's revocation of itself.
func (f *Fleet) revokeSelf(ctx context.Context, request edgeproto.RevokeRequest) (none struct{}, _ error) {
	enrolled, err := f.Enrolment.Identify(ctx, request.Proof, edgeproto.PathRevoke)
	if err != nil {
		return none, err
	}
	return none, f.revoke(ctx, auth.Principal{User: enrolled.Owner, Credential: "device"}, enrolled)
}

// RevokeUser ends a user's devices, and the join tokens and approvals that are for them or by them. It returns how
// many devices there were.
func (f *Fleet) RevokeUser(ctx context.Context, who auth.Principal, user string) (int, error) {
	// The ways in go first, so that no device joins behind the sweep.
	err := errors.Join(f.Enrolment.RevokeApprovals(ctx, user), f.options.DB.Sync(ctx))
	owned := f.Enrolment.OwnedBy(user)
	for _, enrolled := range owned {
		err = errors.Join(err, f.revoke(ctx, who, enrolled))
	}
	return len(owned), err
}

// revoke is one commit. Every gateway follows from it: the holder ends the link, and all stop listing its tools.
func (f *Fleet) revoke(ctx context.Context, who auth.Principal, enrolled *enrol.Device) error {
	e := f.roster.entryOf(enrolled)
	if err := f.Enrolment.Revoke(ctx, who, enrolled, f.leases.Deleting(e.id), f.reports.Deleting(e.id)); errors.Is(err, enrol.ErrRevoked) {
		return nil
	} else if err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for mcp := range e.report.Manifests {
		f.saver.queueManifest(e.id, mcp, nil)
	}
	return nil
}
