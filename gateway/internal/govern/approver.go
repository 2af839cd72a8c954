package govern

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/labels"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/store"
)

const (
	maxListed   = 200
	peerTimeout = 2 * time.Second
)

// Waiting lists the oldest calls that the approver may see, with their arguments.
func (g *Gate) Waiting(ctx context.Context, approver Approver) (listed []adminapi.Approval, _ error) {
	if err := g.DB.Sync(ctx); err != nil {
		return nil, err
	}
	for call := range g.Read(ctx, approver, g.Queue(approver)) {
		if listed = append(listed, call); len(listed) == maxListed {
			break
		}
	}
	return listed, nil
}

// Queued is a waiting call in brief. It has no Name if that is a private URI.
type Queued struct {
	ID, User, MCP, Name string
	RequestedAt         time.Time
	CanApprove          bool
}

// Queue returns the calls that the approver may decide, oldest first. It does no I/O.
func (g *Gate) Queue(approver Approver) (queue []Queued) {
	for id, a := range g.approvals.All() {
		if g.isOpen(a, approver) {
			queue = append(queue, Queued{id, a.User, a.MCP, a.Name, a.RequestedAt, a.approvableBy(approver)})
		}
	}
	slices.SortFunc(queue, func(a, b Queued) int { return cmp.Or(a.RequestedAt.Compare(b.RequestedAt), cmp.Compare(a.ID, b.ID)) })
	return queue
}

// isOpen is false for a call whose gateway has died, and left its record behind.
func (g *Gate) isOpen(a approval, approver Approver) bool {
	return a.isOpenTo(approver) && g.Peers.Alive(a.Gateway)
}

// Read yields those of some calls that the approver may still decide, with their arguments.
func (g *Gate) Read(ctx context.Context, approver Approver, calls []Queued) iter.Seq[adminapi.Approval] {
	return func(yield func(adminapi.Approval) bool) {
		silent := map[string]bool{}
		for _, call := range calls {
			id := call.ID
			a, stored := g.approvals.Lookup(id)
			if !stored || !a.isOpenTo(approver) || silent[a.Gateway] {
				continue
			}
			unstored, err := g.unstoredOf(ctx, id, a)
			silent[a.Gateway] = errors.Is(err, context.DeadlineExceeded)
			if err == nil && !yield(a.describe(id, unstored, approver)) {
				return
			}
		}
	}
}

// Decide records a verdict on a call that is still waiting.
func (g *Gate) Decide(ctx context.Context, approver Approver, id string, approve bool) (adminapi.Approval, error) {
	var unstored []byte
	decided, err := g.approvals.Update(ctx, id, func(a *approval) (err error) {
		if unstored, err = g.unstoredOf(ctx, id, *a); err != nil {
			return ErrNotWaiting
		}
		*a, err = a.decide(approver, approve)
		return err
	})
	if errors.Is(err, records.ErrNotFound) || errors.Is(err, ErrNotWaiting) {
		err = fmt.Errorf("%w: it was decided, cancelled or has expired; see `fentaris approvals list`", ErrNotWaiting)
		standings, _ := g.Standings(ctx, approver, []string{id})
		if standing, known := standings[id]; known {
			err = fmt.Errorf("%w for you. %s", ErrNotWaiting, standing.Summary())
		}
	}
	if err != nil {
		return adminapi.Approval{}, err
	}
	action := "approval.deny"
	if approve {
		action = "approval.approve"
	}
	g.Audit.Record(store.AuditEntry{
		Action: action, User: approver.ID, Credential: approver.Credential, Client: approver.Client,
		MCP: decided.MCP, Name: decided.Name, Device: decided.Device, CatalogVersion: decided.CatalogVersion, Outcome: "ok", Detail: "call " + id + " by " + decided.User,
	})
	g.Observer.Event("approval.decided", slog.String("id", id), slog.String("by", approver.ID), slog.String("state", decided.state()))
	return decided.describe(id, unstored, approver), nil
}

// unstoredOf asks the gateway that holds a call for its arguments or its private URI. It fails when the call has ended,
// with that gateway or before it.
func (g *Gate) unstoredOf(ctx context.Context, id string, a approval) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	if a.Name == "" {
		return g.Peers.Ask(ctx, a.Gateway, uriService, []byte(id))
	}
	return g.Peers.Ask(ctx, a.Gateway, argumentsService, []byte(id))
}

func (a approval) describe(id string, unstored []byte, approver Approver) adminapi.Approval {
	described := adminapi.Approval{
		ID: id, User: a.User, Client: a.Client, MCP: a.MCP, Name: a.Name, Target: a.Target, Device: a.Device, RequestedAt: a.RequestedAt, ExpiresAt: a.ExpiresAt,
		State: a.state(), CanApprove: a.state() == pending && a.approvableBy(approver), After: labels.Listed(a.User, a.After),
		Needs: a.Missing, ApprovedBy: a.ApprovedBy,
	}
	if a.Name == "" {
		described.Name = string(unstored)
	} else if len(unstored) > 0 {
		described.Arguments = unstored
	}
	if len(a.Missing) > 0 {
		described.By = a.Missing[0]
	}
	return described
}
