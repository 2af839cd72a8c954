package broker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
)

const (
	memoryMaxMessage = 1 << 20
	// memoryBacklog is how many messages a subscription may fall behind before it loses some.
	memoryBacklog = 4096
)

var errClosed = errors.New("the broker is closed")

type memory struct {
	mu sync.RWMutex
	// subscriptions maps each inbox to its topic. It is nil once the broker is closed.
	subscriptions map[chan []byte]string
}

// NewMemory returns a broker that reaches only its own subscribers.
func NewMemory() Broker { return &memory{subscriptions: map[chan []byte]string{}} }

func (m *memory) Publish(topic string, data []byte) error {
	if len(data) > memoryMaxMessage {
		return fmt.Errorf("a message has %d bytes; the broker's limit is %d", len(data), memoryMaxMessage)
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	if m.subscriptions == nil {
		return errClosed
	}
	for inbox, wanted := range m.subscriptions {
		if wanted == topic {
			select {
			case inbox <- bytes.Clone(data):
			default:
			}
		}
	}
	return nil
}

func (m *memory) Subscribe(_ context.Context, topic string, receive func([]byte)) (func(), error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.subscriptions == nil {
		return nil, errClosed
	}
	inbox := make(chan []byte, memoryBacklog)
	m.subscriptions[inbox] = topic
	go func() {
		for data := range inbox {
			receive(data)
		}
	}()
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if _, open := m.subscriptions[inbox]; open {
			delete(m.subscriptions, inbox)
			close(inbox)
		}
	}, nil
}

func (m *memory) Check() error {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if m.subscriptions == nil {
		return errClosed
	}
	return nil
}

func (m *memory) Describe() Description {
	return Description{Adapter: "memory", MaxMessage: memoryMaxMessage}
}

func (m *memory) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for inbox := range m.subscriptions {
		close(inbox)
	}
	m.subscriptions = nil
	return nil
}
