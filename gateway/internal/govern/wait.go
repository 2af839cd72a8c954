package govern

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/engine/syncs"
	"github.com/fentaris/fentaris-go/gateway/internal/labels"
)

const (
	argumentsService = "approval-arguments"
	// uriService stands in for argumentsService, so a gateway too old to show a private URI cannot decide its call.
	uriService    = "approval-uri"
	progressEvery = 5 * time.Second
	// maxApprovalArguments is more than a person can review, and bounds what a list of approvals carries.
	maxApprovalArguments = 256 << 10
	maxWaitingPerUser    = 50
	maxWaiting           = 5000
)

// waiter is a call that waits on this gateway. Its arguments or its private URI live here alone, and never reach the store.
type waiter struct {
	// unstored is one of the two, and service is how gateways ask for it.
	unstored []byte
	service  string
	changed  syncs.Signal
	asked    approval
}

func (g *Gate) await(ctx context.Context, id string, call Call) error {
	asked := newApproval(call, g.Peers.ID(), time.Now().UTC())
	w, err := g.addWaiter(id, call, asked)
	if err != nil {
		return err
	}
	latest := asked
	defer func() { g.removeWaiter(ctx, id, memo{Asked: asked.Missing, Latest: latest}) }()
	if g.approvals.Create(ctx, id, asked) != nil {
		return unrecorded("request for approval")
	}
	g.announce(id, call.Kind, asked)

	because, expiry := Because(asked.After), time.NewTimer(time.Until(asked.ExpiresAt))
	defer expiry.Stop()
	for {
		if call.Progress != nil {
			call.Progress(fmt.Sprintf("Waiting for approval by %s: `fentaris approvals approve %s`, or the console.%s", latest.awaited(), id, because))
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-expiry.C:
			return fault.New(fault.ApprovalTimeout, "no approval came from %s within %s, so the call did not run: ask them, and call again.%s",
				latest.awaited(), asked.ExpiresAt.Sub(asked.RequestedAt), because).With(fault.Details{MCP: call.MCP})
		case <-time.After(progressEvery):
		case <-w.changed:
		}
		if stored, found := g.approvals.Lookup(id); found {
			latest = stored
		}
		switch latest.state() {
		case denied:
			return fault.New(fault.ApprovalDenied, "%s denied the call, so it did not run: ask them why before you call again.%s", latest.DeniedBy, because).
				With(fault.Details{MCP: call.MCP})
		case approved:
			return context.Cause(ctx) // Nil, unless the caller gave up at the same moment.
		}
	}
}

// announce leaves out a resource's URI, which may hold a granted path.
func (g *Gate) announce(id string, kind policy.Kind, asked approval) {
	attrs := []slog.Attr{slog.String("id", id), slog.String("user", asked.User), slog.String("mcp", asked.MCP), slog.String("kind", kind.String())}
	if kind != policy.Resource {
		attrs = append(attrs, slog.String("name", asked.Name))
	}
	attrs = append(attrs, slog.String("by", asked.awaited()), slog.String("expires_at", asked.ExpiresAt.Format(time.RFC3339)))
	if len(asked.After) > 0 {
		attrs = append(attrs, slog.String("after", labels.Describe(asked.After)))
	}
	g.Observer.Event("approval.requested", attrs...)
}

func (g *Gate) addWaiter(id string, call Call, asked approval) (*waiter, error) {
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
	w := &waiter{unstored: slices.Clone(call.Args), service: argumentsService, changed: syncs.NewSignal(), asked: asked}
	if call.PrivateURI {
		w.unstored, w.service = []byte(call.Name), uriService
	}
	g.waiting[id] = w
	g.waitingOf[call.Subject.ID]++
	return w, nil
}

func (g *Gate) removeWaiter(ctx context.Context, id string, last memo) {
	user := last.Latest.User
	g.mu.Lock()
	g.past.Add(id, &last)
	delete(g.waiting, id)
	g.waitingOf[user]--
	if g.waitingOf[user] == 0 {
		delete(g.waitingOf, user)
	}
	g.mu.Unlock()
	_ = g.approvals.Delete(context.WithoutCancel(ctx), id) // Without its waiter it can do nothing, and it expires.
}

func (g *Gate) wakeWaiter(id string, before, after *approval) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if w := g.waiting[id]; w != nil && (before != nil || after != nil && after.state() != pending) {
		w.changed.Raise()
	}
}

func (g *Gate) answer(service string) func(context.Context, []byte) ([]byte, error) {
	return func(_ context.Context, id []byte) ([]byte, error) {
		g.mu.Lock()
		defer g.mu.Unlock()
		if w := g.waiting[string(id)]; w != nil && w.service == service {
			return w.unstored, nil
		}
		return nil, errors.New("no call " + redact.Clip(string(id), 20) + " is waiting")
	}
}
