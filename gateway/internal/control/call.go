package control

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/adapter"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/pipeline"
)

const (
	defaultDeadline = 30 * time.Second
	maxErrorText    = 2000
	// deadlineSlack is how much sooner than the gateway a device may see the deadline, which it gets in whole milliseconds.
	deadlineSlack = 5 * time.Millisecond
)

// work is the call that each child makes.
type work struct {
	Tool       string         `json:"tool"`
	Arguments  jsontext.Value `json:"arguments"`
	DeadlineMs *int64         `json:"deadlineMs"`
}

type callInput struct {
	work
	Device reference `json:"device"`
}

type manyInput struct {
	work
	Devices       []reference `json:"devices"`
	Selector      *selector   `json:"selector"`
	FailurePolicy string      `json:"failurePolicy"`
	Concurrency   *int64      `json:"concurrency"`
}

// check returns how long the work may take.
func (r request) check(w work) (time.Duration, error) {
	switch kind := w.Arguments.Kind(); {
	case !strings.Contains(w.Tool, "__"):
		return 0, invalid("tool", "must be a tool's full name, such as git__status")
	case r.MCPOf(w.Tool) == catalog.Edge:
		return 0, invalid("tool", "must not be an edge__ tool")
	case len(w.Arguments) > 0 && kind != '{':
		return 0, invalid("arguments", "must be an object")
	}
	limit := time.Duration(r.Snapshot.Catalog.EdgeControl.MaxDeadline)
	deadline, err := lowered("deadlineMs", w.DeadlineMs, defaultDeadline.Milliseconds(), limit.Milliseconds())
	return time.Duration(deadline) * time.Millisecond, err
}

// callOne reports a call that never ran as any tool call's failure is reported, and all others as an entry.
func (r request) callOne(ctx context.Context, in callInput) (entry, error) {
	deadline, err := r.check(in.work)
	if err != nil {
		return entry{}, err
	}
	device, err := r.resolve("device.name", in.Device)
	if err != nil {
		return entry{}, err
	}
	outcome := r.spread(ctx, in.work, []fleet.Device{device}, deadline, fanOut{concurrency: 1})[0]
	if outcome.Error != nil && !outcome.answered && !outcome.Error.Details.Indeterminate {
		return entry{}, outcome.Error
	}
	return outcome, nil
}

func (r request) callMany(ctx context.Context, in manyInput) (out manyOutput, err error) {
	limits := r.Snapshot.Catalog.EdgeControl
	deadline, err := r.check(in.work)
	if err != nil {
		return out, err
	}
	concurrency, err := lowered("concurrency", in.Concurrency, int64(limits.MaxConcurrency), int64(limits.MaxConcurrency))
	if err = cmp.Or(err, checkWords("failurePolicy", []string{cmp.Or(in.FailurePolicy, "collect")}, "collect", "fail-fast")); err != nil {
		return out, err
	}
	devices, err := r.devicesFor(in, limits.MaxDevices)
	if err != nil {
		return out, err
	}
	entries := r.spread(ctx, in.work, devices, deadline, fanOut{concurrency: int(concurrency), failFast: in.FailurePolicy == "fail-fast"})
	if in.Selector != nil {
		slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(normalised(a.Device.Name), normalised(b.Device.Name)) })
	}
	return summarise(entries, limits.MaxAggregateBytes), nil
}

// devicesFor resolves every device before any call starts, so that a wrong name costs nothing.
func (r request) devicesFor(in manyInput, limit int) (devices []fleet.Device, err error) {
	if (len(in.Devices) == 0) == (in.Selector == nil) {
		return nil, invalid("devices", "or `selector` is required, and not both")
	}
	if in.Selector != nil {
		devices, err = r.choose(*in.Selector, func(device fleet.Device) bool {
			_, placed := device.Deployment(r.MCPOf(in.Tool))
			return placed
		})
	}
	if count := len(devices) + len(in.Devices); count > limit {
		return nil, fault.New(fault.Capacity, "that is %d devices, and max_devices is %d: name fewer, or narrow the selector.", count, limit)
	}
	for i, ref := range in.Devices {
		field := fmt.Sprintf("devices.%d.name", i)
		device, err := r.resolve(field, ref)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(devices, func(other fleet.Device) bool { return other.ID == device.ID }) {
			return nil, invalid(field, "names %q a second time", device.Name)
		}
		devices = append(devices, device)
	}
	return devices, err
}

