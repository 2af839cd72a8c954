// Package accounttest opens an account.Service for tests.
package accounttest

import (
	"path/filepath"
	"testing"

	"github.com/fentaris/fentaris-go/gateway/internal/account"
	"github.com/fentaris/fentaris-go/gateway/internal/encryption"
)

// Open returns a Service that is closed when the test ends. Without keys or an origin, it has its own.
func Open(t testing.TB, options account.Options) *account.Service {
	t.Helper()
	var err error
	if options.Keys == nil {
		if options.Keys, err = encryption.Load("", filepath.Join(t.TempDir(), encryption.FileName)); err != nil {
			t.Fatal(err)
		}
	}
	if options.Origin == nil {
		options.Origin = func() string { return "https://gateway.example" }
	}
	s, err := account.Open(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}
