// Package device is the backend of servers that run on enrolled devices. The agent there masks secrets, which the
// gateway never has.
package device

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strconv"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/placement"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
)

// Fleet is what the backend needs of a *fleet.Fleet.
type Fleet interface {
	Identity(id string) (placement.Device, bool)
	Device(id string) (fleet.Device, bool)
	Devices() []fleet.Device
	Usable(snapshot *live.Snapshot, subject catalog.Subject) []placement.Device
	Check(deviceID, mcp string) (edgeproto.Route, error)
	Workload(route edgeproto.Route, session upstream.Peer) upstream.Server
	ManifestAndRecipe(deviceID, mcp string) (*upstream.Manifest, string)
	UpgradeDue(deviceID, mcp string) string
	OwnerOnly(mcp, recipe string) bool
}

// Backend implements backend.Backend.
type Backend struct {
	Fleet
	Indexer *manifest.Indexer
}

// Eligible returns a device if it is enrolled and the viewer may use it for a target.
func (b *Backend) Eligible(v live.Viewer, target, id string) (placement.Device, bool) {
	device, enrolled := b.Identity(id)
	return device, enrolled && v.Placement.IsEligible(v.Subject, target, device)
}

// serves reports whether a recipe takes a user's calls on a device, and shows them what it lists there. One that signs in
// does so for the device's owner alone, whose account it uses.
func (b *Backend) serves(device placement.Device, user, mcp, recipe string) bool {
	return device.Owner != "" && device.Owner == user || !b.OwnerOnly(mcp, recipe)
}

// checkFor is Check for one user. Whom a server does not serve learns nothing of its state.
func (b *Backend) checkFor(id, user, mcp string) (edgeproto.Route, error) {
	device, enrolled := b.Identity(id)
	checked, err := b.Check(id, mcp)
	if !enrolled || b.serves(device, user, mcp, checked.Digest) {
		return checked, err
	}
	whose := "is not yours"
	if device.Owner == "" {
		whose = "has none"
	}
	return edgeproto.Route{}, fault.New(fault.UnauthorizedTarget,
		"%s uses the account of a device's owner, and %q %s: use it on a device of your own, in a new session, or ask your operator.", mcp, device.Name, whose).
		With(fault.Details{MCP: mcp, Device: device.Name, Reason: "not_owner"})
}

// Route is the dispatch check: of the viewer's right to a device, and of the device's state.
func (b *Backend) Route(v live.Viewer, mcp, target, id string) (backend.Route, error) {
	route := backend.Route{MCP: mcp, Target: target}
	device, eligible := b.Eligible(v, target, id)
	switch {
	case device.ID == "":
		return route, fault.New(fault.Unavailable, "this session's device is no longer enrolled: start a new session.").
			With(fault.Details{MCP: mcp, Target: target, Reason: "revoked"})
	case !eligible:
		return route, route.Fail(fault.UnauthorizedTarget, "you may no longer use this session's device for %q: start a new session.", target)
	}
	checked, err := b.checkFor(id, v.Subject.ID, mcp)
	if route.Device = device.Name; err != nil {
		failure := *fault.From(err, fault.Unavailable)
		failure.Details.MCP, failure.Details.Target, failure.Details.Device = mcp, target, device.Name
		return route, &failure
	}
	route = b.routeTo(device, mcp, target)
	route.Digest, route.Generation, route.Version = checked.Digest, checked.Generation, v.Version
	return route, nil
}

func (b *Backend) routeTo(device placement.Device, mcp, target string) backend.Route {
	return backend.Route{Backend: b, MCP: mcp, Target: target, DeviceID: device.ID, Device: device.Name, Isolation: catalog.IsolateSession, Private: true}
}

// Sources are in order of enrolment. A device sends its manifests unasked, so there is nothing to wait for.
func (b *Backend) Sources(_ context.Context, v live.Viewer, target string, mcps []string, _ backend.Effort) (sources []backend.Source) {
	devices := v.Placement.Eligible(v.Subject, target, b.Usable(v.Snapshot, v.Subject))
	slices.SortFunc(devices, func(a, b placement.Device) int {
		return cmp.Or(a.Enrolled.Compare(b.Enrolled), cmp.Compare(a.ID, b.ID))
	})
	for _, mcp := range mcps {
		for _, device := range devices {
			if listed, recipe := b.ManifestAndRecipe(device.ID, mcp); listed != nil && b.serves(device, v.Subject.ID, mcp, recipe) {
				sources = append(sources, backend.Source{Route: b.routeTo(device, mcp, target), Index: b.Indexer.Of(mcp, listed)})
			}
		}
	}
	return sources
}

// Manifest is the last that the device sent.
func (b *Backend) Manifest(_ context.Context, route backend.Route, _ manifest.List) (*manifest.Index, error) {
	listed, _ := b.ManifestAndRecipe(route.DeviceID, route.MCP)
	if listed == nil {
		return nil, route.Fail(fault.Unavailable, "%q has not listed what %s offers yet: try again shortly.", route.Device, route.MCP)
	}
	return b.Indexer.Of(route.MCP, listed), nil
}

