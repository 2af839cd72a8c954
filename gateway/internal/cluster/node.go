// Package cluster lets the gateways of a tenant find and reach each other through the broker. In local mode a gateway
// is a cluster of one, and does nothing in the background.
package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/gateway/broker"
)

// ErrUnreachable means that nothing was sent to the other gateway.
var ErrUnreachable = errors.New("the other gateway cannot be reached")

// Options configure a Node.
type Options struct {
	Broker broker.Broker
	Logger *slog.Logger
	// Heartbeat is how often a gateway announces itself: 250 ms by default. It is lost after missing ten.
	Heartbeat time.Duration
	// Fit, which may be nil, reports whether this gateway can serve. One that cannot gives way to those that can.
	Fit func() bool
}

// Node is this gateway's place among the others.
type Node struct {
	id          string
	options     Options
	forwarded   atomic.Pointer[http.Handler]
	answerers   sync.Map // by service, for asking this gateway itself
	partitioned atomic.Bool
	echoed      atomic.Bool  // the broker has delivered one of this gateway's own announcements
	serving     atomic.Int64 // the streams of other gateways that are being served
	// draining ends when this gateway begins to stop, and forwarding when it can wait for no more answers.
	draining, forwarding  context.Context
	drain, stopForwarding context.CancelFunc

	mu       sync.Mutex
	closed   bool
	services map[string]func(*edgeproto.Stream)
	onLost   []func(id string)
	onMet    []func(id string)
	// members maps each other gateway to the number of this one's heartbeats that have come back since it was heard.
	members map[string]int
	heardAt time.Time // when one of this gateway's own heartbeats last came back
	links   map[linkID]*link
	dialed  map[string]*link

	saying        byte // what this gateway announces
	heardFit      bool // a gateway that can serve was heard since the last heartbeat
	outdone       int  // the heartbeats in which that was so, since this one last could
	givenUpAt     time.Time
	brokerDown    bool
	onPartitioned []func()

	cleanup []func()
}

// Alone returns a node with no peers.
func Alone() *Node { return newNode(Options{Broker: broker.NewMemory()}) }

func newNode(options Options) *Node {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.Heartbeat = cmp.Or(options.Heartbeat, 250*time.Millisecond)
	if options.Fit == nil {
		options.Fit = func() bool { return true }
	}
	n := &Node{
		id: rand.Text()[:idLength], options: options, saying: sayBeat, heardAt: time.Now(),
		members: map[string]int{}, links: map[linkID]*link{}, dialed: map[string]*link{},
	}
	n.draining, n.drain = context.WithCancel(context.Background())
	n.forwarding, n.stopForwarding = context.WithCancel(context.Background())
	n.services = map[string]func(*edgeproto.Stream){httpService: n.serveHTTP}
	return n
}

// Start joins the gateways on the broker, and returns once those that are running have had time to answer.
func Start(ctx context.Context, options Options) (*Node, error) {
	if options.Broker == nil {
		return Alone(), nil
	}
	n := newNode(options)
	if !options.Broker.Describe().Shared {
		return n, nil
	}
	if size := options.Broker.Describe().MaxMessage; size < linkHeader+edgeproto.MaxFrame {
		return nil, fmt.Errorf("the broker takes messages of %d bytes; raise its limit (max_payload) to 128 KiB or more", size)
	}
	if err := n.join(ctx); err != nil {
		n.Close()
		return nil, fmt.Errorf("join the other gateways: %w", err)
	}
	return n, nil
}

// Close tells the others that this gateway is going, gives the answers on their way a few seconds, and ends every
// stream. It leaves the broker open.
func (n *Node) Close() {
	n.mu.Lock()
	cleanup := n.cleanup
	n.cleanup = nil
	n.mu.Unlock()
	for _, step := range slices.Backward(cleanup) {
		step()
	}
	n.mu.Lock()
	n.closed = true
	links := slices.Collect(maps.Values(n.links))
	n.mu.Unlock()
	for _, l := range links {
		_ = l.mux.Close() // It tells the other end before it returns, so before the broker is closed.
	}
}

// ID names this run of this gateway. A restart gives a new one.
func (n *Node) ID() string { return n.id }

// Alive reports whether a gateway is running, as far as this one can tell. While the broker is out of reach, no
// gateway is given up.
func (n *Node) Alive(id string) bool {
	if id == n.id {
		return true
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	_, known := n.members[id]
	return known
}

// Others lists the other running gateways.
func (n *Node) Others() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Keys(n.members))
}

// OnLost calls listener, in a goroutine of its own, when a gateway stops being Alive. One that was only cut off may
// come back under the same id.
func (n *Node) OnLost(listener func(id string)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.onLost = append(n.onLost, listener)
}

// OnMet calls listener, in a goroutine of its own, when a gateway becomes Alive, for the first time or again.
func (n *Node) OnMet(listener func(id string)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.onMet = append(n.onMet, listener)
}

// Handle serves the streams that other gateways open to a service. A stream is closed when serve returns.
func (n *Node) Handle(service string, serve func(*edgeproto.Stream)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.services[service] = serve
}

// Open returns a stream to a service of another gateway, or ErrUnreachable. The stream fails if that gateway is lost,
// or if the broker drops any part of the traffic between the two.
func (n *Node) Open(ctx context.Context, gatewayID, service string) (*edgeproto.Stream, error) {
	var stream *edgeproto.Stream
	n.awaitVerdict(ctx, gatewayID)
	l, err := n.dial(gatewayID)
	if err == nil {
		stream, err = l.mux.Open()
	}
	if err == nil {
		if err = stream.Send(ctx, []byte(service)); err != nil {
			stream.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return stream, nil
}

func (n *Node) accept(stream *edgeproto.Stream) {
	n.serving.Add(1)
	defer n.serving.Add(-1)
	service, err := stream.Recv(context.Background())
	if err != nil {
		return
	}
	n.mu.Lock()
	serve := n.services[string(service)]
	n.mu.Unlock()
	if serve != nil {
		serve(stream)
	}
}
