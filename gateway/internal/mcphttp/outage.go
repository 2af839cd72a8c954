package mcphttp

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"time"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/cluster"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy"
)

const (
	homeLost     = "the gateway that holds this session did not answer: try again"
	databaseLost = "the gateway cannot reach its database: try again shortly"

	// maxUnjudgedBody is the longest request that is read from a caller who could not be authenticated.
	maxUnjudgedBody = 64 << 10
)

var errDatabaseLost = fault.New(fault.UpstreamUnavailable, "the gateway cannot reach its database, and the call was not sent: try again shortly.").
	With(fault.Details{Reason: "database_lost"})

func errHomeLost(sent bool) error {
	advice := "the call was not sent: try again."
	if sent {
		advice = "the call may have taken effect: check before you repeat it."
	}
	return fault.New(fault.UpstreamUnavailable, "the gateway that holds this session did not answer, and %s", advice).
		With(fault.Details{Reason: "gateway_lost", Indeterminate: sent})
}

// forward has the session's home answer. A request is passed on once at most.
func (x *exchange) forward(gateway string) {
	err, refused := cluster.ErrUnreachable, cluster.Forwarded(x.r)
	if message := x.request.Message; message.IsRequest() && message.Method != mcpwire.MethodListen {
		x.forwarding.Add(1)
		defer x.forwarding.Add(-1)
		refused = refused || x.draining.Load()
	}
	if !refused {
		if err = x.Node.Forward(relayed{x.w, &x.stream}, x.r, x.body, gateway, x.owner); err == nil {
			return
		}
	}
	sent := !errors.Is(err, cluster.ErrUnreachable)
	x.started = errors.Is(err, cluster.ErrInterrupted)
	x.streaming = x.started
	switch {
	case x.started && x.w.Header().Get("Content-Type") != eventsType:
		panic(http.ErrAbortHandler) // Half a JSON answer cannot be mended.
	case !sent && !x.homeGone && x.r.Method == http.MethodPost && !x.Node.Alive(gateway):
		x.homeGone = true
		x.dispatch()
	default:
		x.writeUnavailable(errHomeLost(sent), homeLost)
	}
}

// Drain forwards no more requests, and waits until those that it has forwarded are answered. When ctx ends it fails
// them, while their clients can still be told.
func (h *Handler) Drain(ctx context.Context) {
	h.draining.Store(true)
	for h.forwarding.Load() > 0 && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	if h.forwarding.Load() > 0 {
		h.Node.StopForwarding()
	}
}

// writeUnavailable answers during an outage: a request with the failure, and any other message with why. It avoids
// status 503 where it can: clients hide its reason from their user, and give a session up when its stream gets one.
func (x *exchange) writeUnavailable(failure error, why string) {
	switch {
	case x.request.Message.IsRequest():
		x.answer(http.StatusOK, proxy.Answer(&x.request, upstream.Reply{}, failure))
	case x.r.Method == http.MethodGet && x.header(mcpwire.HeaderSession) != "":
		x.inviteBack()
		x.finishEmpty()
	case !x.started:
		x.w.Header().Set("Retry-After", "1")
		x.refuse(http.StatusServiceUnavailable, mcpwire.Errorf(mcpwire.CodeFentaris, "%s", why))
	}
}

// writeUnavailableUnread is writeUnavailable for a request that came while the database was lost. It reads only enough to name it.
func (x *exchange) writeUnavailableUnread() {
	if length := x.r.ContentLength; x.r.Method == http.MethodPost && length > 0 && length <= maxUnjudgedBody {
		if !x.readBody() {
			return
		}
		x.request.Message, _ = mcpwire.Parse(x.body) // What is malformed is no request, and gets the 503.
		if x.isStateless() {
			x.request.Client = &upstream.Client{Era: mcpwire.Stateless}
		}
	}
	x.writeUnavailable(errDatabaseLost, databaseLost)
}

// inviteBack tells the client of a session's stream to open it again when it ends. Clients stop doing so after a few
// streams that brought no new event id. Nothing is replayed from the id.
func (x *exchange) inviteBack() {
	x.sendEvent([]byte("id: " + rand.Text() + "\nretry: 1000\n\n"))
}
