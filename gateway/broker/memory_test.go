package broker_test

import (
	"testing"

	"github.com/fentaris/fentaris-go/gateway/broker"
	"github.com/fentaris/fentaris-go/gateway/store/storetest"
)

func TestTheMemoryBrokerKeepsTheContract(t *testing.T) {
	storetest.Broker(t, func(t *testing.T, _ string) broker.Broker {
		b := broker.NewMemory()
		t.Cleanup(func() { _ = b.Close() })
		return b
	})
}
