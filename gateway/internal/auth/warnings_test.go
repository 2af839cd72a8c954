package auth

import (
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"
)

const (
	withServer   = "oauth_server {}\nsecret \"oidc\" { env = \"OIDC_SECRET\" }\n"
	confidential = "client_id = \"console\"\nclient_secret = secret.oidc\n"
	offline      = "scopes = [\"offline_access\"]\n"
)

func (r *rig) wantWarning(text string) {
	r.t.Helper()
	if got := r.Providers.Warnings(); text == "" && len(got) > 0 || text != "" && (len(got) != 1 || !strings.Contains(got[0], text)) {
		r.t.Errorf("warned %q, want %q", got, text)
	}
}

func TestWarningsAreTrueOfAGatewayThatIssuesTokens(t *testing.T) {
	r := newRig(t, "")
	const machines = "oidc \"ci\" {\nissuer = \"https://ci.example\"\n}\n"
	for _, c := range []struct{ attributes, blocks, warning string }{
		{confidential + offline, withServer, ""},
		{confidential + offline, withServer + machines, ""},
		{confidential + `claims_max_age = "1d"`, withServer, ""},
		{confidential + `authorize_params = { access_type = "offline" }`, withServer, ""},
		{confidential, withServer, "offline_access"},
		{offline, withServer, "no client_id"},
		{offline + `client_id = "console"`, withServer, "client_secret"},
		{confidential + offline + `operator_clients = ["console"]`, withServer, "operator_clients"},
		{confidential + offline + `mcp_client_id = "chat"`, withServer, "mcp_client_id"},
		{confidential, `secret "oidc" { env = "OIDC_SECRET" }`, "without its secret"},
	} {
		r.apply(c.attributes, c.blocks)
		r.wantWarning(c.warning)
	}
}

func TestWarningsFollowWhatTheProviderDoes(t *testing.T) {
	r := newRig(t, "")
	grouped := jwt.MapClaims{"groups": "eng"}
	r.apply(confidential+offline, withServer)
	must(r.signIn(grouped, opaque))
	r.wantWarning("gave no refresh token")

	r.apply(confidential, withServer)
	unasked := r.answer(grouped, opaque)
	unasked.RefreshToken = "r"
	must(r.SignIn(r.request("/", ""), unasked, "asked"))
	r.wantWarning("")

	must(r.onMCP(r.Token(jwt.MapClaims{"groups": "eng", "azp": "console"})))
	r.wantWarning("login_client_id")
}
