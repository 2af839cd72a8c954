package edgeproto

import (
	"bytes"
	"sync/atomic"

	"github.com/go-json-experiment/json"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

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
	if last := m.recall(); last != nil && last.header == h {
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
