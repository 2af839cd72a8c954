package fleet

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/placement"
	"github.com/fentaris/fentaris-go/engine/plan"
	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/adapter"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet/enrol"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
)

// staleSpans is for how many times StaleAfter a silent device is called stale, before it is called offline.
const staleSpans = 10

// isOnline reports whether the device's current connection has reported and is held by a living gateway. The caller
// holds e.mu.
func (f *Fleet) isOnline(e *entry) bool {
	if e.report.Presence != Online || e.report.Generation != e.lease.Generation || e.lease.Disconnected || e.revoked() {
		return false
	}
	if e.lease.Gateway == f.options.Node.ID() {
		return e.conn != nil
	}
	return f.options.Node.Alive(e.lease.Gateway)
}

// status is for a caller who holds e.mu.
func (f *Fleet) status(e *entry) Status {
	switch {
	case f.isOnline(e):
		return Online
	case e.revoked():
		return Revoked
	case e.report.Presence == Stale && time.Since(e.report.Since) < staleSpans*f.options.Timings.StaleAfter:
		return Stale
	}
	return Offline
}

func (f *Fleet) describe(e *entry) Device {
	state := f.tracker.current()
	e.mu.Lock()
	defer e.mu.Unlock()
	assigned := e.assignment(state)
	enrolled := e.assignedFrom.enrolment
	d := Device{
		Device: enrolled.Identity(), Description: enrolled.Description, Tags: enrolled.Tags,
		Fingerprint: edgeproto.Fingerprint(enrolled.PublicKey), InventoryVersion: enrolled.Version,
		Status: f.status(e), Since: e.report.Since, Generation: e.report.Generation, Protocol: e.report.Protocol, Facts: e.report.Facts,
		CloneSeen: e.lease.CloneSeen, DesiredVersion: e.report.DesiredVersion, AckedVersion: e.report.AckedVersion,
	}
	d.Facts.Platform = cmp.Or(d.Facts.Platform, enrolled.Platform)
	switch {
	case d.Status == Online:
		e.orphaned = time.Time{} // Its gateway may have been lost for a while.
		// The device's count is up to a heartbeat old, so what this gateway has done since is added.
		opened := int(e.opened.Load())
		d.Workloads = max(opened, e.workloads+opened-e.openedThen)
	case d.Status == Revoked:
		d.Since = enrolled.RevokedAt
	case e.report.Presence == Online:
		e.orphaned = cmp.Or(e.orphaned, time.Now()) // Its gateway did not live to note the time.
		d.Since = e.orphaned
	}
	d.Deployments = slices.Grow(d.Deployments, len(assigned.Deployments))
	for _, want := range assigned.Deployments {
		deployment := evaluate(want, &e.report)
		deployment.OwnerOnly = want.OwnerOnly(deployment.Serving)
		d.Deployments = append(d.Deployments, deployment)
	}
	return d
}

func (f *Fleet) describeAll(entries []*entry) []Device {
	devices := make([]Device, len(entries))
	for i, e := range entries {
		devices[i] = f.describe(e)
	}
	return devices
}

// Health reports on the fleet.
func (f *Fleet) Health() []telemetry.Check {
	return healthChecks(f.describeAll(f.roster.all()), f.options.Catalog.Current().Catalog, f.saver.failing.Load(), time.Now())
}

// Device returns a device by its id, even a revoked one.
func (f *Fleet) Device(id string) (Device, bool) {
	e := f.roster.get(id)
	if e == nil {
		return Device{}, false
	}
	return f.describe(e), true
}

// Named returns the enrolled device with this name, whatever its letter case.
func (f *Fleet) Named(name string) (Device, bool) {
	device := f.Enrolment.Named(name)
	if device == nil {
		return Device{}, false
	}
	return f.Device(device.ID)
}

// Devices returns every device, revoked ones too, in order of name and then newest first.
func (f *Fleet) Devices() []Device {
	return f.DevicesWhere(func(placement.Device) bool { return true })
}

// DevicesWhere is Devices for some of them, and costs little for the others.
func (f *Fleet) DevicesWhere(wanted func(placement.Device) bool) []Device {
	// A Device is too large to move about, and a name too slow to fold at each comparison.
	type keyed struct {
		*entry
		name     string
		enrolled int64
	}
	entries := slices.DeleteFunc(f.roster.all(), func(e *entry) bool { return !wanted(e.enrolment.Load().Identity()) })
	order := make([]keyed, len(entries))
	for i, e := range entries {
		enrolment := e.enrolment.Load()
		order[i] = keyed{e, enrol.Fold(enrolment.Name), enrolment.Enrolled.UnixNano()}
	}
	slices.SortFunc(order, func(a, b keyed) int {
		return cmp.Or(strings.Compare(a.name, b.name), cmp.Compare(b.enrolled, a.enrolled))
	})
	for i := range order {
		entries[i] = order[i].entry
	}
	return f.describeAll(entries)
}

// Identity returns what placement needs of a device, unless it is unknown or revoked. It is cheap enough for every call.
func (f *Fleet) Identity(id string) (placement.Device, bool) {
	e := f.roster.get(id)
	if e == nil || e.revoked() {
		return placement.Device{}, false
	}
	return e.enrolment.Load().Identity(), true
}

