// Package broker is the contract for messages between gateways, and its in-memory form for a single process.
package broker

import "context"

// Broker carries the messages of one tenant, and shows nothing of any other. It is safe for concurrent use.
//
// A message is delivered at most once to each subscription that exists when it is published, and is never stored.
// Messages from one publisher to one subscription keep their order. Any of them may be lost.
type Broker interface {
	// Publish sends a message and does not keep data. It fails at once when the broker is unreachable, rather than send
	// the message late, and when data is longer than MaxMessage. A topic is made of letters, digits, "-" and ".".
	Publish(topic string, data []byte) error
	// Subscribe returns once the subscription is in force; it survives reconnection. Calls of receive are made one at
	// a time, own their data, and should not block.
	Subscribe(ctx context.Context, topic string, receive func(data []byte)) (cancel func(), err error)
	// Check reports why messages cannot be sent now, or nil. It does no I/O.
	Check() error
	// Describe says what the adapter is.
	Describe() Description
	Close() error
}

// Description identifies an adapter in status and health.
type Description struct {
	Adapter string
	// Shared says that the broker reaches other processes, which managed mode requires.
	Shared bool
	// MaxMessage is the size of the longest message, in bytes.
	MaxMessage int
}
