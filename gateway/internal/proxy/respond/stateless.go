package respond

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

var (
	complete     = mcpwire.Member{Name: "resultType", Value: mcpwire.Quote(mcpwire.ResultComplete)}
	privateCache = mcpwire.Member{Name: "cacheScope", Value: mcpwire.Quote("private")}
)

// Stateless adds what that era requires of a result. Nothing is cached for long or shared: the next request may meet
// another policy, and the next user another result.
func Stateless(method string, reply upstream.Reply) Response {
	if reply.Error != nil {
		if reply.Error.Code == mcpwire.CodeResourceNotFound {
			reply.Error = &mcpwire.Error{Code: mcpwire.CodeInvalidParams, Message: reply.Error.Message, Data: reply.Error.Data}
		}
		return Response{Reply: reply}
	}
	var changes []mcpwire.Member
	kind := mcpwire.String(reply.Get(complete.Name))
	if kind == "" {
		changes = append(changes, complete)
	}
	cacheable := method == mcpwire.MethodDiscover || method == mcpwire.MethodReadResource || strings.HasSuffix(method, "/list")
	if cacheable && kind != mcpwire.ResultInputRequired {
		changes = append(changes, privateCache)
		if reply.Get("ttlMs").Kind() != '0' {
			changes = append(changes, mcpwire.Member{Name: "ttlMs", Value: jsontext.Value("0")})
		}
	}
	return withMembers(reply, changes)
}
