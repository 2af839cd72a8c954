package storetest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/gateway/store"
)

func recordsKeepTheirBytes(f fixture) {
	keys := []string{"", "B", "a", "a\x00b", "a%", "a_'\"", "aé", "a\xff\xff", "b", strings.Repeat("k", store.MaxKeyBytes)}
	for _, key := range slices.Backward(keys) {
		f.commit(put(key, key), store.Write{Kind: "other", Key: key, Value: []byte("other")})
	}
	for _, key := range keys {
		f.holds(key, key)
	}
	for prefix, want := range map[string][]string{"": keys, "a": keys[2:8], "a%": {"a%"}, "a\xff": {"a\xff\xff"}, "A": nil} {
		if got := f.keys(prefix); !slices.Equal(got, want) {
			f.Errorf("list %q: got %.20q, want %.20q", prefix, got, want)
		}
	}
	big := strings.Repeat("0123456789abcdef", 1<<17)
	f.commit(put("big", big))
	f.holds("big", big)
	if _, err := f.a.Commit(f.Context(), put(strings.Repeat("k", store.MaxKeyBytes+1), "")); err == nil {
		f.Error("a key over the limit was accepted")
	}
}

func conditions(f fixture) {
	f.conflicts(putIf(store.Present, "k", "x"))
	first := f.commit(putIf(store.Absent, "k", "1"))
	if got := f.holds("k", "1").Revision; got != first {
		f.Fatalf("the record is at revision %d and its commit at %d", got, first)
	}
	f.conflicts(putIf(store.Absent, "k", "x"))
	second := f.commit(putIf(first, "k", "2"))
	f.conflicts(putIf(first, "k", "x"))
	f.commit(store.Write{Op: store.Check, Kind: kind, Key: "k", If: store.Present})
	f.commit(store.Write{Op: store.Delete, Kind: kind, Key: "k", If: second}, remove("never there"))
	f.lacks("k")
	f.conflicts(putIf(second, "k", "x"))
	if third := f.commit(putIf(store.Absent, "k", "3")); third <= second || second <= first {
		f.Fatalf("revisions %d, %d and %d do not rise", first, second, third)
	}
}

func compareAndSet(f fixture) {
	for _, write := range []store.Write{putIf(store.Absent, "new", "x"), putIf(f.commit(put("old", "0")), "old", "x")} {
		wins := f.race(20, store.ErrConflict, func(s store.Store, _ int) error {
			_, err := s.Commit(f.Context(), write)
			return err
		})
		if wins != 1 {
			f.Errorf("%d writers of %q won", wins, write.Key)
		}
	}
}

func atomicCommit(f fixture) {
	f.commit(put("kept", "1"), put("guard", "1"))
	f.conflicts(put("new", "x"), remove("kept"), store.Write{Op: store.Check, Kind: kind, Key: "guard", If: store.Absent})
	f.lacks("new")
	f.holds("kept", "1")
}

func atomicTake(f fixture) {
	f.commit(put("code", "once"))
	wins := f.race(20, store.ErrNotFound, func(s store.Store, _ int) error {
		record, err := s.Take(f.Context(), kind, "code")
		if err == nil && string(record.Value) != "once" {
			return fmt.Errorf("took %q", record.Value)
		}
		return err
	})
	if wins != 1 {
		f.Errorf("%d callers took the record", wins)
	}
	f.lacks("code")
}

func expiry(f fixture) {
	past, future := put("past", "x"), put("future", "x")
	past.Expires, future.Expires = time.Now().Add(-time.Second), time.Now().Add(time.Hour).Truncate(time.Millisecond)
	revision := f.commit(past, future, put("for ever", "x"))
	f.lacks("past")
	f.conflicts(putIf(revision, "past", "x"))
	f.commit(store.Write{Op: store.Check, Kind: kind, Key: "past", If: store.Absent})
	if _, err := f.b.Take(f.Context(), kind, "past"); !errors.Is(err, store.ErrNotFound) {
		f.Errorf("take an expired record: %v", err)
	}
	if got := f.keys(""); !slices.Equal(got, []string{"for ever", "future"}) {
		f.Errorf("listed %q", got)
	}
	f.check(f.a.Sweep(f.Context(), time.Now().Add(-time.Hour)))
	if got := f.changes(revision).Records; len(got) != 1 || got[0].Key != "past" || !got[0].Deleted {
		f.Errorf("the sweep made the changes %+v", got)
	}
	if got := f.holds("future", "x").Expires; !got.Equal(future.Expires) {
		f.Errorf("expires at %v, want %v", got, future.Expires)
	}
}

// Two gateways answer each request. The first answer stands, and only that request's waiter gets it.
func resultCorrelation(f fixture) {
	const requests = 10
	wins := f.race(2*requests, store.ErrConflict, func(s store.Store, i int) error {
		_, err := s.Commit(f.Context(), putIf(store.Absent, "request "+strconv.Itoa(i/2), "result "+strconv.Itoa(i/2)))
		return err
	})
	if wins != requests {
		f.Errorf("%d results were accepted for %d requests", wins, requests)
	}
	f.race(requests, nil, func(s store.Store, i int) error {
		record, err := s.Take(f.Context(), kind, "request "+strconv.Itoa(i))
		if err == nil && string(record.Value) != "result "+strconv.Itoa(i) {
			return fmt.Errorf("request %d got %q", i, record.Value)
		}
		return err
	})
	if left := f.keys(""); len(left) > 0 {
		f.Errorf("%q are left", left)
	}
}

