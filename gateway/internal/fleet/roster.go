package fleet

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet/desired"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet/enrol"
)

// entry is one device in memory.
type entry struct {
	id        string
	enrolment atomic.Pointer[enrol.Device]
	// opened counts the workloads that this gateway has on the device.
	opened atomic.Int64
	// messages paces what it sends and events what it can put in the log. Connecting again refills neither.
	messages, events *rate.Limiter
	// unreported counts the events that were dropped since the last one that was not.
	unreported atomic.Int64

	mu     sync.Mutex
	claim  claim
	report report
	// conn is the device's connection, if this gateway holds it. While it does, report is ahead of the store.
	conn *connection
	// workloads is the device's own last count, and openedThen what opened was at that time.
	workloads, openedThen int
	assigned              desired.Assignment
	assignedFrom          assignmentKey
	// announced is the hash of the assignment that listeners last heard of.
	announced string
	// orphaned is when this gateway found that the holder of the reported connection was gone.
	orphaned time.Time
}

func newEntry(device *enrol.Device) *entry {
	e := &entry{id: device.ID, messages: rate.NewLimiter(messageRate, messageBurst), events: rate.NewLimiter(eventRate, eventBurst)}
	e.enrolment.Store(device)
	return e
}

func (e *entry) name() string { return e.enrolment.Load().Name }

// assignmentKey is what a device's assignment follows from.
type assignmentKey struct {
	state     *desired.State
	enrolment *enrol.Device
	protocol  edgeproto.Version
}

// assignment is remembered until something that it follows from changes. The caller holds e.mu.
func (e *entry) assignment(state *desired.State) desired.Assignment {
	if key := (assignmentKey{state, e.enrolment.Load(), e.report.Protocol}); key != e.assignedFrom {
		e.assigned, e.assignedFrom = desired.Assignment{}, key
		if !key.enrolment.Revoked() {
			e.assigned = state.Assign(key.enrolment.Identity(), key.protocol)
		}
	}
	return e.assigned
}

func (e *entry) connection() *connection {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.conn
}

// orphanedSince stands in for the time that a gateway did not live to note. The caller holds e.mu.
func (e *entry) orphanedSince() time.Time {
	if e.orphaned.IsZero() {
		e.orphaned = time.Now()
	}
	return e.orphaned
}

func (e *entry) setWorkloads(count int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.workloads, e.openedThen = min(max(count, 0), 1<<20), int(e.opened.Load())
}

// roster has an entry for each device of the directory.
type roster struct {
	mu   sync.RWMutex
	byID map[string]*entry
}

func (r *roster) get(id string) *entry {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.byID[id]
}

func (r *roster) all() []*entry {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Values(r.byID))
}

// entryOf never returns nil, not even for a device that the directory is just reporting.
func (r *roster) entryOf(device *enrol.Device) *entry {
	if e := r.get(device.ID); e != nil {
		return e
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.byID[device.ID] = cmp.Or(r.byID[device.ID], newEntry(device))
	return r.byID[device.ID]
}

// refresh gives a device's entry the record that lookup now has, and returns the entry if it ever had one.
func (r *roster) refresh(id string, lookup func(string) *enrol.Device) (e *entry, found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	e, device := r.byID[id], lookup(id)
	switch {
	case device == nil:
		delete(r.byID, id)
	case e == nil:
		e = newEntry(device)
		r.byID[id] = e
	default:
		e.enrolment.Store(device)
	}
	return e, device != nil
}

// followRecords keeps the roster equal to the caches. Each step reads the cache afresh, so the first load and the
// listeners may run in any order.
func (f *Fleet) followRecords() {
	f.claims.OnChange(func(id string, _, _ *claim) { f.linkChanged(id) })
	f.reports.OnChange(func(id string, _, _ *report) { f.linkChanged(id) })
	f.loads.OnChange(f.loadChanged)
	f.Enrolment.Follow(f.enrolmentChanged)
	for gateway, load := range f.loads.All() {
		f.loadChanged(gateway, nil, &load)
	}
}

func (f *Fleet) enrolmentChanged(id string) {
	e, found := f.roster.refresh(id, f.Enrolment.Get)
	if e == nil {
		return
	}
	f.linkChanged(id)
	if c := e.connection(); c != nil && (!found || e.enrolment.Load().Revoked()) {
		c.dismiss(enrol.ErrRevoked)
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
	current, _ := f.claims.Lookup(id)
	stored, _ := f.reports.Lookup(id)
	news := current.Generation > e.claim.Generation
	commanded := current.Generation == e.claim.Generation && current.Commanded > e.claim.Commanded
	if current.Generation >= e.claim.Generation {
		e.claim = current
	}
	c, own := e.conn, e.claim.Gateway == f.options.Node.ID() && e.report.Generation == e.claim.Generation
	if stored.Generation > e.report.Generation || (stored.Generation == e.report.Generation && !own) {
		e.report, e.orphaned, news = stored, time.Time{}, true
	}
	overwritten := own && stored.Generation < e.report.Generation
	e.mu.Unlock()

	if overwritten {
		f.saver.report(e) // The gateway that held the last connection may have written late.
	}
	switch {
	case c != nil && c.generation() < current.Generation:
		c.dismiss(errReplaced)
	case c != nil && c.generation() == current.Generation && current.Disconnected:
		c.dismiss(edgeproto.Refuse(edgeproto.ReasonDisconnected, "an operator ended this connection"))
	case c != nil && commanded:
		go c.command(current.Commands)
	}
	if news {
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
		if held, _ := f.claims.Lookup(id); held.Gateway == gateway && gateway != f.options.Node.ID() {
			if e := f.roster.get(id); e != nil {
				e.setWorkloads(count)
			}
		}
	}
}

// gatewayChanged reports the devices that went or came back with a gateway.
func (f *Fleet) gatewayChanged(gateway string) {
	for id, held := range f.claims.All() {
		if held.Gateway == gateway {
			f.changed(id)
		}
	}
}
