//go:build unix

package e2e

import (
	"io"
	"net"
	"strings"
	"sync"
	"testing"
)

// cable is one gateway's own route to a server, which a test can cut and mend.
type cable struct {
	address string
	mu      sync.Mutex
	cut     bool
	open    []net.Conn
}

func layCable(t *testing.T, to *server) *cable {
	t.Helper()
	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	c := &cable{address: listener.Addr().String()}
	t.Cleanup(func() {
		listener.Close()
		c.setCut(true)
	})
	pipe := func(from, to net.Conn) {
		_, _ = io.Copy(to, from)
		to.Close()
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			c.mu.Lock()
			if c.cut {
				near.Close()
			} else if far, err := (&net.Dialer{}).DialContext(t.Context(), "tcp", to.address); err != nil {
				near.Close()
			} else {
				c.open = append(c.open, near)
				go pipe(near, far)
				go pipe(far, near)
			}
			c.mu.Unlock()
		}
	}()
	return c
}

func (c *cable) setCut(cut bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.open {
		conn.Close()
	}
	c.cut, c.open = cut, nil
}

// partitioningAGateway cuts one gateway off from a server that the other still reaches.
func (b backend) partitioningAGateway(from *server) func(*testing.T) {
	return func(t *testing.T) {
		m, line := b.startManaged(t, b.newDatabase(t), ledgerConfig(""), 2), layCable(t, from)
		staying, partitioned := m.gateways[0], m.gateways[1]
		partitioned.stop()
		for i, flag := range partitioned.flags {
			partitioned.flags[i] = strings.Replace(flag, from.address, line.address, 1)
		}
		partitioned.start()
		var book ledger
		var clients []*client
		m.through(partitioned, func() {
			_, book = m.startLedgerDevice("first")
			for _, era := range []string{legacyEra, statelessEra} {
				c := m.connect(m.key("alice"), dial{era: era})
				c.call("ledger__run", withID("pin"))
				clients = append(clients, c)
			}
		})

		m.only.Store(staying) // as a load balancer does once the other is not ready
		line.setCut(true)
		eventually(t, "it is not ready", func() bool { return !partitioned.ready() })
		for _, c := range clients {
			if got := recovers(t, c, "without-it"); got != string(book) {
				t.Errorf("a session moved from %s to %s", book, got)
			}
		}

		line.setCut(false)
		eventually(t, "it is ready again", partitioned.ready)
		m.only.Store(partitioned)
		for _, c := range clients {
			recovers(t, c, "through-it")
		}
		partitioned.stop() // while it has its cable, to write its last audit entries
	}
}
