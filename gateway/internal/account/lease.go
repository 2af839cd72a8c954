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

	mu sync.Mutex
	// held has a channel for each lease of this gateway, which is closed at its end.
	held map[ID]chan struct{}
}

// take waits for an account's lease.
func (l *leases) take(ctx context.Context, id ID) (release func(), err error) {
	here, err := l.takeHere(ctx, id)
	if err != nil || !l.db.Shared() {
		return here, err
	}
	holder := rand.Text()
	release = func() {
		defer here()
		// One that cannot be deleted expires.
		if row, err := l.table.Row(context.Background(), id.key()); err == nil && row.Value.Holder == holder {
			_ = l.db.Commit(context.Background(), l.table.Deleting(id.key()).At(row.Revision))
		}
	}
	for tries := 0; ; tries++ {
		if err = l.table.Create(ctx, id.key(), lease{holder, time.Now().Add(leaseTime)}); err == nil {
			return release, nil
		}
		if !errors.Is(err, records.ErrConflict) {
			release() // It may have been written all the same.
			return nil, err
		}
		select {
		case <-time.After(syncs.Backoff(10*time.Millisecond, 250*time.Millisecond, tries)):
		case <-ctx.Done():
			here()
			return nil, ctx.Err()
		}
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
