package cluster

import (
	"slices"
	"time"
)

// Partitioned reports whether this gateway has lost the database or the broker while others still have it, so that they
// have taken its sessions and count its devices as offline. An outage of all gateways partitions none.
func (n *Node) Partitioned() bool { return n.partitioned.Load() }

// OnPartitioned calls listener, in a goroutine of its own, when this gateway becomes Partitioned.
func (n *Node) OnPartitioned(listener func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.onPartitioned = append(n.onPartitioned, listener)
}

// GivenUp passes on that another gateway has lost this one. The news cannot come through the broker.
func (n *Node) GivenUp() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.givenUpAt = time.Now()
}

// review runs once a heartbeat, and returns what to announce.
func (n *Node) review() (say byte) {
	fit, brokerErr := n.options.Fit(), n.Check()

	n.mu.Lock()
	// Gateways lose and regain a database a moment apart, so only a lasting difference counts.
	switch {
	case fit:
		n.outdone = 0
	case n.heardFit:
		n.outdone++
	}
	n.heardFit = false
	switch {
	case fit:
		n.saying = sayBeat
	case n.outdone > missedBeats:
		n.saying = sayGoodbye
	default:
		n.saying = sayUnfit
	}
	say = n.saying
	partitioned := say == sayGoodbye || brokerErr != nil && n.givenUpAt.After(n.heardAt)
	brokerChanged := n.brokerDown != (brokerErr != nil)
	n.brokerDown = brokerErr != nil
	listeners := slices.Clone(n.onPartitioned)
	n.mu.Unlock()

	switch {
	case brokerChanged && brokerErr != nil:
		n.options.Logger.Warn("lost the broker", "error", brokerErr)
	case brokerChanged:
		n.options.Logger.Info("reached the broker again")
	}
	if was := n.partitioned.Swap(partitioned); partitioned && !was {
		n.options.Logger.Warn("this gateway alone is cut off, and leaves its sessions and devices to the others")
		for _, listener := range listeners {
			go listener()
		}
	}
	return say
}
