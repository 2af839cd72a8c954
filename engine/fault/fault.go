// Package fault defines the stable error codes that Fentaris reports to clients, operators and device owners.
package fault

import (
	"errors"
	"fmt"
)

// Code names a kind of failure. Scripts depend on these values.
type Code string

// The codes about devices and placement.
const (
	PlacementAmbiguous     Code = "EDGE_PLACEMENT_AMBIGUOUS"
	UnauthorizedTarget     Code = "EDGE_UNAUTHORIZED_TARGET"
	SetupRequired          Code = "EDGE_SETUP_REQUIRED"
	Unavailable            Code = "EDGE_UNAVAILABLE"
	Capacity               Code = "EDGE_CAPACITY"
	SessionPinned          Code = "EDGE_SESSION_PINNED"
	InputInvalid           Code = "EDGE_INPUT_INVALID"
	InventoryConflict      Code = "EDGE_INVENTORY_CONFLICT"
	NameConflict           Code = "EDGE_NAME_CONFLICT"
	Protocol               Code = "EDGE_PROTOCOL"
	Workload               Code = "EDGE_WORKLOAD"
	Grant                  Code = "EDGE_GRANT"
	UnresolvedRuntimeInput Code = "EDGE_UNRESOLVED_RUNTIME_INPUT"
)

// The codes about governance and cloud servers.
const (
	PolicyDenied        Code = "POLICY_DENIED"
	RateLimited         Code = "RATE_LIMITED"
	ApprovalDenied      Code = "APPROVAL_DENIED"
	ApprovalTimeout     Code = "APPROVAL_TIMEOUT"
	ToolChanged         Code = "TOOL_CHANGED"
	UpstreamUnavailable Code = "UPSTREAM_UNAVAILABLE"
	AccountRequired     Code = "ACCOUNT_REQUIRED"
)

// The codes of the tools that search for others and call them. Each is a mistake that the caller can mend.
const (
	UnknownTool      Code = "UNKNOWN_TOOL"
	InvalidArguments Code = "INVALID_ARGUMENTS"
	NotReadOnly      Code = "NOT_READ_ONLY"
)

// Error is a failure of Fentaris itself, as opposed to an error that an MCP server returned.
type Error struct {
	Code Code `json:"code"`
	// Message names the cause and the next step. It holds no secret and no granted path.
	Message string  `json:"message"`
	Details Details `json:"details,omitzero"`
	// Private adds what only an operator may read, such as the gateway's PATH. It is never encoded.
	Private string `json:"-"`
}

// Details is the part of an Error that a program reads.
type Details struct {
	// Indeterminate marks a call that was sent and not answered: it may have taken effect.
	Indeterminate bool `json:"indeterminate,omitzero"`
	// Reason narrows the code, such as "reconnected" or "timeout".
	Reason string `json:"reason,omitzero"`
	MCP    string `json:"mcp,omitzero"`
	Target string `json:"target,omitzero"`
	// Device is a public name, never a node id.
	Device string `json:"device,omitzero"`
	// Field is the input at fault.
	Field        string `json:"field,omitzero"`
	RetryAfterMs int64  `json:"retryAfterMs,omitzero"`
	// URL is a page on which the caller can mend the failure.
	URL string `json:"url,omitzero"`
}

// New returns an Error with a formatted message.
func New(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// With returns a copy of e that carries details.
func (e *Error) With(details Details) *Error {
	return &Error{Code: e.Code, Message: e.Message, Details: details, Private: e.Private}
}

// Disclosed returns a copy of e for an operator, whose message has what is private too.
func (e *Error) Disclosed() *Error {
	if e.Private == "" {
		return e
	}
	return &Error{Code: e.Code, Message: e.Message + " (" + e.Private + ")", Details: e.Details}
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Message }

// From returns the Error in err's chain. Any other error is given the fallback code.
func From(err error, fallback Code) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return &Error{Code: fallback, Message: err.Error()}
}

// Is reports whether err's chain holds an Error with this code.
func Is(err error, code Code) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Code == code
}
