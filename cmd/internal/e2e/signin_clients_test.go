package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

const clientsApart = `
login_client_id  = "fentaris-cli"
mcp_client_id    = "some-chat-app"
operator_clients = ["ci"]`

func TestAChatClientsTokenHasNoOperatorsPowers(t *testing.T) {
	t.Parallel()
	p, rest := startProvider(t), claimedFiles(noteFolder(t, "cloud", "in the cloud"))
	g := startGateway(t, p.block("")+rest)
	wantWithin(t, g.run("status"), "login_client_id")
	offered := g.try("connect", "claude-code", "--url", g.url)
	wantWithin(t, offered.stderr, "mcp_client_id")
	expectNoMarker(t, map[string]string{"connect": offered.stdout + offered.stderr}, p.ClientID)

	g.apply(p.block(clientsApart) + rest)
	wantSame(t, "warnings", len(g.status().Warnings), 0)
	wantWithin(t, g.run("connect", "claude-code", "--url", g.url), "--client-id some-chat-app")
	login := newShell(t).background("login", g.url, "--no-browser")
	login.await("client_id=fentaris-cli")
	login.kill()

	admin := func(client string) string {
		return p.token(jwt.MapClaims{"azp": client, "groups": []string{"sre", "support"}})
	}
	chat := g.remote(admin("some-chat-app"))
	wantSame(t, "the note", chat.run("call", "files__read_file", readNote), "in the cloud")
	for _, command := range [][]string{{"key", "create", "mallory", "--role", "admin"}, {"edge", "token"}, {"approvals", "list"}, {"tools", "--as", "user:bob"}} {
		chat.refuse("operator_clients", command...)
	}
	status, _, answer := g.fetch(http.MethodGet, "/metrics", "", "Authorization", "Bearer "+admin("some-chat-app"))
	wantSame(t, answer, status, http.StatusForbidden)
	status, _, _ = g.fetch(http.MethodPost, consolePath+"/sign-in", url.Values{"key": {admin("some-chat-app")}}.Encode(), "Content-Type", formType)
	wantSame(t, "the console's sign-in", status, http.StatusUnauthorized)

	for _, client := range []string{"fentaris-cli", "ci"} {
		g.remote(admin(client)).run("key", "create", "bob")
		g.remote(admin(client)).run("tools", "--as", "user:bob")
	}
}

func TestSignInSettingsAreChecked(t *testing.T) {
	t.Parallel()
	const oidc = "oidc \"company\" {\nissuer = \"https://login.example\"\nmcp_client_id = \"chat\"\n%s\n}"
	for hcl, problem := range map[string]string{
		fmt.Sprintf(oidc, `client_id = "chat"`):                                               "Invalid mcp_client_id",
		fmt.Sprintf(oidc, `login_client_id = "chat"`):                                         "Invalid mcp_client_id",
		fmt.Sprintf(oidc, `operator_clients = ["chat"]`):                                      "Invalid mcp_client_id",
		fmt.Sprintf(oidc, `operator_clients = [""]`):                                          "cannot be empty",
		fmt.Sprintf(oidc, `required_claims = { hd = "" }`):                                    "a name and a value",
		fmt.Sprintf(oidc, "client_id = \"web\"\nauthorize_params = { redirect_uri = \"x\" }"): `cannot set "redirect_uri"`,
		`gateway { trusted_proxies = ["lb.example"] }`:                                        "no name or port",
		`gateway { trusted_proxies = ["0.0.0.0/0"] }`:                                         "Anyone could",
	} {
		newShell(t).refuse(problem, "validate", configDir(t, hcl))
	}
	newShell(t).run("validate", configDir(t, fmt.Sprintf(oidc, "client_id = \"chat\"\nlogin_client_id = \"cli\"")))
}

func TestASlowRequestDoesNotOutlastItsKey(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "gateway {\n}")
	key := g.key("root", "--role", "admin")
	body, send := io.Pipe()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, g.url+adminapi.Prefix+string(adminapi.CreateKey), body)
	if err != nil {
		t.Fatal(err)
	}
	// The client sends nothing until the gateway, which has then accepted the key, asks for the body.
	request.Header = http.Header{"Authorization": {"Bearer " + key}, "Expect": {"100-continue"}}
	answered := make(chan string, 1)
	go func() {
		response, err := (&http.Transport{ExpectContinueTimeout: patience, DisableKeepAlives: true}).RoundTrip(request)
		if err != nil {
			answered <- err.Error()
			return
		}
		defer response.Body.Close()
		answered <- response.Status
	}()
	fmt.Fprint(send, " ")
	fmt.Fprint(send, `{"user":`)
	g.run("key", "revoke", key)
	fmt.Fprint(send, `"mallory"}`)
	_ = send.Close()
	wantWithin(t, <-answered, "401")
	if keys := g.run("key", "list"); strings.Contains(keys, "mallory") {
		t.Errorf("a revoked key made another: %s", keys)
	}
}
