package mcphttp_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

func TestABadRequestReachesNoServer(t *testing.T) {
	inBothEras(t, func(t *testing.T, r *rig, call func(string) *http.Request) {
		for _, c := range []struct {
			header string
			status int
			text   string
		}{
			{"Authorization:", http.StatusUnauthorized, "no credential"},
			{"Authorization: Bearer fnt_no_such", http.StatusUnauthorized, "unknown or was revoked"},
			{"Origin: https://other.example", http.StatusForbidden, "allowed_origins"},
			{"Content-Type: text/plain", http.StatusUnsupportedMediaType, "application/json"},
			{"Content-Type:", http.StatusUnsupportedMediaType, "application/json"},
			{"Fentaris-Target: web", http.StatusBadRequest, "one target"},
			{"Fentaris-Target: web=a, web=b", http.StatusBadRequest, "one target"},
			{"Fentaris-Target: web=" + strings.Repeat("x", 8<<10), http.StatusBadRequest, "at most 8192 bytes"},
			{"Fentaris-Device: " + strings.Repeat("x", 257), http.StatusBadRequest, "one device"},
			{"Fentaris-Device: \xff", http.StatusBadRequest, "not UTF-8"},
		} {
			got := r.send(with(call(`"arguments":{}`), c.header)).want(c.status, c.text).wantHeader("Content-Type", "application/json")
			if challenge := got.header.Get("WWW-Authenticate"); (c.status == http.StatusUnauthorized) != strings.HasPrefix(challenge, "Bearer ") {
				t.Errorf("%s: the challenge is %q", c.header, challenge)
			}
		}
		r.send(with(call(`"arguments":{}`), "Content-Type: Application/JSON; charset=utf-8")).want(http.StatusOK, `"done"`)
		if calls := r.web.calls.Load(); calls != 1 {
			t.Errorf("the server had %d calls", calls)
		}
	})
}

func TestOnlyOneWellFormedMessageIsTaken(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *rig) {
		for body, code := range map[string]string{"": "-32700", initialize[:40]: "-32700", "[" + initialize + "]": "-32600", `{"id":7}`: "-32600"} {
			r.send(r.request(http.MethodPost, body)).want(http.StatusBadRequest, code)
		}
		for _, method := range []string{http.MethodGet, http.MethodDelete, http.MethodPut} {
			r.send(r.request(method, "")).want(http.StatusMethodNotAllowed).wantHeader("Allow", "POST, GET, DELETE")
		}
	})
}

func TestWhichPagesMayCall(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *rig) {
		for _, c := range []struct {
			origin, host string
			allowed      bool
		}{
			{origin, "mcp.example", true},
			{"https://APP.example", "mcp.example", true},
			{"http://localhost:4000", "localhost:4000", true},
			{"http://[::1]:4000", "[::1]:4000", true},
			{"http://localhost:5000", "localhost:4000", false},
			{"http://rebound.example", "rebound.example", false},
			{"https://app.example.other.example", "mcp.example", false},
			{"null", "mcp.example", false},
		} {
			post := r.request(http.MethodPost, initialize, "Origin: "+c.origin)
			preflight := r.request(http.MethodOptions, "", "Origin: "+c.origin, "Authorization:", "Access-Control-Request-Headers: mcp-param-shard")
			post.Host, preflight.Host = c.host, c.host
			if !c.allowed {
				r.send(post).want(http.StatusForbidden).wantHeader("Access-Control-Allow-Origin", "")
				r.send(preflight).want(http.StatusForbidden).wantHeader("Access-Control-Allow-Origin", "")
				continue
			}
			r.send(post).want(http.StatusOK).wantHeader("Access-Control-Allow-Origin", c.origin).wantHeader("Vary", "Origin")
			r.send(preflight).want(http.StatusNoContent).wantHeader("Access-Control-Allow-Headers", "mcp-param-shard")
		}
	})
}

func TestAnEndpointServesOneMCPUnderItsOwnNames(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *rig) {
		list := func(path string) answer {
			request := r.stateless("tools/list", `{}`)
			request.URL.Path = path
			return r.send(request)
		}
		list("/mcp/").want(http.StatusOK, `"name":"web__work"`)
		list("/mcp/web").want(http.StatusOK, `"name":"work"`)
		list("/mcp/other").want(http.StatusNotFound)
		list("/mcp/" + strings.Repeat("x", 257)).want(http.StatusNotFound)
	})
}

func TestAnOutageIsToldInAWayThatClientsShowAndSurvive(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		session := r.openSession()
		// A record that cannot be read may hold a revocation, so no one is authenticated.
		users := records.NewTable[[]int](r.db, "user")
		must(0, users.Put(t.Context(), "bob", []int{1}))
		call := message("tools/call", `{"name":"web__work"}`)
		r.send(r.request(http.MethodPost, call, session)).want(http.StatusOK, `"id":7`, "database")
		r.send(r.stateless("tools/call", `{"name":"web__work"}`)).want(http.StatusOK, `"id":7`, "database")
		r.send(r.request(http.MethodGet, "", session)).want(http.StatusOK, "retry: 1000")
		r.send(r.request(http.MethodPost, call+strings.Repeat(" ", 64<<10), session)).want(http.StatusServiceUnavailable).wantHeader("Retry-After", "1")
		r.send(r.request(http.MethodDelete, "", session)).want(http.StatusServiceUnavailable).wantHeader("Retry-After", "1")
		if calls := r.web.calls.Load(); calls != 0 {
			t.Errorf("the server had %d calls", calls)
		}
		must(0, users.Delete(t.Context(), "bob"))
		r.send(r.request(http.MethodPost, call, session)).want(http.StatusOK, `"done"`)
	})
}
