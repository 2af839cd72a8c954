package upstream

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"mime"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

const (
	eventStreamType = "text/event-stream"
	// farewellTimeout bounds the requests whose answers do not matter: a cancellation, and the end of a session.
	farewellTimeout = 2 * time.Second
)

var defaultClient = sync.OnceValue(func() *http.Client {
	transport, ok := http.DefaultTransport.(*http.Transport)
	if !ok {
		return &http.Client{}
	}
	transport = transport.Clone()
	transport.MaxIdleConnsPerHost = 64
	return &http.Client{Transport: transport}
})

// streamable carries messages over Streamable HTTP.
type streamable struct {
	conn    *conn
	client  http.Client
	session atomic.Pointer[string]
	// headerParams holds, by tool, the arguments that a stateless server wants repeated in headers.
	headerParams atomic.Pointer[map[string][]mcpwire.HeaderParam]
}

func startHTTP(c *conn) error {
	if u, err := url.Parse(c.launch.URL); err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" {
		return errors.New("its url is not an http:// or https:// address")
	}
	h := &streamable{conn: c, client: *cmp.Or(c.config.HTTPClient, defaultClient())}
	// The configured headers hold secrets, which are for this origin alone.
	h.client.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		if first := via[0]; len(via) > 3 || next.Method != first.Method || next.URL.Scheme != first.URL.Scheme || next.URL.Host != first.URL.Host {
			return http.ErrUseLastResponse
		}
		return nil
	}
	c.transport = h
	return nil
}

// header returns the headers of a request, which is a call's if one is given.
func (h *streamable) header(c *call) http.Header {
	header := http.Header{"User-Agent": {"fentaris"}}
	for name, value := range h.conn.launch.Headers {
		header.Set(name, value)
	}
	header.Set("Accept", "application/json, "+eventStreamType)
	header.Set("Content-Type", "application/json")
	if c != nil && c.era == mcpwire.Stateless {
		header.Set(mcpwire.HeaderVersion, mcpwire.StatelessVersion)
		header.Set(mcpwire.HeaderMethod, c.Method)
		if name, ok := mcpwire.NameOf(c.Method, c.Params); ok {
			header.Set(mcpwire.HeaderName, mcpwire.EncodeHeader(name))
		}
		return header
	}
	if g := h.conn.greeting.Load(); g != nil {
		header.Set(mcpwire.HeaderVersion, g.version)
	}
	if session := h.session.Load(); session != nil {
		header.Set(mcpwire.HeaderSession, *session)
	}
	return header
}

// do makes one HTTP request. Its failure never repeats the URL, which may hold a secret.
func (h *streamable) do(ctx context.Context, method string, header http.Header, body []byte) (*http.Response, *failure) {
	var wrote atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { wrote.Store(true) }})
	request, err := http.NewRequestWithContext(ctx, method, h.conn.launch.URL, bytes.NewReader(body))
	if err == nil {
		request.Header, request.Host = header, cmp.Or(header.Get("Host"), request.Host)
		var response *http.Response
		if response, err = h.client.Do(request); err == nil {
			return response, nil
		}
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	return nil, &failure{reason: reasonUnreachable, text: "could not be reached: " + h.conn.quote(err.Error()), sent: wrote.Load()}
}

func (h *streamable) send(ctx context.Context, frame *[]byte, c *call) error {
	header := h.header(c)
	if c == nil {
		return h.post(ctx, header, *frame)
	}
	if c.mirrorsArguments() {
		h.mirrorArguments(ctx, header, c.Params)
	}
	// The request outlives the caller's context, so that a legacy server hears of a cancellation before it is cut.
	ctx, c.hangUp = context.WithCancel(h.conn.ctx)
	go func() {
		defer c.hangUp()
		if f := h.roundTrip(ctx, header, *frame, c); f != nil {
			h.conn.finish(c.id, outcome{err: f})
		}
	}()
	return nil
}

// post sends a notification or a response.
func (h *streamable) post(ctx context.Context, header http.Header, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, h.conn.config.CallTimeout)
	defer cancel()
	response, f := h.do(ctx, http.MethodPost, header, body)
	if f != nil {
		return f
	}
	return response.Body.Close()
}

