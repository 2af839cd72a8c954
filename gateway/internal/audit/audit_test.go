package audit

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/redact"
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
	fitting := fullLoad.bytes / maxArguments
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

func prune(t *testing.T, p *Pruner, kept catalog.Audit) {
	t.Helper()
	if err := p.Prune(t.Context(), kept); err != nil {
		t.Fatal(err)
	}
}

func TestOneUsersCallsLeaveRoomForOthers(t *testing.T) {
	var q queue
	for _, flood := range []store.AuditEntry{
		{Action: store.ActionCall, User: "alice"}, {Action: "key.create", User: "alice"},
		{Action: store.ActionCall, User: "carol", Arguments: make([]byte, maxArguments)},
	} {
		for q.add(flood) {
		}
	}
	for range shareLoad.entries {
		if !q.add(store.AuditEntry{Action: store.ActionCall, User: "bob"}) {
			t.Fatalf("another user found no room in %+v", q.total)
		}
	}
	for i := 0; q.add(store.AuditEntry{User: strconv.Itoa(i)}); i++ {
	}
	if q.total.entries != utmostLoad.entries {
		t.Errorf("many users together hold %+v", q.total)
	}
	if q.remove(len(q.entries) - 1); len(q.held) != 1 || q.total != (load{entries: 1}) {
		t.Errorf("with one entry left, %d users hold %+v", len(q.held), q.total)
	}
}

func TestAFloodOfRefusalsIsMergedAndCounted(t *testing.T) {
	s := open(t)
	r := Start(s, observe.New(nil, nil, nil))
	s.stalled.Store(true)
	const flood = 200_000
	for i := range flood {
		name := []string{"same", strconv.Itoa(i)}[i%2]
		r.Record(store.AuditEntry{Action: store.ActionCall, User: "alice", MCP: "files", Name: name, Decision: "deny", Outcome: "POLICY_DENIED"})
	}
	single := []store.AuditEntry{
		{User: "bob", Outcome: "POLICY_DENIED"}, {User: "alice", Outcome: "ok"},
		{User: "alice", Outcome: "EDGE_UNAVAILABLE", Detail: "indeterminate"}, {User: "alice", Outcome: "POLICY_DENIED", Detail: "approval abc"},
	}
	for _, entry := range single {
		entry.Action, entry.Name = store.ActionCall, "single"
		r.Record(entry)
	}
	s.stalled.Store(false)
	if err := r.Close(); err != nil {
		t.Fatal(err)
	}
	calls, entries := map[string]int{}, stored(t, s, "")
	for _, entry := range entries {
		if calls["all"] += max(entry.Count, 1); entry.Name != "single" || entry.Count == 0 {
			calls[entry.Name] += max(entry.Count, 1)
		}
	}
	if len(entries) > 2*singleBurst || calls["all"] != flood+len(single) || calls["same"] != flood/2 || calls["single"] != len(single) || r.Dropped() > 0 {
		t.Errorf("%d entries count %d calls, %d of one name and %d singly; %d were dropped", len(entries), calls["all"], calls["same"], calls["single"], r.Dropped())
	}
}

func TestMergedFailuresKeepTheirReasonWithoutCredentials(t *testing.T) {
	s := open(t)
	r := Start(s, observe.New(nil, nil, nil))
	for range 2 * singleBurst {
		r.Record(store.AuditEntry{Action: store.ActionCall, User: "alice", MCP: "web", Outcome: "UPSTREAM_UNAVAILABLE", Reason: "401 for Bearer abc"})
	}
	if err := r.Close(); err != nil {
		t.Fatal(err)
	}
	entries := stored(t, s, "")
	for _, entry := range entries {
		if entry.Reason != "401 for "+redact.Mask || len(entries) == 2*singleBurst {
			t.Fatalf("one of %d entries is %+v", len(entries), entry)
		}
	}
}

func TestMaxSizeDeletesTheOldestAndLittleMore(t *testing.T) {
	s := open(t)
	r := Start(s, observe.New(nil, nil, nil))
	defer r.Close()
	pruner, kept, written := r.Pruner(), catalog.Audit{MaxSize: 1 << 20}, 0
	prune(t, pruner, kept)
	for range 3 {
		for range 800 {
			written++
			r.Record(store.AuditEntry{
				Time: time.Unix(int64(written), 0), Action: store.ActionCall, CatalogVersion: int64(written), Arguments: make([]byte, 2000),
			})
		}
		if err := r.Flush(t.Context()); err != nil || len(pruner.Due()) == 0 {
			t.Fatalf("error %v, or pruning is not due", err)
		}
		<-pruner.Due()
		prune(t, pruner, kept)
		left := stored(t, s, "")
		size := int64(len(left)) * storedSize(left[0])
		if size > kept.MaxSize || size < kept.MaxSize*9/10 || int(left[0].CatalogVersion) != written-len(left)+1 {
			t.Fatalf("%d bytes are left, from entry %d of %d", size, left[0].CatalogVersion, written)
		}
	}
}

func TestUsersSeeOnlyTheirOwnNotes(t *testing.T) {
	for detail, want := range map[string]string{
		"subscription; approval abc; made by root; indeterminate": "subscription; approval abc; made by root; indeterminate",
		"child 7; not found in PATH /opt/bin; approval abc":       "child 7",
		"child process died in /opt/bin":                          "",
		"merged 7 since 2026-01-01T00:00:00Z":                     "merged 7 since 2026-01-01T00:00:00Z",
	} {
		if got := Own(store.AuditEntry{Action: store.ActionCall, Decision: "allow", Detail: detail}, nil).Detail; got != want {
			t.Errorf("of %q a user sees %q", detail, got)
		}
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
	prune(t, r.Pruner(), catalog.Audit{})
	if left := stored(t, s, ""); len(left) != 2 {
		t.Errorf("with no period, %d are left", len(left))
	}
	prune(t, r.Pruner(), catalog.Audit{Retain: catalog.Duration(time.Hour)})
	if left := stored(t, s, ""); len(left) != 1 || left[0].Action != "recent" {
		t.Errorf("left: %+v", left)
	}
}

func TestMergedRefusalsKeepTheirClientsApart(t *testing.T) {
	s := open(t)
	r := Start(s, observe.New(nil, nil, nil))
	for i := range 4 * singleBurst {
		r.Record(store.AuditEntry{Action: store.ActionCall, User: "alice", Client: []string{"a", "b"}[i%2], MCP: "web", Name: "read", Outcome: "POLICY_DENIED"})
	}
	if err := r.Close(); err != nil {
		t.Fatal(err)
	}
	calls := map[string]int{}
	for _, entry := range stored(t, s, "") {
		calls[entry.Client] += max(entry.Count, 1)
	}
	if calls["a"] != 2*singleBurst || calls["b"] != 2*singleBurst {
		t.Errorf("the log counts %v", calls)
	}
}
