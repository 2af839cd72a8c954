package respond

import (
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/budget"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
)

// Failure is the answer to a request that the gateway failed itself.
func Failure(who auth.Principal, method string, err error) upstream.Reply {
	if invalid, ok := errors.AsType[*mcpwire.Error](err); ok {
		return upstream.Reply{Error: invalid}
	}
	failure := Disclose(who, err)
	described := ErrorOf(failure)
	if method != mcpwire.MethodCallTool {
		return upstream.Reply{Error: described}
	}
	result := mcpwire.AppendQuote([]byte(`{"content":[{"type":"text","text":`), failure.Error())
	result = append(append(result, `}],"isError":true,"_meta":{"fentaris/error":`...), described.Data...)
	return upstream.Reply{Result: append(result, "}}"...)}
}

// ErrorOf returns a failure as a JSON-RPC error.
func ErrorOf(failure *fault.Error) *mcpwire.Error {
	// Unlike other readers, a client may count on details being there.
	data, _ := json.Marshal(struct {
		Code    fault.Code    `json:"code"`
		Message string        `json:"message"`
		Details fault.Details `json:"details"`
	}{failure.Code, failure.Message, failure.Details}, jsontext.AllowInvalidUTF8(true))
	return &mcpwire.Error{Code: mcpwire.CodeFentaris, Message: failure.Error(), Data: data}
}

// Disclose returns a failure as someone may read it. Only an administrator gets what is private.
func Disclose(who auth.Principal, err error) *fault.Error {
	failure := fault.From(err, fault.UpstreamUnavailable)
	if who.IsAdmin() || who.Actor != "" {
		return failure.Disclosed()
	}
	return failure
}

// NoRoom is the failure of a request that a budget has refused before anything ran.
func NoRoom(refusal error) *fault.Error {
	return fault.New(fault.RateLimited, "%v: send fewer large messages at once, and try again.", refusal).
		With(fault.Details{Reason: "bytes", RetryAfterMs: 1000})
}

// Reserve holds a result that the gateway made itself against the user's budget. It does not wait for room, since the
// memory is in use meanwhile, and the request can be repeated.
func Reserve(answer *budget.Lease, result jsontext.Value) error {
	if len(result) > budget.Small {
		if refusal := answer.TryReserve(len(result)); refusal != nil {
			return NoRoom(refusal)
		}
	}
	return nil
}

// TooLarge is the failure of a request with a part that is over its limit.
func TooLarge(what string, limit int) error {
	return mcpwire.Errorf(mcpwire.CodeInvalidParams, "%s is longer than the limit of %d KiB", what, limit>>10)
}
