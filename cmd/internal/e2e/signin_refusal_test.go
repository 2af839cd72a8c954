package e2e

import (
	"net/http"
	"testing"

	"github.com/golang-jwt/jwt/v5"
)

func TestATokenWhoseDeniesCouldBeMissedIsRefused(t *testing.T) {
	t.Parallel()
	p := startProvider(t)
	g := startGateway(t, p.block("")+claimedFiles(t.TempDir()))
	for _, token := range []struct {
		changes jwt.MapClaims
		status  int
		answer  string
	}{
		{jwt.MapClaims{"iat": nil}, http.StatusUnauthorized, "add the iat claim"},
		{jwt.MapClaims{"groups": map[string]bool{"external": true}}, http.StatusUnauthorized, "a list of strings"},
		{jwt.MapClaims{"groups": []any{"eng", 42}}, http.StatusUnauthorized, "a list of strings"},
		{jwt.MapClaims{"groups": nil}, http.StatusOK, "alice"},
	} {
		status, answer := g.whoAmI(p.token(token.changes))
		wantSame(t, answer, status, token.status)
		wantWithin(t, answer, token.answer)
	}
}

func TestLoginAsksForNoTokenForAnotherAddress(t *testing.T) {
	t.Parallel()
	g := startGateway(t, startProvider(t).block("")+`gateway { public_origin = "https://mcp.example" }`)
	newShell(t).refuse(`asks for a token for "https://mcp.example/mcp"`, "login", g.url, "--no-browser")
}
