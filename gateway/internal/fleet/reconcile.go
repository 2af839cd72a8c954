package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/gateway/internal/fleet/desired"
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
			if graceEnds = nil; !state.Expires.IsZero() {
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
	news, unsent := hash != e.announced, hash != e.report.DesiredHash
	e.announced = hash
	e.mu.Unlock()
	if refusal := e.enrolment.Load().Refusal(state.Snapshot.Catalog); c != nil && refusal != nil {
		c.dismiss(refusal)
	} else if c != nil && unsent {
		c.reconcile()
	}
	if news {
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
		if len(waiting) == 0 || !pause(ctx, 10*time.Millisecond) {
			break
		}
	}
	for _, e := range waiting {
		pending = append(pending, e.name())
	}
	slices.Sort(pending)
	return pending
}
