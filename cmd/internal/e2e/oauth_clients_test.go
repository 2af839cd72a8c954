//go:build unix

package e2e

import (
	"context"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// Tokens last three seconds here, so that the clients have to renew them.
func TestRealClientsSignInWithOnlyTheURL(t *testing.T) {
	t.Parallel()
	c := startCompany(t)
	document, roots := serveMetadataDocument(t)
	g := newGateway(t, c.block()+staffServers(t)+`
toolset "coding" {
  include "one" {}
}
oauth_server {
  token_lifetime         = "3s"
  private_metadata_hosts = ["127.0.0.1"]
  client "conformance" { redirect_uris = ["http://127.0.0.1/callback"] }
}`)
	g.env = append(g.env, "SSL_CERT_FILE="+roots)
	g.start()
	c.register(g)

	for name, signIn := range map[string]func(t *testing.T, endpoint string, who *person) (clientName string){
		"typescript-registered": func(t *testing.T, endpoint string, who *person) string {
			typeScriptSignsIn(t, endpoint, who)
			return "TypeScript SDK"
		},
		"typescript-documented": func(t *testing.T, endpoint string, who *person) string {
			if runtime.GOOS == "darwin" {
				t.Skip("macOS does not read SSL_CERT_FILE")
			}
			wantSame(t, "its id", typeScriptSignsIn(t, endpoint, who, document), document)
			return "Documented"
		},
		"go": func(t *testing.T, endpoint string, who *person) string { return goSignsIn(t, endpoint, who, "pid") },
		"go-toolset": func(t *testing.T, endpoint string, who *person) string {
			return goSignsIn(t, endpoint, who, "one__pid")
		},
		"mcp-remote":  mcpRemoteSignsIn,
		"conformance": conformanceSignsIn,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			own, c, email := *g, company{t, c.issuer}, name+"@example.com"
			own.t, own.shell.t = t, t
			c.employ(email, "eng")
			endpoint := g.url + "/mcp/one"
			if name == "go-toolset" {
				endpoint = g.url + "/mcp/coding"
			}
			clientName := signIn(t, endpoint, own.employee(c, email))
			if listed := own.authorizations(email); len(listed) != 1 || listed[0].ClientName != clientName || listed[0].Resource != endpoint {
				t.Errorf("want one authorization for %s, got %+v", clientName, listed)
			}
		})
	}
}

// serveMetadataDocument returns a client's id, and a file with the certificate of the host that describes it there.
func serveMetadataDocument(t *testing.T) (id, roots string) {
	host := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"client_id": "https://%s/client.json", "client_name": "Documented", "redirect_uris": ["http://127.0.0.1/callback"],
			"token_endpoint_auth_method": "none"}`, r.Host)
	}))
	t.Cleanup(host.Close)
	roots = filepath.Join(t.TempDir(), "roots.pem")
	writeFile(t, roots, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: host.Certificate().Raw})))
	return host.URL + "/client.json", roots
}

func typeScriptSignsIn(t *testing.T, endpoint string, who *person, document ...string) (clientID string) {
	_, port := freeAddress(t)
	client := newShell(t).backgroundProgram("node", append([]string{npmScript(t, "oauth-client.mjs"), endpoint, port}, document...)...)
	who.allowAndReturn(client.awaitLine("sign-in 1: "), port)
	outcome := decode[struct {
		Client        string
		SignIns       int
		Before, After struct{ PID, Session string }
	}](t, client.awaitLine("outcome "))
	if outcome.SignIns != 1 || outcome.Before.Session == "" || outcome.After != outcome.Before {
		t.Errorf("a renewed token did not keep the session and its server: %+v", outcome)
	}
	return outcome.Client
}

func goSignsIn(t *testing.T, endpoint string, who *person, tool string) string {
	const redirect = "http://localhost/callback"
	handler, err := auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
		DynamicClientRegistrationConfig: &auth.DynamicClientRegistrationConfig{
			Metadata: &oauthex.ClientRegistrationMetadata{ClientName: "Go SDK", RedirectURIs: []string{redirect}},
		},
		RedirectURL: redirect,
		AuthorizationCodeFetcher: func(_ context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
			answer := who.allow(args.URL).Query()
			return &auth.AuthorizationResult{Code: answer.Get("code"), State: answer.Get("state"), Iss: answer.Get("iss")}, nil
		},
	})
	must(t, err)
	// It renews a token that has less than ten seconds left, and so here before every request.
	inBothEras(t, func(t *testing.T, era string) {
		session, err := mcp.NewClient(&mcp.Implementation{Name: "e2e", Version: "1"}, nil).Connect(t.Context(),
			&mcp.StreamableClientTransport{Endpoint: endpoint, OAuthHandler: handler}, &mcp.ClientSessionOptions{ProtocolVersion: era})
		must(t, err)
		defer session.Close()
		c := client{session, t}
		wantSame(t, "the server of a second call", c.call(tool, ""), c.call(tool, ""))
	})
	return "Go SDK"
}

func mcpRemoteSignsIn(t *testing.T, endpoint string, who *person) string {
	_, port := freeAddress(t)
	stdin, requests, err := os.Pipe()
	must(t, err)
	defer stdin.Close()
	defer requests.Close()
	// The browser that it opens does nothing. The person takes the address from its log.
	s := newShell(t, "BROWSER=true", "DISPLAY=", "WAYLAND_DISPLAY=", "XDG_CURRENT_DESKTOP=X-Generic")
	s.stdin = stdin
	bridge := s.backgroundProgram("node", npmFile(t, ".bin/mcp-remote"), endpoint, port)
	fmt.Fprintln(requests, `{"jsonrpc":"2.0","id":"hello","method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},`+
		`"clientInfo":{"name":"e2e","version":"1"}}}`)
	who.allowAndReturn(bridge.awaitLine("Please authorize this client by visiting:\n"), port)
	bridge.await(`"serverInfo":{`)
	fmt.Fprintln(requests, `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	fmt.Fprintln(requests, `{"jsonrpc":"2.0","id":"call","method":"tools/call","params":{"name":"pid"}}`)
	bridge.await(`"content":[{"type":"text"`)
	return "MCP CLI Proxy"
}

// The suite registers no client, so it has a declared one.
func conformanceSignsIn(t *testing.T, endpoint string, who *person) string {
	_, port := freeAddress(t)
	issuer, _, _ := strings.Cut(endpoint, "/mcp")
	suite := newShell(t).backgroundProgram("node", npmFile(t, ".bin/conformance"), "authorization",
		"--url", issuer, "--client-id", "conformance", "--resource", endpoint, "--port", port)
	suite.await("Callback server started")
	who.allowAndReturn(suite.awaitLine("complete the authentication process.\n"), port)
	wantSame(t, "its exit status", suite.wait(), 0)
	wantWithin(t, suite.log(), "✓ authorization-server-metadata-endpoint: 2 passed, 0 failed", "✓ authorization-code-grant: 1 passed, 0 failed")
	return "conformance"
}
