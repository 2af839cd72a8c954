package account

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/engine/oauthclient"
	"github.com/fentaris/fentaris-go/engine/syncs"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// leaseTime outlasts a refresh and the storing of its tokens. It is how long a gateway that dies in one holds up the others.
const leaseTime = 2 * oauthclient.MaxRefresh

// lease is one gateway's sole right to use an account's refresh token.
type lease struct {
	Holder  string    `json:"holder"`
	Expires time.Time `json:"expires"`
}

// Expiry implements records.Expiring.
func (l lease) Expiry() time.Time { return l.Expires }

// leases are held in memory, and among several gateways in the store too.
type leases struct {
	db    *records.DB
	table *records.Table[lease]
	// holder names this gateway, which waits for no other once running has ended.
	holder  string
	running context.Context

	mu sync.Mutex
	// held has a channel for each lease of this gateway, which is closed at its end.
	held map[ID]chan struct{}
}

func newLeases(running context.Context, db *records.DB) *leases {
	return &leases{db: db, table: records.NewTable[lease](db, "account_lease"), holder: rand.Text(), running: running, held: map[ID]chan struct{}{}}
}

// take waits for an account's lease.
func (l *leases) take(ctx context.Context, id ID) (release func(), err error) {
	here, err := l.takeHere(ctx, id)
	if err != nil || !l.db.Shared() {
		return here, err
	}
	for tries := 0; ; tries++ {
		if err = l.claim(ctx, id); err == nil {
			return func() { l.giveUp(id); here() }, nil
		}
		if errors.Is(err, records.ErrConflict) {
			select {
			case <-time.After(syncs.Backoff(10*time.Millisecond, 250*time.Millisecond, tries)):
				continue
			case <-ctx.Done():
			case <-l.running.Done():
			}
		}
		here()
		return nil, err
	}
}

// claim also renews a lease that this gateway could not give up. It may have tokens left to store.
func (l *leases) claim(ctx context.Context, id ID) error {
	row, err := l.table.Row(ctx, id.key())
	switch {
	case err != nil && !errors.Is(err, records.ErrNotFound):
		return err
	case err == nil && row.Value.Holder != l.holder:
		return records.ErrConflict
	}
	return l.db.Commit(ctx, l.table.Putting(id.key(), lease{l.holder, time.Now().Add(leaseTime)}).At(row.Revision))
}

// giveUp leaves a lease that it cannot delete to expire.
func (l *leases) giveUp(id ID) {
	ctx := context.WithoutCancel(l.running)
	if row, err := l.table.Row(ctx, id.key()); err == nil && row.Value.Holder == l.holder {
		_ = l.db.Commit(ctx, l.table.Deleting(id.key()).At(row.Revision))
	}
}

func (l *leases) takeHere(ctx context.Context, id ID) (release func(), _ error) {
	for {
		l.mu.Lock()
		released, taken := l.held[id]
		if !taken {
			released = make(chan struct{})
			l.held[id] = released
		}
		l.mu.Unlock()
		if !taken {
			return func() {
				l.mu.Lock()
				defer l.mu.Unlock()
				delete(l.held, id)
				close(released)
			}, nil
		}
		select {
		case <-released:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
