package govern

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/redact"
)

const (
	argumentsService = "approval-arguments"
	progressEvery    = 5 * time.Second
	// maxApprovalArguments is more than a person can review, and bounds what a list of approvals carries.
	maxApprovalArguments = 256 << 10
	maxWaitingPerUser    = 50
	maxWaiting           = 5000
)

// waiter is a call that waits on this gateway. Its arguments live here alone, and never reach the store.
type waiter struct {
	arguments []byte
	changed   chan struct{}
}

func (g *Gate) await(ctx context.Context, id string, call Call) error {
	w, err := g.enter(id, call)
	if err != nil {
		return err
	}
	defer g.leave(ctx, id, call.Subject.ID)
	asked := newApproval(call, g.Peers.ID(), time.Now().UTC())
	if g.approvals.Create(ctx, id, asked) != nil {
		return unrecorded("request for approval")
	}
	g.Observer.Event("approval.requested", slog.String("id", id), slog.String("user", asked.User), slog.String("mcp", call.MCP), slog.String("name", call.Name))

	expiry := time.NewTimer(time.Until(asked.ExpiresAt))
	defer expiry.Stop()
	for now := asked; ; {
		if call.Progress != nil {
			call.Progress(fmt.Sprintf("Waiting for approval by %s: `fentaris approvals approve %s`, or the console.", now.awaited(), id))
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-expiry.C:
			return fault.New(fault.ApprovalTimeout, "no approval came from %s within %s, so the call did not run: ask them, and call again.",
				now.awaited(), asked.ExpiresAt.Sub(asked.RequestedAt)).With(fault.Details{MCP: call.MCP})
		case <-time.After(progressEvery):
		case <-w.changed:
		}
		if stored, found := g.approvals.Lookup(id); found {
			now = stored
		}
		switch now.state() {
		case denied:
			return fault.New(fault.ApprovalDenied, "%s denied the call, so it did not run: ask them why before you call again.", now.DeniedBy).
				With(fault.Details{MCP: call.MCP})
		case approved:
			return context.Cause(ctx) // Nil, unless the caller gave up at the same moment.
		}
	}
}

func (g *Gate) enter(id string, call Call) (*waiter, error) {
	refuse := func(format string, limit int) error {
		return fault.New(fault.ApprovalDenied, format, limit).With(fault.Details{MCP: call.MCP, Reason: "limit"})
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case len(call.Args)+len(call.Name) > maxApprovalArguments:
		return nil, refuse("a person must read this call, so its arguments may have at most %d KiB: send less.", maxApprovalArguments>>10)
	case g.waitingOf[call.Subject.ID] >= maxWaitingPerUser:
		return nil, refuse("%d of your calls wait for approval already: call again when some are decided.", maxWaitingPerUser)
	case len(g.waiting) >= maxWaiting:
		return nil, refuse("%d calls wait for approval on this gateway already: call again later.", maxWaiting)
	}
	w := &waiter{arguments: append([]byte(nil), call.Args...), changed: make(chan struct{}, 1)}
	g.waiting[id] = w
	g.waitingOf[call.Subject.ID]++
	return w, nil
}

func (g *Gate) leave(ctx context.Context, id, user string) {
	g.mu.Lock()
	delete(g.waiting, id)
	if g.waitingOf[user]--; g.waitingOf[user] == 0 {
		delete(g.waitingOf, user)
	}
	g.mu.Unlock()
	_ = g.approvals.Delete(context.WithoutCancel(ctx), id) // Without its waiter it can do nothing, and it expires.
}

func (g *Gate) wakeWaiter(id string, before, after *approval) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if w := g.waiting[id]; w != nil && before != nil || w != nil && after != nil && after.state() != pending {
		select {
		case w.changed <- struct{}{}:
		default:
		}
	}
}

func (g *Gate) answerArguments(_ context.Context, id []byte) ([]byte, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if w := g.waiting[string(id)]; w != nil {
		return w.arguments, nil
	}
	return nil, errors.New("no call " + redact.Clip(string(id), 20) + " is waiting")
}
