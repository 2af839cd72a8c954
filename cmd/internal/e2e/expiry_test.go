package e2e

import (
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

func TestAStreamEndsWithItsTokenAndItsSessionGoesOn(t *testing.T) {
	t.Parallel()
	p, j := startProvider(t), newJournal(t)
	g := startGateway(t, p.block("")+j.mcp("one", "legacy")+allowEverything)
	inBothEras(t, func(t *testing.T, era string) {
		t.Parallel()
		c := g.bare(p.token(nil), era, "/mcp")
		c.t = t
		pid := c.text("one__pid")
		stream := c.with("Authorization", "Bearer "+p.token(jwt.MapClaims{"exp": time.Now().Add(5 * time.Second).Unix()})).listen(`{"toolsListChanged":true}`)
		wantSame(t, "status", stream.StatusCode, 200)
		if last := stream.last(); last.Error != nil || c.stateless && mcpwire.Get(last.Result, mcpwire.Meta) == nil {
			t.Errorf("it ended with %s", last.Append(nil))
		}
		wantSame(t, "the session's server", c.text("one__pid"), pid)
	})
}
