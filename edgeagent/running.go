package edgeagent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/edgeagent/internal/control"
	"github.com/fentaris/fentaris-go/edgeagent/internal/link"
	"github.com/fentaris/fentaris-go/edgeagent/internal/supervisor"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/syncs"
)

// verb is what an owner's command asks of the running agent.
type verb string

const (
	verbStatus verb = "status"
	// verbSync waits until the gateway has sent its desired state, or the attempt has failed.
	verbSync verb = "sync"
	// verbReload takes in a change to one MCP, and waits until the gateway has been told.
	verbReload verb = "reload"
	// verbSettle is verbReload, and also waits while that MCP is starting.
	verbSettle verb = "settle"
	verbStop   verb = "stop"
)

// settleLimit outlasts the slowest start.
const settleLimit = 7 * time.Minute

type command struct {
	Verb verb   `json:"verb"`
	MCP  string `json:"mcp,omitzero"`
}

// live is what only the running agent knows.
type live struct {
	Online      bool         `json:"online"`
	Problem     string       `json:"problem,omitzero"`
	Name        string       `json:"name,omitzero"`
	Protocol    int          `json:"protocol,omitzero"`
	Deployments []Deployment `json:"deployments"`
}

// ask puts a command to the running agent. An agent that has been suspended does not hold up its owner for long.
func (a *Agent) ask(ctx context.Context, c command) (live, error) {
	limit := 6 * syncLimit
	if c.Verb == verbSettle {
		limit += settleLimit
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return control.Ask[command, live](ctx, a.options.StateDir, c)
}

// running answers the owner's commands.
type running struct {
	link      *link.Link
	workloads *supervisor.Supervisor
	stop      context.CancelCauseFunc
}

func (r *running) answer(ctx context.Context, c command) (live, error) {
	switch c.Verb {
	case verbStatus:
	case verbStop:
		r.stop(ErrNotEnrolled)
	case verbSync:
		await(ctx, syncLimit, func() bool { state := r.link.State(); return state.Synced || state.Problem != nil })
		if problem := r.link.State().Problem; problem != nil {
			return live{}, errors.New(link.Explain(problem))
		}
	case verbReload, verbSettle:
		r.workloads.Reload(c.MCP)
		if c.Verb == verbSettle {
			await(ctx, settleLimit, func() bool { return !r.busy(c.MCP) })
		}
		await(ctx, syncLimit, func() bool {
			state := r.link.State()
			return state.Problem != nil || state.Reported == r.workloads.Report()
		})
	default:
		return live{}, fmt.Errorf("the running agent is older than this command, and does not know %q: restart it", c.Verb)
	}
	return r.live(), nil
}

func (r *running) busy(mcp string) bool {
	return slices.ContainsFunc(r.workloads.Report().Status.Deployments, func(status edgeproto.DeploymentStatus) bool {
		return status.MCP == mcp && (status.Readiness == edgeproto.Starting || status.Readiness == edgeproto.Installing)
	})
}

func (r *running) live() live {
	state, counts := r.link.State(), r.workloads.Workloads()
	now := live{Online: state.Online, Name: state.Welcome.Name, Protocol: int(state.Welcome.Version)}
	if state.Problem != nil {
		now.Problem = link.Explain(state.Problem)
	}
	for _, status := range r.workloads.Report().Status.Deployments {
		deployment := newDeployment(status.MCP, &supervisor.Obstacle{Readiness: status.Readiness, Detail: status.Detail})
		deployment.Workloads, deployment.Grace = counts[status.MCP], status.Serving != ""
		now.Deployments = append(now.Deployments, deployment)
	}
	return now
}

// await polls, which is cheap enough while a person is waiting for a command.
func await(ctx context.Context, limit time.Duration, done func() bool) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for failures := 0; !done() && ctx.Err() == nil; failures++ {
		time.Sleep(syncs.Backoff(time.Millisecond, 50*time.Millisecond, failures))
	}
}
