package console

import (
	"cmp"
	"strings"
	"sync"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
)

// The tones, which are classes of the style sheet.
const (
	good  = "good"
	warn  = "warn"
	bad   = "bad"
	quiet = "quiet"
)

// tones are in order of urgency.
var tones = []string{bad, warn, quiet, good}

// status is a state in a person's words.
type status struct{ Word, Tone string }

// statusOfWord is for the states whose own names people can read.
func statusOfWord(word string) status {
	switch word {
	case "healthy", "online", "allow", "ok", "connected", "added", "+":
		return status{word, good}
	case "offline", "revoked", "limit", "redact":
		return status{word, quiet}
	case "unhealthy", "failing", "deny", "removed", "-", "!":
		return status{word, bad}
	}
	return status{word, warn}
}

func readinessStatus(readiness edgeproto.Readiness) status {
	switch readiness {
	case edgeproto.Ready:
		return status{"ready", good}
	case edgeproto.Pending, edgeproto.Starting, edgeproto.Installing:
		return status{string(readiness), quiet}
	case edgeproto.SetupRequired, edgeproto.InstallRequired:
		return status{"needs setup", warn}
	case edgeproto.SignInRequired:
		return status{"needs a sign-in", warn}
	case edgeproto.OwnerRequired:
		return status{"needs an owner", warn}
	case edgeproto.Denied:
		return status{"denied by its owner", warn}
	case edgeproto.Blocked:
		return status{"blocked by its owner", warn}
	case edgeproto.UpgradeRequired:
		return status{"needs a newer agent", bad}
	case edgeproto.GrantInvalid:
		return status{"lost a grant", bad}
	case edgeproto.Unenforceable:
		return status{"cannot be confined", bad}
	}
	return status{strings.ReplaceAll(string(readiness), "-", " "), bad}
}

// The classes of outcomes, by which the audit log is filtered.
const (
	succeeded = "succeeded"
	refused   = "denied"
	failed    = "failed"
	cancelled = "cancelled"
)

type outcome struct {
	Code        fault.Code
	Word, Class string
}

var outcomes = []outcome{
	{observe.OK, "succeeded", succeeded},
	{mcpwire.ResultInputRequired, "asked for input", succeeded},
	{fault.PolicyDenied, "denied by policy", refused},
	{fault.ApprovalDenied, "denied by an approver", refused},
	{fault.ApprovalTimeout, "not approved in time", refused},
	{fault.RateLimited, "over a limit", refused},
	{fault.ToolChanged, "withheld by the lock", refused},
	{fault.NotReadOnly, "not read-only", refused},
	{fault.UnauthorizedTarget, "device not allowed", refused},
	{observe.Errored, "server's own error", failed},
	{observe.TimedOut, "timed out", failed},
	{observe.Cancelled, "cancelled", cancelled},
	{observe.Invalid, "invalid request", failed},
	{fault.UpstreamUnavailable, "server unavailable", failed},
	{fault.AccountRequired, "account needed", failed},
	{fault.UnknownTool, "unknown tool", failed},
	{fault.InvalidArguments, "wrong arguments", failed},
	{fault.Unavailable, "device unavailable", failed},
	{fault.SetupRequired, "device needs setup", failed},
	{fault.Workload, "failed on the device", failed},
	{fault.Capacity, "device is full", failed},
	{fault.Grant, "grant lost", failed},
	{fault.Protocol, "device misbehaved", failed},
	{fault.SessionPinned, "pinned elsewhere", failed},
	{fault.PlacementAmbiguous, "ambiguous placement", failed},
	{fault.UnresolvedRuntimeInput, "value missing", failed},
	{fault.InputInvalid, "invalid input", failed},
	{fault.InventoryConflict, "changed meanwhile", failed},
	{fault.NameConflict, "name taken", failed},
}

func outcomeOf(code string) outcome {
	for _, known := range outcomes {
		if string(known.Code) == cmp.Or(code, observe.OK) {
			return known
		}
	}
	return outcome{fault.Code(code), strings.ToLower(strings.ReplaceAll(code, "_", " ")), failed}
}

// Status is the outcome as a page draws it.
func (o outcome) Status() status {
	switch o.Class {
	case succeeded:
		return status{o.Word, good}
	case refused:
		return status{o.Word, warn}
	case cancelled:
		return status{o.Word, quiet}
	}
	return status{o.Word, bad}
}

// operationWords says what the audit log's other actions are. One that it lacks is shown with spaces in it.
func operationWords(action string) string {
	return cmp.Or(operations()[action], strings.NewReplacer(".", " ", "_", " ").Replace(action))
}

var operations = sync.OnceValue(func() map[string]string {
	return map[string]string{
		"apply": "Applied", "rollback": "Rolled back, as", "restore": "Restored a backup", "host": "Tried to reach a host", "console.sign_in": "Signed in",
		"approval.approve": "Approved a call", "approval.deny": "Denied a call", "session.end": "Ended a session", "labels.clear": "Cleared labels",
		"key.create": "Made a key", "key.rotate": "Rotated a key", "key.revoke": "Revoked a key",
		"authorization.create": "Let a client in", "authorization.revoke": "Revoked a client",
		"account.connect": "Connected an account", "account.disconnect": "Disconnected an account", "account.expire": "An account expired",
		"user.revoke": "Revoked a user", "user.block": "Blocked a user", "user.unblock": "Unblocked a user", "lock.review": "Listed tools for the lock as",
		"device.approve": "Approved a device", "device.deny": "Denied a device", "device.enrol": "Enrolled a device", "device.update": "Changed a device",
		"device.default": "Chose a default device", "device.disconnect": "Disconnected a device", "device.revoke": "Revoked a device",
		"device.token": "Made a join token", "device.token_revoke": "Revoked a join token", "device.installation": "Managed an installation on",
		"profile": "Profiled a gateway",
	}
})
