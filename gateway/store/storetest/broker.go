package storetest

import (
	"bytes"
	"crypto/rand"
	"strconv"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/gateway/broker"
)

// patience only matters when a test fails.
const patience = 30 * time.Second

// OpenBroker is OpenStore for a broker.
type OpenBroker func(t *testing.T, tenant string) broker.Broker

// Broker runs the contract of broker.Broker, on a network that loses nothing.
func Broker(t *testing.T, open OpenBroker) {
	for _, test := range []struct {
		name string
		run  func(channels)
	}{
		{"channel delivery", channelDelivery},
		{"result correlation", replies},
		{"nothing is stored", nothingIsStored},
		{"the size limit", sizeLimit},
		{"tenants are apart", brokerTenantsAreApart},
		{"a closed broker refuses", closedBroker},
	} {
		t.Run(test.name, func(t *testing.T) {
			tenant := rand.Text()
			c := channels{T: t, open: open, a: open(t, tenant)}
			if c.b = c.a; c.a.Describe().Shared {
				c.b = open(t, tenant)
			}
			test.run(c)
		})
	}
}

// channels is one tenant's broker as two gateways see it.
type channels struct {
	*testing.T
	open OpenBroker
	a, b broker.Broker
}

func (c channels) listen(on broker.Broker, topic string) (inbox chan []byte, cancel func()) {
	c.Helper()
	inbox = make(chan []byte, 1000)
	cancel, err := on.Subscribe(c.Context(), topic, func(data []byte) { inbox <- data })
	if err != nil {
		c.Fatal(err)
	}
	c.Cleanup(cancel)
	return inbox, cancel
}

func (c channels) send(from broker.Broker, topic, text string) {
	c.Helper()
	data := []byte(text)
	if err := from.Publish(topic, data); err != nil {
		c.Fatal(err)
	}
	clear(data)
}

func (c channels) expect(inbox chan []byte, want string) {
	c.Helper()
	select {
	case got := <-inbox:
		if string(got) != want {
			c.Fatalf("received %.40q, want %.40q", got, want)
		}
	case <-time.After(patience):
		c.Fatalf("never received %.40q", want)
	}
}

func channelDelivery(c channels) {
	own, _ := c.listen(c.a, "topic")
	other, _ := c.listen(c.b, "topic")
	for i := range 500 {
		c.send(c.a, "topic.below", "astray")
		c.send(c.a, "topic", strconv.Itoa(i))
	}
	for i := range 500 {
		c.expect(own, strconv.Itoa(i))
		c.expect(other, strconv.Itoa(i))
	}
}

func replies(c channels) {
	if _, err := c.b.Subscribe(c.Context(), "requests", func(id []byte) { _ = c.b.Publish("results."+string(id), id) }); err != nil {
		c.Fatal(err)
	}
	waiters := make([]chan []byte, 20)
	for i := range waiters {
		waiters[i], _ = c.listen(c.a, "results."+strconv.Itoa(i))
	}
	for i := range waiters {
		c.send(c.a, "requests", strconv.Itoa(i))
	}
	for i, waiter := range waiters {
		c.expect(waiter, strconv.Itoa(i))
	}
}

func nothingIsStored(c channels) {
	witness, _ := c.listen(c.b, "topic")
	cancelled, cancel := c.listen(c.b, "topic")
	cancel()
	c.send(c.a, "topic", "early")
	c.expect(witness, "early")
	late, _ := c.listen(c.b, "topic")
	c.send(c.a, "topic", "late")
	c.expect(late, "late")
	if len(cancelled) > 0 {
		c.Error("a cancelled subscription got a message")
	}
}

func sizeLimit(c channels) {
	inbox, _ := c.listen(c.b, "topic")
	longest := bytes.Repeat([]byte{0xff}, c.a.Describe().MaxMessage)
	if c.a.Publish("topic", append(longest, 0)) == nil {
		c.Error("a message over the limit was accepted")
	}
	c.send(c.a, "topic", string(longest))
	c.expect(inbox, string(longest))
}

// The names are those that a broker could confuse, if it put them into its own addresses as they are.
func brokerTenantsAreApart(c channels) {
	names := []string{"a", "A", "a.b", "a_2eb", "a b", "*", ">"}
	brokers, inboxes := make([]broker.Broker, len(names)), make([]chan []byte, len(names))
	for i, name := range names {
		brokers[i] = c.open(c.T, name)
		inboxes[i], _ = c.listen(brokers[i], "topic")
	}
	for range 2 {
		for i, name := range names {
			c.send(brokers[i], "b.topic", "astray")
			c.send(brokers[i], "topic", name)
			c.expect(inboxes[i], name)
		}
	}
}

func closedBroker(c channels) {
	if err := c.a.Check(); err != nil {
		c.Fatal(err)
	}
	if err := c.a.Close(); err != nil {
		c.Fatal(err)
	}
	if c.a.Publish("topic", nil) == nil || c.a.Check() == nil {
		c.Error("a closed broker takes a message, or passes its check")
	}
}
