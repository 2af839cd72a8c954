package peer

import (
	"maps"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// shares is how many senders at their own limit it takes to reach the limit of all.
const shares = 10

// Limiter bounds how often something happens, for each Network and in all.
type Limiter struct {
	each  rate.Limit
	burst int

	mu      sync.Mutex
	all     *rate.Limiter
	senders map[netip.Prefix]*rate.Limiter
	swept   time.Time
}

// NewLimiter returns a Limiter with this rate and burst for each sender, and ten times as much for all.
func NewLimiter(each rate.Limit, burst int) *Limiter {
	return &Limiter{each: each, burst: burst, all: rate.NewLimiter(shares*each, shares*burst), senders: map[netip.Prefix]*rate.Limiter{}}
}

// Allow counts one use, or reports that there is no room for it. A refused use costs no one anything.
func (l *Limiter) Allow(from netip.Addr, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.forgetIdle(now)
	network := Network(from)
	own := l.senders[network]
	if own == nil {
		own = rate.NewLimiter(l.each, l.burst)
	}
	if own.TokensAt(now) < 1 || !l.all.AllowN(now, 1) {
		return false
	}
	l.senders[network] = own
	return own.AllowN(now, 1)
}

// forgetIdle bounds the table: a sender enters it only with a use that the limit of all has allowed.
func (l *Limiter) forgetIdle(now time.Time) {
	if now.Sub(l.swept) < time.Minute {
		return
	}
	l.swept = now
	maps.DeleteFunc(l.senders, func(_ netip.Prefix, own *rate.Limiter) bool { return own.TokensAt(now) >= float64(l.burst) })
}
