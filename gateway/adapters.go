package gateway

import (
	"errors"
	"fmt"

	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// checkAdapters refuses a store and a broker that do not fit together.
func (o Options) checkAdapters() error {
	sharedStore := o.Store != nil && o.Store.Describe().Shared
	sharedBroker := o.Broker != nil && o.Broker.Describe().Shared
	switch {
	case sharedStore && !sharedBroker:
		return errors.New("gateways that share a store need a shared broker to reach each other's devices and sessions: set Options.Broker")
	case sharedBroker && !sharedStore:
		return errors.New("gateways that share a broker need a shared store: set Options.Store")
	case sharedStore && o.Watch:
		return errors.New("gateways that share a store cannot watch a folder, or one with an older folder would undo the others' catalog")
	}
	return nil
}

// checkStore leaves out the driver's error, which names hosts and accounts. The log has it.
func (g *Gateway) checkStore() telemetry.Check {
	adapter := g.parts.DB.Store().Describe().Adapter
	check := telemetry.Check{Name: "store", Status: telemetry.Healthy, Detail: adapter}
	switch {
	case errors.Is(g.parts.DB.Fresh(), records.ErrUnreadable):
		check.Status, check.Detail = telemetry.Unhealthy, adapter+" holds a record that this gateway cannot read, so calls are refused: the log names it"
	case g.parts.DB.Fresh() != nil:
		check.Status, check.Detail = telemetry.Unhealthy, adapter+" is out of reach, so calls are refused"
	case g.parts.DB.Failing():
		check.Status, check.Detail = telemetry.Degraded, adapter+" does not answer; calls are served from memory for a few seconds more"
	}
	return check
}

// checkBroker is never unhealthy: a gateway without a broker still serves its own sessions and devices.
func (g *Gateway) checkBroker() telemetry.Check {
	check := telemetry.Check{Name: "broker", Status: telemetry.Healthy, Detail: "none is needed"}
	if !g.parts.DB.Shared() {
		return check
	}
	adapter := g.options.Broker.Describe().Adapter
	if check.Detail = fmt.Sprintf("%s, gateways: %d", adapter, len(g.node.Others())+1); g.node.Check() != nil {
		check.Status, check.Detail = telemetry.Degraded, adapter+" delivers nothing, so other gateways' sessions and devices are out of reach"
	}
	return check
}
