// Package backend makes a type of where a server runs. Its two kinds are in cloud and device.
package backend

import (
	"context"
	"fmt"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
)

// Backend runs servers in one kind of place.
type Backend interface {
	// Sources returns the manifests that some MCPs have at the places of a target which the viewer may use, in the
	// order of the MCPs.
	Sources(ctx context.Context, v live.Viewer, target string, mcps []string, effort Effort) []Source
	// Manifest returns the one at the end of a route, and may wait while the list that a call needs is being read.
	Manifest(ctx context.Context, route Route, needed manifest.List) (*manifest.Index, error)
	// Open returns a server that starts at its first call, masks its secrets and keeps to its call_timeout. Peer takes
	// what belongs to no call.
	Open(route Route, owner Owner, peer upstream.Peer) upstream.Server
	// Status says whether a server that was opened for a route is what a new one would be.
	Status(route Route) Status
	// Quota returns the rule for starting one more server for a user.
	Quota(route Route, user string) Quota
	// Notice says what a person should do soon about a route, or is "".
	Notice(route Route) string
}

// Route is where a call to one MCP runs. One that could not be completed has no Backend, and says as much as is known.
type Route struct {
	Backend     Backend
	MCP, Target string
	// DeviceID and Device, its public name, are empty in the cloud.
	DeviceID, Device string
	// User is set in the cloud for a server that is one person's own.
	User string
	// Digest, Generation and Version are those of the recipe, the connection of the device or of the person's account,
	// and the catalog.
	Digest              string
	Generation, Version int64
	// Catalog is that version, for a backend that launches the server itself.
	Catalog   *catalog.Catalog
	Isolation catalog.Isolation
	// Process marks a server that runs on this machine. Private marks one whose URIs may hold granted paths or come
	// from one person's data, so that its manifest has none.
	Process, Private bool
}

// Place is the same for two routes only if a server's state carries over from one to the other.
func (r *Route) Place() string { return fmt.Sprintf("%q %q %d", r.Target, r.DeviceID, r.Generation) }

// Replaces reports whether what was started for an older route must give way. A call that began under an older catalog
// does not bring back what a newer one replaced.
func (r *Route) Replaces(old *Route) bool {
	return r.Generation != old.Generation || r.Digest != old.Digest && r.Version >= old.Version
}

// Notice is the Backend's, if there is one.
func (r *Route) Notice() string {
	if r.Backend == nil {
		return ""
	}
	return r.Backend.Notice(*r)
}

// Fail returns a failure that names the route.
func (r *Route) Fail(code fault.Code, format string, args ...any) *fault.Error {
	return fault.New(code, format, args...).With(fault.Details{MCP: r.MCP, Target: r.Target, Device: r.Device})
}

// Owner is whom a server serves. Session is empty if several may share it, and User too if several users may.
type Owner struct{ User, Session string }

// Source is a manifest, and a place where it holds. Its route has not been checked.
type Source struct {
	Route
	Index *manifest.Index
}

// Effort is what a reader of manifests is prepared to do for them.
type Effort int

const (
	// Cached takes what is there, and starts nothing.
	Cached Effort = iota
	// Probed starts a probe where there is no manifest, and does not wait for it.
	Probed
	// Awaited also renews an old manifest, and waits a short while for the tools of a first one.
	Awaited
)

// Awaiting is Awaited for any list.
func Awaiting(l manifest.List) Effort { return Awaited + Effort(l) }

// Awaits returns the list that is waited for, if there is one.
func (e Effort) Awaits() (_ manifest.List, ok bool) { return manifest.List(e - Awaited), e >= Awaited }

// Status is how a running server compares with a new one.
type Status int

const (
	// Current is the same recipe, on a connection that still stands.
	Current Status = iota
	// Unknown is a server whose place cannot be reached now.
	Unknown
	// Superseded is a server that no call will be routed to again.
	Superseded
)

// Quota says why one more server may not start, or is nil. It is pure.
type Quota func(Load) *fault.Error

// Load counts running servers: a user's in one place, that user's processes on this machine, and everyone's.
type Load struct{ Servers, Processes, AllProcesses int }

// CannotAnswer is what a server is told of a question that no client can answer.
func CannotAnswer(method string) upstream.Reply {
	return upstream.Reply{Error: mcpwire.Errorf(mcpwire.CodeMethodNotFound, "the client cannot answer %.64q", method)}
}
