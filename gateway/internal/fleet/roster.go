package fleet

import (
	"cmp"
	"log/slog"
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

// entry is one device in memory. Its lock also guards its connection.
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
	lease  lease
	report report
	// conn is the device's connection, if this gateway holds it. While it does, report is ahead of the store.
	conn *connection
	// workloads is the device's own last count, and openedThen what opened was at that time.
	workloads, openedThen int
	assigned              desired.Assignment
	assignedFrom          assignmentKey
	// notified is the hash of the assignment that listeners last heard of.
	notified string
	// orphaned is when this gateway found that the holder of the reported connection was gone.
	orphaned time.Time
	// served has the users for whom this gateway has opened a workload on its own link to the device.
	served map[string]bool
}

func (e *entry) name() string  { return e.enrolment.Load().Name }
func (e *entry) revoked() bool { return e.enrolment.Load().Revoked() }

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

func (e *entry) setWorkloads(count int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.workloads, e.openedThen = min(max(count, 0), 1<<20), int(e.opened.Load())
}

// emit reports an event that the device caused, unless it has caused too many. The next one says how many were dropped.
func (e *entry) emit(log func(string, ...slog.Attr), name string, attrs ...slog.Attr) {
	if !e.events.Allow() {
		e.unreported.Add(1)
		return
	}
	if dropped := e.unreported.Swap(0); dropped > 0 {
		attrs = append(attrs, slog.Int64("dropped", dropped))
	}
	log(name, attrs...)
}

// roster has an entry for each device of the directory.
type roster struct {
	directory *enrol.Directory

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

// refresh gives a device's entry the record that the directory now has, or else fallback. It returns the entry if
// the device ever had one.
func (r *roster) refresh(id string, fallback *enrol.Device) (e *entry, found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	e, device := r.byID[id], cmp.Or(r.directory.Get(id), fallback)
	if device == nil {
		delete(r.byID, id)
		return e, false
	}
	if e == nil {
		e = &entry{id: id, messages: rate.NewLimiter(messageRate, messageBurst), events: rate.NewLimiter(eventRate, eventBurst)}
		r.byID[id] = e
	}
	e.enrolment.Store(device)
	return e, true
}

// entryOf never returns nil, not even for a device that the directory has yet to report.
func (r *roster) entryOf(device *enrol.Device) *entry {
	e := r.get(device.ID)
	if e == nil {
		e, _ = r.refresh(device.ID, device)
	}
	return e
}
