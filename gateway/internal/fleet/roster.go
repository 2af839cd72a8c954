package fleet

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/placement"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet/desired"
)

// entry is one device in memory.
type entry struct {
	id        string
	enrolment atomic.Pointer[enrolment]
	// opened counts the workloads that this gateway has on the device.
	opened atomic.Int64
	// requests bounds how often the device may make the gateway write.
	requests *rate.Limiter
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

func (e *entry) name() string { return e.enrolment.Load().Name }

func (e *entry) identity() placement.Device { return identityOf(e.id, e.enrolment.Load()) }

func identityOf(id string, enrolled *enrolment) placement.Device {
	return placement.Device{ID: id, Name: enrolled.Name, Owner: enrolled.Owner, Pools: enrolled.Pools, Enrolled: enrolled.Enrolled, Default: enrolled.Default}
}

// assignmentKey is what a device's assignment follows from.
type assignmentKey struct {
	state     *desired.State
	enrolment *enrolment
	protocol  edgeproto.Version
}

// assignment is remembered until something that it follows from changes. The caller holds e.mu.
func (e *entry) assignment(state *desired.State) desired.Assignment {
	if key := (assignmentKey{state, e.enrolment.Load(), e.report.Protocol}); key != e.assignedFrom {
		e.assigned, e.assignedFrom = desired.Assignment{}, key
		if !key.enrolment.revoked() {
			e.assigned = state.Assign(identityOf(e.id, key.enrolment), key.protocol)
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

// roster indexes the entries. Only byID has the revoked ones.
type roster struct {
	mu              sync.RWMutex
	byID, byName    map[string]*entry
	byOwner, byPool index
}

type index map[string]map[*entry]bool

func (x index) set(key string, e *entry, member bool) {
	if !member {
		if delete(x[key], e); len(x[key]) == 0 {
			delete(x, key)
		}
		return
	}
	if x[key] == nil {
		x[key] = map[*entry]bool{}
	}
	x[key][e] = true
}

func newRoster() roster {
	return roster{byID: map[string]*entry{}, byName: map[string]*entry{}, byOwner: index{}, byPool: index{}}
}

func (r *roster) get(id string) *entry {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.byID[id]
}

func (r *roster) named(name string) *entry {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.byName[fold(name)]
}

func (r *roster) all() []*entry {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Values(r.byID))
}

func (r *roster) ownedBy(user string) []*entry {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Keys(r.byOwner[user]))
}

// refresh files a device as lookup now has it, and returns its entry if it ever had one.
func (r *roster) refresh(id string, lookup func(string) (enrolment, bool)) (e *entry, found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	enrolled, found := lookup(id)
	if e = r.byID[id]; e != nil {
		r.file(e, false)
	}
	if !found {
		delete(r.byID, id)
		return e, false
	}
	if e == nil {
		e = &entry{id: id, requests: rate.NewLimiter(5, 50), messages: rate.NewLimiter(messageRate, messageBurst), events: rate.NewLimiter(eventRate, eventBurst)}
		r.byID[id] = e
	}
	e.enrolment.Store(&enrolled)
	r.file(e, !enrolled.revoked())
	return e, true
}

func (r *roster) file(e *entry, member bool) {
	enrolled := e.enrolment.Load()
	if name := fold(enrolled.Name); member {
		r.byName[name] = e
	} else if r.byName[name] == e {
		delete(r.byName, name)
	}
	if enrolled.Owner != "" {
		r.byOwner.set(enrolled.Owner, e, member)
	}
	for _, pool := range enrolled.Pools {
		r.byPool.set(pool, e, member)
	}
}

// followRecords keeps the roster equal to the caches. Each step reads the cache afresh, so the first load and the
// listeners may run in any order.
func (f *Fleet) followRecords() {
	f.enrolments.OnChange(func(id string, _, _ *enrolment) { f.enrolmentChanged(id) })
	f.claims.OnChange(func(id string, _, _ *claim) { f.linkChanged(id) })
	f.reports.OnChange(func(id string, _, _ *report) { f.linkChanged(id) })
	f.loads.OnChange(f.loadChanged)
	for id := range f.enrolments.All() {
		f.enrolmentChanged(id)
	}
	for gateway, load := range f.loads.All() {
		f.loadChanged(gateway, nil, &load)
	}
}

func (f *Fleet) enrolmentChanged(id string) {
	e, found := f.roster.refresh(id, f.enrolments.Lookup)
	if e == nil {
		return
	}
	f.linkChanged(id)
	if c := e.connection(); c != nil && (!found || e.enrolment.Load().revoked()) {
		c.dismiss(errRevoked)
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