// Usable returns the devices that the subject may use, online or not, in order of id.
func (f *Fleet) Usable(snapshot *live.Snapshot, subject catalog.Subject) []placement.Device {
	return f.Enrolment.Usable(snapshot, subject)
}

// Owned returns a user's own devices.
func (f *Fleet) Owned(user string) []placement.Device {
	var devices []placement.Device
	for _, device := range f.Enrolment.OwnedBy(user) {
		devices = append(devices, device.Identity())
	}
	return devices
}

// Counts returns how many devices are enrolled, and how many of them are online.
func (f *Fleet) Counts() (enrolled, online int) {
	for _, e := range f.roster.all() {
		e.mu.Lock()
		if f.isOnline(e) {
			online++
		}
		e.mu.Unlock()
		if !e.revoked() {
			enrolled++
		}
	}
	return enrolled, online
}

// PlanDevices returns the enrolled devices as a plan needs them, apart from their sessions.
func (f *Fleet) PlanDevices() []plan.Device {
	var devices []plan.Device
	for _, e := range f.roster.all() {
		if e.revoked() {
			continue
		}
		e.mu.Lock()
		device := plan.Device{Device: e.enrolment.Load().Identity()}
		if protocol := e.report.Protocol; protocol != 0 && protocol < edgeproto.Newest() {
			device.TooOldFor = func(recipe catalog.Recipe) bool {
				needed, _ := edgeproto.Needs(recipe)
				return protocol < needed
			}
		}
		for mcp, manifest := range e.report.Manifests {
			// A device sends a manifest only for a recipe that its owner has accepted.
			if e.report.Statuses[mcp].Readiness != edgeproto.Denied {
				device.Consented = append(device.Consented, manifest.Digest)
			}
		}
		e.mu.Unlock()
		devices = append(devices, device)
	}
	return devices
}

// ManifestAndRecipe returns what an MCP offers on a device, online or not, and the digest of the recipe that the device
// says it is for. It is nil unless the device should hold the MCP and has sent a manifest for a recipe that may serve.
// Equal manifests are the same value, which must not be changed.
func (f *Fleet) ManifestAndRecipe(deviceID, mcp string) (_ *upstream.Manifest, recipe string) {
	e := f.roster.get(deviceID)
	if e == nil {
		return nil, ""
	}
	state, hash := f.tracker.current(), ""
	e.mu.Lock()
	if want := e.assignment(state).Find(mcp); want != nil {
		hash, recipe = listedManifest(want, &e.report), e.report.Manifests[mcp].Digest
	}
	e.mu.Unlock()
	if hash == "" {
		return nil, ""
	}
	content, err := f.manifests.Get(f.ctx, adapter.CapabilityKey{DeviceID: deviceID, MCP: mcp}, hash)
	if err != nil {
		f.options.Observer.Warn("device.manifest_unavailable", slog.String("device", e.name()), slog.String("mcp", mcp), slog.Any("error", err))
	}
	return content, recipe
}

// OwnerOnly reports whether one of an MCP's recipes, or for "" the newest, serves only the owner of a device.
func (f *Fleet) OwnerOnly(mcp, recipe string) bool {
	want := f.tracker.current().Deployments[mcp]
	return want != nil && want.OwnerOnly(recipe)
}

// Recipes returns the digests of the recipes that may serve an MCP, the newest first.
func (f *Fleet) Recipes(mcp string) []string {
	want := f.tracker.current().Deployments[mcp]
	if want == nil {
		return nil
	}
	digests := []string{want.Digest}
	for _, earlier := range want.Previous {
		digests = append(digests, earlier.Digest)
	}
	return digests
}

// UpgradeDue says what is due while a device serves an earlier recipe under upgrade_grace, and is "" otherwise. None
// of its words are the device's.
func (f *Fleet) UpgradeDue(deviceID, mcp string) string {
	e, state := f.roster.get(deviceID), f.tracker.current()
	want := state.Deployments[mcp]
	if e == nil || want == nil || len(want.Previous) == 0 {
		return ""
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	d := evaluate(want, &e.report)
	for _, earlier := range want.Previous {
		if earlier.Digest != d.Serving {
			continue
		}
		next := fmt.Sprintf("The new one is %s: see `fentaris edge status` there.", d.Readiness)
		switch d.Readiness {
		case edgeproto.SetupRequired, edgeproto.InstallRequired:
			next = fmt.Sprintf("Its owner's consent to the new one is due: run `fentaris edge setup %s` there.", mcp)
		case edgeproto.SignInRequired:
			next = fmt.Sprintf("Its owner must sign in again for the new one: run `fentaris edge setup %s` there.", mcp)
		case edgeproto.UpgradeRequired:
			next = "Its agent is too old for the new one: upgrade Fentaris there."
		}
		return fmt.Sprintf("%q runs an earlier version of %s, until %s. %s", e.name(), mcp, want.GraceEnd(earlier).UTC().Format(time.RFC3339), next)
	}
	return ""
}
