package mcphttp

import (
	"net/http"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/respond"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/session"
)

func (x *exchange) postLegacy() {
	message := x.request.Message
	if message.Method == mcpwire.MethodInitialize && message.IsRequest() {
		x.initialize()
		return
	}
	s := x.findSession()
	switch {
	case s == nil:
	case message.IsRequest():
		x.serve(s)
	default:
		x.Proxy.Accept(s, &x.request)
		x.w.WriteHeader(http.StatusAccepted)
	}
}

func (x *exchange) initialize() {
	token, result, err := x.Proxy.Initialize(x.r.Context(), &x.request)
	if err != nil {
		x.fail(err)
		return
	}
	x.w.Header().Set(mcpwire.HeaderSession, token)
	x.answer(http.StatusOK, respond.Response{Reply: upstream.Reply{Result: result}})
}

// findSession returns the session that the request names. When it returns nil, the request has been answered.
func (x *exchange) findSession() *session.Session {
	token := x.header(mcpwire.HeaderSession)
	if token == "" {
		x.refuse(http.StatusBadRequest, mcpwire.Errorf(mcpwire.CodeInvalidRequest,
			"the request has no Mcp-Session-Id: send `initialize` first, or speak protocol version %s", mcpwire.StatelessVersion))
		return nil
	}
	if version := x.header(mcpwire.HeaderVersion); version != "" && version != mcpwire.LegacyVersion {
		if _, known := mcpwire.EraOf(version); !known {
			x.refuse(http.StatusBadRequest, unsupportedVersion(version))
			return nil
		}
	}
	s, err := x.Proxy.Find(x.r.Context(), &x.request.Caller, token)
	if err != nil {
		x.fail(err)
	}
	return s
}

// listen serves the stream of what belongs to no request.
func (x *exchange) listen() {
	if s := x.findSession(); s != nil {
		x.watch()
		x.Proxy.Listen(x.r.Context(), s, &x.request, func() {
			x.sendEvent(keepalive) // It starts the stream of events at once.
			x.inviteBack()
		})
		x.finishEmpty()
	}
}

func (x *exchange) endSession() {
	if s := x.findSession(); s != nil {
		s.Close(session.Closed)
		x.w.WriteHeader(http.StatusNoContent)
	}
}
