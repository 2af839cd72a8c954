package control

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/gateway/adapter"
)

const (
	maxChildrenPerUser = 256
	// cleanupAllowance is how long past its deadline a child may take to stop before health mentions it.
	cleanupAllowance = 30 * time.Second
)

// boundedChildren is the default adapter.ChildBindings.
type boundedChildren struct {
	mu     sync.Mutex
	byUser map[string]int
}

func (b *boundedChildren) Bind(_ context.Context, binding adapter.ChildBinding) (func(), error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.byUser[binding.User] >= maxChildrenPerUser {
		return nil, fault.New(fault.Capacity, "you have %d child calls running, which is the limit: wait for some to end.", maxChildrenPerUser)
	}
	b.byUser[binding.User]++
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.byUser[binding.User]--; b.byUser[binding.User] == 0 {
			delete(b.byUser, binding.User)
		}
	}, nil
}

// Health reports on selections and on the cleanup of children.
func (p *Provider) Health() []telemetry.Check {
	selections := telemetry.Check{Name: "selections", Status: telemetry.Healthy}
	if p.selectionsFailing.Load() {
		selections.Status, selections.Detail = telemetry.Degraded, "the last use of the selection store failed"
	}
	running, overdue := 0, 0
	for _, deadline := range p.running.Range {
		if running++; time.Since(deadline.(time.Time)) > cleanupAllowance {
			overdue++
		}
	}
	children := telemetry.Check{Name: "child_cleanup", Status: telemetry.Healthy, Detail: fmt.Sprintf("%d running, %d overdue", running, overdue)}
	if overdue > 0 {
		children.Status = telemetry.Degraded
	}
	return []telemetry.Check{selections, children}
}
