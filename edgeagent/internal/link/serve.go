package link

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/edgeagent/internal/supervisor"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/syncs"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// lastWords is how long a link that is ending is kept for the counts that are left.
const lastWords = 500 * time.Millisecond

var errSlept = errors.New("this machine was asleep")

// serve runs one connection to its end, and says how long it lasted.
func (l *Link) serve(ctx context.Context, workloads *supervisor.Supervisor) (time.Duration, error) {
	link, err := l.connect(ctx, l.facts(workloads.Report()), workloads.Report().Status.DesiredVersion, func(welcome edgeproto.Welcome) func(*edgeproto.Stream) {
		return edgeproto.ServeCalls(welcome, func(_ context.Context, route edgeproto.Route, session upstream.Peer) (upstream.Server, error) {
			return workloads.Workload(route, session)
		})
	})
	if err != nil {
		return 0, err
	}
	began := time.Now()
	l.update(func(s *State) { *s = State{Online: true, Welcome: link.Welcome} })
	l.Log.Info("link.up", "gateway", l.Device.Gateway, "name", link.Welcome.Name, "protocol", int(link.Welcome.Version), "generation", link.Welcome.Generation)

	stopping := ctx.Done()
	ctx, end := context.WithCancelCause(ctx)
	desired := make(chan edgeproto.Desired, 1)
	var running sync.WaitGroup
	reporter := &reporter{Link: l, link: link, workloads: workloads, applied: syncs.NewSignal()}
	running.Go(func() {
		// After a failed send, the reader may still find the gateway's reason waiting.
		if err := reporter.run(ctx); errors.Is(err, errSlept) {
			end(err)
		}
		select {
		case <-stopping:
			_ = reporter.sendVisits(context.WithoutCancel(ctx), true) // No later link will take them.
		default:
		}
		_ = link.Close()
	})
	// Applying may wait for a keyring or for servers to stop, and must delay neither a heartbeat nor a revocation.
	go func() {
		for state := range desired {
			if err := workloads.Apply(state); err != nil {
				end(err)
				return
			}
			reporter.applied.Raise()
		}
	}()
	end(receive(ctx, link, desired, workloads))
	close(desired)
	closing := time.AfterFunc(lastWords, func() { _ = link.Close() })
	defer closing.Stop()
	running.Wait()
	return time.Since(began), context.Cause(ctx)
}

// receive reads control messages. Of the desired states that wait, only the newest matters.
func receive(ctx context.Context, link *edgeproto.Link, desired chan edgeproto.Desired, workloads *supervisor.Supervisor) error {
	for {
		message, err := link.Recv(ctx)
		if err != nil {
			return err
		}
		if message.Installation != nil {
			workloads.Command(*message.Installation)
		}
		if message.Desired != nil {
			select {
			case <-desired:
			default:
			}
			desired <- *message.Desired
		}
	}
}

func (l *Link) facts(report *supervisor.Report) edgeproto.Facts {
	facts := l.Facts
	facts.Capacity = report.Capacity
	return facts
}

// reporter sends all that the agent has to say on one connection.
type reporter struct {
	*Link
	link      *edgeproto.Link
	workloads *supervisor.Supervisor
	applied   syncs.Signal

	// What the gateway has been told.
	status    edgeproto.Status
	manifests map[*edgeproto.Manifest]bool
	capacity  int
}

func (r *reporter) run(ctx context.Context) (err error) {
	ticker := time.NewTicker(r.link.Welcome.Heartbeat.Duration())
	defer ticker.Stop()
	var outdated chan struct{} // Nil until the gateway has said what it desires.
	var visited syncs.Signal   // The same: it takes counts only for those MCPs.
	for last := time.Now(); err == nil; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
			// Timers stand still while a machine sleeps, and the wall clock does not.
			now := time.Now()
			if now.Round(0).Sub(last.Round(0))-now.Sub(last) > r.link.Welcome.StaleAfter.Duration() {
				return errSlept
			}
			last, err = now, r.heartbeat(ctx)
		case event := <-r.workloads.Events():
			if err = r.link.Send(ctx, edgeproto.Message{Lifecycle: &event}); err == nil {
				err = r.heartbeat(ctx) // The load has changed, and a pool's strategy should know.
			}
		case <-visited:
			err = r.sendVisits(ctx, false)
		case <-r.applied:
			outdated, err = r.report(ctx, true)
			visited = r.workloads.Visits().Due()
		case <-outdated:
			outdated, err = r.report(ctx, false)
		}
	}
	return err
}

func (r *reporter) heartbeat(ctx context.Context) error {
	var beat edgeproto.Heartbeat
	for _, count := range r.workloads.Workloads() {
		beat.Workloads += count
	}
	if facts := r.facts(r.workloads.Report()); facts.Capacity != r.capacity {
		beat.Facts, r.capacity = &facts, facts.Capacity
	}
	return r.link.Send(ctx, edgeproto.Message{Heartbeat: &beat})
}

// sendVisits keeps for the next link the counts that are known not to have left.
func (r *reporter) sendVisits(ctx context.Context, all bool) (err error) {
	tally := r.workloads.Visits()
	for counts := range slices.Chunk(tally.Take(all), edgeproto.MaxVisits) {
		var message edgeproto.Visits
		for _, c := range counts {
			message.Counts = append(message.Counts, edgeproto.VisitCount{MCP: c.MCP, Subject: c.User, Host: c.Host, Allowed: c.Allowed, Tries: c.Tries})
		}
		if err = r.link.Send(ctx, edgeproto.Message{Visits: &message}); errors.Is(err, edgeproto.ErrNotSent) {
			for _, c := range counts {
				tally.Add(c)
			}
		}
	}
	return err
}

// report sends the manifests that are new, and then the status, if it changed or must acknowledge a desired state.
func (r *reporter) report(ctx context.Context, acknowledge bool) (outdated chan struct{}, err error) {
	report := r.workloads.Report()
	sent := map[*edgeproto.Manifest]bool{}
	for _, manifest := range report.Manifests {
		if sent[manifest] = true; !r.manifests[manifest] {
			if err := r.link.Send(ctx, edgeproto.Message{Manifest: manifest}); err != nil {
				return nil, err
			}
		}
	}
	if acknowledge || !reflect.DeepEqual(r.status, report.Status) {
		if err := r.link.Send(ctx, edgeproto.Message{Status: &report.Status}); err != nil {
			return nil, err
		}
	}
	r.status, r.manifests = report.Status, sent
	r.update(func(s *State) { s.Synced, s.Reported = true, report })
	return report.Outdated, nil
}
