package health

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/gateway/internal/cloudsandbox"
)

// Kind says how a failure showed, and so what proves that it is over.
type Kind string

const (
	// AtStart is a server that cannot be started, reached or listed. A probe or a call that succeeds ends it.
	AtStart Kind = "start"
	// InCall is one that only calls have met. A server may list its tools and still fail every call, so no probe ends it.
	InCall Kind = "call"
	// Broken, Waiting and Starting are a device's own report, and only its next one ends them. Waiting is for a device
	// that is off or awaits its owner.
	Broken   Kind = "broken"
	Waiting  Kind = "waiting"
	Starting Kind = "starting"
)

// Failure is why a server does not serve.
type Failure struct {
	Kind Kind       `json:"kind"`
	Code fault.Code `json:"code"`
	// Message is the cause and the next step, for anyone who may use the server. Private is for an admin.
	Message string `json:"message"`
	Private string `json:"private,omitzero"`
	// At is when it was last met.
	At time.Time `json:"at"`
	// Relisted marks a failure in a call, after which a probe has succeeded.
	Relisted bool `json:"relisted,omitzero"`
	// commonToAll marks one that no person's account or values can have caused, and that quotes no server.
	commonToAll bool
	// ofProvider marks one of the provider that renews people's tokens.
	ofProvider bool
}

// Fault returns the failure as an error.
func (f *Failure) Fault() *fault.Error {
	failed := &fault.Error{Code: f.Code, Message: f.Message, Private: f.Private}
	if f.Relisted {
		failed.Message += " That was its last call: it has listed its tools since, so the next may succeed."
	}
	return failed
}

// IsReported tells a device's report from what this gateway has met itself.
func (f *Failure) IsReported() bool { return f.Kind != AtStart && f.Kind != InCall }

// Older agents send these words too, so they are read as text.
const (
	lastOutput      = " Its last output: "
	mayHaveRun      = " The call may have taken effect."
	didNotStart     = "did not start: it "
	unreachable     = "could not be reached"
	requestTooLarge = "answered HTTP 413"
)

const (
	startFailed   = "start_failed"
	maxFailureLen = 2 << 10
)

// notTheServer lists the values of Details.Reason that are the caller's doing, or a limit of the gateway or the agent.
var notTheServer = []string{"cancelled", "closed", "busy", "too_large", "restarted", "capacity", "concurrency", "recipe_changed"}

var serverCodes = []fault.Code{fault.UpstreamUnavailable, fault.UnresolvedRuntimeInput, fault.Workload, fault.Protocol}

// Blame returns what an error says of a server, or nil if it is not the fault of the server or of its device.
func Blame(err error) *Failure {
	failed, ours := errors.AsType[*fault.Error](err)
	if !ours || failed.Details.MCP == "" || slices.Contains(notTheServer, failed.Details.Reason) {
		return nil
	}
	if head, _, _ := strings.Cut(failed.Message, ": "); strings.Contains(head, requestTooLarge) {
		return nil
	}
	f := &Failure{Code: failed.Code, Message: failed.Message, Private: failed.Private, At: time.Now()}
	switch reason := failed.Details.Reason; edgeproto.Readiness(reason) {
	case edgeproto.Failed, edgeproto.InstallFailed, edgeproto.Rejected, edgeproto.GrantInvalid, edgeproto.UpgradeRequired, edgeproto.Unenforceable:
		f.Kind = Broken
	case edgeproto.SetupRequired, edgeproto.InstallRequired, edgeproto.Denied, edgeproto.Blocked, edgeproto.SignInRequired, edgeproto.OwnerRequired,
		"offline", "stale", "disconnected":
		f.Kind = Waiting
	case edgeproto.Starting, edgeproto.Installing, edgeproto.Pending:
		f.Kind = Starting
	case cloudsandbox.Reason:
		f.Kind, f.commonToAll = AtStart, true
	default:
		if !slices.Contains(serverCodes, failed.Code) {
			return nil
		}
		f.Kind = InCall
		if reason == startFailed || failed.Code == fault.UnresolvedRuntimeInput || reason == "unreachable" && !failed.Details.Indeterminate {
			f.Kind = AtStart
		}
		f.commonToAll = failed.Code == fault.UnresolvedRuntimeInput || reason == "unreachable" && strings.Contains(failed.Message, `" `+unreachable)
		if f.ofProvider = reason == "provider"; reason != startFailed {
			f.withholdOutput(failed.Details)
		}
	}
	f.Message = redact.Clip(strings.Replace(f.Message, mayHaveRun, "", 1), maxFailureLen)
	return f
}

// withholdOutput is for a server that has taken calls, whose output may quote them. A device's stays on the device.
func (f *Failure) withholdOutput(of fault.Details) {
	var output string
	f.Message, output, _ = strings.Cut(f.Message, lastOutput)
	switch {
	case output == "":
	case of.Device != "":
		f.Message += " For its output, run `fentaris edge logs " + of.MCP + "` on the device."
	default:
		f.Private = strings.TrimSpace(f.Private + lastOutput + output)
	}
}

// quoting matches a first sentence that goes on to quote the server, and the last sentence, which is the next step.
var quoting = regexp.MustCompile(`(?s)^((?:[^.:]|[.:]\S)*): (.*)\. (.*)$`)

// ForOthers returns a call's failure as people other than its caller may read it: what the server said may be about that
// call, so it is private.
func (f *Failure) ForOthers() *Failure {
	parts := quoting.FindStringSubmatch(f.Message)
	if f.Kind != InCall || parts == nil || strings.HasSuffix(parts[1], unreachable) {
		return f
	}
	general := *f
	general.Message, general.Private = parts[1]+". "+parts[3], strings.TrimSpace(parts[2]+". "+f.Private)
	return &general
}

// personal returns the failure of one person's server as others may read it.
func (f *Failure) personal(mcp string) *Failure {
	general := *f
	general.Message = fmt.Sprintf("the server %q failed for the last person who used it, perhaps because of their own account. A call says whether it works for you.", mcp)
	if f.ofProvider {
		general.Message = fmt.Sprintf("the provider of %q failed to renew someone's token. Those whose token is still valid are served: check the provider.", mcp)
	}
	general.Private = strings.TrimSpace(f.Message + " " + f.Private)
	return &general
}

// incidental matches what differs between two failures with one cause: ports, ids, waits and all but the first sentence.
// Its groups are statuses, which do tell causes apart.
var incidental = regexp.MustCompile(`(?s)(HTTP \d+).*|((?:status|code) \d+)|\d+|\. [A-Z].*|\.$`)

// cause is equal for two failures that differ only in passing, and is "" for none.
func (f *Failure) cause() string {
	if f == nil {
		return ""
	}
	return string(f.Code) + incidental.ReplaceAllString(strings.Replace(f.Message, didNotStart, "", 1), "$1$2")
}
