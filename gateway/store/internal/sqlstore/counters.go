package sqlstore

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"time"

	"github.com/fentaris/fentaris-go/gateway/store"
)

// turnsKept is how long the turn of an unused pool is remembered.
const turnsKept = 30 * 24 * time.Hour

type counter struct {
	key            []byte
	count, expires int64
}

// counter reads a counter, or starts one that lasts for window. Keys are hashed so that their length has no limit.
func (t *txn) counter(key string, window time.Duration) (counter, error) {
	hash := sha256.Sum256([]byte(key))
	c := counter{key: hash[:], expires: t.now + window.Milliseconds()}
	err := t.row(`SELECT count, expires FROM fentaris_counters WHERE tenant = $1 AND key = $2 AND expires > $3`, c.key, t.now).Scan(&c.count, &c.expires)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return c, err
}

func (t *txn) increment(c counter) error {
	return t.exec(`INSERT INTO fentaris_counters (tenant, key, count, expires) VALUES ($1, $2, $3, $4)
		ON CONFLICT (tenant, key) DO UPDATE SET count = excluded.count, expires = excluded.expires`, c.key, c.count+1, c.expires)
}

// Admit implements store.Store.
func (s *Store) Admit(ctx context.Context, quotas ...store.Quota) (*store.Refusal, error) {
	return written(ctx, s, func(t *txn) (refusal *store.Refusal, err error) {
		counters := make([]counter, len(quotas))
		for i, quota := range quotas {
			if counters[i], err = t.counter("quota "+quota.Key, quota.Per); err != nil {
				return nil, err
			}
			wait := time.Duration(counters[i].expires-t.now) * time.Millisecond
			if counters[i].count >= quota.Limit && (refusal == nil || wait > refusal.RetryAfter) {
				refusal = &store.Refusal{Quota: i, RetryAfter: wait}
			}
		}
		if refusal != nil {
			return refusal, nil
		}
		for _, c := range counters {
			if err := t.increment(c); err != nil {
				return nil, err
			}
		}
		return nil, nil
	})
}

// Next implements store.Store.
func (s *Store) Next(ctx context.Context, key string) (int64, error) {
	return written(ctx, s, func(t *txn) (int64, error) {
		c, err := t.counter("turn "+key, turnsKept)
		if err != nil {
			return 0, err
		}
		c.expires = t.now + turnsKept.Milliseconds()
		return c.count, t.increment(c)
	})
}
