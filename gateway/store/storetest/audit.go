package storetest

import (
	"crypto/rand"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/gateway/store"
)

var noon = time.Date(2026, 1, 2, 12, 0, 0, 123000, time.UTC)

func (f fixture) audit(query store.AuditQuery) (entries []store.AuditEntry) {
	f.Helper()
	for entry, err := range f.b.Audit(f.Context(), query) {
		f.check(err)
		entry.Time = entry.Time.UTC()
		entries = append(entries, entry)
	}
	return entries
}

func auditLog(f fixture) {
	full := store.AuditEntry{
		Time: noon, Action: store.ActionCall, User: "alice", Credential: "key", MCP: "files", Kind: "tool", Name: "a",
		Decision: "allow", Rule: "policy.all", CatalogVersion: 7, Target: "personal", Device: "Mac", Duration: 1234567,
		Outcome: "ok", Arguments: []byte(`{"n": 9007199254740993}`), Detail: "é", TraceID: "trace",
	}
	f.check(f.a.AppendAudit(f.Context(), []store.AuditEntry{full, {Time: noon.Add(2 * time.Hour), Action: "apply", User: "bob", Name: "b"}}))
	f.check(f.b.AppendAudit(f.Context(), []store.AuditEntry{{Time: noon.Add(time.Hour), Action: store.ActionCall, User: "\x00\xff", Name: "c"}}))
	all := f.audit(store.AuditQuery{})
	if len(all) != 3 {
		f.Fatalf("got %+v", all)
	}
	if full.ID = all[0].ID; !reflect.DeepEqual(all[0], full) {
		f.Errorf("got %+v, want %+v", all[0], full)
	}
	names := func(query store.AuditQuery) (names string) {
		for _, entry := range f.audit(query) {
			names += entry.Name
		}
		return names
	}
	for query, want := range map[store.AuditQuery]string{
		{Action: store.ActionCall}:       "ac",
		{User: "bob"}:                    "b",
		{User: "\x00\xff"}:               "c",
		{MCP: "files", User: "bob"}:      "",
		{MCP: "files"}:                   "a",
		{Since: noon.Add(time.Hour)}:     "bc",
		{Since: noon.Add(2 * time.Hour)}: "b",
		{Since: noon.Add(3 * time.Hour)}: "",
		{Until: noon.Add(2 * time.Hour)}: "ac",
		{Since: noon, Until: noon.Add(2 * time.Hour), NewestFirst: true}: "ca",
		{AfterID: all[0].ID}:          "bc",
		{BeforeID: all[2].ID}:         "ab",
		{NewestFirst: true, Limit: 2}: "cb",
	} {
		if got := names(query); got != want {
			f.Errorf("%+v: got %q, want %q", query, got, want)
		}
	}
	pruned, err := f.a.PruneAudit(f.Context(), noon.Add(2*time.Hour))
	if left := names(store.AuditQuery{}); err != nil || pruned != 2 || left != "b" {
		f.Errorf("pruned %d and left %q, with error %v", pruned, left, err)
	}
}

func longAuditLog(f fixture) {
	entries := make([]store.AuditEntry, 5001)
	for i := range entries {
		entries[i] = store.AuditEntry{Time: noon, Action: store.ActionCall, CatalogVersion: int64(i)}
	}
	f.check(f.a.AppendAudit(f.Context(), entries))
	backward := f.audit(store.AuditQuery{NewestFirst: true})
	slices.Reverse(backward)
	for _, got := range [][]store.AuditEntry{f.audit(store.AuditQuery{}), backward} {
		if !slices.EqualFunc(got, entries, func(a, b store.AuditEntry) bool { return a.CatalogVersion == b.CatalogVersion }) {
			f.Errorf("read %d of %d entries, or out of order", len(got), len(entries))
		}
	}
	if pruned, err := f.a.PruneAudit(f.Context(), noon.Add(time.Second)); pruned != int64(len(entries)) {
		f.Errorf("pruned %d, with error %v", pruned, err)
	}
}

func transfer(f fixture) {
	lasting := put("lasting", "1")
	lasting.Expires = time.Now().Add(time.Hour).Truncate(time.Millisecond)
	f.commit(lasting, put("deleted", "x"))
	f.commit(remove("deleted"))
	f.check(f.a.AppendAudit(f.Context(), []store.AuditEntry{{Time: noon, Action: "apply"}}))

	target := f
	target.a = f.open(f.T, rand.Text())
	target.b = target.a
	before := target.commit(put("replaced", "x"))
	errTorn := errors.New("torn")
	err := target.a.Import(f.Context(), 5, func(yield func(store.Item, error) bool) {
		_ = yield(store.Item{Record: &store.Record{Kind: kind, Key: "partial"}}, nil) && yield(store.Item{}, errTorn)
	})
	if keys := target.keys(""); !errors.Is(err, errTorn) || !slices.Equal(keys, []string{"replaced"}) || target.changes(before).Epoch != 0 {
		f.Fatalf("a failed import returned %v and left %q", err, keys)
	}

	f.check(target.a.Import(f.Context(), 5, f.a.Export(f.Context())))
	if keys := target.keys(""); !slices.Equal(keys, []string{"lasting"}) || !target.holds("lasting", "1").Expires.Equal(lasting.Expires) {
		f.Errorf("imported %q, or lost an expiry", keys)
	}
	if _, err := target.a.Changes(f.Context(), before, []string{kind}); !errors.Is(err, store.ErrFeedGone) {
		f.Errorf("read the feed across an import: %v", err)
	}
	if at, err := target.a.Changes(f.Context(), 0, nil); at.Epoch != 5 {
		f.Errorf("the epoch is %d, with error %v", at.Epoch, err)
	}
	f.check(target.a.AppendAudit(f.Context(), []store.AuditEntry{{Time: noon, Action: "restore"}}))
	if got := target.audit(store.AuditQuery{}); len(got) != 2 || got[0].Action != "apply" {
		f.Errorf("the audit log is %+v", got)
	}
}
