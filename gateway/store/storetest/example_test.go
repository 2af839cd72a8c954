package storetest_test

import (
	"testing"

	"github.com/fentaris/fentaris-go/gateway/store"
	"github.com/fentaris/fentaris-go/gateway/store/sqlite"
	"github.com/fentaris/fentaris-go/gateway/store/storetest"
)

// This is the whole of an adapter's contract test, with SQLite in the adapter's place.
func ExampleStore() {
	var t *testing.T // the parameter of your test function

	storetest.Store(t, func(t *testing.T, tenant string) store.Store {
		s, err := sqlite.Open(t.Context(), t.TempDir(), tenant)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = s.Close() })
		return s
	})
}
