// Package storetest checks that a store or a broker keeps its contract. An adapter's own test calls Store or Broker.
package storetest

import (
	"crypto/rand"
	"errors"
	"sync"
	"testing"

	"github.com/fentaris/fentaris-go/gateway/store"
)

// OpenStore opens a tenant's store, and closes it when the test ends. Each tenant is new and empty. If the store is
// Shared, a second call for a tenant must give another connection to the same data, as another gateway would have.
type OpenStore func(t *testing.T, tenant string) store.Store

// Store runs the contract of store.Store.
func Store(t *testing.T, open OpenStore) {
	for _, test := range []struct {
		name string
		run  func(fixture)
	}{
		{"records keep their bytes", recordsKeepTheirBytes},
		{"conditions", conditions},
		{"compare-and-set has one winner", compareAndSet},
		{"a commit is all or nothing", atomicCommit},
		{"atomic take", atomicTake},
		{"expiry", expiry},
		{"result correlation", resultCorrelation},
		{"the feed reports writes and deletions", feed},
		{"the feed misses no concurrent commit", feedUnderLoad},
		{"pool selection", poolSelection},
		{"quotas", quotas},
		{"the audit log", auditLog},
		{"a long audit log", longAuditLog},
		{"export and import", transfer},
		{"tenants are apart", tenantsAreApart},
	} {
		t.Run(test.name, func(t *testing.T) {
			tenant := rand.Text()
			f := fixture{T: t, open: open, a: open(t, tenant)}
			if f.b = f.a; f.a.Describe().Shared {
				f.b = open(t, tenant)
			}
			test.run(f)
		})
	}
}

// fixture is one tenant's store as two gateways see it.
type fixture struct {
	*testing.T
	open OpenStore
	a, b store.Store
}

const kind = "thing"

func put(key, value string) store.Write {
	return store.Write{Kind: kind, Key: key, Value: []byte(value)}
}

func putIf(condition int64, key, value string) store.Write {
	write := put(key, value)
	write.If = condition
	return write
}

func remove(key string) store.Write { return store.Write{Op: store.Delete, Kind: kind, Key: key} }

func (f fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) commit(writes ...store.Write) int64 {
	f.Helper()
	revision, err := f.a.Commit(f.Context(), writes...)
	f.check(err)
	return revision
}

func (f fixture) conflicts(writes ...store.Write) {
	f.Helper()
	if _, err := f.b.Commit(f.Context(), writes...); !errors.Is(err, store.ErrConflict) {
		f.Fatalf("commit %+v: got %v, want a conflict", writes, err)
	}
}

func (f fixture) holds(key, want string) store.Record {
	f.Helper()
	record, err := f.b.Get(f.Context(), kind, key)
	if err != nil || string(record.Value) != want || record.Key != key || record.Kind != kind {
		f.Fatalf("get %q: got %.40q under %q and error %v, want %.40q", key, record.Value, record.Key, err, want)
	}
	return record
}

func (f fixture) lacks(key string) {
	f.Helper()
	if _, err := f.b.Get(f.Context(), kind, key); !errors.Is(err, store.ErrNotFound) {
		f.Fatalf("get %q: got %v, want ErrNotFound", key, err)
	}
}

func (f fixture) keys(prefix string) (keys []string) {
	f.Helper()
	records, err := f.b.List(f.Context(), kind, prefix)
	f.check(err)
	for _, record := range records {
		keys = append(keys, record.Key)
	}
	return keys
}

// race runs attempts at once, half through each gateway, and counts those that return nil. Others must return loss.
func (f fixture) race(attempts int, loss error, attempt func(s store.Store, i int) error) (wins int) {
	f.Helper()
	var group sync.WaitGroup
	results := make([]error, attempts)
	for i := range attempts {
		group.Go(func() { results[i] = attempt([]store.Store{f.a, f.b}[i%2], i) })
	}
	group.Wait()
	for _, err := range results {
		if err == nil {
			wins++
		} else if !errors.Is(err, loss) {
			f.Fatal(err)
		}
	}
	return wins
}
