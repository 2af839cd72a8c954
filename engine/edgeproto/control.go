package edgeproto

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/redact"
)

// Message is one control message, with one field set. One with no field that the reader knows is ignored.
type Message struct {
	// From the agent.
	Hello     *Hello     `json:"hello,omitzero"`
	Heartbeat *Heartbeat `json:"heartbeat,omitzero"`
	Status    *Status    `json:"status,omitzero"`
	Manifest  *Manifest  `json:"manifest,omitzero"`
	Lifecycle *Lifecycle `json:"lifecycle,omitzero"`
	Visits    *Visits    `json:"visits,omitzero"`

	// From the gateway.
	Challenge    *Challenge           `json:"challenge,omitzero"`
	Welcome      *Welcome             `json:"welcome,omitzero"`
	Desired      *Desired             `json:"desired,omitzero"`
	Installation *InstallationCommand `json:"installation,omitzero"`
	Goodbye      *Refusal             `json:"goodbye,omitzero"`
}

// Hello answers the gateway's challenge.
type Hello struct {
	MinVersion Version `json:"min_version"`
	MaxVersion Version `json:"max_version"`
	Proof      Proof   `json:"proof"`
	// Instance is random, and new each time the agent starts. It tells a reconnection from a cloned machine.
	Instance string `json:"instance"`
	// Generation and DesiredVersion are the last that the agent saw. The gateway never goes below them.
	Generation     int64 `json:"generation,omitzero"`
	DesiredVersion int64 `json:"desired_version,omitzero"`
	// Facts are for version 2.
	Facts Facts `json:"facts,omitzero"`
}

// Welcome accepts a link. A Desired follows it.
type Welcome struct {
	Version    Version `json:"version"`
	Tenant     string  `json:"tenant"`
	DeviceID   string  `json:"device_id"`
	Name       string  `json:"name"`
	Generation int64   `json:"generation"`
	Heartbeat  Millis  `json:"heartbeat_ms"`
	// StaleAfter is the silence after which either side ends the link.
	StaleAfter Millis `json:"stale_after_ms"`
}

// Facts are what an agent observes of its machine. They grant nothing.
type Facts struct {
	// Platform is such as "linux/amd64".
	Platform     string   `json:"platform,omitzero"`
	AgentVersion string   `json:"agent_version,omitzero"`
	Features     []string `json:"features,omitempty"`
	// Sandbox says in a few words what the operating system enforces, such as "landlock" or "not enforced".
	Sandbox string `json:"sandbox,omitzero"`
	// Capacity is the most workloads that the agent runs at once. Zero means unknown.
	Capacity int `json:"capacity,omitzero"`
}

// Bounded returns the facts with whatever is malformed or too long left out.
func (f Facts) Bounded() Facts {
	if !isLabel(f.Platform) {
		f.Platform = ""
	}
	f.AgentVersion, f.Sandbox = Detail(f.AgentVersion, maxName), Detail(f.Sandbox, maxDescription)
	f.Features = slices.DeleteFunc(slices.Clone(f.Features[:min(len(f.Features), maxLabels)]),
		func(feature string) bool { return !isLabel(feature) })
	f.Capacity = min(max(f.Capacity, 0), 1<<20)
	return f
}

// Detail makes a peer's text one printable line of at most limit bytes.
func Detail(text string, limit int) string {
	return redact.Clip(redact.Line(redact.Clip(text, limit)), limit)
}

// Heartbeat is sent at the interval that Welcome names, and may be sent sooner. It is empty in version 1.
type Heartbeat struct {
	// Workloads counts those that are running.
	Workloads int `json:"workloads,omitzero"`
	// Facts, if set, replace the last ones.
	Facts *Facts `json:"facts,omitzero"`
}

// Desired is all that a device should hold. Its version rises only when its content changes.
type Desired struct {
	Version     int64        `json:"version"`
	Deployments []Deployment `json:"deployments"`
}

