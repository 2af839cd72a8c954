package audit

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/store"
	"github.com/fentaris/fentaris-go/gateway/store/sqlite"
)

// stalling is SQLite that refuses entries while told to, and is too slow for a write of more than 4 MiB.
type stalling struct {
	store.Store
	stalled atomic.Bool
}

func (s *stalling) AppendAudit(ctx context.Context, entries []store.AuditEntry) error {
	if s.stalled.Load() {
		return errors.New("disk full")
	}
	size := 0
	for _, entry := range entries {
		size += len(entry.Arguments)
	}
	if size > 4<<20 {
		return context.DeadlineExceeded
	}
	return s.Store.AppendAudit(ctx, entries)
}

type eventNames struct{ sync.Map }

func (e *eventNames) Emit(event telemetry.Event) { e.Store(event.Name, true) }

func open(t *testing.T) *stalling {
	s, err := sqlite.Open(t.Context(), t.TempDir(), "default")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return &stalling{Store: s}
}

func stored(t *testing.T, s store.Store, action string) (entries []store.AuditEntry) {
	for entry, err := range s.Audit(t.Context(), store.AuditQuery{Action: action}) {
		if err != nil {
			t.Fatal(err)
		}
		entries = append(entries, entry)
	}
	return entries
}

func TestAStalledStoreIsNeverSilent(t *testing.T) {
	s, events := open(t), &eventNames{}
	r := Start(s, observe.New(slog.New(slog.DiscardHandler), events, nil))
	s.stalled.Store(true)
	const fitting = maxWaitingBytes / maxArguments
	arguments := []byte(`"` + strings.Repeat("x", maxArguments-2) + `"`)
	for range fitting + 7 {
		r.Record(store.AuditEntry{Action: store.ActionCall, Arguments: arguments})
	}
	r.Record(store.AuditEntry{Action: "key.revoke"})
	if r.Flush(t.Context()) == nil {
		t.Fatal("a stalled store took the entries")
	}
	if _, warned := events.Load("audit.stalled"); !warned || r.Health().Status != telemetry.Degraded || r.Dropped() != 7 {
		t.Errorf("warned %v, dropped %d, health %+v", warned, r.Dropped(), r.Health())
	}

	s.stalled.Store(false)
	if err := r.Close(); err != nil {
		t.Fatal(err)
	}
	if calls, revocations := len(stored(t, s, store.ActionCall)), len(stored(t, s, "key.revoke")); calls != fitting || revocations != 1 {
		t.Errorf("%d calls and %d revocations were stored", calls, revocations)
	}
	if gaps := stored(t, s, ActionDropped); len(gaps) != 1 || !strings.HasPrefix(gaps[0].Detail, "7 entries") {
		t.Errorf("the gap is marked as %+v", gaps)
	}
}

func TestOldEntriesAreDeleted(t *testing.T) {
	s := open(t)
	r := Start(s, observe.New(nil, nil, nil))
	r.Record(store.AuditEntry{Action: "old", Time: time.Now().Add(-2 * time.Hour)})
	r.Record(store.AuditEntry{Action: "recent"})
	if err := r.Close(); err != nil {
		t.Fatal(err)
	}
	r.prune(t.Context(), 0)
	if left := stored(t, s, ""); len(left) != 2 {
		t.Errorf("with no period, %d are left", len(left))
	}
	r.prune(t.Context(), time.Hour)
	if left := stored(t, s, ""); len(left) != 1 || left[0].Action != "recent" {
		t.Errorf("left: %+v", left)
	}
}
