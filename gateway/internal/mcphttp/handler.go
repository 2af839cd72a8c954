// Package mcphttp serves MCP's Streamable HTTP transport, in both eras, on /mcp and /mcp/NAME. It turns HTTP requests
// into requests of a proxy session, and decides nothing about them.
package mcphttp

import (
	"cmp"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fentaris/fentaris-go/engine/budget"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/cluster"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/endpoint"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/respond"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/session"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// Path is the endpoint of all servers. Path/NAME is the endpoint of one.
const Path = "/mcp"

// Authenticator says who makes a request, and how one who is refused can sign in.
type Authenticator interface {
	Authenticate(r *http.Request) (auth.Principal, error)
	Challenge(w http.ResponseWriter, r *http.Request, err error) (status int)
}

// Options are the parts that a Handler works with.
type Options struct {
	Proxy   *proxy.Proxy
	Auth    Authenticator
	Catalog *live.Catalog
	// Origin returns the public origin.
	Origin func() string
	Node   *cluster.Node

	// Keepalive is the longest silence towards a waiting client. The default is 15 seconds.
	Keepalive time.Duration
	// Stall is how long a client may take to send or to read the next piece of a message. The default is 30 seconds.
	Stall time.Duration
}

// Handler serves Path and the paths below it.
type Handler struct {
	Options
	// forwarding counts the requests that other gateways are answering through this one.
	forwarding        atomic.Int64
	draining          atomic.Bool
	unreadBy          *unread
	requests, answers *budget.Budget
}

// New returns a Handler.
func New(options Options) *Handler {
	options.Keepalive = cmp.Or(options.Keepalive, 15*time.Second)
	options.Stall = cmp.Or(options.Stall, 30*time.Second)
	return &Handler{
		Options: options, requests: budget.ForRequests(), answers: budget.ForAnswers(),
		unreadBy: &unread{observer: options.Proxy.Observer, byUser: map[string]int{}},
	}
}

// exchange is one HTTP request and its answer.
type exchange struct {
	stream
	*Handler
	body    []byte
	request session.Request
	// homeGone is set once the request has been dispatched again, because its session's home had gone.
	homeGone bool
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{Handler: h, stream: stream{w: w, r: r, control: http.NewResponseController(w), silence: h.Keepalive, stall: h.Stall, unread: h.unreadBy}}
	x.request.Stream, x.request.HTTP = &x.stream, r.Proto
	if !x.admitOrigin() {
		return
	}
	var err error
	if x.request.Principal, err = h.Auth.Authenticate(r); errors.Is(err, records.ErrUnavailable) {
		x.writeUnavailableUnread()
		return
	} else if err != nil {
		x.refuse(h.Auth.Challenge(w, r, err), mcpwire.Errorf(mcpwire.CodeFentaris, "%v", err))
		return
	}
	x.user = x.request.Principal.User
	x.request.Body, x.request.Answer = h.requests.Lease(x.user), h.answers.Lease(x.user)
	defer x.request.Body.Release()
	defer x.request.Answer.Release()
	x.owner = x.request.Answer
	if x.request.Endpoint = endpoint.Endpoint(strings.Trim(strings.TrimPrefix(r.URL.Path, Path), "/")); len(x.request.Endpoint) > maxHeaderBytes {
		x.fail(proxy.ErrNoEndpoint)
		return
	}
	if x.request.Preference, err = preferenceOf(r.Header); err != nil {
		x.refuse(http.StatusBadRequest, mcpwire.Errorf(mcpwire.CodeInvalidRequest, "%v", err))
		return
	}
	switch hasSession := x.header(mcpwire.HeaderSession) != ""; {
	case r.Method == http.MethodPost:
		x.post()
	case r.Method == http.MethodGet && hasSession:
		x.listen()
	case r.Method == http.MethodDelete && hasSession:
		x.endSession()
	default:
		w.Header().Set("Allow", "POST, GET, DELETE")
		x.refuse(http.StatusMethodNotAllowed, mcpwire.Errorf(mcpwire.CodeInvalidRequest,
			"this is an MCP endpoint: POST a message to it; GET and DELETE need an Mcp-Session-Id"))
	}
}

func (x *exchange) post() {
	mediaType, _, _ := strings.Cut(x.header("Content-Type"), ";")
	if !strings.EqualFold(strings.TrimSpace(mediaType), "application/json") {
		x.refuse(http.StatusUnsupportedMediaType, mcpwire.Errorf(mcpwire.CodeInvalidRequest, "send the message with `Content-Type: application/json`"))
		return
	}
	if !x.readBody() {
		return
	}
	var err error
	if x.request.Message, err = mcpwire.Parse(x.body); err != nil {
		x.fail(err)
	} else {
		x.dispatch()
	}
}

func (x *exchange) dispatch() {
	if x.isStateless() {
		x.postStateless()
	} else {
		x.postLegacy()
	}
}

// serve answers a request of the session: as JSON, unless something had to be sent before the answer.
func (x *exchange) serve(s *session.Session) {
	x.watch()
	reply := x.Proxy.Serve(x.r.Context(), s, &x.request)
	if reply.Result == nil && reply.Error == nil {
		x.finishEmpty()
		return
	}
	status := http.StatusOK
	if reply.Error != nil && x.request.Stateless() {
		status = statelessStatus(reply.Error.Code)
	}
	x.answer(status, reply)
}

func (x *exchange) answer(status int, response respond.Response) {
	x.finish(status, x.request.Message.ID, response)
}

// fail answers a request that reached no session here.
func (x *exchange) fail(err error) {
	home, elsewhere := errors.AsType[session.Elsewhere](err)
	refusal, malformed := errors.AsType[*mcpwire.Error](err)
	switch {
	case elsewhere:
		x.forward(string(home))
	case errors.Is(err, records.ErrUnavailable):
		x.writeUnavailable(errDatabaseLost, databaseLost)
	case errors.Is(err, session.ErrStopping):
		x.writeUnavailable(errHomeLost(false), err.Error())
	case malformed:
		x.refuse(http.StatusBadRequest, refusal)
	case errors.Is(err, session.ErrNoSession), errors.Is(err, proxy.ErrNoEndpoint):
		x.refuse(http.StatusNotFound, mcpwire.Errorf(mcpwire.CodeFentaris, "%v", err))
	case errors.Is(err, session.ErrTooMany):
		x.refuse(http.StatusTooManyRequests, mcpwire.Errorf(mcpwire.CodeFentaris, "%v", err))
	default:
		x.failPrivately(err)
	}
}

// failPrivately gives the cause to the log alone: a store's or an adapter's error may name hosts, accounts and files.
func (x *exchange) failPrivately(err error) {
	const why = "the gateway could not open this session: try again, and then ask your operator to see its log"
	if x.r.Context().Err() == nil {
		x.Proxy.Observer.Warn("session.not_opened", slog.String("user", x.user), slog.Any("error", err))
	}
	if x.r.Method == http.MethodGet {
		x.writeUnavailable(err, why)
	} else {
		x.refuse(http.StatusServiceUnavailable, mcpwire.Errorf(mcpwire.CodeFentaris, why))
	}
}

func (x *exchange) refuse(status int, refusal *mcpwire.Error) {
	x.answer(status, respond.Response{Reply: upstream.Reply{Error: refusal}})
}

// header returns the first value of a header whose name is in canonical form.
func (x *exchange) header(name string) string {
	if values := x.r.Header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}