// Deployment is one MCP that a device should hold.
type Deployment struct {
	MCP         string         `json:"mcp"`
	Description string         `json:"description,omitzero"`
	Digest      string         `json:"digest"`
	Recipe      catalog.Recipe `json:"recipe"`
	CallTimeout Millis         `json:"call_timeout_ms"`
	// Grace lists, newest first, the earlier recipes that the device may keep serving until this one is ready.
	Grace []Grace `json:"grace,omitempty"`
}

// Grace is an earlier recipe, and how much longer it may serve.
type Grace struct {
	Digest    string `json:"digest"`
	Remaining Millis `json:"remaining_ms"`
}

// Verify returns EDGE_PROTOCOL unless the recipe is whole and is the one that the digest names.
func (d Deployment) Verify() error {
	if (d.Recipe.Stdio == nil) == (d.Recipe.HTTP == nil) || slices.Contains(slices.Collect(maps.Values(d.Recipe.Installs)), nil) ||
		d.Recipe.Digest() != d.Digest {
		return fault.New(fault.Protocol, "the recipe of %.64q does not match its digest: upgrade this agent, or ask your operator.", d.MCP)
	}
	malformed := d.Recipe.HTTP != nil && (d.Recipe.KeepsData() || !slices.Contains([]catalog.Transport{"", catalog.TransportSSE}, d.Recipe.HTTP.Transport))
	if malformed || hasMalformedOAuth(d.Recipe) || hasMalformedSandbox(d.Recipe) || slices.ContainsFunc(slices.Collect(d.Recipe.References()), isMalformed) {
		return fault.New(fault.Protocol, "the recipe of %.64q is malformed: ask your operator.", d.MCP)
	}
	return nil
}

// isMalformed reports whether a reference is anything but exactly one known thing. One that is two things at once
// could be shown to the owner as one, and run as the other.
func isMalformed(part catalog.Part) bool {
	switch {
	case part.Setup != "":
		return part != catalog.Part{Setup: part.Setup}
	case part.Secret != "":
		return part != catalog.Part{Secret: part.Secret}
	case part.Install != "":
		return part != catalog.Part{Install: part.Install, Output: part.Output}
	}
	return part != catalog.Part{Path: catalog.PathData}
}

// LaunchDigest identifies a recipe apart from its installations.
func LaunchDigest(recipe catalog.Recipe) string {
	recipe.Installs = nil
	return recipe.Digest()
}

// Readiness is "ready", or the reason why a deployment is not.
type Readiness string

// What an agent reports.
const (
	Ready Readiness = "ready"
	// SetupRequired awaits the owner's consent or values.
	SetupRequired Readiness = "setup-required"
	// SignInRequired means that the owner has signed in to the server's provider, and must do so again.
	SignInRequired Readiness = "sign-in-required"
	// OwnerRequired means that someone must sign in to the server's provider, and the device has no owner.
	OwnerRequired Readiness = "owner-required"
	// Denied is the owner's `fentaris edge deny`.
	Denied Readiness = "denied"
	// Blocked is the doing of the agent's own policy.
	Blocked Readiness = "blocked"
	// Unenforceable means that the recipe sets hosts, memory or processes, and the device cannot hold it to them.
	Unenforceable Readiness = "unenforceable"
	// GrantInvalid means that a granted file or folder is gone or is no longer what was granted.
	GrantInvalid Readiness = "grant-invalid"
	// InstallRequired awaits the approval of an installation.
	InstallRequired Readiness = "install-approval-required"
	Installing      Readiness = "installing"
	InstallFailed   Readiness = "install-failed"
	// Starting lasts while the server is probed for its manifest.
	Starting Readiness = "starting"
	// Failed means that the server would not start or answer.
	Failed Readiness = "failed"
	// Rejected means that the deployment did not pass Verify, or that its manifest was refused.
	Rejected Readiness = "rejected"
)

// What only a gateway concludes.
const (
	// Pending means that the agent has not yet reported on the desired recipe, or not sent its manifest.
	Pending Readiness = "pending"
	// UpgradeRequired means that the agent's protocol version cannot carry the recipe.
	UpgradeRequired Readiness = "agent-upgrade-required"
)

