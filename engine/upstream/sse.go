package upstream

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

// sse carries messages over HTTP+SSE, the transport of 2024-11-05. All that the server says comes on one stream, which is
// the session, and names the address to which messages are posted.
type sse struct {
	*remote
	endpoint atomic.Pointer[string]
	ended    chan struct{}
}

// startSSE returns once the server has named its endpoint.
func startSSE(ctx context.Context, c *conn) error {
	r, err := newRemote(c)
	if err != nil {
		return err
	}
	s, named := &sse{remote: r, ended: make(chan struct{})}, make(chan struct{})
	c.transport = s
	go func() {
		defer close(s.ended)
		c.fail(s.listen(named))
	}()
	select {
	case <-named:
		return nil
	case <-ctx.Done():
		c.fail(interrupted(ctx))
	case <-c.ctx.Done():
	}
	<-s.ended
	return c.cause()
}

// listen reads the stream, and returns why it ended.
func (s *sse) listen(named chan struct{}) *failure {
	response, f := s.get(s.conn.ctx, s.postHeader())
	if f != nil {
		return f
	}
	defer response.Body.Close()
	stream := response.Request.URL
	if !isEventStream(response) {
		return s.notAStream(response)
	}
	silence := time.AfterFunc(wedgedAfter*s.conn.config.Patience, func() { s.conn.fail(noEndpoint()) })
	defer silence.Stop()
	events := eventStream{meter: s.conn.meterFor(s.conn.ctx, nil), endpoint: func(data string) {
		address, f := s.resolve(stream, data)
		if f != nil {
			s.conn.fail(f)
		} else if s.endpoint.Swap(&address) == nil {
			silence.Stop()
			close(named)
		}
	}}
	events.read(response.Body, func(l line) bool { s.conn.receiveOrLog(l, nil); return true })
	if s.endpoint.Load() == nil {
		return noEndpoint()
	}
	return failuref(reasonSessionLost, "closed its stream of events")
}

const mayBeStreamable = `If it speaks Streamable HTTP, as most servers do, take transport = "sse" out of its http block.`

func noEndpoint() *failure {
	return &failure{reason: reasonRefused, text: "named no endpoint on its stream of events", next: mayBeStreamable}
}

func (s *sse) notAStream(response *http.Response) *failure {
	f := s.statusFailure(response)
	switch f.status {
	case http.StatusOK:
		f.text, f.next = "answered with something that is not a stream of events", "Check the path in its url, which often ends in /sse. "+mayBeStreamable
	case http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotAcceptable:
		f.next = "Check the path in its url, which often ends in /sse. " + mayBeStreamable
	}
	return f
}

// resolve returns the address that an endpoint event names. It may hold the session's id, and so is never shown whole.
func (s *sse) resolve(stream *url.URL, data string) (string, *failure) {
	endpoint, err := stream.Parse(strings.TrimSpace(data))
	if err != nil {
		return "", failuref(reasonProtocol, "named an endpoint that is not an address")
	}
	if stream.Scheme == "https" && endpoint.Host == stream.Host {
		endpoint.Scheme = "https" // As for a redirect.
	}
	if !sameOrigin(endpoint, stream) {
		return "", &failure{
			reason: reasonRefused, text: "named an endpoint at another origin, " + s.conn.quote(endpoint.Scheme+"://"+endpoint.Host),
			next: "Its headers go to no other origin: put that one in its url, or correct the address that the server gives.",
		}
	}
	if endpoint.User == nil {
		endpoint.User = stream.User
	}
	return endpoint.String(), nil
}

func (s *sse) send(ctx context.Context, frame *[]byte, c *call) error {
	address, header := *s.endpoint.Load(), s.postHeader()
	if c == nil {
		return s.post(ctx, address, header, *frame)
	}
	s.begin(c, func(ctx context.Context) *failure {
		response, f := s.deliver(ctx, c, http.MethodPost, address, header, *frame)
		if f != nil {
			return f
		}
		defer response.Body.Close()
		c.status.Store(int32(response.StatusCode))
		if response.StatusCode/100 != 2 {
			answer, f := s.rejected(response, c)
			return s.conn.answerOr(c, answer, f)
		}
		// The answer belongs on the stream, but some servers put it here.
		if mediaTypeOf(response) == "application/json" {
			_ = s.readBody(ctx, response.Body, outsideCalls)
		} else {
			_, _ = io.Copy(io.Discard, io.LimitReader(response.Body, edgeBytes)) // This frees the connection.
		}
		return nil
	})
	return nil
}

func (*sse) established() {}

func (s *sse) close() { <-s.ended }
