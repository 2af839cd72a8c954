package auth

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/internal/records/recordstest"
)

// another opens a second service on the same store, as another gateway or a restart would.
func (r *rig) another() *Service {
	other := must(Open(r.t.Context(), r.Options))
	r.t.Cleanup(other.Close)
	return other
}

type storedUse struct {
	At time.Time `json:"at"`
}

func (r *rig) storedUses() *records.Table[storedUse] {
	return records.NewTable[storedUse](r.DB, "last_use")
}

func TestAUseCountsForWhoeverHoldsTheCredential(t *testing.T) {
	r := newRig(t, "")
	must(r.asBob(r.newKey("root", "admin", 0).Token))
	must(r.onMCP(r.Token(nil)))
	wantRefusal(t, errOf(r.onMCP(r.newKey("carol", "", 0).Token+"x")), http.StatusUnauthorized, "unknown")
	for name, used := range map[string]bool{"user:carol": false, "user:root": true, "user:bob": false, "user:alice": true, "oidc:cli": false} {
		if r.uses.Of(name).IsZero() == used {
			t.Errorf("%s was last used at %s", name, r.uses.Of(name))
		}
	}
}

func TestAUseIsForgottenWithItsKey(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T, r *rig) {
		revoked, whileDown, kept := r.newKey("alice", "", 0), r.newKey("alice", "", 0), r.newKey("alice", "", 0)
		for _, key := range []adminapi.NewKey{revoked, whileDown, kept} {
			must(r.onMCP(key.Token))
		}
		time.Sleep(time.Second)
		must(r.RevokeKey(t.Context(), anAdmin, revoked.ID))
		time.Sleep(time.Second)
		if at := r.uses.Of(keyCredential + revoked.ID); !at.IsZero() {
			t.Errorf("a revoked key was last used at %s", at)
		}
		r.Close()
		must(r.RevokeKey(t.Context(), anAdmin, whileDown.ID))
		r.another()
		time.Sleep(time.Second)
		if left := must(r.storedUses().List(t.Context(), keyCredential)); len(left) != 1 || left[0].Key != keyCredential+kept.ID {
			t.Errorf("%v is left", left)
		}
	})
}

func TestNotingAUseAllocatesNothing(t *testing.T) {
	r := openRig(t, "") // No other test may allocate meanwhile.
	who := must(r.onMCP(r.newKey("alice", "", 0).Token))
	if allocations := testing.AllocsPerRun(1000, func() { r.noteUse(who) }); allocations != 0 {
		t.Errorf("it allocates %v times", allocations)
	}
}

func openBare(b *testing.B) *Service {
	options := Options{DB: recordstest.New(b), Observer: observe.New(nil, nil, nil), Origin: func() string { return origin }}
	options.Catalog = must(live.Open(b.Context(), live.Options{DB: options.DB, Observer: options.Observer}))
	b.Cleanup(options.Catalog.Close)
	s := must(Open(b.Context(), options))
	b.Cleanup(s.Close)
	return s
}

func BenchmarkCheckingAKey(b *testing.B) {
	s := openBare(b)
	request := httptest.NewRequestWithContext(b.Context(), http.MethodPost, "/mcp", nil)
	request.Header.Set("Authorization", "Bearer "+must(s.CreateKey(b.Context(), adminapi.KeyRequest{User: "alice"})).Token)
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			must(s.Authenticate(request))
		}
	})
}