func (f fixture) changes(since int64) store.Changes {
	f.Helper()
	changes, err := f.b.Changes(f.Context(), since, []string{kind})
	f.check(err)
	return changes
}

func feed(f fixture) {
	start := f.commit(put("earlier", "x"), put("deleted", "x"))
	f.commit(put("twice", "1"))
	f.commit(remove("deleted"))
	f.commit(put("twice", "2"))
	last := f.commit(store.Write{Kind: "other", Key: "k"})
	changes := f.changes(start)
	if got := changes.Records; changes.Revision != last || len(got) != 2 || !got[0].Deleted || got[0].Key != "deleted" || string(got[1].Value) != "2" {
		f.Fatalf("got %+v at revision %d", changes, last)
	}
	f.check(f.a.Sweep(f.Context(), time.Now().Add(time.Hour)))
	if _, err := f.b.Changes(f.Context(), start, []string{kind}); !errors.Is(err, store.ErrFeedGone) {
		f.Errorf("read the feed across a forgotten deletion: %v", err)
	}
	if got := f.changes(last).Records; len(got) > 0 {
		f.Errorf("got %+v after the last commit", got)
	}
}

func feedUnderLoad(f fixture) {
	const writers, each = 8, 8
	seen, revision := map[string]bool{}, int64(0)
	read := func() error {
		changes, err := f.b.Changes(f.Context(), revision, []string{kind})
		for _, record := range changes.Records {
			seen[record.Key] = true
		}
		revision = changes.Revision
		return err
	}
	finished := make(chan struct{}, writers)
	f.race(writers+1, nil, func(s store.Store, i int) (err error) {
		if i == writers {
			for err == nil && len(finished) < writers {
				err = read()
			}
			return err
		}
		defer func() { finished <- struct{}{} }()
		for j := 0; err == nil && j < each; j++ {
			_, err = s.Commit(f.Context(), put(fmt.Sprint(i, j), "x"))
		}
		return err
	})
	f.check(read())
	if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, f.keys("")) || len(got) != writers*each {
		f.Errorf("the feed showed %d of %d records", len(got), writers*each)
	}
}

func poolSelection(f fixture) {
	turns := make([]int64, 30)
	f.race(len(turns), nil, func(s store.Store, i int) (err error) {
		turns[i], err = s.Next(f.Context(), "pool")
		return err
	})
	slices.Sort(turns)
	for i, turn := range turns {
		if turn != int64(i) {
			f.Fatalf("the turns were %v", turns)
		}
	}
	if turn, err := f.a.Next(f.Context(), "another pool"); turn != 0 || err != nil {
		f.Errorf("another pool starts at %d, with error %v", turn, err)
	}
}

func quotas(f fixture) {
	wide, narrow := store.Quota{Key: "wide", Limit: 60, Per: time.Hour}, store.Quota{Key: "narrow", Limit: 50, Per: time.Hour}
	errRefused := errors.New("refused")
	admitted := func(attempts int, quotas ...store.Quota) int {
		return f.race(attempts, errRefused, func(s store.Store, _ int) error {
			refusal, err := s.Admit(f.Context(), quotas...)
			switch {
			case refusal == nil:
				return err
			case refusal.Quota != len(quotas)-1 || refusal.RetryAfter <= 0 || refusal.RetryAfter > time.Hour:
				return fmt.Errorf("the refusal is %+v", *refusal)
			}
			return errRefused
		})
	}
	if got := admitted(100, wide, narrow); got != 50 {
		f.Errorf("a limit of 50 admitted %d", got)
	}
	if got := admitted(20, wide); got != 10 {
		f.Errorf("%d uses were left of the other quota, want 10: refusals must not count", got)
	}
	brief := store.Quota{Key: "brief", Limit: 1, Per: 20 * time.Millisecond}
	for uses, deadline := 0, time.Now().Add(patience); uses < 2; uses += admitted(1, brief) {
		if time.Now().After(deadline) {
			f.Fatal("a spent quota never reopened")
		}
	}
}

func tenantsAreApart(f fixture) {
	quota := store.Quota{Key: "q", Limit: 1, Per: time.Hour}
	other := f
	other.a = f.open(f.T, rand.Text())
	other.b = other.a
	for _, tenant := range []fixture{f, other} {
		tenant.lacks("k")
		if len(tenant.keys(""))+len(tenant.changes(0).Records)+len(tenant.audit(store.AuditQuery{})) > 0 {
			f.Error("a new tenant sees records, changes or audit entries")
		}
		tenant.commit(putIf(store.Absent, "k", "x"))
		f.check(tenant.a.AppendAudit(f.Context(), []store.AuditEntry{{Time: time.Now(), Action: "apply"}}))
		turn, err := tenant.a.Next(f.Context(), "pool")
		f.check(err)
		refusal, err := tenant.a.Admit(f.Context(), quota)
		f.check(err)
		if turn != 0 || refusal != nil {
			f.Errorf("a new tenant gets turn %d and refusal %v", turn, refusal)
		}
	}
	other.commit(remove("k"))
	_, err := other.a.PruneAudit(f.Context(), time.Now().Add(time.Hour))
	f.check(err)
	f.check(other.a.Import(f.Context(), 1, func(func(store.Item, error) bool) {}))
	f.holds("k", "x")
	if len(f.audit(store.AuditQuery{})) != 1 || f.changes(0).Epoch != 0 {
		f.Error("one tenant's prune or import reached another")
	}
}
