package idp

import (
	"fmt"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/auth/idp/idptest"
)

func TestATokenThatCannotWorkIsToldWhy(t *testing.T) {
	r := newRig(t)
	r.Catalog().OIDC["entra"] = &catalog.OIDC{Issuer: "https://login.microsoftonline.com/t1/v2.0"}
	whole := r.Token(nil)
	entra := func(issuer, audience, version string) string {
		return r.Token(jwt.MapClaims{"iss": issuer, "aud": audience, "tid": "t1", "oid": "o1", "ver": version})
	}
	for _, c := range [][2]string{
		{idptest.Opaque, "opaque"},
		{"2YotnFZFEjr1zCsicMWpAA", "opaque"},
		{"v1.two.dots", "opaque"},
		{"eyJhbGciOiJkaXIiLCJlbmMiOiJBMjU2R0NNIn0..iv.text.tag", "encrypted"},
		{whole[:len(whole)/2], "copied whole"},
		{r.Token(jwt.MapClaims{"big": strings.Repeat("x", maxTokenSize)}), "64 KiB"},
		{r.Token(jwt.MapClaims{"iat": "yesterday"}), "cannot be read"},
		{"${FENTARIS_TOKEN}", "variable"},
		{r.Token(jwt.MapClaims{"iss": r.URL + "/"}), "final slash"},
		{entra("https://sts.windows.net/t1/", "api://fentaris", "1.0"), "requestedAccessTokenVersion"},
		{entra("https://sts.windows.net/t1/", "00000003-0000-0000-c000-000000000000", "1.0"), "Microsoft Graph"},
		{entra(r.URL, "https://graph.microsoft.com", "1.0"), "Microsoft Graph"},
		{entra(r.URL, "6e74172b-be56-4843-9ff4-e66a39bb12e3", "2.0"), "application (client) ID"},
		{r.TokenBy(idptest.NewKey("unpublished"), jwt.MapClaims{"aud": r.URL, "cid": "cli", "uid": "00u1"}), "org authorization server"},
	} {
		err := r.try(c[0])
		if r.refuses(c[0], c[1]); c[1] != "copied whole" && strings.Contains(err.Error(), "copied whole") {
			t.Errorf("%s: %v", c[1], err)
		}
	}
}

func TestEachProviderIsAskedInItsOwnWay(t *testing.T) {
	offline := []string{"email", "offline_access"}
	for _, c := range []struct {
		spec         catalog.OIDC
		wantsRefresh bool
		request      string
	}{
		{catalog.OIDC{UserClaim: "sub"}, true, "[openid] map[]"},
		{catalog.OIDC{UserClaim: "email"}, true, "[openid email] map[]"},
		{catalog.OIDC{UserClaim: "preferred_username"}, true, "[openid profile] map[]"},
		{catalog.OIDC{Scopes: offline}, true, "[openid email offline_access] map[prompt:consent]"},
		{catalog.OIDC{Scopes: offline}, false, "[openid email offline_access] map[]"},
		{catalog.OIDC{Scopes: offline, AuthorizeParams: map[string]string{"prompt": "", "idp": "x"}}, true, "[openid email offline_access] map[idp:x]"},
		{catalog.OIDC{Scopes: offline, Issuer: "https://login.microsoftonline.us/t1/v2.0"}, true, "[openid email offline_access] map[]"},
		{catalog.OIDC{Scopes: offline, Issuer: googleIssuer}, true, "[openid email] map[access_type:offline prompt:consent]"},
		{catalog.OIDC{Scopes: offline, Issuer: googleIssuer}, false, "[openid email] map[]"},
	} {
		if got := fmt.Sprint(ProviderRequest(&c.spec, c.wantsRefresh)); got != c.request {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
