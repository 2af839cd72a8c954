package clients

import (
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"

	"github.com/fentaris/fentaris-go/gateway/internal/peer"
)

const (
	guessEvery  = 3 * time.Second
	guessBurst  = 20
	maxGuessers = 4096
	// unguessableBytes is the length from which a secret needs no limit, and so is taken even from an address that
	// the real client shares with someone who guesses.
	unguessableBytes = 32
)

type guesser struct {
	network netip.Prefix
	client  string
}

// guesses limits wrong secrets for each sender and client. There is no limit in all, which would let strangers lock
// the real client out.
type guesses struct {
	mu     sync.Mutex
	failed *simplelru.LRU[guesser, *rate.Limiter]
}

func newGuesses() *guesses {
	failed, _ := simplelru.NewLRU[guesser, *rate.Limiter](maxGuessers, nil) // The size is positive.
	return &guesses{failed: failed}
}

// allow reports whether a sender may learn the outcome of a try, and counts the try if it was wrong.
func (g *guesses) allow(from netip.Addr, client string, right bool) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	who := guesser{peer.Network(from), client}
	left, known := g.failed.Get(who)
	if right {
		return !known || left.Tokens() >= 1
	}
	if !known {
		left = rate.NewLimiter(rate.Every(guessEvery), guessBurst)
		g.failed.Add(who, left)
	}
	return left.Allow()
}