// roundTrip posts a request and reads what comes back. Its failure counts only if the call has not been answered.
func (h *streamable) roundTrip(ctx context.Context, header http.Header, body []byte, c *call) *failure {
	response, f := h.do(ctx, http.MethodPost, header, body)
	if f != nil {
		return f
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode/100 != 2 {
		return h.rejected(ctx, response, header, body, c)
	}
	if session := response.Header.Get(mcpwire.HeaderSession); session != "" && c.Method == mcpwire.MethodInitialize {
		h.session.Store(&session)
	}
	if isEventStream(response) {
		return h.readAnswer(ctx, response.Body, c)
	}
	answer := meteredReader{source: io.LimitReader(response.Body, mcpwire.MaxMessageBytes+1), meter: h.conn.meterFor(ctx, c)}
	defer answer.meter.release()
	switch text, err := io.ReadAll(&answer); {
	case answer.refusal != nil:
		return h.conn.unusable(reasonBusy, answer.refusal)
	case err != nil:
		return cutOff()
	case len(text) > mcpwire.MaxMessageBytes:
		return h.conn.unusable(reasonTooLarge, mcpwire.TooLarge())
	default:
		h.conn.receive(line{text: text, lease: answer.meter.lease}, c)
	}
	return failuref(reasonRefused, "answered with something that is not an MCP response").afterSending()
}

func isEventStream(response *http.Response) bool {
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	return response.StatusCode == http.StatusOK && mediaType == eventStreamType
}

func cutOff() *failure {
	return failuref(reasonUnreachable, "closed the connection before it answered").afterSending()
}

// readAnswer reads a call's stream, and resumes it if a legacy server closes it early to be polled.
func (h *streamable) readAnswer(ctx context.Context, body io.ReadCloser, c *call) *failure {
	events := eventStream{retry: h.conn.config.Backoff, meter: h.conn.meterFor(ctx, c)}
	for {
		events.read(body, func(l line) bool {
			h.conn.receive(l, c)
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
	header.Del("Content-Type")
	header.Set("Accept", eventStreamType)
	if lastID != "" {
		header.Set("Last-Event-ID", lastID)
	}
	response, f := h.do(ctx, http.MethodGet, header, nil)
	if f != nil {
		return nil, 0
	}
	if !isEventStream(response) {
		closeAll(response.Body)
		return nil, response.StatusCode
	}
	return response.Body, response.StatusCode
}

// established opens the stream on which a legacy server speaks outside any call, and keeps it open.
func (h *streamable) established() {
	if h.session.Load() == nil {
		h.conn.incarnation = Untracked
	}
	if h.conn.greeting.Load().era != mcpwire.Legacy {
		return
	}
	tried := make(chan struct{})
	markTried := sync.OnceFunc(func() { close(tried) })
	go func() {
		events := eventStream{meter: h.conn.meterFor(h.conn.ctx, nil)}
		for pause, opened := newBackoff(h.conn.config.Backoff), false; ; {
			body, status := h.openStream(h.conn.ctx, events.lastID)
			markTried()
			switch {
			case body != nil:
				opened = true
				events.read(body, func(l line) bool { h.conn.receive(l, outsideCalls); return true })
				closeAll(body)
			case opened && mayMeanUnknownSession(status) && (status == http.StatusNotFound || h.rejectsSession(h.conn.ctx, status)):
				h.conn.retire()
				return
			case status != 0 && status < http.StatusInternalServerError && status != http.StatusConflict:
				return
			}
			if !pause.wait(h.conn.ctx) {
				return
			}
		}
	}()
	// What the first call causes would be lost if the stream came later. Some servers hold back its headers, though.
	closedWithin(tried, drainGrace)
}

// outsideCalls stands for the stream that belongs to no call.
var outsideCalls = &call{}

func (c *call) mirrorsArguments() bool {
	return c.era == mcpwire.Stateless && c.Method == mcpwire.MethodCallTool
}

// mirrorArguments adds the Mcp-Param headers of a tool call, from a list of tools that it reads when first needed.
func (h *streamable) mirrorArguments(ctx context.Context, header http.Header, params jsontext.Value) {
	byTool := h.headerParams.Load()
	if byTool == nil {
		room := MaxManifestBytes
		tools, _ := readList(ctx, func(ctx context.Context, r Request) (Reply, error) {
			return h.conn.request(ctx, r.Method, r.Params)
		}, ownClient, mcpwire.MethodListTools, &room)
		byTool = &map[string][]mcpwire.HeaderParam{}
		for _, tool := range tools {
			if mirrored := mcpwire.HeaderParams(tool.Definition); mirrored != nil {
				(*byTool)[tool.Name] = mirrored
			}
		}
		h.headerParams.Store(byTool)
	}
	for _, param := range (*byTool)[mcpwire.GetString(params, "name")] {
		if value, ok := param.Value(mcpwire.Get(params, "arguments")); ok {
			header.Set(param.Header, mcpwire.EncodeHeader(value))
		}
	}
}

func (h *streamable) abandon(c *call) {
	if c.era == mcpwire.Legacy {
		defer time.AfterFunc(farewellTimeout, c.hangUp).Stop()
		h.conn.sendCancelled(c)
	}
	c.hangUp()
}

func (h *streamable) heard() bool { return false }

func (h *streamable) close() {
	if h.session.Load() == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), farewellTimeout)
	defer cancel()
	if response, f := h.do(ctx, http.MethodDelete, h.header(nil), nil); f == nil {
		_ = response.Body.Close()
	}
}
