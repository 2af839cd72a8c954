package govern

import (
	"context"
	"time"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/gateway/store"
)

func (g *Gate) count(ctx context.Context, call Call) (spent *policy.Rule, err error) {
	limits := call.Decision.Limits
	if len(limits) == 0 {
		return nil, nil
	}
	quotas := make([]store.Quota, len(limits))
	for i, rule := range limits {
		quotas[i] = store.Quota{Key: rule.Key() + " " + call.Subject.ID, Limit: int64(rule.Calls), Per: time.Duration(rule.Per)}
	}
	refusal, err := g.DB.Admit(ctx, quotas...)
	if err != nil {
		return nil, unrecorded("limit")
	}
	if refusal == nil {
		return nil, nil
	}
	spent, wait := limits[refusal.Quota], max(refusal.RetryAfter, time.Millisecond)
	return spent, fault.New(fault.RateLimited, "policy %q allows %d calls per %s: try again in %s.",
		spent.Policy, spent.Calls, spent.Per, (wait + time.Second - 1).Truncate(time.Second)).
		With(fault.Details{MCP: call.MCP, RetryAfterMs: (wait + time.Millisecond - 1).Milliseconds()})
}
