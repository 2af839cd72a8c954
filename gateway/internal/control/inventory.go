package control

import (
	"cmp"
	"context"
	"encoding/base64"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/placement"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet"
)

const (
	defaultPage = 20
	maxPage     = 100
)

// reference is the public way to name a device.
type reference struct {
	Name             string `json:"name"`
	InventoryVersion int64  `json:"inventoryVersion,omitzero"`
}

func referenceTo(device fleet.Device) reference {
	return reference{device.Name, device.InventoryVersion}
}

// publicDevice is all that an AI agent learns of a device: no node id, no credential, no local path.
type publicDevice struct {
	reference
	Description     string             `json:"description,omitzero"`
	Status          fleet.Status       `json:"status"`
	Since           time.Time          `json:"since,omitzero"`
	Own             bool               `json:"own"`
	Pools           []string           `json:"pools"`
	Tags            []string           `json:"tags"`
	Platform        string             `json:"platform,omitzero"`
	ProtocolVersion int                `json:"protocolVersion,omitzero"`
	Features        []string           `json:"features"`
	Sandbox         string             `json:"sandbox,omitzero"`
	Capacity        int                `json:"capacity,omitzero"`
	Workloads       int                `json:"workloads"`
	Deployments     []publicDeployment `json:"deployments"`
}

type publicDeployment struct {
	MCP       string `json:"mcp"`
	Readiness string `json:"readiness"`
}

func (r request) describe(device fleet.Device) publicDevice {
	described := publicDevice{
		reference: referenceTo(device), Description: device.Description, Status: device.Status, Since: device.Since,
		Own: device.Owner == r.Subject.ID, Pools: device.Pools, Tags: device.Tags, Platform: device.Facts.Platform,
		ProtocolVersion: int(device.Protocol), Features: device.Facts.Features, Sandbox: device.Facts.Sandbox,
		Capacity: device.Facts.Capacity, Workloads: device.Workloads,
	}
	for _, deployment := range device.Deployments {
		described.Deployments = append(described.Deployments, publicDeployment{deployment.MCP, string(deployment.Readiness)})
	}
	return described
}

// usable returns the devices that the caller may use, by name, each as the caller may see it.
func (r request) usable() []fleet.Device {
	var devices []fleet.Device
	for _, identity := range r.Fleet.Usable(r.Snapshot, r.Subject) {
		if device, enrolled := r.Fleet.Device(identity.ID); enrolled {
			devices = append(devices, r.narrow(device))
		}
	}
	slices.SortFunc(devices, compareNames)
	return devices
}

// narrow drops the deployments that a shared device holds only for other people, and those outside the toolset.
func (r request) narrow(device fleet.Device) fleet.Device {
	device.Deployments = slices.DeleteFunc(slices.Clone(device.Deployments), func(deployment fleet.Deployment) bool {
		return !r.Rights.Reaches(deployment.MCP) || !device.Serves(r.Subject.ID, deployment) || !slices.ContainsFunc(r.Snapshot.Placement.Choices(r.Subject, deployment.MCP), func(target string) bool {
			return r.Snapshot.Placement.IsEligible(r.Subject, target, device.Device)
		})
	})
	return device
}

// resolve finds a device by reference. One that is unknown and one that is someone else's look the same.
func (r request) resolve(field string, ref reference) (fleet.Device, error) {
	if ref.Name == "" {
		return fleet.Device{}, invalid(field, "is required: give a name from edge__list")
	}
	device, found := r.Fleet.Named(ref.Name)
	if !found || device.Status == fleet.Revoked || !r.Snapshot.Placement.MayUse(r.Subject, device.Device) {
		return fleet.Device{}, fault.New(fault.UnauthorizedTarget, "you may use no device named %.100q: see edge__list.", ref.Name)
	}
	if ref.InventoryVersion != 0 && ref.InventoryVersion != device.InventoryVersion {
		return fleet.Device{}, fault.New(fault.InventoryConflict, "%q has been edited since version %d: read it again with edge__get.", device.Name, ref.InventoryVersion).
			With(fault.Details{Device: device.Name})
	}
	return r.narrow(device), nil
}

