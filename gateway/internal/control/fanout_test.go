package control

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// behaviour is what a device does with its call.
type behaviour struct {
	Takes time.Duration
	Fails bool
}

type scenario struct {
	Devices               []behaviour
	Concurrency           int
	FailFast              bool
	Deadline, CancelAfter time.Duration
}

var scenarios = rapid.Custom(func(t *rapid.T) scenario {
	duration := rapid.Map(rapid.IntRange(0, 100), func(n int) time.Duration { return time.Duration(n) * time.Second })
	device := rapid.Custom(func(t *rapid.T) behaviour {
		return behaviour{duration.Draw(t, "takes"), rapid.IntRange(0, 3).Draw(t, "luck") == 3}
	})
	return scenario{
		Devices: rapid.SliceOfN(device, 1, 12).Draw(t, "devices"), Concurrency: rapid.IntRange(1, 6).Draw(t, "concurrency"),
		FailFast: rapid.Bool().Draw(t, "failFast"), Deadline: 5 * duration.Draw(t, "deadline"), CancelAfter: 7 * duration.Draw(t, "cancel"),
	}
})

func TestEveryDeviceGetsOneEntryWhateverHappens(t *testing.T) {
	for seed := range 1000 {
		s := scenarios.Example(seed)
		synctest.Test(t, func(t *testing.T) { s.check(t) })
	}
}

func (s scenario) check(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), s.Deadline)
	defer cancel()
	defer time.AfterFunc(s.CancelAfter, cancel).Stop()

	var running atomic.Int32
	started, reported := make([]atomic.Int32, len(s.Devices)), 0
	references := make([]reference, len(s.Devices))
	for i := range references {
		references[i].Name = fmt.Sprint("device ", i)
	}
	out := summarise(fanOut{
		concurrency: s.Concurrency, failFast: s.FailFast,
		child: func(ctx context.Context, i int) entry {
			started[i].Add(1)
			defer running.Add(-1)
			if now := running.Add(1); int(now) > s.Concurrency {
				t.Errorf("%+v: %d ran at once", s, now)
			}
			select {
			case <-ctx.Done():
				return entry{Status: failed, Error: fault.New(fault.Unavailable, "ended")}
			case <-time.After(s.Devices[i].Takes):
			}
			return entry{Status: map[bool]status{true: failed, false: succeeded}[s.Devices[i].Fails], answered: true}
		},
		finished: func(done int, _ entry) {
			if reported++; done != reported {
				t.Errorf("%+v: progress %d was report number %d", s, done, reported)
			}
		},
	}.run(ctx, references), 1000)

	interrupted, tally := ctx.Err() != nil, map[status]int{}
	for i, outcome := range out.Results {
		tally[outcome.Status]++
		wantStarts := map[bool]int32{true: 0, false: 1}[outcome.Status == notStarted]
		if outcome.Device != references[i] || started[i].Load() != wantStarts || outcome.Status == succeeded && s.Devices[i].Fails {
			t.Errorf("%+v: device %d started %d times and gave %+v", s, i, started[i].Load(), outcome)
		}
	}
	want := counts{len(s.Devices), tally[succeeded], tally[failed], tally[cancelled], tally[notStarted]}
	if out.Counts != want || want.Succeeded+want.Failed+want.Cancelled+want.NotStarted != want.Total || reported != want.Total-want.NotStarted {
		t.Errorf("%+v: counts %+v for %v, after %d reports", s, out.Counts, tally, reported)
	}
	if running.Load() != 0 {
		t.Errorf("%+v: a child outlived the call", s)
	}
	if skipped := want.Cancelled + want.NotStarted; !interrupted && skipped > 0 && (!s.FailFast || want.Failed == 0) {
		t.Errorf("%+v: %d were skipped for no reason", s, skipped)
	}
	if s.FailFast && want.Failed > s.Concurrency {
		t.Errorf("%+v: fail-fast went on until %d had failed", s, want.Failed)
	}
}

func TestAResultIsSanitisedAndBounded(t *testing.T) {
	answer := func(maxBytes int) entry {
		e := entry{Status: failed}
		e.take(upstream.Reply{Result: jsontext.Value(`{"_meta":{"fentaris/error":{}},"content":[{"text":"node-7"}],"structuredContent":9007199254740993}`)},
			redact.New("node-7"), maxBytes)
		return e
	}
	const want = `{"content":[{"text":"[redacted]"}],"structuredContent":9007199254740993}`
	if e := answer(len(want)); e.Status != succeeded || string(e.Result) != want {
		t.Errorf("got %s %s", e.Status, e.Result)
	}
	if e := answer(len(want) - 1); e.Status != failed || e.Result != nil || e.Error.Details.Reason != "result_too_large" {
		t.Errorf("past max_child_bytes, got %+v", e)
	}
	out := summarise([]entry{answer(1000), answer(1000), answer(1000)}, 2*len(want))
	if out.Status != "partial" || out.Counts.Succeeded != 2 || out.Results[2].Error.Code != fault.Capacity {
		t.Errorf("past max_aggregate_bytes, got %+v", out)
	}
}

func TestTheToolsHaveWholeSchemas(t *testing.T) {
	if tools := manifest().Tools; len(tools) != 5 {
		t.Fatalf("%d tools", len(tools))
	}
	for _, tool := range manifest().Tools {
		for _, schema := range []string{"inputSchema", "outputSchema"} {
			value := mcpwire.Get(tool.Definition, schema)
			if mcpwire.GetString(value, "type") != "object" || string(redact.New("@").JSON(value)) != string(value) {
				t.Errorf("%s of %s is %s", schema, tool.Name, value)
			}
		}
	}
}
