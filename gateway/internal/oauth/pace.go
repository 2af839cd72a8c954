package oauth

import (
	"fmt"
	"net/http"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/fentaris/fentaris-go/gateway/internal/oauth/clients"
)

const paceRate, paceBurst, maxPaced = 2, 250, 10_000

// pacer bounds the writes and the requests to a provider that one user's codes, or one authorization's refreshes, cause.
// It does not count by address: a hosted client sends all its users' requests from a few.
type pacer struct {
	limiters *lru.Cache[string, *rate.Limiter]
}

func newPacer() *pacer {
	limiters, _ := lru.New[string, *rate.Limiter](maxPaced) // Only a size below one fails.
	return &pacer{limiters}
}

func (p *pacer) admit(who string) error {
	p.limiters.ContainsOrAdd(who, rate.NewLimiter(paceRate, paceBurst))
	if limiter, found := p.limiters.Get(who); !found || limiter.Allow() {
		return nil
	}
	return tooMany(fmt.Sprintf("too many requests (the limit is %d a second): try again shortly", paceRate))
}

func tooMany(description string) error {
	return &clients.Error{Status: http.StatusTooManyRequests, Code: "temporarily_unavailable", Description: description}
}
