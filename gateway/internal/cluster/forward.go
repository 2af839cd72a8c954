package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"runtime/debug"
	"strconv"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/engine/budget"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
)

const (
	httpService = "http"
	// maxBody leaves room in one message for the head of a response.
	maxBody = edgeproto.MaxMessage - 512<<10
	// writeTimeout disconnects a client that has stopped reading.
	writeTimeout = 30 * time.Second
)

// The flags in the first byte of each part of a response.
const (
	partHasHead = 1 << iota
	partIsLast
)

// ErrInterrupted means that the other gateway was lost after its response had begun. What was written ends at one of
// its flushes, so the caller can still add an event to a stream.
var ErrInterrupted = errors.New("the other gateway's response was cut short")

type forwardedKey struct{}

// Forwarded reports whether another gateway forwarded the request, which must then not be forwarded again.
func Forwarded(r *http.Request) bool { return r.Context().Value(forwardedKey{}) != nil }

// Drain tells the gateways that answer for this one not to keep it waiting for a person.
func (n *Node) Drain() { n.drain() }

// StopForwarding fails the requests that other gateways are still answering.
func (n *Node) StopForwarding() { n.stopForwarding() }

// ForwarderDraining returns a channel that is closed when the gateway that forwarded a request is stopping. It is nil
// for the context of any other request.
func ForwarderDraining(ctx context.Context) <-chan struct{} {
	if draining, forwarded := ctx.Value(forwardedKey{}).(func() <-chan struct{}); forwarded {
		return draining()
	}
	return nil
}

// awaitDraining reads the one message that may follow a forwarded request.
func awaitDraining(stream *edgeproto.Stream) <-chan struct{} {
	draining := make(chan struct{})
	go func() {
		if _, err := stream.Recv(stream.Context()); err == nil {
			close(draining)
		}
	}()
	return draining
}

// ServeForwarded sets the handler of the requests that other gateways forward. It must authenticate them like any other.
func (n *Node) ServeForwarded(handler http.Handler) { n.forwarded.Store(&handler) }

// Forward has another gateway answer the request, and streams the response to w. After ErrUnreachable the request was
// not sent; after any other error it may have run. Nothing was written to w unless the error is ErrInterrupted.
// A client that goes away is not an error. The response counts against the user of owner, which may be nil.
func (n *Node) Forward(w http.ResponseWriter, r *http.Request, body []byte, gatewayID string, owner *budget.Lease) error {
	ctx := r.Context()
	stream, err := n.Open(ctx, gatewayID, httpService)
	if err != nil {
		return err
	}
	defer stream.Close()
	head := appendHead(nil, r.Header, r.Method, r.URL.RequestURI(), r.Host, r.RemoteAddr)
	if err := stream.Send(ctx, head, body); errors.Is(err, edgeproto.ErrNotSent) {
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	} else if err != nil {
		return err
	}
	defer context.AfterFunc(n.draining, func() { _ = stream.Send(ctx) })() // The answer may have ended the stream.
	defer context.AfterFunc(n.forwarding, stream.Close)()

	var lease *budget.Lease
	defer func() { lease.Release() }()
	control := http.NewResponseController(w)
	for begun := false; ; begun = true {
		lease.Release()
		lease = owner.Another()
		part, err := stream.RecvWithin(ctx, lease)
		if err == nil && len(part) == 0 {
			err = errMalformed
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil && begun:
			return fmt.Errorf("%w: %w", ErrInterrupted, err)
		case err != nil:
			return fmt.Errorf("the other gateway did not answer: %w", err)
		}
		flags, data := part[0], part[1:]
		if flags&partHasHead != 0 {
			var status int
			var header http.Header
			if status, header, data, err = cutResponseHead(data); err != nil {
				return err
			}
			maps.Copy(w.Header(), header)
			w.WriteHeader(status)
		}
		_ = control.SetWriteDeadline(time.Now().Add(writeTimeout))
		if _, err = w.Write(data); err == nil && flags&partIsLast == 0 {
			err = control.Flush()
		}
		_ = control.SetWriteDeadline(time.Time{})
		if err != nil || flags&partIsLast != 0 {
			return nil //nolint:nilerr // The client has gone, and there is no one to tell.
		}
	}
}

func (n *Node) serveHTTP(stream *edgeproto.Stream) {
	ctx, handler := stream.Context(), n.forwarded.Load()
	message, err := stream.Recv(ctx)
	if err != nil {
		return
	}
	var method, uri, host, remote string
	header, body, err := cutHead(message, &method, &uri, &host, &remote)
	if err != nil {
		return
	}
	ctx = context.WithValue(ctx, forwardedKey{}, sync.OnceValue(func() <-chan struct{} { return awaitDraining(stream) }))
	r, err := http.NewRequestWithContext(ctx, method, "/", bytes.NewReader(body))
	if err != nil {
		return
	}
	if r.URL, err = url.ParseRequestURI(uri); err != nil {
		return
	}
	r.Header, r.RequestURI, r.Host, r.RemoteAddr = header, uri, host, remote

	defer func() {
		if cause := recover(); cause != nil && cause != http.ErrAbortHandler { //nolint:errorlint // As net/http compares it.
			n.options.Logger.Error("a forwarded request panicked", "cause", fmt.Sprint(cause), "stack", string(debug.Stack()))
		}
	}()
	w := &response{stream: stream, header: http.Header{}}
	if handler == nil {
		http.Error(w, "the gateway is starting; try again shortly", http.StatusServiceUnavailable)
	} else {
		(*handler).ServeHTTP(w, r)
	}
	_ = w.send(partIsLast) // The other side reports a response that it did not get.
}

// response is the http.ResponseWriter of a forwarded request. Each flush is one message.
type response struct {
	stream   *edgeproto.Stream
	header   http.Header
	status   int
	head     []byte
	body     []byte
	deadline time.Time
}

func (w *response) Header() http.Header { return w.header }

func (w *response) WriteHeader(status int) {
	if w.status == 0 && status >= http.StatusOK {
		w.status, w.head = status, appendHead(nil, w.header, strconv.Itoa(status))
		length, _ := strconv.Atoi(w.header.Get("Content-Length")) // Without one, the body grows as it comes.
		w.body = make([]byte, 0, min(max(length, 0), maxBody))
	}
}

func (w *response) Write(data []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	for rest := data; ; {
		room := min(len(rest), maxBody-len(w.body))
		if w.body, rest = append(w.body, rest[:room]...), rest[room:]; len(rest) == 0 {
			return len(data), nil
		}
		if err := w.send(0); err != nil {
			return len(data) - len(rest), err
		}
	}
}

func (w *response) Flush()            { _ = w.FlushError() }
func (w *response) FlushError() error { return w.send(0) }

func (w *response) SetWriteDeadline(deadline time.Time) error {
	w.deadline = deadline
	return nil
}

func (w *response) send(flags byte) error {
	w.WriteHeader(http.StatusOK)
	head, body := w.head, w.body
	w.head, w.body = nil, nil
	if head != nil {
		flags |= partHasHead
	}
	ctx := context.Background()
	if !w.deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, w.deadline)
		defer cancel()
	}
	if flags&partIsLast != 0 {
		return w.stream.Finish(ctx, []byte{flags}, head, body)
	}
	return w.stream.Send(ctx, []byte{flags}, head, body)
}
