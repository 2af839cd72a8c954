// Package profiler takes profiles of this gateway's process, and asks other gateways for theirs.
package profiler

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/cluster"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
)

const (
	cpu             = "cpu"
	defaultDuration = catalog.Duration(30 * time.Second)
	maxDuration     = catalog.Duration(5 * time.Minute)
)

// Profiler does nothing until it is asked.
type Profiler struct {
	node     *cluster.Node
	observer *observe.Observer
	stopping context.Context
	stop     context.CancelFunc
	// busyUntil is when the running CPU profile will end, in Unix nanoseconds.
	busyUntil atomic.Int64
}

// New returns a Profiler that also answers the other gateways.
func New(node *cluster.Node, observer *observe.Observer) *Profiler {
	p := &Profiler{node: node, observer: observer}
	p.stopping, p.stop = context.WithCancel(context.Background())
	node.Answer(service, p.answer)
	return p
}

// Gateway returns this gateway's id.
func (p *Profiler) Gateway() string { return p.node.ID() }

// Drain ends the profiles in progress, so that none holds up a gateway that is stopping.
func (p *Profiler) Drain() { p.stop() }

// Complete fills in a request's defaults, or says what is wrong with it.
func Complete(request adminapi.ProfileRequest) (adminapi.ProfileRequest, error) {
	switch request.Kind = cmp.Or(request.Kind, cpu); request.Kind {
	case cpu:
		if request.Duration = cmp.Or(request.Duration, defaultDuration); request.Duration < 0 || request.Duration > maxDuration {
			return request, refuse(http.StatusBadRequest, "a CPU profile lasts at most %s: ask for a shorter one", maxDuration)
		}
	case "heap", "allocs", "goroutine":
		if request.Duration != 0 {
			return request, refuse(http.StatusBadRequest, "only a CPU profile has a duration: leave it out, and compare two profiles with `go tool pprof -diff_base`")
		}
	default:
		return request, refuse(http.StatusBadRequest, "there is no %.64q profile: choose cpu, heap, allocs or goroutine", request.Kind)
	}
	return request, nil
}

// Take profiles the gateway that the request names, or else this one.
func (p *Profiler) Take(ctx context.Context, request adminapi.ProfileRequest) (adminapi.Profile, error) {
	request, err := Complete(request)
	if err != nil {
		return adminapi.Profile{}, err
	}
	if request.Gateway != "" && request.Gateway != p.node.ID() {
		return p.ask(ctx, request)
	}
	host, _ := os.Hostname() // The id names the gateway without it.
	profile := adminapi.Profile{Kind: request.Kind, Gateway: p.node.ID(), Host: host, Started: time.Now().UTC()}
	var data bytes.Buffer
	if request.Kind == cpu {
		profile.Duration, err = p.sampleCPU(ctx, &data, request.Duration)
		profile.CutShort = profile.Duration < request.Duration
	} else {
		err = snapshot(&data, request.Kind)
	}
	if err != nil {
		return adminapi.Profile{}, err
	}
	profile.Data, profile.OtherGateways = data.Bytes(), slices.Sorted(slices.Values(p.node.Others()))
	return profile, nil
}

// sampleCPU returns how long it sampled. A gateway that begins to stop gives what it has.
func (p *Profiler) sampleCPU(ctx context.Context, w io.Writer, wanted catalog.Duration) (catalog.Duration, error) {
	if p.stopping.Err() != nil {
		return 0, p.errStopping()
	}
	if pprof.StartCPUProfile(w) != nil {
		return 0, p.errBusy()
	}
	started := time.Now()
	p.busyUntil.Store(started.Add(time.Duration(wanted)).UnixNano())
	p.observer.Event("profile.started", slog.String("duration", wanted.String()))
	defer func() {
		p.busyUntil.Store(0)
		pprof.StopCPUProfile()
		p.observer.Event("profile.ended")
	}()
	select {
	case <-time.After(time.Duration(wanted)):
		return wanted, nil
	case <-p.stopping.Done():
		return min(wanted, catalog.Duration(time.Since(started).Truncate(time.Millisecond))), nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func snapshot(w io.Writer, kind string) error {
	if kind != "goroutine" {
		if runtime.MemProfileRate == 0 {
			return refuse(http.StatusConflict, "this gateway does not sample its memory: start it without memprofilerate=0 in GODEBUG")
		}
		runtime.GC() // The runtime publishes its samples only at the end of a collection.
	}
	// Any other format is text, and that of goroutines shows their arguments.
	return pprof.Lookup(kind).WriteTo(w, 0)
}

func (p *Profiler) errBusy() error {
	when := "when it has ended" // A program that embeds the gateway may be taking its own.
	if left := time.Until(time.Unix(0, p.busyUntil.Load())); left > 0 {
		when = fmt.Sprintf("in %s, or interrupt the command that asked for it", catalog.Duration(left.Truncate(time.Second)+time.Second))
	}
	return refuse(http.StatusConflict, "gateway %s is already taking a CPU profile: try again %s", p.node.ID(), when)
}

func (p *Profiler) errStopping() error {
	return refuse(http.StatusServiceUnavailable, "gateway %s is stopping: try again once it is back, or through another", p.node.ID())
}

func refuse(status int, format string, args ...any) error {
	return &adminapi.Error{Status: status, Message: fmt.Sprintf(format, args...)}
}
