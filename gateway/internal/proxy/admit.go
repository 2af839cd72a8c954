package proxy

import (
	"context"
	"fmt"
	"slices"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/gateway/internal/cluster"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
)

// admit applies limits and approvals, each once for a call however many round trips it takes. Policy and placement may
// have changed while a person decided, so both are then asked again.
func (c *call) admit(ctx context.Context) error {
	for c.method != mcpwire.MethodSubscribe && len(c.decision.Limits)+len(c.decision.Approvals) > 0 {
		if len(c.decision.Approvals) > 0 {
			if err := c.planPlace(ctx); err != nil {
				return err
			}
		}
		due := c.decision
		due.Approvals = slices.DeleteFunc(slices.Clone(due.Approvals), c.hasApproval)
		if c.counted {
			due.Limits = nil
		}
		if len(due.Approvals) == 0 {
			due.Effect = catalog.Allow
		}
		if len(due.Limits)+len(due.Approvals) == 0 {
			return nil
		}
		if err := c.passGate(ctx, due); err != nil {
			return err
		}
		if c.counted = true; len(due.Approvals) == 0 {
			return nil
		}
		for _, rule := range due.Approvals {
			c.approved = append(c.approved, c.approvalKey(rule))
		}
		if !c.proxy.Users.Valid(c.Principal) {
			return endRevoked.fault()
		}
		c.viewer = c.proxy.viewerOf(c.Principal.User)
		if err := c.judge(); err != nil {
			return err
		}
	}
	return nil
}

// approvalKey names what a person agreed to: a rule's terms, for a call in one place.
func (c *call) approvalKey(rule *policy.Rule) string {
	return fmt.Sprintf("%s %q %q %q", rule.Key(), rule.By, c.place.target, c.place.route.DeviceID)
}

func (c *call) hasApproval(rule *policy.Rule) bool {
	return slices.Contains(c.approved, c.approvalKey(rule))
}

// checkApprovedPlace refuses a call that was pinned elsewhere in the moment after its approval.
func (c *call) checkApprovedPlace() error {
	for _, rule := range c.decision.Approvals {
		if c.method != mcpwire.MethodSubscribe && !c.hasApproval(rule) {
			return fault.New(fault.SessionPinned, "the call was approved for another place than the session now uses, so it did not run: call again.").
				With(c.place.details(c.mcp))
		}
	}
	return nil
}

func (c *call) passGate(ctx context.Context, due policy.Decision) error {
	if len(due.Approvals) > 0 {
		if err := c.checkOffered(ctx); err != nil {
			return err
		}
		waiting, stop := context.WithCancel(ctx)
		defer stop()
		go c.cancelIfAbandoned(waiting)
	}
	passage, err := c.proxy.Gate.Admit(ctx, govern.Call{
		Subject: c.subject, Actor: c.Principal.Actor, MCP: c.mcp, Kind: c.kind, Name: c.name, Args: c.arguments,
		Target: c.place.target, Device: c.place.device, Decision: due, CatalogVersion: c.Version, Progress: c.reportWaiting,
	})
	c.passages = append(c.passages, passage)
	return err
}

// cancelIfAbandoned ends a wait for approval whose answer could not reach the client: the call must not run later, nor
// hold up a gateway that is stopping.
func (c *call) cancelIfAbandoned(waiting context.Context) {
	why := endUnapproved
	select {
	case <-c.stream.Gone():
		why = endCancelled
	case <-c.proxy.draining.Done():
	case <-cluster.ForwarderDraining(waiting):
	case <-waiting.Done():
	}
	if waiting.Err() == nil {
		c.cancel(why)
	}
}
