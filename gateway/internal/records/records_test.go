package records_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/gateway/broker"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/internal/records/recordstest"
	"github.com/fentaris/fentaris-go/gateway/store"
)

type item struct {
	N     int
	Until time.Time
}

func (i item) Expiry() time.Time { return i.Until }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func cache(t testing.TB, db *records.DB) *records.Cache[item] {
	t.Helper()
	m, err := records.NewCache[item](t.Context(), db, "items")
	check(t, err)
	return m
}

func has(m *records.Cache[item], key string) bool {
	_, found := m.Lookup(key)
	return found
}

// line is one gateway's connection to a shared store.
type line struct {
	store.Store
	cut atomic.Bool
}

func (l *line) Describe() store.Description { return store.Description{Shared: true} }

func (l *line) Changes(ctx context.Context, since int64, kinds []string) (store.Changes, error) {
	if l.cut.Load() {
		return store.Changes{}, errors.New("cut off")
	}
	return l.Store.Changes(ctx, since, kinds)
}

func gateway(t *testing.T, s store.Store, options records.Options) (*records.DB, *line) {
	t.Helper()
	l := &line{Store: s}
	db, err := records.Open(t.Context(), l, options)
	check(t, err)
	t.Cleanup(db.Close)
	return db, l
}

func TestACacheAndItsListenersHaveAWriteWhenItReturns(t *testing.T) {
	db, ctx := recordstest.New(t), t.Context()
	check(t, records.NewTable[item](db, "items").Put(ctx, "earlier", item{}))
	m := cache(t, db)
	var heard []string
	m.OnChange(func(key string, before, after *item) {
		heard = append(heard, fmt.Sprint(key, " ", before != nil, after != nil))
	})
	check(t, m.Create(ctx, "a", item{N: 1}))
	if err := m.Create(ctx, "a", item{N: 2}); !errors.Is(err, records.ErrConflict) {
		t.Errorf("a second create: %v", err)
	}
	check(t, m.Put(ctx, "a", item{N: 3}))
	if got, _ := m.Lookup("a"); got.N != 3 {
		t.Errorf("after a put: %+v", got)
	}
	if check(t, m.Delete(ctx, "a")); has(m, "a") {
		t.Error("a deleted record is still there")
	}
	check(t, m.Delete(ctx, "earlier"))
	if want := []string{"a false true", "a true true", "a true false", "earlier true false"}; !slices.Equal(heard, want) {
		t.Errorf("heard %q", heard)
	}
	check(t, m.Put(ctx, "expired", item{Until: time.Now().Add(-time.Second)}))
	for key := range m.All() {
		t.Errorf("%s is still listed", key)
	}
}

