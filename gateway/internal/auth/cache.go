package auth

import (
	"crypto/sha256"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

const (
	maxCachedTokens = 50_000
	// recheckAfter bounds how long a token is taken on trust from the cache.
	recheckAfter = 5 * time.Minute
)

// tokenCache holds the tokens that were lately accepted, each once: a signature check costs more than a whole call.
type tokenCache struct {
	mu       sync.RWMutex
	accepted map[tokenHash]acceptance
}

type tokenHash = [sha256.Size]byte

type acceptance struct {
	who   Principal
	spec  *catalog.OIDC
	until time.Time
	// endpoint is the only path at which this holds, when that path was the token's audience.
	endpoint string
}

func (c *tokenCache) recall(token tokenHash, path string, cat *catalog.Catalog) (Principal, bool) {
	c.mu.RLock()
	known, found := c.accepted[token]
	c.mu.RUnlock()
	return known.who, found && known.spec == cat.OIDC[known.who.Issuer] && time.Now().Before(known.until) &&
		(known.endpoint == "" || known.endpoint == path)
}

// remember makes room by dropping one token at random, so that no one can empty the cache with a single request.
func (c *tokenCache) remember(token tokenHash, known acceptance) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.accepted) >= maxCachedTokens {
		for other := range c.accepted {
			delete(c.accepted, other)
			break
		}
	}
	c.accepted[token] = known
}
