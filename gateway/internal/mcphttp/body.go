package mcphttp

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/fentaris/fentaris-go/engine/budget"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/respond"
)

var errCutShort = errors.New("the message did not arrive whole: send it again")

// readBody reports whether the body was read. If it was not, the request has been answered.
func (x *exchange) readBody() bool {
	var err error
	if x.body, err = x.receive(); err == nil {
		_ = x.control.SetReadDeadline(time.Time{})
		return true
	}
	if errors.Is(err, errCutShort) {
		x.refuse(http.StatusBadRequest, mcpwire.Errorf(mcpwire.CodeParse, "%v", err))
		return false
	}
	if x.request.Body.Release(); x.header("Expect") == "" {
		// A client that is still sending would see its connection reset, and never read why.
		_ = x.control.SetReadDeadline(time.Now().Add(x.Stall))
		_, _ = io.CopyN(io.Discard, x.r.Body, 4*mcpwire.MaxMessageBytes)
	}
	if tooLarge, ok := errors.AsType[*mcpwire.Error](err); ok {
		x.refuse(http.StatusRequestEntityTooLarge, tooLarge)
	} else {
		x.w.Header().Set("Retry-After", "1")
		x.refuse(http.StatusTooManyRequests, respond.ErrorOf(respond.NoRoom(err)))
	}
	return false
}

// receive reads the body into room that the user's budget has granted. Each piece must come within the stall time, so
// that no one keeps that room by trickling.
func (x *exchange) receive() (body []byte, err error) {
	// One byte more than is expected lets the read find the end.
	length, deadlineAt := x.r.ContentLength, 0
	for length <= mcpwire.MaxMessageBytes && len(body) <= mcpwire.MaxMessageBytes {
		if len(body) == cap(body) {
			size, reserve := int(length), x.request.Body.Reserve
			if length < int64(len(body)) {
				size, reserve = min(max(4*len(body), budget.Small/16), mcpwire.MaxMessageBytes), x.request.Body.Extend
			}
			if err := reserve(x.patience(), size); err != nil {
				return nil, err
			}
			body, deadlineAt = append(make([]byte, 0, size+1), body...), 0
		}
		if len(body) >= deadlineAt {
			deadlineAt = len(body) + piece
			_ = x.control.SetReadDeadline(time.Now().Add(x.Stall)) // A forwarded request has no deadline of its own.
		}
		n, err := x.r.Body.Read(body[len(body):cap(body)])
		if body = body[:len(body)+n]; err != nil && !errors.Is(err, io.EOF) {
			return nil, errCutShort
		} else if err != nil && len(body) <= mcpwire.MaxMessageBytes {
			return body, nil
		}
	}
	return nil, mcpwire.TooLarge()
}

// patience ends the wait for room. On HTTP/2 there is none: a body that is not being read holds up the others on its
// connection, which behind a load balancer are other users'.
func (x *exchange) patience() context.Context {
	if x.r.ProtoMajor < 2 {
		return x.r.Context()
	}
	over, end := context.WithCancel(x.r.Context())
	end()
	return over
}