// spread runs the work on each device, within one deadline for all.
func (r request) spread(ctx context.Context, w work, devices []fleet.Device, deadline time.Duration, plan fanOut) []entry {
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	correlation, references := strings.ToLower(rand.Text()[:16]), make([]reference, len(devices))
	for i, device := range devices {
		references[i] = referenceTo(device)
	}
	plan.child = func(ctx context.Context, i int) entry {
		return r.runChild(ctx, w, devices[i], fmt.Sprintf("%s.%d", correlation, i+1))
	}
	plan.finished = func(done int, outcome entry) {
		r.Progress(done, len(devices), outcome.Device.Name+": "+string(outcome.Status))
		r.Observer.Detail("orchestration.child_finished", slog.String("correlation", outcome.CorrelationID),
			slog.String("device", outcome.Device.Name), slog.String("status", string(outcome.Status)))
	}
	about := []slog.Attr{slog.String("correlation", correlation), slog.String("user", r.Subject.ID), slog.String("tool", w.Tool), slog.Int("devices", len(devices))}
	r.Observer.Detail("orchestration.started", about...)
	defer r.Observer.Detail("orchestration.finished", about...)
	return plan.run(ctx, references)
}

func (r request) runChild(ctx context.Context, w work, device fleet.Device, correlation string) entry {
	outcome := entry{Device: referenceTo(device), CorrelationID: correlation, Status: failed}
	deadline, _ := ctx.Deadline()
	release, err := r.Children.Bind(ctx, adapter.ChildBinding{Correlation: correlation, Session: r.Session, User: r.Subject.ID, DeviceID: device.ID, Deadline: deadline})
	if err != nil {
		// An adapter's own error may name hosts and accounts, so only the log gets it.
		var worded bool
		if outcome.Error, worded = errors.AsType[*fault.Error](err); !worded {
			r.Observer.Warn("orchestration.child_not_bound", slog.String("correlation", correlation), slog.Any("error", err))
			outcome.Error = fault.New(fault.Capacity, "the gateway cannot start another child call now, so it did not run: try again shortly.")
		}
		return outcome
	}
	defer release()
	r.running.Store(correlation, deadline)
	defer r.running.Delete(correlation)
	r.Observer.Detail("orchestration.child_started", slog.String("correlation", correlation), slog.String("device", device.Name))

	reply, err := r.Child(ctx, pipeline.ChildCall{DeviceID: device.ID, Tool: w.Tool, Arguments: w.Arguments, Correlation: correlation})
	if err != nil && time.Until(deadline) < deadlineSlack {
		<-ctx.Done()
	}
	switch {
	case err == nil:
		outcome.take(reply, redact.New(device.ID), r.Snapshot.Catalog.EdgeControl.MaxChildBytes)
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		details := fault.From(err, fault.Unavailable).Details
		details.Reason, details.Device = "timeout", device.Name
		problem := "the deadline passed while the call to %q waited for approval or for its server, so it did not run: give a larger deadlineMs."
		if details.Indeterminate {
			problem = "%q did not answer by the deadline: check whether the call took effect before you repeat it, with a larger deadlineMs."
		}
		outcome.Error = fault.New(fault.Unavailable, problem, device.Name).With(details)
	default:
		outcome.Error = fault.From(err, fault.Unavailable)
	}
	return outcome
}

// take keeps of a server's answer only what a model reads, within a bound. Its _meta goes, so that a server cannot
// speak as the gateway.
func (e *entry) take(reply upstream.Reply, private *redact.Redactor, maxBytes int) {
	e.answered = true
	if reply.Error != nil {
		e.Error = fault.New(fault.Workload, "the server refused the call: %s", redact.Clip(private.String(reply.Error.Message), maxErrorText)).
			With(fault.Details{Device: e.Device.Name})
		return
	}
	var kept []mcpwire.Member
	for _, name := range []string{"content", "structuredContent", "isError"} {
		kept = append(kept, mcpwire.Member{Name: name, Value: mcpwire.Get(reply.Result, name)})
	}
	if e.Result = private.JSON(mcpwire.Object(kept...)); len(e.Result) > maxBytes {
		e.dropResult("max_child_bytes", maxBytes)
	} else if mcpwire.Get(e.Result, "isError").Kind() != 't' {
		e.Status = succeeded
	}
}