// Open returns a server that works on the route's connection only.
func (b *Backend) Open(route backend.Route, owner backend.Owner, peer upstream.Peer) upstream.Server {
	return b.Workload(edgeproto.Route{
		DeviceID: route.DeviceID, Generation: route.Generation, MCP: route.MCP, Digest: route.Digest,
		Session: owner.Session, Subject: owner.User, Target: route.Target,
	}, peer)
}

// Status is Superseded once the device has been revoked, has reconnected or serves another recipe.
func (b *Backend) Status(route backend.Route) backend.Status {
	_, enrolled := b.Identity(route.DeviceID)
	switch now, err := b.Check(route.DeviceID, route.MCP); {
	case enrolled && err != nil:
		return backend.Unknown
	case enrolled && now.Digest == route.Digest && now.Generation == route.Generation:
		return backend.Current
	}
	return backend.Superseded
}

// Quota keeps a quarter of a device that users share from any one of them.
func (b *Backend) Quota(route backend.Route, user string) backend.Quota {
	device, _ := b.Device(route.DeviceID)
	return func(load backend.Load) *fault.Error { return checkShare(device, user, route.MCP, load.Servers) }
}

func checkShare(device fleet.Device, user, mcp string, has int) *fault.Error {
	kept := device.Facts.Capacity / 4
	if device.Owner == user || kept == 0 || has < device.Facts.Capacity-kept {
		return nil
	}
	return fault.New(fault.Capacity, "you run %d workloads on %q, and the rest of its room is kept for other users: end a session, or see `fentaris sessions list`.",
		has, device.Name).With(fault.Details{MCP: mcp, Device: device.Name, Reason: "share"})
}

// Readiness returns a device's load, and why it cannot start one more workload now for a user who has so many there.
func (b *Backend) Readiness(id, user, mcp string, has int) (float64, *fault.Error) {
	device, _ := b.Device(id)
	if _, err := b.checkFor(id, user, mcp); err != nil {
		return device.Load(), fault.From(err, fault.Unavailable)
	}
	if device.Full() {
		return device.Load(), fault.New(fault.Capacity, "%q runs %d workloads, which is its limit: end a session that uses it, or try again later.",
			device.Name, device.Workloads).With(fault.Details{MCP: mcp, Device: device.Name})
	}
	return device.Load(), checkShare(device, user, mcp, has)
}

// Notice says what is due on a device that serves an earlier recipe.
func (b *Backend) Notice(route backend.Route) string { return b.UpgradeDue(route.DeviceID, route.MCP) }

// maxAskedDevices bounds the devices that one review asks for the templates of one recipe.
const maxAskedDevices = 16

// DefinitionSets returns each distinct manifest of an MCP once. A manifest has no templates, so with an asker devices are
// asked for them.
func (b *Backend) DefinitionSets(ctx context.Context, mcp, asker string) (sets []govern.DefinitionSet) {
	type version struct {
		manifest *upstream.Manifest
		recipe   string
	}
	seen, asked := map[version]bool{}, map[string]int{}
	var answers []chan govern.DefinitionSet
	for _, device := range b.Devices() {
		listed, recipe := b.ManifestAndRecipe(device.ID, mcp)
		if listed == nil {
			continue
		}
		index, set := b.Indexer.Of(mcp, listed), govern.DefinitionSet{Place: strconv.Quote(device.Name), Recipe: recipe, Personal: b.OwnerOnly(mcp, recipe)}
		if !seen[version{listed, recipe}] {
			seen[version{listed, recipe}] = true
			sets = append(sets, govern.DefinitionSet{Place: set.Place, Recipe: recipe, Definitions: index.Definitions(true), Partial: !index.Reviewable(), Personal: set.Personal})
		}
		if !index.HasResources {
			continue
		}
		set.Partial, set.TemplatesUnknown = true, true
		route, err := b.Check(device.ID, mcp)
		if asker == "" || err != nil || route.Digest != recipe || asked[recipe] == maxAskedDevices || !b.serves(device.Device, asker, mcp, recipe) {
			sets = append(sets, set)
			continue
		}
		asked[recipe]++
		answer := make(chan govern.DefinitionSet, 1)
		answers = append(answers, answer)
		go func() {
			route.Subject, route.Session = asker, rand.Text()
			server := b.Workload(route, nil)
			if items, err := upstream.List(ctx, server, nil, mcpwire.MethodListTemplates); err == nil {
				set.Definitions, set.TemplatesUnknown = manifest.NewTable(mcp, manifest.Templates, items).Definitions(true), false
			}
			_ = server.Close() // The device ends the server with its stream.
			answer <- set
		}()
	}
	for _, answer := range answers {
		sets = append(sets, <-answer)
	}
	return sets
}
