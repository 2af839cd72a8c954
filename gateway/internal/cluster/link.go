package cluster

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
)

// A message between two gateways is a kind, the sender's id, the link's id, a sequence number and a frame.
const (
	linkHeader = 1 + idLength + len(linkID{}) + 8

	kindOpen  = 'o' // the first frame from the gateway that made the link
	kindFrame = 'f'
	kindReset = 'r'

	maxStreams = 1 << 16
)

var (
	errGap   = errors.New("the broker lost a message")
	errReset = errors.New("the other gateway ended the link")
)

func inboxTopic(id string) string { return "gateway." + id }

type linkID [12]byte

// link makes a reliable connection of the broker's lossy messages: it numbers them, and fails at the first gap.
// Nothing is sent again, so nothing can run twice.
type link struct {
	node   *Node
	id     linkID
	peer   string
	topic  string
	dialer bool
	mux    *edgeproto.Mux
	ctx    context.Context
	fail   context.CancelCauseFunc

	inbox    chan []byte
	received uint64
	reader   bytes.Reader
	sent     uint64
	buffer   []byte
}

// newLink is called with the lock held.
func (n *Node) newLink(id linkID, peer string, dialer bool) *link {
	l := &link{node: n, id: id, peer: peer, topic: inboxTopic(peer), dialer: dialer, inbox: make(chan []byte, 64)}
	l.ctx, l.fail = context.WithCancelCause(context.Background())
	// The pings reveal a loss that no later frame would.
	l.mux = edgeproto.NewMux(l, edgeproto.MuxOptions{
		Accept: n.accept, MaxStreams: maxStreams,
		Keepalive: 2 * n.options.Heartbeat, Silence: 2 * missedBeats * n.options.Heartbeat,
	})
	n.links[id] = l
	return l
}

func (n *Node) dial(peer string) (*link, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return nil, edgeproto.ErrClosed
	}
	if _, known := n.members[peer]; !known {
		return nil, errLost
	}
	if l := n.dialed[peer]; l != nil && l.ctx.Err() == nil && l.mux.Err() == nil {
		return l, nil
	}
	var id linkID
	_, _ = rand.Read(id[:])
	n.dialed[peer] = n.newLink(id, peer, true)
	return n.dialed[peer], nil
}

func (n *Node) dropLinksTo(peer string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, l := range n.links {
		if l.peer == peer {
			l.fail(errLost)
		}
	}
}

func (n *Node) header(out []byte, kind byte, id linkID, sequence uint64) []byte {
	return binary.BigEndian.AppendUint64(append(append(append(out, kind), n.id...), id[:]...), sequence)
}

// receive takes one message from this gateway's inbox.
func (n *Node) receive(message []byte) {
	if len(message) < linkHeader {
		return
	}
	kind, peer, id := message[0], message[1:1+idLength], linkID(message[1+idLength:])
	sequence := binary.BigEndian.Uint64(message[linkHeader-8:])

	n.mu.Lock()
	l := n.links[id]
	if l == nil && kind == kindOpen && !n.closed {
		l = n.newLink(id, string(peer), false)
	}
	n.mu.Unlock()

	switch {
	case l == nil:
		if kind != kindReset {
			_ = n.options.Broker.Publish(inboxTopic(string(peer)), n.header(nil, kindReset, id, 0))
		}
	case kind == kindReset:
		// It waits its turn. Failing the link now would fail a write, and with it the mux, before the last frames are read.
		l.deliver(nil)
	case sequence != l.received:
		l.fail(errGap)
	default:
		l.received++
		l.deliver(message[linkHeader:])
	}
}

// deliver queues a frame, or nil for the end of the link. The mux's reader never waits, so neither does this for long.
func (l *link) deliver(frame []byte) {
	select {
	case l.inbox <- frame:
	case <-l.ctx.Done():
	}
}

// NextFrame implements edgeproto.Conn. What arrived in order before a failure is still delivered.
func (l *link) NextFrame() (io.Reader, error) {
	var frame []byte
	select {
	case frame = <-l.inbox:
	case <-l.ctx.Done():
		select {
		case frame = <-l.inbox:
		default:
			return nil, context.Cause(l.ctx)
		}
	}
	if frame == nil {
		return nil, errReset
	}
	l.reader.Reset(frame)
	return &l.reader, nil
}

// WriteFrame implements edgeproto.Conn.
func (l *link) WriteFrame(frame []byte) error {
	if l.ctx.Err() != nil {
		return context.Cause(l.ctx)
	}
	kind := byte(kindFrame)
	if l.dialer && l.sent == 0 {
		kind = kindOpen
	}
	l.buffer = append(l.node.header(l.buffer[:0], kind, l.id, l.sent), frame...)
	l.sent++
	if err := l.node.options.Broker.Publish(l.topic, l.buffer); err != nil {
		return fmt.Errorf("the broker is unavailable: %w", err)
	}
	return nil
}

// Close implements edgeproto.Conn.
func (l *link) Close() error {
	l.fail(edgeproto.ErrClosed)
	n := l.node
	n.mu.Lock()
	delete(n.links, l.id)
	if n.dialed[l.peer] == l {
		delete(n.dialed, l.peer)
	}
	n.mu.Unlock()
	return n.options.Broker.Publish(l.topic, n.header(nil, kindReset, l.id, 0))
}
