package fleet

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet/desired"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet/enrol"
)

// reconcile brings every device up to date each time the desired state changes.
func (f *Fleet) reconcile() {
	var graceEnds <-chan time.Time
	for {
		select {
		case <-f.ctx.Done():
			return
		case <-f.tracker.outdated:
			f.tracker.rebuild(true)
		case <-graceEnds:
			f.tracker.rebuild(true)
		case <-f.tracker.changed:
			f.saver.due.Raise() // For the history.
			state := f.tracker.state.Load()
			graceEnds = nil
			if !state.Expires.IsZero() {
				graceEnds = time.After(time.Until(state.Expires))
			}
			for _, e := range f.roster.all() {
				f.reconcileDevice(e, state)
			}
		}
	}
}

func (f *Fleet) reconcileDevice(e *entry, state *desired.State) {
	e.mu.Lock()
	hash, c := e.assignment(state).Hash, e.conn
	changed, unsent := hash != e.notified, hash != e.report.DesiredHash
	e.notified = hash
	e.mu.Unlock()
	if refusal := e.enrolment.Load().Refusal(state.Snapshot.Catalog); c != nil && refusal != nil {
		c.shutdown(refusal)
	} else if c != nil && unsent {
		c.reconcile()
	}
	if changed {
		f.changed(e.id)
	}
}

// AwaitAcks waits until every online device has acknowledged what the catalog of this version, or a later one, asks
// of it. It returns the names of those that had not when ctx ended.
func (f *Fleet) AwaitAcks(ctx context.Context, catalogVersion int64) (pending []string) {
	waiting := f.roster.all()
	for {
		state := f.tracker.current()
		waiting = slices.DeleteFunc(waiting, func(e *entry) bool {
			e.mu.Lock()
			defer e.mu.Unlock()
			acked := state.Snapshot.Version >= catalogVersion && e.report.DesiredHash == e.assignment(state).Hash && e.report.AckedVersion == e.report.DesiredVersion
			return acked || !f.isOnline(e)
		})
		if len(waiting) == 0 || ctx.Err() != nil {
			break
		}
		sleep(ctx, 10*time.Millisecond)
	}
	for _, e := range waiting {
		pending = append(pending, e.name())
	}
	slices.Sort(pending)
	return pending
}

// followRecords keeps the roster equal to the caches. Each step reads the cache afresh, so the first load and the
// listeners may run in any order.
func (f *Fleet) followRecords() {
	f.leases.OnChange(func(id string, _, _ *lease) { f.linkChanged(id) })
	f.reports.OnChange(func(id string, _, _ *report) { f.linkChanged(id) })
	f.loads.OnChange(f.loadChanged)
	f.Enrolment.Follow(f.enrolmentChanged)
	for gateway, load := range f.loads.All() {
		f.loadChanged(gateway, nil, &load)
	}
}

func (f *Fleet) enrolmentChanged(id string) {
	e, found := f.roster.refresh(id, nil)
	if e == nil {
		return
	}
	f.linkChanged(id)
	if c := e.connection(); c != nil && (!found || e.revoked()) {
		c.shutdown(enrol.ErrRevoked)
	} else if c != nil {
		c.reconcile()
	}
	f.changed(id)
}

// linkChanged takes in what any gateway has stored about a device's connection.
func (f *Fleet) linkChanged(id string) {
	e := f.roster.get(id)
	if e == nil {
		return
	}
	e.mu.Lock()
	current, _ := f.leases.Lookup(id)
	stored, _ := f.reports.Lookup(id)
	changed := current.Generation > e.lease.Generation
	commanded := current.Generation == e.lease.Generation && current.Commanded > e.lease.Commanded
	if current.Generation >= e.lease.Generation {
		e.lease = current
	}
	c, own := e.conn, e.lease.Gateway == f.options.Node.ID() && e.report.Generation == e.lease.Generation
	if stored.Generation > e.report.Generation || (stored.Generation == e.report.Generation && !own) {
		e.report, e.orphaned, changed = stored, time.Time{}, true
	}
	overwritten := own && stored.Generation < e.report.Generation
	e.mu.Unlock()

	if overwritten {
		f.saver.queueReport(e) // The gateway that held the last connection may have written late.
	}
	switch {
	case c != nil && c.generation() < current.Generation:
		c.shutdown(errReplaced)
	case c != nil && c.generation() == current.Generation && current.Disconnected:
		c.shutdown(edgeproto.Refuse(edgeproto.ReasonDisconnected, "an operator ended this connection"))
	case c != nil && commanded:
		go c.command(current.Commands)
	}
	if changed {
		f.changed(id)
	}
}

func (f *Fleet) loadChanged(gateway string, before, after *gatewayLoad) {
	counts := map[string]int{}
	if before != nil {
		for id := range before.Workloads {
			counts[id] = 0
		}
	}
	if after != nil {
		maps.Copy(counts, after.Workloads)
	}
	for id, count := range counts {
		if held, _ := f.leases.Lookup(id); held.Gateway == gateway && gateway != f.options.Node.ID() {
			if e := f.roster.get(id); e != nil {
				e.setWorkloads(count)
			}
		}
	}
}

// gatewayChanged reports the devices that went or came back with a gateway.
func (f *Fleet) gatewayChanged(gateway string) {
	for id, held := range f.leases.All() {
		if held.Gateway == gateway {
			f.changed(id)
		}
	}
}
