package upstream

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"mime"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/rawio"
	"github.com/fentaris/fentaris-go/engine/syncs"
)

const (
	eventStreamType = "text/event-stream"
	// farewellTimeout bounds the requests whose answers do not matter: a cancellation, and the end of a session.
	farewellTimeout = 2 * time.Second
	maxRedirects    = 3
)

var defaultClient = sync.OnceValue(func() *http.Client {
	transport, ok := http.DefaultTransport.(*http.Transport)
	if !ok {
		return &http.Client{}
	}
	transport = transport.Clone()
	transport.MaxIdleConnsPerHost = 64
	if transport.DialContext != nil {
		transport.DialContext = rawio.Dialer(transport.DialContext)
	}
	return &http.Client{Transport: transport}
})

// remote is what both HTTP transports need of HTTP. Each conn has its own, and so its own cookies.
type remote struct {
	conn   *conn
	client http.Client
	// lastToken is nil until a TokenSource has given one.
	lastToken atomic.Pointer[string]
}

func newRemote(c *conn) (*remote, error) {
	if u, err := url.Parse(c.launch.URL); err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" {
		return nil, errors.New("its url is not an http:// or https:// address")
	}
	r := &remote{conn: c, client: *cmp.Or(c.config.HTTPClient, defaultClient())}
	if r.client.CheckRedirect = checkRedirect; r.client.Jar == nil {
		r.client.Jar = newJar()
	}
	return r, nil
}

// checkRedirect keeps a request within its origin, since the configured headers hold secrets.
func checkRedirect(next *http.Request, via []*http.Request) error {
	first := via[0]
	if first.URL.Scheme == "https" && next.URL.Host == first.URL.Host {
		next.URL.Scheme = "https" // A server behind a proxy that ends TLS takes itself for plain HTTP.
	}
	if len(via) > maxRedirects || next.Method != first.Method || !sameOrigin(next.URL, first.URL) {
		return http.ErrUseLastResponse
	}
	return nil
}

func sameOrigin(a, b *url.URL) bool {
	port := func(u *url.URL) string {
		return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	}
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b)
}

// postHeader returns the configured headers, and those of any POST.
func (r *remote) postHeader() http.Header {
	header := http.Header{"User-Agent": {"fentaris"}}
	for name, value := range r.conn.launch.Headers {
		header.Set(name, value)
	}
	header.Set("Accept", "application/json, "+eventStreamType)
	header.Set("Content-Type", "application/json")
	if g := r.conn.greeting.Load(); g != nil {
		header.Set(mcpwire.HeaderVersion, g.version)
	}
	return header
}

// get asks for a stream of events, with the headers of a POST.
func (r *remote) get(ctx context.Context, header http.Header) (*http.Response, *failure) {
	header.Del("Content-Type")
	header.Set("Accept", eventStreamType)
	return r.do(ctx, http.MethodGet, r.conn.launch.URL, header, nil)
}

// request makes one HTTP request. Its failure never repeats the URL, which may hold a secret.
func (r *remote) request(ctx context.Context, method, address string, header http.Header, body []byte) (*http.Response, *failure) {
	var wrote atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { wrote.Store(true) }})
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err == nil {
		request.Header, request.Host = header, cmp.Or(header.Get("Host"), request.Host)
		var response *http.Response
		if response, err = r.client.Do(request); err == nil {
			return response, nil
		}
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	f := &failure{reason: reasonUnreachable, text: "could not be reached: " + r.conn.quote(err.Error()), sent: wrote.Load()}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		f.next = "Check its certificate, or name the authority that signed it in SSL_CERT_FILE."
	}
	return nil, f
}

// post sends a notification or a response.
func (r *remote) post(ctx context.Context, address string, header http.Header, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, r.conn.config.CallTimeout)
	defer cancel()
	response, f := r.do(ctx, http.MethodPost, address, header, body)
	if f != nil {
		return f
	}
	return response.Body.Close()
}

// begin runs a call's HTTP request in the background. The request outlives the caller's context, so that a legacy
// server hears of a cancellation before it is cut. A failure counts only if the call has not been answered.
func (r *remote) begin(c *call, roundTrip func(context.Context) *failure) {
	var ctx context.Context
	ctx, c.hangUp = context.WithCancel(r.conn.ctx)
	syncs.GoDeep(func() {
		defer c.hangUp()
		if f := roundTrip(ctx); f != nil {
			r.conn.finish(c.id, outcome{err: f})
		}
	})
}

// readBody reads a response that is one message.
func (r *remote) readBody(ctx context.Context, body io.Reader, c *call) *failure {
	answer := meteredReader{source: io.LimitReader(body, mcpwire.MaxMessageBytes+1), meter: r.conn.meterFor(ctx, c)}
	defer answer.meter.release()
	text, err := readAll(&answer)
	switch {
	case answer.refusal != nil:
		return r.conn.unusable(reasonBusy, answer.refusal)
	case err != nil:
		return cutOff()
	case len(text) > mcpwire.MaxMessageBytes:
		return r.conn.unusable(reasonTooLarge, mcpwire.TooLarge())
	}
	r.conn.receive(line{text: text, lease: answer.meter.lease}, c)
	return nil
}

func (r *remote) abandon(c *call) {
	if c.era == mcpwire.Legacy {
		defer time.AfterFunc(farewellTimeout, c.hangUp).Stop()
		r.conn.sendCancelled(c)
	}
	c.hangUp()
}

func (*remote) heard() bool { return false }

func mediaTypeOf(response *http.Response) string {
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	return mediaType
}

func isEventStream(response *http.Response) bool {
	return response.StatusCode/100 == 2 && response.StatusCode != http.StatusAccepted && mediaTypeOf(response) == eventStreamType
}

func cutOff() *failure {
	return failuref(reasonUnreachable, "closed the connection before it answered").afterSending()
}
