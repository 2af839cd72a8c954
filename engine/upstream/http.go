package upstream

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// streamable carries messages over Streamable HTTP.
type streamable struct {
	*remote
	session atomic.Pointer[string]
	// listening is set while the stream that belongs to no call is open.
	listening atomic.Bool
	// headerParams holds, by tool, the arguments that a stateless server wants repeated in headers.
	headerParams atomic.Pointer[map[string][]mcpwire.HeaderParam]
}

func startHTTP(c *conn) error {
	r, err := newRemote(c)
	c.transport = &streamable{remote: r}
	return err
}

// header returns the headers of a request, which is a call's if one is given.
func (h *streamable) header(c *call) http.Header {
	header := h.postHeader()
	if c != nil && c.era == mcpwire.Stateless {
		header.Set(mcpwire.HeaderVersion, mcpwire.StatelessVersion)
		header.Set(mcpwire.HeaderMethod, c.Method)
		if name, ok := c.Outline.NameOf(c.Method, c.Params); ok {
			header.Set(mcpwire.HeaderName, mcpwire.EncodeHeader(name))
		}
	} else if session := h.session.Load(); session != nil && (c == nil || c.Method != mcpwire.MethodInitialize) {
		header.Set(mcpwire.HeaderSession, *session)
	}
	return header
}

func (h *streamable) send(ctx context.Context, frame *[]byte, c *call) error {
	header := h.header(c)
	if c == nil {
		return h.post(ctx, h.conn.launch.URL, header, *frame)
	}
	if c.mirrorsArguments() {
		h.mirrorArguments(ctx, header, c.Params, c.Outline)
	}
	h.begin(c, func(ctx context.Context) *failure { return h.roundTrip(ctx, header, *frame, c) })
	return nil
}

// roundTrip posts a request and reads what comes back.
func (h *streamable) roundTrip(ctx context.Context, header http.Header, body []byte, c *call) *failure {
	response, f := h.deliver(ctx, c, http.MethodPost, h.conn.launch.URL, header, body)
	if f != nil {
		return f
	}
	defer response.Body.Close()
	c.status.Store(int32(response.StatusCode))
	if response.StatusCode/100 != 2 {
		answer, f := h.rejected(response, c)
		switch {
		case answer != nil && answer.Code == mcpwire.CodeHeaderMismatch && h.needsOtherHeaders(ctx, header, body, c):
			c.status.Store(0) // This says nothing of the session.
			return failuref(reasonSessionLost, "changed the headers that its tools need")
		case answer == nil && c.Method == mcpwire.MethodInitialize && h.speaksSSE(ctx, f.status):
			return needsSSE(f.text + ", and")
		}
		return h.conn.answerOr(c, answer, f)
	}
	if session := response.Header.Get(mcpwire.HeaderSession); session != "" && c.Method == mcpwire.MethodInitialize {
		h.replaceSession(session)
	}
	if isEventStream(response) {
		return h.readAnswer(ctx, response.Body, c)
	}
	if f := h.readBody(ctx, response.Body, c); f != nil || response.StatusCode == http.StatusAccepted && h.listening.Load() {
		return f // Some servers answer on their other stream.
	}
	return notMCP(response)
}

// replaceSession ends the one that a refused initialize may have opened.
func (h *streamable) replaceSession(session string) {
	if old := h.session.Load(); old != nil && *old != session {
		h.close()
	}
	h.session.Store(&session)
}

// speaksSSE reports whether a server that took no POST names an endpoint on a stream, as those of HTTP+SSE do.
func (h *streamable) speaksSSE(ctx context.Context, status int) (named bool) {
	if status != http.StatusNotFound && status != http.StatusMethodNotAllowed && status != http.StatusBadRequest && status != http.StatusNotImplemented {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, h.conn.config.Patience)
	defer cancel()
	if body, _ := h.openStream(ctx, ""); body != nil {
		defer closeAll(body)
		events := eventStream{endpoint: func(string) { named = true; cancel() }}
		events.read(io.LimitReader(body, pipeBytes), func(line) bool { return true })
	}
	return named
}

