package clients

import (
	"maps"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/fentaris/fentaris-go/gateway/internal/peer"
)

const (
	// quietFor is how often each sender may draw on the reserve.
	quietFor     = time.Minute
	reserveRate  = 2
	reserveBurst = 120
)

// throttle is a peer.Limiter with a reserve for each sender's first use in a while. Ten busy senders can spend all that
// a Limiter allows; it takes over a hundred to spend the reserve too.
type throttle struct {
	senders *peer.Limiter

	mu      sync.Mutex
	reserve *rate.Limiter
	// drew holds when senders last drew on the reserve, whose rate so bounds the table.
	drew  map[netip.Prefix]time.Time
	swept time.Time
}

func newThrottle(each rate.Limit, burst int) *throttle {
	return &throttle{senders: peer.NewLimiter(each, burst), reserve: rate.NewLimiter(reserveRate, reserveBurst), drew: map[netip.Prefix]time.Time{}}
}

// allow counts one use, and says whether it came from the reserve.
func (t *throttle) allow(from netip.Addr) (allowed, first bool) {
	now, network := time.Now(), peer.Network(from)
	t.mu.Lock()
	defer t.mu.Unlock()
	if now.Sub(t.swept) >= quietFor {
		t.swept = now
		maps.DeleteFunc(t.drew, func(_ netip.Prefix, at time.Time) bool { return now.Sub(at) >= quietFor })
	}
	if now.Sub(t.drew[network]) >= quietFor && t.reserve.AllowN(now, 1) {
		t.drew[network] = now
		return true, true
	}
	return t.senders.Allow(from, now), false
}
