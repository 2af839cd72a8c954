package adminapi

import (
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// The routes about devices. A caller who is no admin sees the devices that they may use, and changes those they own.
const (
	GetEnrolment     Route[EnrolmentRef, Enrolment]     = "enrolments/get"
	ApproveEnrolment Route[EnrolmentGrant, Enrolment]   = "enrolments/approve"
	DenyEnrolment    Route[EnrolmentRef, Enrolment]     = "enrolments/deny"
	CreateJoinToken  Route[JoinTokenRequest, JoinToken] = "enrolments/token"
	ListJoinTokens   Route[None, []JoinTokenInfo]       = "enrolments/tokens/list"
	RevokeJoinToken  Route[JoinTokenRef, JoinTokenInfo] = "enrolments/tokens/revoke"

	ListDevices      Route[UserRef, []Device]     = "devices/list"
	GetDevice        Route[DeviceRef, Device]     = "devices/get"
	UpdateDevice     Route[DeviceUpdate, Device]  = "devices/update"
	SetDefaultDevice Route[DeviceRef, Device]     = "devices/default"
	DisconnectDevice Route[DeviceRef, Device]     = "devices/disconnect"
	RevokeDevice     Route[DeviceRef, Device]     = "devices/revoke"
	RetryInstall     Route[DeploymentRef, Device] = "devices/retry"
	PruneInstall     Route[DeploymentRef, Device] = "devices/prune"
)

// EnrolmentRef names a waiting device by the code that it shows.
type EnrolmentRef struct {
	Code string `json:"code"`
}

// EnrolmentGrant approves a waiting device. With no owner and no pool, it becomes the caller's.
type EnrolmentGrant struct {
	Code  string   `json:"code"`
	Owner string   `json:"owner,omitzero"`
	Pools []string `json:"pools,omitempty"`
}

// Enrolment is a device that has asked to join. Address and Fingerprint are the gateway's own findings.
type Enrolment struct {
	Name        string   `json:"name"`
	Description string   `json:"description,omitzero"`
	Tags        []string `json:"tags"`
	Platform    string   `json:"platform"`
	Address     string   `json:"address"`
	Fingerprint string   `json:"fingerprint"`
	Owner       string   `json:"owner,omitzero"`
	Pools       []string `json:"pools,omitempty"`
}

// JoinTokenRequest asks for a token that enrols devices with no approval. The defaults are one use and one hour.
type JoinTokenRequest struct {
	Owner   string           `json:"owner,omitzero"`
	Pools   []string         `json:"pools,omitempty"`
	Uses    int              `json:"uses,omitzero"`
	Expires catalog.Duration `json:"expires,omitzero"`
}

// JoinToken is a token that the gateway cannot show again.
type JoinToken struct {
	Token     string    `json:"token"`
	Uses      int       `json:"uses"`
	ExpiresAt time.Time `json:"expiresAt"`
	ID        string    `json:"id,omitzero"`
}

// JoinTokenRef names a join token by its id, or by the whole token.
type JoinTokenRef struct {
	ID string `json:"id"`
}

// JoinTokenInfo describes a join token, without the token.
type JoinTokenInfo struct {
	ID    string   `json:"id"`
	Owner string   `json:"owner"`
	Pools []string `json:"pools"`
	// Uses is how many are left.
	Uses      int       `json:"uses"`
	CreatedBy string    `json:"createdBy"`
	CreatedAt time.Time `json:"createdAt,omitzero"`
	ExpiresAt time.Time `json:"expiresAt"`
	// Problem says why the token enrols nothing at present.
	Problem string `json:"problem,omitzero"`
}

// DeviceRef names a device.
type DeviceRef struct {
	Name string `json:"name"`
}

// DeploymentRef names an MCP on a device.
type DeploymentRef struct {
	Name string `json:"name"`
	MCP  string `json:"mcp"`
}

// DeviceUpdate changes the fields that are set. With ExpectedVersion, it applies only to that inventory version.
type DeviceUpdate struct {
	Name            string    `json:"name"`
	NewName         *string   `json:"newName,omitzero"`
	Description     *string   `json:"description,omitzero"`
	Tags            *[]string `json:"tags,omitzero"`
	Pools           *[]string `json:"pools,omitzero"`
	ExpectedVersion *int64    `json:"expectedVersion,omitzero"`
}

// Device is an entry of the inventory.
type Device struct {
	Name             string `json:"name"`
	Description      string `json:"description,omitzero"`
	InventoryVersion int64  `json:"inventoryVersion"`
	// Status is "online", "stale", "offline" or "revoked", and Since is when it became so.
	Status string    `json:"status"`
	Since  time.Time `json:"since,omitzero"`
	Owner  string    `json:"owner"`
	Pools  []string  `json:"pools"`
	// Default marks the device that user_default_device() gives its owner.
	Default     bool      `json:"default"`
	Tags        []string  `json:"tags"`
	Fingerprint string    `json:"fingerprint"`
	EnrolledAt  time.Time `json:"enrolledAt"`
	// CloneSeenAt is when another machine last tried to connect with this device's key.
	CloneSeenAt time.Time `json:"cloneSeenAt,omitzero"`

	Platform        string   `json:"platform"`
	ProtocolVersion int      `json:"protocolVersion"`
	AgentVersion    string   `json:"agentVersion,omitzero"`
	Features        []string `json:"features"`
	Sandbox         string   `json:"sandbox,omitzero"`
	Capacity        int      `json:"capacity,omitzero"`
	Workloads       int      `json:"workloads"`

	Generation          int64        `json:"generation"`
	DesiredVersion      int64        `json:"desiredVersion"`
	AcknowledgedVersion int64        `json:"acknowledgedVersion"`
	Deployments         []Deployment `json:"deployments"`
}

// Deployment is one MCP on a device.
type Deployment struct {
	MCP string `json:"mcp"`
	// Readiness is "ready", or the reason why the desired recipe is not.
	Readiness string `json:"readiness"`
	Detail    string `json:"detail,omitzero"`
	Digest    string `json:"digest"`
	// InGrace is set while an earlier recipe serves, under upgrade_grace.
	InGrace       bool           `json:"inGrace,omitzero"`
	Installations []Installation `json:"installations,omitempty"`
}

// Installation is where a managed installation is in its lifecycle.
type Installation struct {
	Name     string `json:"name"`
	Digest   string `json:"digest"`
	State    string `json:"state"`
	Attempts int    `json:"attempts,omitzero"`
	Detail   string `json:"detail,omitzero"`
}
