package broker_test

import (
	"context"
	"fmt"

	"github.com/fentaris/fentaris-go/gateway/broker"
)

// A message reaches only the subscriptions that exist when it is published.
func ExampleBroker() {
	b := broker.NewMemory()
	defer b.Close()

	_ = b.Publish("changes", []byte("too early"))
	received := make(chan string, 1)
	cancel, err := b.Subscribe(context.Background(), "changes", func(data []byte) { received <- string(data) })
	if err != nil {
		fmt.Println(err)
		return
	}
	defer cancel()
	_ = b.Publish("changes", []byte("in time"))
	fmt.Println(<-received)
	// Output: in time
}
