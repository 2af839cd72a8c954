package edgeproto

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/budget"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// Route names a workload: one deployment on one device, for one session.
type Route struct {
	DeviceID   string `json:"device_id"`
	Generation int64  `json:"generation"`
	MCP        string `json:"mcp"`
	// Digest is the recipe's.
	Digest string `json:"digest"`
	// Session is opaque. It must not be anything that would let its reader act as the session.
	Session string `json:"session"`
	Subject string `json:"subject"`
	Target  string `json:"target"`
}

// Correlation ties a call to a trace, and to the Edge Control call that it is a child of. Version 2 carries it.
type Correlation struct {
	TraceParent string `json:"traceparent,omitzero"`
	ID          string `json:"correlation_id,omitzero"`
}

type correlationKey struct{}

// WithCorrelation returns a context whose calls carry c to the device.
func WithCorrelation(ctx context.Context, c Correlation) context.Context {
	return context.WithValue(ctx, correlationKey{}, c)
}

// CorrelationOf returns what WithCorrelation put in ctx, on either side.
func CorrelationOf(ctx context.Context) Correlation {
	c, _ := ctx.Value(correlationKey{}).(Correlation)
	return c
}

type envelopeKind byte

const (
	// kindAttach opens a workload's stream, and kindAttached answers it with the workload's number.
	kindAttach envelopeKind = 1 + iota
	kindAttached
	// kindCall opens a call's stream, with the workload's number.
	kindCall
	kindNotify
	// kindAsk is a server's request to the client, with a number of its own. kindWithdraw cancels it.
	kindAsk
	kindWithdraw
	// These three end a call, or answer the ask that has their number.
	kindResult
	kindError
	kindFault
	// kindDetach asks the device to stop a workload, and to end its stream once it has.
	kindDetach
	// kindAlive says that a call's time is not running, as while its server starts.
	kindAlive
)

// envelope is one message on a workload's or a call's stream. The body is MCP's own JSON, passed on as it is.
type envelope struct {
	kind   envelopeKind
	number uint64
	header header
	body   jsontext.Value
	// outline is that of a body that was received.
	outline mcpwire.Outline
	// memo, if set, may know the header's encoding.
	memo *headerMemo
	// lease covers a large envelope that was received, or that waits to be sent.
	lease *budget.Lease
}

// header is what an envelope says besides its body. What it points to is never changed.
type header struct {
	Envelope int              `json:"envelope,omitzero"`
	Route    *Route           `json:"route,omitzero"`
	Method   string           `json:"method,omitzero"`
	Client   *upstream.Client `json:"client,omitzero"`
	// Deadline counts from the arrival of the call.
	Deadline    Millis       `json:"deadline_ms,omitzero"`
	Correlation Correlation  `json:"correlation,omitzero"`
	Fault       *fault.Error `json:"fault,omitzero"`
	// Incarnation is the one that a call is held to, or that gave a list. An older agent ignores it, and names none.
	Incarnation upstream.Incarnation `json:"incarnation,omitzero"`
}

// equals compares clients by what they say, since each stateless request has its own.
func (h header) equals(other header) bool {
	sameClient := h.Client == other.Client || reflect.DeepEqual(h.Client, other.Client)
	h.Client = other.Client
	return sameClient && h == other
}

// headerMemo remembers the last header with its JSON, because a client's calls nearly all have the same one. A nil
// memo remembers nothing.
type headerMemo struct{ last atomic.Pointer[encodedHeader] }

type encodedHeader struct {
	header
	encoded []byte
}

func (m *headerMemo) recall() *encodedHeader {
	if m == nil {
		return nil
	}
	return m.last.Load()
}

func (m *headerMemo) remember(known *encodedHeader) {
	if m != nil {
		m.last.Store(known)
	}
}

func (m *headerMemo) encode(h header) (encoded []byte, err error) {
	if h == (header{}) {
		return nil, nil
	}
	if last := m.recall(); last != nil && last.equals(h) {
		return last.encoded, nil
	}
	known := &encodedHeader{header: h}
	if known.encoded, err = json.Marshal(&known.header, lenientText); err == nil {
		m.remember(known)
	}
	return known.encoded, err
}

func (m *headerMemo) decode(encoded []byte) (_ header, ok bool) {
	if len(encoded) == 0 {
		return header{}, true
	}
	if last := m.recall(); last != nil && bytes.Equal(last.encoded, encoded) {
		return last.header, true
	}
	known := &encodedHeader{encoded: bytes.Clone(encoded)} // A slice would keep the whole message alive.
	if json.Unmarshal(encoded, &known.header, lenientText) != nil {
		return header{}, false
	}
	m.remember(known)
	return known.header, true
}

var lenientText = jsontext.AllowInvalidUTF8(true)

