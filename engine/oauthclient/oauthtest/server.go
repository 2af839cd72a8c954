package oauthtest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
)

const metadataPath = "/.well-known/oauth-protected-resource"

// message is what the servers read of a request.
type message struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params struct {
		Name string `json:"name"`
	} `json:"params"`
}

func peek(r *http.Request) (m message) {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	_ = json.Unmarshal(body, &m)
	return m
}

// Token returns a request's bearer token.
func Token(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

// Guard protects an MCP server, and publishes its metadata. It must get every path of its origin. It passes on only
// requests whose token is valid, is for that origin, and has the scopes needed.
func (p *Provider) Guard(server http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		origin := "http://" + r.Host
		if r.TLS != nil {
			origin = "https://" + r.Host
		}
		if path, asked := strings.CutPrefix(r.URL.Path, metadataPath); asked {
			reply(w, http.StatusOK, object{"resource": origin + path, "authorization_servers": []string{p.URL}})
			return
		}
		refuse := func(status int, code string, scopes []string) {
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer error=%q, scope=%q, resource_metadata=%q`, code, strings.Join(scopes, " "), origin+metadataPath+r.URL.Path))
			reply(w, status, object{"error": code})
		}
		signIn := p.familyOf(Token(r))
		if signIn == nil || !strings.HasPrefix(signIn.resource+"/", origin+"/") {
			refuse(http.StatusUnauthorized, "invalid_token", p.options.Scopes)
			return
		}
		missing := slices.DeleteFunc(slices.Concat(p.options.Scopes, p.options.ToolScopes[peek(r).Params.Name]), func(scope string) bool {
			return slices.Contains(signIn.scopes, scope)
		})
		if len(missing) > 0 {
			refuse(http.StatusForbidden, "insufficient_scope", missing)
			return
		}
		server.ServeHTTP(w, r)
	})
}

// Serve runs a guarded MCP server until the test ends, and returns its URL. The tool "token" answers with the caller's
// access token. The tools "whoami" and "write" answer with the caller's name.
func (p *Provider) Serve() string {
	server := httptest.NewServer(p.Guard(http.HandlerFunc(p.serveMCP)))
	p.t.Cleanup(server.Close)
	return server.URL + "/mcp"
}

func (p *Provider) serveMCP(w http.ResponseWriter, r *http.Request) {
	m := peek(r)
	answer := object{"jsonrpc": "2.0", "id": m.ID}
	switch {
	case r.Method != http.MethodPost:
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	case m.ID == nil:
		w.WriteHeader(http.StatusAccepted)
		return
	case m.Method == "initialize":
		answer["result"] = object{"protocolVersion": "2025-11-25", "capabilities": object{"tools": object{}}, "serverInfo": object{"name": "oauthtest", "version": "1"}}
	case m.Method == "ping":
		answer["result"] = object{}
	case m.Method == "tools/list":
		var tools []object
		for _, name := range []string{"whoami", "write", "token"} {
			tools = append(tools, object{"name": name, "inputSchema": object{"type": "object"}})
		}
		answer["result"] = object{"tools": tools}
	case m.Method == "tools/call":
		text := Token(r)
		if m.Params.Name != "token" {
			p.locked(func() { text = p.access[text].user }) // Not User: the token may have expired since it was checked.
		}
		answer["result"] = object{"content": []object{{"type": "text", "text": text}}}
	default:
		answer["error"] = object{"code": -32601, "message": "Method not found"}
	}
	reply(w, http.StatusOK, answer)
}
