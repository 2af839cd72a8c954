package edgeproto

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
)

// Conn carries frames in order and whole, or fails. One goroutine reads and one writes at a time. Close may be called
// at any time and more than once, and makes a blocked read or write return.
type Conn interface {
	// NextFrame waits for a frame. The reader is good until the next call.
	NextFrame() (io.Reader, error)
	// WriteFrame sends a frame of at most MaxFrame bytes, and does not keep it.
	WriteFrame(frame []byte) error
	Close() error
}

const (
	// MaxFrame bounds a frame. A longer message travels in chunks, between which other streams get their turn.
	MaxFrame  = maxChunk + maxHeader
	maxChunk  = 64 << 10
	maxHeader = 2 + 2*binary.MaxVarintLen64

	// MaxMessage bounds a message on a stream: the largest MCP message, and room for its envelope.
	MaxMessage = 33 << 20
)

// ErrProtocol is in the chain of every error that is caused by a peer that breaks the protocol.
var ErrProtocol = errors.New("the peer broke the protocol")

func violation(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrProtocol, fmt.Sprintf(format, args...))
}

type frameKind byte

const (
	frameData frameKind = 1 + iota
	frameCredit
	frameClose
	framePing
)

type frameFlags byte

const (
	// flagOpener marks a frame from the side that opened the stream. Each side numbers its own streams.
	flagOpener frameFlags = 1 << iota
	// flagOpen marks the first frame of a stream.
	flagOpen
	// flagStart marks the first chunk of a message.
	flagStart
	// flagFinish marks the last chunk of the last message: the stream ends with it.
	flagFinish
)

// frame is a kind, flags, a stream number, a size and a payload.
type frame struct {
	kind   frameKind
	flags  frameFlags
	stream uint64
	// size is the length of the message that starts here, or the credit that is granted.
	size    int
	payload []byte
}

func (f frame) has(flag frameFlags) bool { return f.flags&flag != 0 }

func (f frame) appendTo(out []byte) []byte {
	out = append(out, byte(f.kind), byte(f.flags))
	out = binary.AppendUvarint(out, f.stream)
	out = binary.AppendUvarint(out, uint64(f.size))
	return append(out, f.payload...)
}

// parseFrame returns a frame whose payload is a slice of data.
func parseFrame(data []byte) (frame, error) {
	if len(data) < 2 {
		return frame{}, violation("a frame is cut short")
	}
	f := frame{kind: frameKind(data[0]), flags: frameFlags(data[1])}
	stream, rest, ok := cutUvarint(data[2:])
	size, payload, sized := cutUvarint(rest)
	switch {
	case !ok || !sized:
		return frame{}, violation("a frame's header is malformed")
	case size > MaxMessage:
		return frame{}, violation("a message is over the limit of %d MiB", MaxMessage>>20)
	case len(payload) > maxChunk:
		return frame{}, violation("a frame is over the limit of %d KiB", maxChunk>>10)
	}
	f.stream, f.size, f.payload = stream, int(size), payload
	return f, nil
}

func cutUvarint(data []byte) (value uint64, rest []byte, ok bool) {
	value, n := binary.Uvarint(data)
	if n <= 0 {
		return 0, nil, false
	}
	return value, data[n:], true
}

// frameBuffers are held only while a frame passes, so an idle link has none. They grow with their frames, so a
// thousand links that speak at once do not take the largest size each.
var frameBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func borrowBuffer() *bytes.Buffer {
	buffer := frameBuffers.Get().(*bytes.Buffer)
	buffer.Reset()
	return buffer
}

// readFrame waits for a frame and hands it to use, which must not keep it.
func readFrame(conn Conn, use func([]byte) error) error {
	reader, err := conn.NextFrame()
	if err != nil {
		return err
	}
	buffer := borrowBuffer()
	defer frameBuffers.Put(buffer)
	if _, err := buffer.ReadFrom(io.LimitReader(reader, MaxFrame+1)); err != nil {
		return err
	}
	if buffer.Len() > MaxFrame {
		return violation("a frame is over the limit of %d KiB", maxChunk>>10)
	}
	return use(buffer.Bytes())
}
