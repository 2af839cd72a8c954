package adminapi

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/telemetry"
)

// GetStatus reports what the gateway serves and how it is doing. It needs a role.
const GetStatus Route[None, Status] = "status"

// Status is the state of one gateway.
type Status struct {
	// Version and Digest identify the catalog that is being served.
	Version int64  `json:"version"`
	Digest  string `json:"digest"`
	// Mode is "local" or "managed".
	Mode string `json:"mode"`
	// URL is the public origin.
	URL    string           `json:"url"`
	Health telemetry.Status `json:"health"`
	// ReloadError says why the watched folder is not being served. It is empty when all is well.
	ReloadError string `json:"reload_error"`
	// WatchPaused is set while an apply or a rollback keeps the catalog different from the watched folder.
	WatchPaused bool `json:"watch_paused"`
	// Devices counts the enrolled devices, and Sessions this gateway's open sessions.
	Devices       int               `json:"devices"`
	DevicesOnline int               `json:"devices_online"`
	Sessions      int               `json:"sessions"`
	Checks        []telemetry.Check `json:"checks"`
	// ChangedTools lists the definitions that are withheld because they differ from the lock.
	ChangedTools []ToolChange `json:"changed_tools"`
	// Warnings say what an operator should put right. Unlike Checks, they hold names and are not in /healthz.
	Warnings []string `json:"warnings,omitempty"`
	// FailingServers are those of ListServers that fail, on any gateway, without their devices and findings.
	FailingServers []Server `json:"failing_servers,omitempty"`
	// Sandbox is nil from a gateway that is too old to have one.
	Sandbox *CloudSandbox `json:"sandbox,omitzero"`
}

// CloudSandbox says what the machine of the gateway that answers enforces, and on which stdio servers.
type CloudSandbox struct {
	// Mechanism is such as "Landlock ABI 6", or empty if nothing is enforced.
	Mechanism string `json:"mechanism"`
	// Enforced has those of "files", "network", "hosts", "memory" and "processes" that are.
	Enforced []string `json:"enforced"`
	// Gaps lists what a confined server can still do, or why nothing is enforced.
	Gaps []string `json:"gaps"`
	// Confined and Unconfined name the MCPs that can start a process in the cloud.
	Confined   []string `json:"confined"`
	Unconfined []string `json:"unconfined"`
	// Unenforced names those that run without some of their sandbox, as they do only under `fentaris dev`.
	Unenforced []string `json:"unenforced,omitempty"`
}

// ToolChange is a difference between a definition and the lock.
type ToolChange struct {
	MCP string `json:"mcp"`
	// Tool is the definition's name. Of the kind "server" there are "instructions", "info" and "extensions".
	Tool string `json:"tool"`
	// Change is "added", "changed" or "removed".
	Change string `json:"change"`
	// Members names the parts of the definition that differ, such as "description" and "inputSchema".
	Members           []string `json:"members,omitempty"`
	LockedDescription string   `json:"locked_description,omitzero"`
	Description       string   `json:"description,omitzero"`
	// Definition is the whole of it, as it is offered now. The lock keeps only digests of the other members.
	Definition jsontext.Value `json:"definition,omitzero"`
	// Kind is "tool", "prompt", "template" or "server".
	Kind string `json:"kind,omitzero"`
	// Place is the first that defines it so: "the cloud", "a running server", or a device's quoted name.
	Place string `json:"place,omitzero"`
	// Earlier is the digest of its recipe, when a newer one runs too.
	Earlier string `json:"earlier,omitzero"`
	// Refused says why the lock cannot accept the change.
	Refused string `json:"refused,omitzero"`
}