// Status acknowledges a Desired and gives the state of all of it. The agent sends one after each Desired and at each
// change. A deployment's Manifest goes before the Status that first calls it ready on this link.
type Status struct {
	DesiredVersion int64              `json:"desired_version"`
	Deployments    []DeploymentStatus `json:"deployments"`
}

// DeploymentStatus is the state of one deployment.
type DeploymentStatus struct {
	MCP string `json:"mcp"`
	// Digest is the desired recipe's, which Readiness is about.
	Digest    string    `json:"digest"`
	Readiness Readiness `json:"readiness"`
	// Detail explains a readiness, or says what a ready server lacks for some calls. It holds no secret and no granted path.
	Detail string `json:"detail,omitzero"`
	// Serving is the digest of an earlier recipe that is ready meanwhile, under grace.
	Serving string `json:"serving,omitzero"`
	// Grants maps each granted setup field to an opaque reference.
	Grants map[string]string `json:"grants,omitempty"`

	// LaunchDigest and Installations are for version 3, and needed when the recipe has installations.
	LaunchDigest  string               `json:"launch_digest,omitzero"`
	Installations []InstallationStatus `json:"installations,omitempty"`
}

// InstallationStatus is where one installation is in its lifecycle.
type InstallationStatus struct {
	Name   string `json:"name"`
	Digest string `json:"digest"`
	// State is a word such as "approval-required", "installing", "installed" or "failed".
	State    string `json:"state"`
	Approved bool   `json:"approved,omitzero"`
	Attempts int    `json:"attempts,omitzero"`
	Detail   string `json:"detail,omitzero"`
}

// Manifest is what the recipe that a deployment is serving offers.
type Manifest struct {
	MCP    string `json:"mcp"`
	Digest string `json:"digest"`
	// Content is an encoded upstream.Manifest.
	Content jsontext.Value `json:"content"`
}

// Lifecycle tells of something that happened to a workload or an installation.
type Lifecycle struct {
	Event  LifecycleEvent `json:"event"`
	MCP    string         `json:"mcp"`
	Digest string         `json:"digest,omitzero"`
	Detail string         `json:"detail,omitzero"`
}

// LifecycleEvent names what happened.
type LifecycleEvent string

// The lifecycle events. Those of installations are for version 3.
const (
	WorkloadStarted       LifecycleEvent = "workload.started"
	WorkloadStopped       LifecycleEvent = "workload.stopped"
	WorkloadFailed        LifecycleEvent = "workload.failed"
	InstallationActivated LifecycleEvent = "installation.activated"
	InstallationFailed    LifecycleEvent = "installation.failed"
	InstallationRemoved   LifecycleEvent = "installation.removed"
)

// InstallationCommand asks a version 3 agent to act on an installation. It never stands in for the owner's approval.
type InstallationCommand struct {
	Action InstallationAction `json:"action"`
	Digest string             `json:"digest"`
}

// InstallationAction is what an InstallationCommand asks.
type InstallationAction string

// The installation actions.
const (
	// RetryInstallation tries a failed installation again.
	RetryInstallation InstallationAction = "retry"
	// RemoveInstallation deletes those versions of an installation that nothing needs any more.
	RemoveInstallation InstallationAction = "remove"
)

// within returns the message without what the version lacks. Both sending and receiving pass through it.
func (m Message) within(version Version) Message {
	if version < V2 && m.Heartbeat != nil {
		m.Heartbeat = &Heartbeat{}
	}
	if version < V6 {
		m.Visits = nil
	}
	if version < V3 {
		m.Installation = nil
		if m.Lifecycle != nil && strings.HasPrefix(string(m.Lifecycle.Event), "installation.") {
			m.Lifecycle = nil
		}
		if m.Status != nil {
			m.Status = &Status{DesiredVersion: m.Status.DesiredVersion, Deployments: slices.Clone(m.Status.Deployments)}
			for i := range m.Status.Deployments {
				m.Status.Deployments[i].LaunchDigest, m.Status.Deployments[i].Installations = "", nil
			}
		}
	}
	return m
}
