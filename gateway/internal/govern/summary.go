package govern

import (
	"strings"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
)

// Summary says who has decided what, and what came of it.
func (s Standing) Summary() string {
	if s.DeniedBy != "" {
		return "Denied by " + s.DeniedBy + ". The call did not run."
	}
	verdict := ""
	if len(s.ApprovedBy) > 0 {
		verdict = "Approved by " + strings.Join(s.ApprovedBy, " and ") + ". "
	}
	switch {
	case s.Unreachable:
		return verdict + "The gateway that holds the call does not answer, so how it stands is not known."
	case s.Waits:
		return verdict + "The call waits for " + s.Awaited() + "."
	case s.Ending.Outcome != "":
		return verdict + s.Ending.sentence()
	case s.State == approved:
		return verdict + "The call has not finished yet."
	}
	return verdict + "The call waits no longer, and did not run."
}

func (e Ending) sentence() string {
	switch e.Outcome {
	case observe.OK:
		return "The call ran."
	case observe.Errored:
		return "The call ran, and its server answered with an error."
	case mcpwire.ResultInputRequired:
		return "The call reached its server, which has asked the caller for more."
	case AskedAgain:
		return "The rules or the call's place have changed since, so it has asked for approval anew."
	}
	if e.Unsent {
		return "The call did not run: " + e.cause() + "."
	}
	return "The call got no result, and may have run: " + e.cause() + "."
}

func (e Ending) cause() string {
	switch e.ClosedBy {
	case observe.Cancelled:
		return "its client gave up"
	case "closed", "ended", "idle", "expired", "device_away", "moved":
		return "its session ended"
	case "revoked":
		return "its caller's credential ended"
	case "stopped":
		return "its gateway stopped"
	}
	switch fault.Code(e.Outcome) {
	case fault.ApprovalTimeout:
		return "the time to approve it ran out"
	case fault.PolicyDenied:
		return "policy now denies it"
	case fault.RateLimited:
		return "it is over a limit"
	case fault.ToolChanged:
		return "the tool differs from the lock"
	case observe.TimedOut:
		return "it took too long"
	case fault.AccountRequired:
		return "its caller must connect an account first"
	case fault.Unavailable, fault.UnauthorizedTarget, fault.SetupRequired, fault.Capacity:
		return "its device could not take it"
	case fault.UpstreamUnavailable, fault.Workload:
		return "its server failed"
	}
	return "the audit log says why"
}
