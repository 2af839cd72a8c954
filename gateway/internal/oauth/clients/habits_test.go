package clients

import (
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"
)

// readyList returns the allowed_redirects that the manual offers.
func readyList(t *testing.T) string {
	manual := string(must(os.ReadFile("../../../../docs/oauth-clients.md")))
	_, list, _ := strings.Cut(manual, "allowed_redirects = [\n")
	list, _, found := strings.Cut(list, "\n  ]")
	if !found {
		t.Fatal("the manual has no list")
	}
	return "allowed_redirects = [\n" + list + "\n]\n"
}

// The rows have the members that each client sends or publishes. Documents are served from loopback.
func TestTheHabitsOfWellKnownClients(t *testing.T) {
	const (
		flow     = `"grant_types":["authorization_code","refresh_token"],"response_types":["code"],`
		public   = flow + `"token_endpoint_auth_method":"none"`
		signing  = flow + `"token_endpoint_auth_method":"private_key_jwt","token_endpoint_auth_signing_alg":"RS256","jwks_uri":"SITE/oauth/jwks.json"`
		withCode = `"grant_types":["authorization_code","refresh_token","urn:ietf:params:oauth:grant-type:device_code"],"response_types":["code"],` +
			`"token_endpoint_auth_method":"none","application_type":"native","client_uri":"https://vscode.dev/product"`
		claude  = "https://claude.ai/api/mcp/auth_callback"
		chatGPT = "https://chatgpt.com/connector_platform_oauth_redirect"
		cursor  = "cursor://anysphere.cursor-mcp/oauth/callback https://www.cursor.com/agents/mcp/oauth/callback http://localhost:8787/callback"
	)
	r := newRig(t, readyList(t)+onLoopback)
	site, key := r.startSite(), signer{"cimd-1", jwt.SigningMethodRS256, must(rsa.GenerateKey(rand.Reader, 2048))}
	site.publish("/oauth/jwks.json", "", key.keySet())
	for _, habit := range []struct {
		// document is the path of its metadata document. Without one, it registers.
		name, document, members string
		// It lists some redirects, and asks for those and more.
		lists, alsoAsks string
		// proofs are the ways in which it may come to the token endpoint.
		proofs string
	}{
		{"Claude", "/oauth/mcp-oauth-client-metadata", strings.Replace(public, `"refresh_token"`, `"refresh_token","urn:ietf:params:oauth:grant-type:jwt-bearer"`, 1), claude, "", "none"},
		{"Claude", "", public + `,"scope":"offline_access"`, claude, "", "none"},
		{"Claude", "", flow + `"token_endpoint_auth_method":"client_secret_post"`, "https://claude.com/api/mcp/auth_callback", "", "post"},
		{"Claude Code", "/oauth/claude-code-client-metadata", public, "http://localhost/callback http://127.0.0.1/callback", "http://localhost:3118/callback http://127.0.0.1:52163/callback", "none"},
		{"Claude Code (team)", "", public, "http://localhost:3118/callback", "http://localhost:55611/callback", "none"},
		{"Cursor", "", public, cursor, "", "none"},
		{"Visual Studio Code", "/oauth/client-metadata.json", withCode, "http://127.0.0.1:33418/ https://vscode.dev/redirect", "http://127.0.0.1:59656/", "none"},
		{"Visual Studio Code", "", withCode, "https://insiders.vscode.dev/redirect https://vscode.dev/redirect http://127.0.0.1/ http://127.0.0.1:33418/", "http://127.0.0.1:59656/", "none"},
		{"ChatGPT", "/oauth/client.json", signing + `,"token_endpoint_auth_methods_supported":["none","private_key_jwt"]`, chatGPT, "", "none jwt"},
		{"ChatGPT", "/oauth/a1B2/client.json", signing, "https://chatgpt.com/connector/oauth/a1B2", "", "jwt"},
		{"ChatGPT", "/oauth/a1B2/client.json?token_endpoint_auth_method=none", public, "https://chatgpt.com/connector/oauth/a1B2", "", "none"},
		{"ChatGPT", "", public, chatGPT, "", "none"},
		{"Codex", "/oauth/codex/a-B_1/client.json", public, "http://127.0.0.1/callback/a-B_1 http://localhost/callback/a-B_1", "http://127.0.0.1:55578/callback/a-B_1", "none"},
		{"Codex", "/oauth/codex/client.json", public, "http://127.0.0.1/callback", "http://127.0.0.1:51619/callback", "none"},
		{"Codex", "", public + `,"scope":""`, "http://127.0.0.1:55578/callback/a-B_1", "", "none"},
	} {
		t.Run(habit.name+habit.document, func(t *testing.T) {
			members := fmt.Sprintf(`"client_name":%q,"redirect_uris":["%s"],%s}`, habit.name, strings.ReplaceAll(habit.lists, " ", `","`), habit.members)
			var registered reply
			if habit.document != "" {
				registered.ID = site.publish(habit.document, "", `{"client_id":"SELF",`+members)
			} else if registered = r.tryRegister("{" + members); strings.Join(registered.RedirectURIs, " ") != habit.lists {
				t.Fatalf("got %s", registered.Body)
			}
			id := registered.ID
			client, err := r.lookUp(id)
			if client.Name != habit.name {
				t.Fatalf("found %+v: %v", client, err)
			}
			for uri := range strings.FieldsSeq(habit.lists + " " + habit.alsoAsks) {
				if got, err := r.Redirect(client, uri); got.URI != uri || got.Local == strings.HasPrefix(uri, "https:") {
					t.Errorf("%s gives %+v: %v", uri, got, err)
				}
			}
			for proof, err := range map[string]error{
				"none": errOf(r.token("client_id", id)),
				"jwt":  r.assert(key.sign(id, jwt.MapClaims{"aud": origin + TokenPath}), "client_id", id),
			} {
				if (err == nil) != strings.Contains(habit.proofs, proof) {
					t.Errorf("%s gives %v", proof, err)
				}
			}
			if habit.proofs == "post" {
				wantOK(t, errOf(r.token("client_id", id, "client_secret", registered.Secret)))
			}
		})
	}
}