// choose applies a selector to those of the caller's devices that fit.
func (r request) choose(s selector, fits func(fleet.Device) bool) ([]fleet.Device, error) {
	var preferred placement.Device
	if slices.Contains(s.Prefer, userDefault) {
		preferred, _ = r.Snapshot.Placement.DefaultDevice(r.Subject.ID, r.Fleet.Owned(r.Subject.ID))
	}
	fitting := slices.DeleteFunc(r.usable(), func(device fleet.Device) bool { return !fits(device) })
	return s.choose(fitting, preferred.ID, r.Snapshot.Catalog.EdgeControl.MaxSelectorCandidates)
}

// readinesses are what edge__list can filter by. A misspelt one would look like a fleet with no such device.
var readinesses = []edgeproto.Readiness{
	edgeproto.Ready, edgeproto.Pending, edgeproto.Starting, edgeproto.SetupRequired, edgeproto.Denied, edgeproto.Blocked,
	edgeproto.GrantInvalid, edgeproto.InstallRequired, edgeproto.Installing, edgeproto.InstallFailed, edgeproto.Failed,
	edgeproto.Rejected, edgeproto.UpgradeRequired, edgeproto.SignInRequired, edgeproto.Unenforceable,
}

type listInput struct {
	requirements
	Name      string              `json:"name"`
	Statuses  []string            `json:"statuses"`
	Readiness edgeproto.Readiness `json:"readiness"`
	Limit     *int64              `json:"limit"`
	Cursor    string              `json:"cursor"`
}

type listOutput struct {
	Devices    []publicDevice `json:"devices"`
	NextCursor string         `json:"nextCursor,omitzero"`
}

// cursorMark begins a cursor, whose rest is the last name shown. Paging by name neither skips nor repeats a device
// when others come and go.
const cursorMark = "after:"

func (r request) list(_ context.Context, in listInput) (out listOutput, err error) {
	limit, err := within("limit", in.Limit, defaultPage, maxPage)
	if err = cmp.Or(err, in.check(""), checkWords("statuses", in.Statuses, string(fleet.Online), string(fleet.Stale), string(fleet.Offline))); err != nil {
		return out, err
	}
	if in.Readiness != "" && !slices.Contains(readinesses, in.Readiness) {
		return out, invalid("readiness", "must be one of %s", readinesses)
	}
	cursor, err := base64.RawURLEncoding.DecodeString(in.Cursor)
	after, marked := strings.CutPrefix(string(cursor), cursorMark)
	if in.Cursor != "" && (err != nil || !marked) {
		return out, invalid("cursor", "is not one that edge__list gave: leave it out to start again")
	}
	for _, device := range r.usable() {
		if normalised(device.Name) <= after || !in.matches(device) {
			continue
		}
		if int64(len(out.Devices)) == limit {
			out.NextCursor = base64.RawURLEncoding.EncodeToString([]byte(cursorMark + normalised(out.Devices[limit-1].Name)))
			break
		}
		out.Devices = append(out.Devices, r.describe(device))
	}
	return out, nil
}

func (in listInput) matches(device fleet.Device) bool {
	hasReadiness := func(deployment fleet.Deployment) bool {
		return deployment.Readiness == in.Readiness && (in.DeploymentID == "" || deployment.MCP == in.DeploymentID)
	}
	return in.metBy(device) && strings.Contains(normalised(device.Name), normalised(in.Name)) &&
		(len(in.Statuses) == 0 || slices.Contains(in.Statuses, string(device.Status))) &&
		(in.Readiness == "" || reportsFacts(device) && slices.ContainsFunc(device.Deployments, hasReadiness))
}

type getInput struct {
	Name string `json:"name"`
}

type getOutput struct {
	Device publicDevice `json:"device"`
}

func (r request) get(_ context.Context, in getInput) (getOutput, error) {
	device, err := r.resolve("name", reference{Name: in.Name})
	return getOutput{r.describe(device)}, err
}