func TestConcurrentUpdatesLoseNothing(t *testing.T) {
	m := cache(t, recordstest.New(t))
	var group sync.WaitGroup
	for range 20 {
		group.Go(func() {
			if _, err := m.Upsert(t.Context(), "n", func(i *item, _ bool) error { i.N++; return nil }); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	_, err := m.Update(t.Context(), "n", func(i *item) error { i.N = 0; return records.ErrConflict })
	if got, _ := m.Lookup("n"); got.N != 20 || !errors.Is(err, records.ErrConflict) {
		t.Errorf("counted %d, and a refused change gave %v", got.N, err)
	}
	if _, err := m.Update(t.Context(), "absent", func(*item) error { return nil }); !errors.Is(err, records.ErrNotFound) {
		t.Errorf("update of nothing: %v", err)
	}
}

func TestAWriteReachesOtherGatewaysByAnyOneRoute(t *testing.T) {
	s, messages := recordstest.New(t).Store(), broker.NewMemory()
	notified, _ := gateway(t, s, records.Options{Broker: messages, Poll: time.Hour})
	polling, _ := gateway(t, s, records.Options{Poll: time.Millisecond})
	asking, _ := gateway(t, s, records.Options{Poll: time.Hour})
	writer, _ := gateway(t, s, records.Options{Broker: messages, Poll: time.Hour})
	a, b, c := cache(t, notified), cache(t, polling), cache(t, asking)
	check(t, cache(t, writer).Put(t.Context(), "k", item{}))
	eventually(t, "the notification arrives", func() bool { return has(a, "k") })
	eventually(t, "polling finds it", func() bool { return has(b, "k") })
	if _, found, err := c.Find(t.Context(), "k"); !found {
		t.Errorf("Find did not catch up: %v", err)
	}
}

func TestAGatewayThatIsCutOffIsStaleUntilItHasWhatItMissed(t *testing.T) {
	near := recordstest.New(t)
	far, l := gateway(t, near.Store(), records.Options{Poll: time.Millisecond, MaxStale: 100 * time.Millisecond})
	table := records.NewTable[item](near, "items")
	check(t, table.Put(t.Context(), "revoked", item{}))
	m := cache(t, far)
	l.cut.Store(true)
	eventually(t, "it is stale", func() bool { return errors.Is(far.Fresh(), records.ErrUnavailable) })
	check(t, near.Commit(t.Context(), table.Deleting("revoked"), table.Putting("added", item{})))
	check(t, near.Store().Sweep(t.Context(), time.Now().Add(time.Hour))) // the feed forgets the deletion
	l.cut.Store(false)
	eventually(t, "it is fresh", func() bool { return far.Fresh() == nil })
	if has(m, "revoked") || !has(m, "added") {
		t.Error("it serves from an old copy")
	}
}

func TestARestoreStopsRunningGatewaysAndAdvancesNewOnes(t *testing.T) {
	s := recordstest.New(t).Store()
	running, _ := gateway(t, s, records.Options{Poll: time.Millisecond})
	cache(t, running)
	check(t, s.Import(t.Context(), 1000, func(func(store.Item, error) bool) {}))
	eventually(t, "it refuses", func() bool { return running.Fresh() != nil && running.Sync(t.Context()) != nil })
	if started, _ := gateway(t, s, records.Options{}); started.Advance(7) != 1001 || started.Advance(1001) != 1002 {
		t.Errorf("7 is followed by %d", started.Advance(7))
	}
}

// Each device of a reconnecting fleet raises its generation by compare-and-set.
func BenchmarkFiveThousandConcurrentUpdates(b *testing.B) {
	m := cache(b, recordstest.New(b))
	for b.Loop() {
		var group sync.WaitGroup
		for i := range 5000 {
			group.Go(func() {
				if _, err := m.Upsert(b.Context(), strconv.Itoa(i), func(i *item, _ bool) error { i.N++; return nil }); err != nil {
					b.Error(err)
				}
			})
		}
		group.Wait()
	}
}

func TestARecordThatCannotBeReadIsNotADeletion(t *testing.T) {
	for _, damaged := range []string{`{"N":"one"}`, `{"N":1`, `null`} {
		near, ctx := recordstest.New(t), t.Context()
		far, l := gateway(t, near.Store(), records.Options{Poll: time.Hour, MaxStale: time.Hour})
		m := cache(t, far)
		check(t, m.Put(ctx, "revoked", item{N: 1}))
		m.OnChange(func(key string, _, after *item) {
			if after == nil {
				t.Errorf("%s: %s was reported as deleted", damaged, key)
			}
		})
		for _, key := range []string{"revoked", "new", "revoked"} {
			_, err := near.Store().Commit(ctx, store.Write{Kind: "items", Key: key, Value: []byte(damaged)})
			if check(t, errors.Join(err, far.Sync(ctx))); !errors.Is(far.Fresh(), records.ErrUnavailable) || !has(m, "revoked") {
				t.Errorf("%s in %s: it goes on serving, or has dropped the record", damaged, key)
			}
		}
		if _, err := records.NewCache[item](ctx, near, "items"); err == nil || !strings.Contains(err.Error(), `items record "new"`) {
			t.Errorf("%s at the first load: %v", damaged, err)
		}

		table := records.NewTable[item](near, "items")
		if check(t, errors.Join(table.Put(ctx, "revoked", item{N: 2}), far.Sync(ctx))); far.Fresh() == nil {
			t.Errorf("%s: it serves with one record still damaged", damaged)
		}
		l.cut.Store(true)
		check(t, errors.Join(table.Delete(ctx, "new"), near.Store().Sweep(ctx, time.Now().Add(time.Hour)))) // the feed forgets the deletion
		l.cut.Store(false)
		check(t, errors.Join(far.Sync(ctx), far.Fresh()))
	}
}
