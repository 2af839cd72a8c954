package gateway

import (
	"context"
	"sync"
	"time"
)

const (
	catchUpService = "catch-up"
	// spreadTimeout is long enough for a gateway that never gets the request to find the change by polling.
	spreadTimeout = 500 * time.Millisecond
)

// spread waits, for a bounded time, until the other gateways serve what this one has written.
func (g *Gateway) spread(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, spreadTimeout)
	defer cancel()
	var asked sync.WaitGroup
	for _, id := range g.node.Others() {
		asked.Go(func() {
			if _, err := g.node.Ask(ctx, id, catchUpService, nil); err != nil {
				<-ctx.Done()
			}
		})
	}
	asked.Wait()
}

func (g *Gateway) catchUp(ctx context.Context, _ []byte) ([]byte, error) {
	if err := g.parts.DB.Sync(ctx); err != nil {
		return nil, err
	}
	_, err := g.parts.Catalog.Latest(ctx)
	return nil, err
}
