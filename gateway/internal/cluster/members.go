package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	membersTopic  = "members"
	idLength      = 16
	missedBeats   = 10
	doubtfulBeats = 2
	joinBeats     = 40
	maxMembers    = 1024
	leaveTimeout  = 5 * time.Second
)

// An announcement is one of these bytes and a gateway's id.
const (
	sayHello   = 'h'
	sayBeat    = 'b'
	sayUnfit   = 'u' // the heartbeat of a gateway that cannot serve
	sayGoodbye = 'g'
	sayLeaving = 'l' // a goodbye from a gateway that still finishes its answers, and then ends its links itself
)

var errLost = errors.New("it has stopped or gone silent")

func (n *Node) join(ctx context.Context) error {
	for topic, receive := range map[string]func([]byte){membersTopic: n.hear, inboxTopic(n.id): n.receive} {
		cancel, err := n.options.Broker.Subscribe(ctx, topic, receive)
		if err != nil {
			return err
		}
		n.cleanup = append(n.cleanup, cancel)
	}
	if err := n.announce(sayHello); err != nil {
		return err
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	n.cleanup = append(n.cleanup, func() {
		close(stop)
		<-stopped
		n.leave()
	})
	go func() {
		defer close(stopped)
		for beats := time.Tick(n.options.Heartbeat); ; {
			select {
			case <-beats:
				_ = n.announce(n.review()) // Check reports a broker that is down.
			case <-stop:
				return
			}
		}
	}()
	for range joinBeats {
		select {
		case <-time.After(n.options.Heartbeat):
		case <-ctx.Done():
			return ctx.Err()
		}
		if n.echoed.Load() {
			return nil
		}
	}
	return errors.New("the broker delivers nothing that this gateway sends: allow its account to publish to the tenant's subjects")
}

// leave has the others send nothing more, and answers what they have sent. Else those calls would be indeterminate.
func (n *Node) leave() {
	n.mu.Lock()
	n.saying = sayLeaving
	n.mu.Unlock()
	if n.announce(sayLeaving) != nil || len(n.Others()) == 0 {
		return
	}
	// The first pause is for what was sent before the news arrived.
	for deadline := time.Now().Add(leaveTimeout); ; {
		if time.Sleep(n.options.Heartbeat / 5); n.serving.Load() == 0 || time.Now().After(deadline) {
			return
		}
	}
}

func (n *Node) announce(what byte) error {
	return n.options.Broker.Publish(membersTopic, append([]byte{what}, n.id...))
}

func (n *Node) hear(message []byte) {
	if len(message) < 1+idLength {
		return
	}
	switch what, id := message[0], string(message[1:1+idLength]); {
	case id == n.id:
		n.echoed.Store(true)
		for _, silent := range n.tick() {
			n.lose(silent, dropItsLinks)
		}
	case what == sayGoodbye:
		n.lose(id, dropItsLinks)
	case what == sayLeaving:
		n.lose(id, keepItsLinks)
	default:
		if answer := n.meet(id, what); what == sayHello {
			_ = n.announce(answer)
		}
	}
}

// meet notes what a gateway said, and returns what this one is saying.
func (n *Node) meet(id string, said byte) byte {
	n.mu.Lock()
	defer n.mu.Unlock()
	_, known := n.members[id]
	if !known && len(n.members) >= maxMembers {
		return n.saying
	}
	n.members[id] = 0
	n.heardFit = n.heardFit || said == sayBeat
	if !known {
		for _, listener := range n.onMet {
			go listener(id)
		}
	}
	return n.saying
}

// tick returns the gateways that have been silent for too long. Time is measured in this gateway's own heartbeats
// coming back, so it stands still while the broker is down or this process is stalled.
func (n *Node) tick() (silent []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if time.Since(n.heardAt) < n.options.Heartbeat/2 {
		return nil // an answer to a hello, or a backlog
	}
	n.heardAt = time.Now()
	for id := range n.members {
		if n.members[id]++; n.members[id] > missedBeats {
			silent = append(silent, id)
		}
	}
	return silent
}

// awaitVerdict waits while a gateway is silent but not yet lost. A call that is held back then fails cleanly, where
// one that was sent would be indeterminate.
func (n *Node) awaitVerdict(ctx context.Context, id string) {
	for ctx.Err() == nil {
		n.mu.Lock()
		doubtful := n.members[id] > doubtfulBeats && !n.closed
		n.mu.Unlock()
		if !doubtful || n.Check() != nil {
			return
		}
		time.Sleep(n.options.Heartbeat / 10)
	}
}

const dropItsLinks, keepItsLinks = true, false

func (n *Node) lose(id string, dropLinks bool) {
	n.mu.Lock()
	_, known := n.members[id]
	delete(n.members, id)
	listeners := slices.Clone(n.onLost)
	n.mu.Unlock()
	if !known {
		return
	}
	n.options.Logger.Info("a gateway has gone", "gateway", id)
	if dropLinks {
		n.dropLinksTo(id)
	}
	for _, listener := range listeners {
		go listener(id)
	}
}

// Check reports why this gateway cannot reach the others, or nil.
func (n *Node) Check() error {
	if err := n.options.Broker.Check(); err != nil || !n.options.Broker.Describe().Shared {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if time.Since(n.heardAt) > missedBeats*n.options.Heartbeat {
		return fmt.Errorf("the broker is connected but has not delivered the last %d heartbeats; check its permissions and load", missedBeats)
	}
	return nil
}
