package upstream

import (
	"context"
	"io"

	"github.com/fentaris/fentaris-go/engine/budget"
)

// meter counts a server's messages against a user's budget as they are read, one after another. While there is no room,
// nothing is read, and so the server waits. The zero meter counts nothing.
type meter struct {
	ctx context.Context
	// owner returns any lease of the user whom the messages are for, or nil.
	owner func() *budget.Lease
	// lease covers the message that is being read.
	lease *budget.Lease
}

// admit waits for room for as much of the message as has arrived.
func (m *meter) admit(size int) error {
	if m.owner == nil || size <= budget.Small {
		return nil
	}
	if m.lease == nil {
		m.lease = m.owner().Another()
	}
	return m.lease.Extend(m.ctx, size)
}

// release ends the message. What a call has adopted stays counted.
func (m *meter) release() {
	m.lease.Release()
	m.lease = nil
}

// meteredReader reads a body that is one message.
type meteredReader struct {
	source  io.Reader
	meter   meter
	size    int
	refusal error
}

func (r *meteredReader) Read(into []byte) (int, error) {
	n, err := r.source.Read(into)
	r.size += n
	if r.refusal = r.meter.admit(r.size); r.refusal != nil {
		return n, r.refusal
	}
	return n, err
}

// meterFor returns the meter of a call's own stream, or else of what the server says outside any call. Whom a shared
// server's message is for is not known until it has been read.
func (c *conn) meterFor(ctx context.Context, stream *call) meter {
	switch {
	case stream != nil && stream.Answer != nil:
		return meter{ctx: ctx, owner: func() *budget.Lease { return stream.Answer }}
	case c.config.Shared:
		return meter{}
	}
	return meter{ctx: ctx, owner: c.owner.Load}
}

// deliver ends a call with its answer, which counts against the caller's budget until the caller has passed it on.
func (c *conn) deliver(id int64, reply Reply, l line) {
	pending := c.take(id)
	if pending == nil {
		return
	}
	pending.Answer.Adopt(l.lease)
	// Waiting holds up all that the server says next, so it ends as soon as a second user calls.
	if err := pending.Answer.Reserve(c.solo, len(l.text)); err != nil {
		pending.done <- outcome{err: c.unusable(reasonBusy, err)}
		return
	}
	pending.done <- outcome{reply: reply}
}
