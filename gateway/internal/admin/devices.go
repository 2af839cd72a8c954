package admin

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/placement"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet/enrol"
)

func (s *Server) serveDevices() {
	handle(s, adminapi.GetEnrolment, users, func(ctx context.Context, who auth.Principal, ref adminapi.EnrolmentRef) (adminapi.Enrolment, error) {
		return s.Fleet.Enrolment.Pending(ctx, who, ref.Code)
	})
	handle(s, adminapi.ApproveEnrolment, users, func(ctx context.Context, who auth.Principal, grant adminapi.EnrolmentGrant) (adminapi.Enrolment, error) {
		return s.Fleet.Enrolment.Approve(ctx, who, grant.Code, enrol.Grant{Owner: grant.Owner, Pools: grant.Pools})
	})
	handle(s, adminapi.DenyEnrolment, users, func(ctx context.Context, who auth.Principal, ref adminapi.EnrolmentRef) (adminapi.Enrolment, error) {
		return s.Fleet.Enrolment.Deny(ctx, who, ref.Code)
	})
	handle(s, adminapi.CreateJoinToken, users, s.createJoinToken)
	handle(s, adminapi.ListJoinTokens, users, func(ctx context.Context, who auth.Principal, _ adminapi.None) ([]adminapi.JoinTokenInfo, error) {
		return s.Fleet.Enrolment.JoinTokens(ctx, who)
	})
	handle(s, adminapi.RevokeJoinToken, users, func(ctx context.Context, who auth.Principal, ref adminapi.JoinTokenRef) (adminapi.JoinTokenInfo, error) {
		return s.Fleet.Enrolment.RevokeJoinToken(ctx, who, ref.ID)
	})
	handle(s, adminapi.ListDevices, users, s.listDevices)
	handle(s, adminapi.GetDevice, users, s.getDevice)
	handle(s, adminapi.UpdateDevice, users, func(ctx context.Context, who auth.Principal, update adminapi.DeviceUpdate) (adminapi.Device, error) {
		return s.changedDevice(s.Fleet.Update(ctx, who, update))
	})
	for route, action := range map[adminapi.Route[adminapi.DeploymentRef, adminapi.Device]]edgeproto.InstallationAction{
		adminapi.RetryInstall: edgeproto.RetryInstallation, adminapi.PruneInstall: edgeproto.RemoveInstallation,
	} {
		handle(s, route, users, func(ctx context.Context, who auth.Principal, ref adminapi.DeploymentRef) (adminapi.Device, error) {
			return s.changedDevice(s.Fleet.Command(ctx, who, ref.Name, ref.MCP, action))
		})
	}
	for route, act := range map[adminapi.Route[adminapi.DeviceRef, adminapi.Device]]func(*fleet.Fleet, context.Context, auth.Principal, string) (fleet.Device, error){
		adminapi.SetDefaultDevice: (*fleet.Fleet).SetDefault,
		adminapi.DisconnectDevice: (*fleet.Fleet).Disconnect,
		adminapi.RevokeDevice:     (*fleet.Fleet).Revoke,
	} {
		handle(s, route, users, func(ctx context.Context, who auth.Principal, ref adminapi.DeviceRef) (adminapi.Device, error) {
			return s.changedDevice(act(s.Fleet, ctx, who, ref.Name))
		})
	}
}

func (s *Server) createJoinToken(ctx context.Context, who auth.Principal, request adminapi.JoinTokenRequest) (adminapi.JoinToken, error) {
	uses, life := cmp.Or(request.Uses, 1), cmp.Or(time.Duration(request.Expires), time.Hour)
	expires := time.Now().Add(life).UTC().Truncate(time.Second)
	token, err := s.Fleet.Enrolment.CreateJoinToken(ctx, who, enrol.Grant{Owner: request.Owner, Pools: request.Pools}, uses, life)
	return adminapi.JoinToken{Token: token, Uses: uses, ExpiresAt: expires, ID: enrol.JoinTokenID(token)}, err
}

