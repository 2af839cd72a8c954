// Package telemetry defines the events and health checks that a gateway and an agent report, and the one step that
// redacts and bounds an event before a sink sees it.
package telemetry

import (
	"log/slog"
	"time"
)

// Event is something that happened, such as "session.bound" or "workload.started".
type Event struct {
	Time  time.Time
	Name  string
	Attrs []slog.Attr
}

// Sink receives events that have passed through Clean. Emit is called from many goroutines and must not block.
type Sink interface {
	Emit(Event)
}

// Status is the outcome of a health check.
type Status string

// The outcomes, from best to worst. A degraded gateway is still ready.
const (
	Healthy   Status = "healthy"
	Degraded  Status = "degraded"
	Unhealthy Status = "unhealthy"
)

// Check is the state of one component. Detail holds counts and advice, and never names a user, a device or a path.
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail,omitzero"`
}

// Worst returns the status of the whole that the checks describe.
func Worst(checks []Check) Status {
	worst := Healthy
	for _, check := range checks {
		switch check.Status {
		case Healthy:
		case Degraded:
			worst = Degraded
		default:
			return Unhealthy
		}
	}
	return worst
}
