package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/redact"
)

// The values of a fault's Details.Reason.
const (
	reasonStart       = "start_failed"
	reasonExited      = "exited"
	reasonTimeout     = "timeout"
	reasonCancelled   = "cancelled"
	reasonClosed      = "closed"
	reasonProtocol    = "protocol"
	reasonTooLarge    = "too_large"
	reasonBusy        = "busy"
	reasonUnreachable = "unreachable"
	reasonRefused     = "refused"
	reasonSessionLost = "session_lost"
	reasonRestarted   = "restarted"
	reasonInUse       = "in_use"
	reasonList        = "list_failed"
	reasonManifest    = "manifest_too_large"
	reasonLimit       = "resource_limit"
	reasonNoToken     = "no_token"
)

var advice = map[string]string{
	reasonStart:       "Check its recipe and its log.",
	reasonExited:      "The next call starts it again.",
	reasonTimeout:     "Try again, or raise its call_timeout.",
	reasonClosed:      "Try again.",
	reasonProtocol:    "Report this to the server's maintainers.",
	reasonTooLarge:    "Ask for less at a time.",
	reasonBusy:        "Try again when some have ended.",
	reasonUnreachable: "Check its url, and that it is running.",
	reasonRefused:     "Check its url and headers.",
	reasonSessionLost: "Try again.",
	reasonRestarted:   "Try again.",
	reasonList:        "Check its log.",
	reasonLimit:       "Ask less of it at a time, or have the limit raised in its sandbox block.",
	reasonManifest:    "Configure it to offer less.",
}

// failure is why a request got no answer.
type failure struct {
	reason string
	// text continues a sentence whose subject is the server. It is already redacted.
	text string
	// log is the end of the server's standard error.
	log string
	// private is for the server's operator or owner alone.
	private string
	// next is the next step, if the reason's own is not the best.
	next string
	// status, the hash of the body and retryAfter are those of an HTTP response.
	body       uint64
	status     int
	retryAfter time.Duration
	// sent marks a request that the server may have acted on.
	sent bool
	// final marks a failure to start that no other greeting can cure.
	final bool
	// known is what a TokenSource said, which the caller is told in place of all this.
	known *fault.Error
}

const mayHaveRun = " The call may have taken effect."

func (f *failure) advice() string { return cmp.Or(f.next, advice[f.reason]) }

// isFinal reports whether a greeting failed for a reason other than its own words.
func (f *failure) isFinal() bool {
	return f.final || f.status == http.StatusUnauthorized || f.status == http.StatusTooManyRequests || f.status/100 == 3
}

// atStart returns the failure of a greeting as that of the start. No caller's request was sent.
func (f *failure) atStart() *failure {
	started := *f
	switch started.sent = false; f.reason {
	case reasonUnreachable:
	case reasonLimit:
		started.text, started.next = "did not start: it "+f.text, "Raise the limit in its sandbox block."
	default:
		started.reason, started.text = reasonStart, "did not start: it "+f.text
	}
	return &started
}

func failuref(reason, format string, args ...any) *failure {
	return &failure{reason: reason, text: fmt.Sprintf(format, args...)}
}

func (f *failure) Error() string { return f.text }

// Unwrap keeps a TokenSource's words from a request that may have run, since they say that it did not.
func (f *failure) Unwrap() error {
	if f.known == nil || f.sent {
		return nil
	}
	return f.known
}

// afterSending returns a copy of f for a request that the server may have acted on.
func (f *failure) afterSending() *failure {
	sent := *f
	sent.sent = true
	return &sent
}

func asFailure(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	return &failure{reason: reasonStart, text: err.Error()}
}

func interrupted(ctx context.Context) *failure {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return failuref(reasonTimeout, "did not answer before the call's deadline")
	}
	return failuref(reasonCancelled, "had not answered when the call was cancelled")
}

// fault turns a failure into what a caller is told.
func (c *Config) fault(err error) *fault.Error {
	if known, ok := errors.AsType[*fault.Error](err); ok {
		return known
	}
	f := asFailure(err)
	message := fmt.Sprintf("the server %q %s.", c.Name, f.text)
	if c.Name == "" {
		message = "the server " + f.text + "."
	}
	if f.sent {
		message += mayHaveRun
	}
	if next := f.advice(); next != "" {
		message += " " + next
	}
	// Once a shared server has taken calls, its log may speak of other users.
	if f.log != "" && (!c.Shared || f.reason == reasonStart) {
		message += " Its last output: " + redact.Clip(redact.Line(f.log), 1000)
	}
	return &fault.Error{Code: c.Code, Message: message, Private: f.private, Details: fault.Details{
		Indeterminate: f.sent, Reason: f.reason, MCP: c.Name, RetryAfterMs: f.retryAfter.Milliseconds(),
	}}
}

// notStarted explains why no process or session could be made.
func (c *Config) notStarted(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f.atStart()
	}
	if missing, ok := errors.AsType[*notOnPath](err); ok && c.PrivatePath {
		return &failure{reason: reasonStart, text: "did not start: " + missing.problem, private: "PATH is " + missing.path}
	}
	return failuref(reasonStart, "did not start: %v", err)
}