// mayUse returns the test of whether a user may use a device, or could before it was revoked.
func (s *Server) mayUse(user string) func(placement.Device) bool {
	snapshot := s.Catalog.Current()
	subject := s.Auth.Subject(snapshot, user)
	return func(device placement.Device) bool { return snapshot.Placement.MayUse(subject, device) }
}

func (s *Server) listDevices(ctx context.Context, who auth.Principal, as adminapi.UserRef) ([]adminapi.Device, error) {
	if !who.IsAdmin() {
		if as.User != "" && as.User != who.User {
			return nil, refuse(http.StatusForbidden, "listing another user's devices needs the admin role: leave out --as")
		}
		as.User = who.User
	}
	if err := s.DB.Sync(ctx); err != nil {
		return nil, err
	}
	mayUse, describe := s.mayUse(as.User), s.deviceDescriber()
	devices := s.Fleet.DevicesWhere(func(device placement.Device) bool { return as.User == "" || mayUse(device) })
	listed := make([]adminapi.Device, len(devices))
	for i, device := range devices {
		listed[i] = describe(device)
	}
	return listed, nil
}

// getDevice falls back on the last revoked device of that name.
func (s *Server) getDevice(ctx context.Context, who auth.Principal, ref adminapi.DeviceRef) (adminapi.Device, error) {
	if err := s.DB.Sync(ctx); err != nil {
		return adminapi.Device{}, err
	}
	device, found := s.Fleet.Named(ref.Name)
	if !found {
		all := s.Fleet.Devices()
		if i := slices.IndexFunc(all, func(d fleet.Device) bool { return strings.EqualFold(d.Name, ref.Name) }); i >= 0 {
			device, found = all[i], true
		}
	}
	if !found || (!who.IsAdmin() && !s.mayUse(who.User)(device.Device)) {
		return adminapi.Device{}, enrol.ErrNoSuchDevice(ref.Name)
	}
	return s.deviceDescriber()(device), nil
}

func (s *Server) changedDevice(device fleet.Device, err error) (adminapi.Device, error) {
	if err != nil {
		return adminapi.Device{}, err
	}
	return s.deviceDescriber()(device), nil
}

// deviceDescriber returns a function that works out each owner's default device once.
func (s *Server) deviceDescriber() func(fleet.Device) adminapi.Device {
	snapshot, defaults := s.Catalog.Current(), map[string]placement.Device{}
	return func(d fleet.Device) adminapi.Device {
		if _, known := defaults[d.Owner]; !known {
			defaults[d.Owner], _ = snapshot.Placement.DefaultDevice(d.Owner, s.Fleet.Owned(d.Owner))
		}
		described := adminapi.Device{
			Name: d.Name, Description: d.Description, InventoryVersion: d.InventoryVersion, Status: string(d.Status), Since: d.Since,
			Owner: d.Owner, Pools: d.Pools, Default: defaults[d.Owner].ID == d.ID, Tags: d.Tags, Fingerprint: d.Fingerprint,
			EnrolledAt: d.Enrolled, CloneSeenAt: d.CloneSeen,
			Platform: d.Facts.Platform, ProtocolVersion: int(d.Protocol), AgentVersion: d.Facts.AgentVersion, Features: d.Facts.Features,
			Sandbox: d.Facts.Sandbox, Capacity: d.Facts.Capacity, Workloads: d.Workloads,
			Generation: d.Generation, DesiredVersion: d.DesiredVersion, AcknowledgedVersion: d.AckedVersion,
		}
		described.Deployments = slices.Grow(described.Deployments, len(d.Deployments))
		for _, deployment := range d.Deployments {
			described.Deployments = append(described.Deployments, describeDeployment(deployment))
		}
		return described
	}
}

func describeDeployment(d fleet.Deployment) adminapi.Deployment {
	described := adminapi.Deployment{
		MCP: d.MCP, Readiness: string(d.Readiness), Detail: d.Detail, Digest: d.Digest, InGrace: d.Serving != "" && d.Serving != d.Digest,
	}
	for _, i := range d.Installations {
		described.Installations = append(described.Installations,
			adminapi.Installation{Name: i.Name, Digest: i.Digest, State: i.State, Attempts: i.Attempts, Detail: i.Detail})
	}
	return described
}
