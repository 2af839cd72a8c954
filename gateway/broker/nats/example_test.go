package nats_test

import (
	"fmt"

	"github.com/fentaris/fentaris-go/gateway/broker/nats"
)

// This needs a server. Give the broker to a gateway as Options.Broker, with a shared store.
func ExampleOpen() {
	b, err := nats.Open("tls://a.example:4222,tls://b.example:4222?ca=ca.pem&creds=fentaris.creds", "acme")
	if err != nil {
		fmt.Println(err)
		return
	}
	defer b.Close()
	fmt.Println("the longest message has", b.Describe().MaxMessage, "bytes")
}
