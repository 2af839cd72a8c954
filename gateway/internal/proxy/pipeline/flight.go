package pipeline

import (
	"context"
	"errors"
	"slices"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/labels"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/respond"
)

// maxSourceName bounds the name that is stored with a label.
const maxSourceName = 256

// reasonRefused is the documented reason of a server that answered with no MCP message. The failure may quote it.
const reasonRefused = "refused"

var errLabelsUnstored = fault.New(fault.UpstreamUnavailable,
	"the call was sent, but the gateway could not store its labels in its database, so the answer is withheld: try again shortly.").
	With(fault.Details{Indeterminate: true, Reason: respond.ReasonLabels})

// labels returns those of what the call names.
func (c *call) labels() []string {
	if c.decision.Hidden || c.connecting {
		return nil
	}
	return c.query.Policy.Labels(c.mcp, c.kind(), c.name)
}

// takeOff tells the Filter how rules on data touch a call that is about to be sent.
func (c *call) takeOff() {
	var stops []policy.Outcome
	var dormant []*policy.Rule
	for _, outcome := range c.outcomesIfWoken() {
		switch {
		case outcome.MayStopAnswer():
			stops = append(stops, outcome)
		case outcome.Dormant && outcome.Effect == catalog.Redact:
			dormant = append(dormant, outcome.Rule)
		}
	}
	own := c.labels()
	if len(own)+len(stops)+len(dormant)+len(c.decision.Redactions) == 0 {
		return
	}
	source := labels.Source{MCP: c.mcp, Kind: c.kind().String()}
	if c.kind() != policy.Resource {
		source.Name = redact.Clip(c.name, maxSourceName)
	}
	c.Filter.Flight = &respond.Flight{Labels: own, Source: source, Stops: stops, Scanner: policy.ScannerOf(c.decision.Redactions), Dormant: dormant}
	c.Filter.Guard.Begin(c.Filter.Flight)
}

// outcomesIfWoken returns the decision's, with only those left dormant whose conditions hold for the call.
func (c *call) outcomesIfWoken() []policy.Outcome {
	var awaited []string
	for _, outcome := range c.decision.Rules {
		if outcome.Dormant && outcome.When != "" {
			awaited = append(awaited, outcome.After...)
		}
	}
	if awaited == nil {
		return c.decision.Rules
	}
	outcomes := slices.Clone(c.decision.Rules)
	for _, woken := range c.askPolicy(awaited).Rules {
		i := slices.IndexFunc(outcomes, func(outcome policy.Outcome) bool { return outcome.Rule == woken.Rule })
		if i >= 0 && !woken.Dormant && !woken.Applies {
			outcomes[i].Dormant = false
		}
	}
	return outcomes
}

// land stores the labels of a call that has reached its server, whatever came of it: a failure may quote the server,
// and after a cancellation its logs may still come. It returns the failure that the caller is to hear of.
func (c *call) land(ctx context.Context, reply upstream.Reply, err error) error {
	flight := c.Filter.Flight
	if flight == nil {
		return err
	}
	defer c.Filter.Guard.End(flight)
	if failure, ours := errors.AsType[*fault.Error](err); ours && ctx.Err() == nil && !failure.Details.Indeterminate && failure.Details.Reason != reasonRefused {
		return err
	}
	c.wakeRedactions()
	if c.Filter.SeeCall() != nil {
		return errLabelsUnstored
	}
	// The server was not told why it got no answer, so it cannot tell the caller.
	if why := flight.Withheld.Load(); why != nil && (err != nil || reply.Error != nil || string(reply.Get("isError")) == "true") {
		return why
	}
	return err
}

// wakeRedactions goes by what the caller has seen while the call was at its server. If that cannot be read, it is everything.
func (c *call) wakeRedactions() {
	flight := c.Filter.Flight
	if len(flight.Dormant) == 0 {
		return
	}
	seen, err := c.Filter.Guard.Latest()
	if flight.Wake(seen.Labels); err != nil {
		for _, rule := range flight.Dormant {
			flight.Wake(rule.After)
		}
	}
}