// encode returns the parts of the message, so that the body is not copied.
func (e envelope) encode() ([][]byte, error) {
	encoded, err := e.memo.encode(e.header)
	if err != nil {
		return nil, notSent(err)
	}
	prefix := binary.AppendUvarint(append(make([]byte, 0, 16), byte(e.kind)), e.number)
	return [][]byte{binary.AppendUvarint(prefix, uint64(len(encoded))), encoded, e.body}, nil
}

func (e envelope) send(ctx context.Context, s *Stream) error {
	parts, err := e.encode()
	if err != nil {
		return err
	}
	return s.Send(ctx, parts...)
}

func (e envelope) finish(s *Stream) {
	if parts, err := e.encode(); err == nil {
		_ = s.Finish(context.Background(), parts...) // If the stream has ended, no one waits for this.
	}
}

// noRoom is why a message was not let in.
type noRoom struct{ error }

// receiveEnvelope reads the next message. A large one is counted against the owner of the lease that of returns, which
// is told the envelope's number. The caller releases the envelope's lease.
func receiveEnvelope(ctx context.Context, s *Stream, memo *headerMemo, of func(number uint64) *budget.Lease) (e envelope, err error) {
	var lease *budget.Lease
	data, err := s.recv(ctx, func(start []byte, size int) error {
		if size <= budget.Small {
			return nil
		}
		number, _, _ := cutUvarint(start[min(1, len(start)):])
		lease = of(number).Another()
		if err := lease.Reserve(ctx, size); err != nil {
			return cmp.Or(ctx.Err(), error(noRoom{err}))
		}
		return nil
	})
	if err == nil {
		e, err = parseEnvelope(data, memo)
	}
	if err != nil {
		lease.Release()
		return envelope{}, err
	}
	e.lease = lease
	return e, nil
}

// parseEnvelope checks the body too: the receiver splices it into a message of its own.
func parseEnvelope(data []byte, memo *headerMemo) (envelope, error) {
	if len(data) == 0 {
		return envelope{}, violation("a message is empty")
	}
	number, rest, ok := cutUvarint(data[1:])
	length, rest, sized := cutUvarint(rest)
	if !ok || !sized || length > uint64(len(rest)) {
		return envelope{}, violation("an envelope is cut short")
	}
	e := envelope{kind: envelopeKind(data[0]), number: number}
	if e.header, ok = memo.decode(rest[:length]); !ok {
		return envelope{}, violation("an envelope's header is malformed")
	}
	if body := jsontext.Value(rest[length:]); len(body) > 0 {
		outline, err := mcpwire.Scan(body)
		if err != nil || (e.kind != kindResult && body.Kind() != '{') {
			return envelope{}, violation("an envelope's body is not what MCP allows")
		}
		e.body, e.outline = body, outline
	}
	return e, nil
}

// answer returns the envelope for the outcome of a call or an ask.
func answer(number uint64, reply upstream.Reply, err error) envelope {
	switch {
	case err != nil:
		return envelope{kind: kindFault, number: number, header: header{Fault: fault.From(err, fault.Workload)}}
	case reply.Error != nil:
		return envelope{kind: kindError, number: number, body: reply.Error.Append(nil)}
	}
	return envelope{kind: kindResult, number: number, header: header{Incarnation: reply.Incarnation}, body: reply.Result}
}

func (e envelope) isAnswer() bool { return e.kind >= kindResult && e.kind <= kindFault }

// deviceCodes are the codes that a device may give. It has no say in policy or placement.
var deviceCodes = []fault.Code{
	fault.SetupRequired, fault.Unavailable, fault.Capacity, fault.InputInvalid, fault.Protocol, fault.Workload, fault.Grant,
	fault.UnresolvedRuntimeInput, fault.AccountRequired,
}

// outcome is the reverse of answer.
func (e envelope) outcome() (upstream.Reply, error) {
	switch reported := e.header.Fault; {
	case e.kind == kindResult:
		return upstream.Reply{Result: e.body, Outline: e.outline, Incarnation: e.header.Incarnation}, nil
	case e.kind == kindError && mcpwire.ParseError(e.body) != nil:
		return upstream.Reply{Error: mcpwire.ParseError(e.body)}, nil
	case e.kind == kindFault && reported != nil:
		bounded := &fault.Error{Code: fault.Workload, Message: Detail(reported.Message, 4*MaxDetail), Details: fault.Details{
			Indeterminate: reported.Details.Indeterminate, RetryAfterMs: max(reported.Details.RetryAfterMs, 0),
			Reason: Detail(reported.Details.Reason, maxName), Field: Detail(reported.Details.Field, maxName),
		}}
		if slices.Contains(deviceCodes, reported.Code) {
			bounded.Code = reported.Code
		}
		return upstream.Reply{}, bounded
	}
	return upstream.Reply{}, violation("an answer is malformed")
}
