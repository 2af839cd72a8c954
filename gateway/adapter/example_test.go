package adapter_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/fentaris/fentaris-go/gateway/adapter"
)

// ownFirst prefers the caller's own device to the gateway's choice.
type ownFirst struct{}

func (ownFirst) ResolveDevice(_ context.Context, query adapter.DeviceQuery) (string, error) {
	for _, device := range query.Eligible {
		if device.Ready && device.Owner == query.User {
			return device.ID, nil
		}
	}
	if query.Proposed == "" {
		return "", errors.New("no device is ready: start yours")
	}
	return query.Proposed, nil
}

func ExampleDeviceResolver() {
	var resolver adapter.DeviceResolver = ownFirst{} // Set it as gateway.Options.DeviceResolver.

	fmt.Println(resolver.ResolveDevice(context.Background(), adapter.DeviceQuery{
		User: "alice", Proposed: "builder",
		Eligible: []adapter.Candidate{{ID: "builder", Ready: true}, {ID: "laptop", Owner: "alice", Ready: true}},
	}))
	// Output: laptop <nil>
}
