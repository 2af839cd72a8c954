package control

import (
	"context"
	"errors"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/fault"
)

// status is how a child ended.
type status string

const (
	succeeded  status = "succeeded"
	failed     status = "failed"
	cancelled  status = "cancelled"
	notStarted status = "not-started"
)

// entry is the outcome on one device.
type entry struct {
	Device        reference      `json:"device"`
	CorrelationID string         `json:"correlationId,omitzero"`
	Status        status         `json:"status"`
	Result        jsontext.Value `json:"result,omitzero"`
	Error         *fault.Error   `json:"error,omitzero"`
	// answered is set when the server answered, whatever then became of the answer.
	answered bool
}

// fanOut is how a call is spread over devices.
type fanOut struct {
	concurrency int
	failFast    bool
	// child runs the call on device number i, and returns an entry that has succeeded or failed.
	child func(ctx context.Context, i int) entry
	// finished is told of each child that ends, one at a time, with how many have.
	finished func(done int, outcome entry)
}

// run starts the children in order and returns one entry for each device, once every child that started has ended.
func (f fanOut) run(ctx context.Context, devices []reference) []entry {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	entries := make([]entry, len(devices))
	var (
		mu         sync.Mutex
		next, done int
		workers    sync.WaitGroup
	)
	for range min(f.concurrency, len(devices)) {
		workers.Go(func() {
			mu.Lock()
			defer mu.Unlock()
			for next < len(devices) && ctx.Err() == nil {
				i := next
				next++
				mu.Unlock()
				outcome := f.child(ctx, i)
				mu.Lock()
				if outcome.Status == failed && !outcome.answered && errors.Is(ctx.Err(), context.Canceled) {
					outcome.Status = cancelled
				}
				if outcome.Status == failed && f.failFast {
					stop()
				}
				outcome.Device = devices[i]
				entries[i] = outcome
				done++
				f.finished(done, outcome)
			}
		})
	}
	workers.Wait()
	for i := next; i < len(devices); i++ {
		entries[i] = entry{Device: devices[i], Status: notStarted}
	}
	return entries
}

type counts struct {
	Total      int `json:"total"`
	Succeeded  int `json:"succeeded"`
	Failed     int `json:"failed"`
	Cancelled  int `json:"cancelled"`
	NotStarted int `json:"notStarted"`
}

type manyOutput struct {
	// Status is "succeeded" when all did, "failed" when none did, and otherwise "partial".
	Status  string  `json:"status"`
	Counts  counts  `json:"counts"`
	Results []entry `json:"results"`
}

// summarise counts the entries. Results that no longer fit in maxBytes, taken in order, fail their entries.
func summarise(entries []entry, maxBytes int) manyOutput {
	out, room := manyOutput{Status: "partial", Counts: counts{Total: len(entries)}, Results: entries}, maxBytes
	for i := range entries {
		if size := len(entries[i].Result); size > room {
			entries[i].dropResult("max_aggregate_bytes", maxBytes)
		} else {
			room -= size
		}
		switch entries[i].Status {
		case succeeded:
			out.Counts.Succeeded++
		case failed:
			out.Counts.Failed++
		case cancelled:
			out.Counts.Cancelled++
		case notStarted:
			out.Counts.NotStarted++
		}
	}
	switch out.Counts.Succeeded {
	case len(entries):
		out.Status = string(succeeded)
	case 0:
		out.Status = string(failed)
	}
	return out
}

func (e *entry) dropResult(limit string, maxBytes int) {
	e.Error = fault.New(fault.Capacity, "the call did run, but its result of %d bytes does not fit in %s, which is %d: do not repeat a call that changes something; ask for less.",
		len(e.Result), limit, maxBytes).With(fault.Details{Reason: "result_too_large", Device: e.Device.Name})
	e.Status, e.Result = failed, nil
}
