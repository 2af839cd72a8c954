package proxy

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/budget"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// maxTokenBytes bounds a request's id and its progress token, which come back with every notification.
const maxTokenBytes = 1 << 10

func tooLong(what string, limit int) error {
	return mcpwire.Errorf(mcpwire.CodeInvalidParams, "%s is longer than the limit of %d KiB", what, limit>>10)
}

// checkSizes bounds the parts of any request that outlast it, or are repeated.
func (x *exchange) checkSizes() error {
	switch {
	case len(x.Message.ID) > maxTokenBytes:
		return tooLong("the request's id", maxTokenBytes)
	case x.stateless() && len(x.client.Info)+len(x.client.Capabilities) > maxClientBytes:
		return tooLong("clientInfo with the capabilities", maxClientBytes)
	}
	return nil
}

// checkSizes bounds what policy will judge.
func (a *address) checkSizes() error {
	switch {
	case len(a.asked) > upstream.MaxNameBytes:
		return tooLong("the name or URI", upstream.MaxNameBytes)
	case len(mcpwire.Get(a.meta, mcpwire.MetaProgressToken)) > maxTokenBytes:
		return tooLong("the progress token", maxTokenBytes)
	}
	return nil
}

// counted holds a result that the gateway made itself against the user's budget. It does not wait for room, since the
// memory is in use meanwhile, and the request can be repeated.
func (x *exchange) counted(result jsontext.Value, err error) (jsontext.Value, error) {
	if len(result) > budget.Small {
		if refusal := x.Answer.TryReserve(len(result)); refusal != nil {
			return nil, NoRoom(refusal)
		}
	}
	return result, err
}

// NoRoom is the failure of a request that a budget has refused before anything ran.
func NoRoom(refusal error) *fault.Error {
	return fault.New(fault.RateLimited, "%v: send fewer large messages at once, and try again.", refusal).
		With(fault.Details{Reason: "bytes", RetryAfterMs: 1000})
}
