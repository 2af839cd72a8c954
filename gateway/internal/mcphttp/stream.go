package mcphttp

import (
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/budget"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/respond"
)

const (
	// maxBacklog is how far a client may fall behind its stream before it is disconnected.
	maxBacklog = 8 << 20
	// piece is how much a client must read within the stall time.
	piece = 1 << 20
	// countedByServer is the size up to which net/http sets the Content-Length itself.
	countedByServer = 2 << 10

	eventsType = "text/event-stream"
	eventHead  = "event: message\ndata: "
)

var (
	jsonType  = []string{"application/json"}
	keepalive = []byte(": keepalive\n\n")
	// answers holds room for one small answer, while it is written.
	answers = sync.Pool{New: func() any { return new([]byte) }}
)

// stream is the answer to one HTTP request. It is plain JSON unless something is sent before the response, or the
// response is slow; then it is a stream of events, written by a goroutine that lives only while events wait.
type stream struct {
	w              http.ResponseWriter
	r              *http.Request
	control        *http.ResponseController
	silence, stall time.Duration
	// user is whom unread holds the writes against.
	user   string
	unread *unread
	// owner is any lease of the budget that a backlog counts against.
	owner *budget.Lease

	mu      sync.Mutex
	timer   *time.Timer
	queue   [][]byte
	backlog int
	// queued covers the queue, once that is no longer small.
	queued *budget.Lease
	// streaming is set by the first event, and closed once no more are taken.
	streaming, closed bool
	// writing is closed when the writer ends. It is nil while there is none.
	writing chan struct{}

	// started and broken belong to whoever is writing.
	started, broken bool
}

// watch keeps the answer from being silent for so long that a load balancer would cut it.
func (s *stream) watch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timer = time.AfterFunc(s.silence, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.push(keepalive); !s.closed {
			s.timer.Reset(s.silence)
		}
	})
}

// Send implements session.Stream.
func (s *stream) Send(message mcpwire.Message) bool {
	event := message.Append([]byte(eventHead))
	mcpwire.Flatten(event[len(eventHead):])
	return s.sendEvent(append(event, "\n\n"...))
}

func (s *stream) sendEvent(event []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.push(event)
}

// Gone implements session.Stream.
func (s *stream) Gone() <-chan struct{} { return s.r.Context().Done() }

func (s *stream) push(event []byte) bool {
	if s.closed {
		return false
	}
	if s.backlog > maxBacklog {
		s.closed, s.queue = true, nil
		s.disconnect()
		return false
	}
	if size := s.backlog + len(event); size > budget.Small {
		if s.queued == nil {
			s.queued = s.owner.Another()
		}
		if s.queued.TryReserve(size) != nil {
			return false // The client may be reading well, and loses only this.
		}
	}
	s.queue, s.backlog, s.streaming = append(s.queue, event), s.backlog+len(event), true
	if s.writing == nil {
		s.writing = make(chan struct{})
		go s.drain()
	}
	return true
}

// disconnect fails the write that is waiting, and the read with which the server notices that a client has gone.
func (s *stream) disconnect() {
	past := time.Unix(1, 0)
	_, _ = s.control.SetWriteDeadline(past), s.control.SetReadDeadline(past) // A forwarded request has its own bounds.
}

func (s *stream) drain() {
	for {
		s.mu.Lock()
		events, lease := s.queue, s.queued
		s.queue, s.backlog, s.queued = nil, 0, nil
		if s.broken && !s.closed {
			s.closed = true
			s.disconnect()
		}
		if len(events) == 0 {
			close(s.writing)
			s.writing = nil
			s.mu.Unlock()
			lease.Release()
			return
		}
		s.mu.Unlock()
		s.writeEvents(events...)
		lease.Release()
	}
}

func (s *stream) writeEvents(events ...[]byte) {
	if !s.started {
		s.started = true
		header := s.w.Header()
		header.Set("Content-Type", eventsType)
		header.Set("Cache-Control", "no-store")
		header.Set("X-Accel-Buffering", "no")
		s.w.WriteHeader(http.StatusOK)
	}
	for _, event := range events {
		s.write(event)
	}
	s.flush()
}

// flush waits until the client, or the gateway that forwarded the request, has taken what was written.
func (s *stream) flush() {
	if s.broken {
		return
	}
	_ = s.control.SetWriteDeadline(time.Now().Add(s.stall))
	if s.broken = s.control.Flush() != nil; !s.broken {
		_ = s.control.SetWriteDeadline(time.Time{}) // HTTP/2 would end an idle stream when it passed.
	}
}

// settle takes no more events, waits until those taken are written, and reports whether there were any.
func (s *stream) settle() (streaming bool) {
	s.mu.Lock()
	if s.timer != nil {
		s.timer.Stop()
	}
	dropped, writing, streaming := s.closed, s.writing, s.streaming
	s.closed = true
	s.mu.Unlock()
	if writing != nil {
		<-writing
	}
	s.broken = s.broken || dropped
	return streaming
}

// finish writes the response. The status is lost if the answer has become a stream.
func (s *stream) finish(status int, id jsontext.Value, response respond.Response) {
	if s.settle() {
		head, body, tail := response.Split([]byte(eventHead), id)
		mcpwire.Flatten(head[len(eventHead):])
		mcpwire.Flatten(body)
		s.writeEvents(head, body, tail, []byte("\n\n"))
		return
	}
	buffer := answers.Get().(*[]byte)
	defer answers.Put(buffer)
	head, body, tail := response.Split((*buffer)[:0], id)
	header, size := s.w.Header(), len(head)+len(body)+len(tail)
	if header["Content-Type"] = jsonType; size > countedByServer {
		header["Content-Length"] = []string{strconv.Itoa(size)}
	}
	s.w.WriteHeader(status)
	if size <= budget.Small { // One write of a copy is cheaper than three writes.
		*buffer = append(append(head, body...), tail...)
		s.write(*buffer)
		return
	}
	s.write(head)
	s.write(body)
	s.write(tail)
	s.flush() // The answer is counted only until the handler returns.
}

// finishEmpty ends the answer with no response, as befits a request that was cancelled.
func (s *stream) finishEmpty() {
	s.settle()
	s.writeEvents()
}
