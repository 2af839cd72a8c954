package account

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/store"
	"github.com/fentaris/fentaris-go/gateway/store/sqlite"
)

// sharedStore can refuse writes.
type sharedStore struct {
	store.Store
	down atomic.Bool
}

func (*sharedStore) Describe() store.Description {
	return store.Description{Tenant: "default", Shared: true}
}

func (s *sharedStore) Commit(ctx context.Context, writes ...store.Write) (int64, error) {
	if s.down.Load() {
		return 0, errors.New("down")
	}
	return s.Store.Commit(ctx, writes...)
}

// withGateways runs a test on a fake clock. Each call of gateway returns the leases of another.
func withGateways(t *testing.T, test func(t *testing.T, stored *sharedStore, gateway func(context.Context) *leases)) {
	synctest.Test(t, func(t *testing.T) {
		local, err := sqlite.Open(t.Context(), t.TempDir(), "default")
		if err != nil {
			t.Fatal(err)
		}
		defer local.Close()
		stored := &sharedStore{Store: local}
		db, err := records.Open(t.Context(), stored, records.Options{})
		if err != nil {
			t.Fatal(err)
		}
		defer db.Close()
		test(t, stored, func(running context.Context) *leases { return newLeases(running, db) })
	})
}

// timeTake reports how long a gateway waited for a lease, or gave up after.
func timeTake(l *leases, user string, patience time.Duration) (release func(), waited time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	began := time.Now()
	release, _ = l.take(ctx, ID{user, "web"})
	return release, time.Since(began).Round(time.Second)
}

func TestALeaseHasOneHolderAndOutlivesADeadOneByAMinute(t *testing.T) {
	withGateways(t, func(t *testing.T, _ *sharedStore, gateway func(context.Context) *leases) {
		dead, _ := timeTake(gateway(t.Context()), "alice", time.Hour)
		if _, waited := timeTake(gateway(t.Context()), "bob", time.Hour); waited != 0 {
			t.Errorf("another account waited %s", waited)
		}
		second := gateway(t.Context())
		next, waited := timeTake(second, "alice", time.Hour)
		if waited != time.Minute {
			t.Errorf("the next holder waited %s", waited)
		}
		dead()
		for who, l := range map[string]*leases{"another gateway": gateway(t.Context()), "its own": second} {
			if third, _ := timeTake(l, "alice", time.Second); third != nil {
				t.Errorf("%s took a lease that is held", who)
			}
		}
		next()
		if _, waited := timeTake(gateway(t.Context()), "alice", time.Hour); waited != 0 {
			t.Errorf("after a release, it waited %s", waited)
		}
	})
}

// It may have tokens to store, and the next holder would spend the old ones.
func TestAGatewayTakesBackALeaseThatItCouldNotRelease(t *testing.T) {
	withGateways(t, func(t *testing.T, stored *sharedStore, gateway func(context.Context) *leases) {
		own := gateway(t.Context())
		release, _ := timeTake(own, "alice", time.Hour)
		stored.down.Store(true)
		time.Sleep(30 * time.Second)
		release()
		stored.down.Store(false)
		if _, waited := timeTake(own, "alice", time.Hour); waited != 0 {
			t.Errorf("it waited %s for itself", waited)
		}
		if _, waited := timeTake(gateway(t.Context()), "alice", time.Hour); waited != time.Minute {
			t.Errorf("another had it after %s", waited)
		}
	})
}

func TestAGatewayThatIsStoppingWaitsForNoOthersLease(t *testing.T) {
	withGateways(t, func(t *testing.T, _ *sharedStore, gateway func(context.Context) *leases) {
		timeTake(gateway(t.Context()), "alice", time.Hour)
		running, stop := context.WithTimeout(t.Context(), time.Second)
		defer stop()
		if release, waited := timeTake(gateway(running), "alice", time.Hour); release != nil || waited != time.Second {
			t.Errorf("it waited %s", waited)
		}
	})
}