func needsSSE(said string) *failure {
	return &failure{
		reason: reasonRefused, text: strings.TrimSpace(said + " speaks the older HTTP+SSE transport"),
		next: `Add transport = "sse" to its http block.`, final: true,
	}
}

// readAnswer reads a call's stream, and resumes it if a legacy server closes it early to be polled.
func (h *streamable) readAnswer(ctx context.Context, body io.ReadCloser, c *call) *failure {
	events := eventStream{retry: h.conn.config.Backoff, meter: h.conn.meterFor(ctx, c)}
	if h.conn.greeting.Load() == nil {
		events.endpoint = func(string) { h.conn.fail(needsSSE("")) }
	}
	for {
		events.read(body, func(l line) bool {
			h.conn.receiveOrLog(l, c)
			return h.conn.find(c.id) != nil
		})
		if h.conn.find(c.id) == nil {
			// Reading to the end frees the connection for the next call.
			defer time.AfterFunc(farewellTimeout, c.hangUp).Stop()
			_, _ = io.Copy(io.Discard, body)
		}
		closeAll(body)
		if h.conn.find(c.id) == nil || events.lastID == "" || c.era == mcpwire.Stateless {
			return cutOff()
		}
		closedWithin(ctx.Done(), max(events.retry, 10*time.Millisecond))
		if body, _ = h.openStream(ctx, events.lastID); body == nil {
			return cutOff()
		}
	}
}

// openStream opens or resumes a legacy server's stream. With no body, the status says why, or is 0 for no answer.
func (h *streamable) openStream(ctx context.Context, lastID string) (body io.ReadCloser, status int) {
	header := h.header(nil)
	if lastID != "" {
		header.Set("Last-Event-ID", lastID)
	}
	response, f := h.get(ctx, header)
	if f != nil {
		return nil, 0
	}
	if !isEventStream(response) {
		_ = response.Body.Close()
		return nil, response.StatusCode
	}
	return response.Body, response.StatusCode
}

// established opens the stream on which a legacy server speaks outside any call.
func (h *streamable) established() {
	if h.session.Load() == nil {
		h.conn.incarnation = Untracked
	}
	if h.conn.greeting.Load().era != mcpwire.Legacy {
		return
	}
	tried := make(chan struct{})
	go h.listen(sync.OnceFunc(func() { close(tried) }))
	// What the first call causes would be lost if the stream came later. Some servers hold back its headers, though.
	closedWithin(tried, drainGrace)
}

// listen keeps that stream open for as long as the server offers it.
func (h *streamable) listen(tried func()) {
	events := eventStream{meter: h.conn.meterFor(h.conn.ctx, nil)}
	defer h.listening.Store(false)
	for pause, opened := newBackoff(h.conn.config.Backoff), false; ; {
		h.listening.Store(true)
		body, status := h.openStream(h.conn.ctx, events.lastID)
		h.listening.Store(body != nil)
		tried()
		switch {
		case body != nil:
			opened = true
			events.read(body, func(l line) bool { h.conn.receiveOrLog(l, outsideCalls); return true })
			closeAll(body)
		case opened && status == http.StatusNotFound:
			h.conn.retire()
			return
		case status == 0, status > http.StatusNotImplemented:
		case opened && h.conn.checkSession(h.conn.ctx) != nil:
			return
		case opened && status == http.StatusUnauthorized && h.conn.launch.Tokens != nil: // The check has got a new token.
		case status < http.StatusInternalServerError && status != http.StatusConflict:
			return
		}
		if !pause.wait(h.conn.ctx) {
			return
		}
	}
}

// outsideCalls stands for the stream that belongs to no call.
var outsideCalls = &call{}

func (h *streamable) close() {
	if h.session.Load() == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), farewellTimeout)
	defer cancel()
	if response, f := h.do(ctx, http.MethodDelete, h.conn.launch.URL, h.header(nil), nil); f == nil {
		_ = response.Body.Close()
	}
}
