package respond

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// Response is a reply as it goes out.
type Response struct {
	upstream.Reply
	// added is an object whose members follow the result's own, so that a large result is not copied for them.
	added jsontext.Value
}

func withMembers(reply upstream.Reply, changes []mcpwire.Member) Response {
	present := func(change mcpwire.Member) bool { return reply.Get(change.Name) != nil }
	switch open, isObject := bytes.CutSuffix(reply.Result, []byte("}")); {
	case changes == nil:
	case isObject && len(bytes.TrimSpace(open)) > len("{") && !slices.ContainsFunc(changes, present):
		return Response{reply, mcpwire.Object(changes...)}
	default:
		reply.Result = reply.Outline.Of(reply.Result).AppendEdit(nil, reply.Result, changes...)
	}
	return Response{Reply: reply}
}

// Split returns the message that answers a request, in three pieces. The first is appended to dst, and the second is
// the result's own bytes.
func (r Response) Split(dst []byte, id jsontext.Value) (head, body, tail []byte) {
	head, body = mcpwire.Message{ID: id, Result: r.Result, Error: r.Error}.Split(dst)
	if r.added == nil {
		return head, body, closing
	}
	return head, body[:len(body)-1], slices.Concat([]byte(","), r.added[1:], closing)
}

var closing = []byte("}")
