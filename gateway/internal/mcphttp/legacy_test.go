package mcphttp_test

import (
	"net/http"
	"testing"
	"time"
)

func TestALegacySessionFromHandshakeToDelete(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *rig) {
		session, list := r.openSession(), message("tools/list", `{}`)
		r.send(r.request(http.MethodPost, `{"jsonrpc":"2.0","method":"notifications/initialized"}`, session)).want(http.StatusAccepted)
		r.send(r.request(http.MethodPost, list, session)).want(http.StatusOK, `"id":7`, "web__work")
		r.send(r.request(http.MethodPost, list, session, "Mcp-Protocol-Version: 2025-06-18")).want(http.StatusOK, "web__work")
		r.send(r.request(http.MethodPost, list, session, "Mcp-Protocol-Version: 1999-01-01")).want(http.StatusBadRequest, "-32022")
		r.send(r.request(http.MethodPost, message("no/such", `{}`), session)).want(http.StatusOK, "-32601")
		r.send(r.request(http.MethodPost, list)).want(http.StatusBadRequest, "send `initialize` first")
		r.send(r.request(http.MethodPost, list, session+"x")).want(http.StatusNotFound)

		r.send(r.request(http.MethodDelete, "", session)).want(http.StatusNoContent)
		r.send(r.request(http.MethodPost, list, session)).want(http.StatusNotFound)
	})
}

func TestASessionIsItsOwnersAlone(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *rig) {
		session, bob := r.openSession(), "Authorization: Bearer "+r.keyOf("bob")
		for _, method := range []string{http.MethodPost, http.MethodGet, http.MethodDelete} {
			r.send(r.request(method, message("ping", `{}`), session, bob)).want(http.StatusNotFound)
		}
		r.send(r.request(http.MethodPost, message("ping", `{}`), session)).want(http.StatusOK, `"result":{}`)
	})
}

func TestAHandshakeThatOffersTheStatelessVersionGetsASession(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		got := r.send(r.request(http.MethodPost, initialize, "Mcp-Protocol-Version: 2026-07-28")).want(http.StatusOK, "2025-11-25")
		if got.header.Get("Mcp-Session-Id") == "" {
			t.Errorf("the headers are %v", got.header)
		}
	})
}

func TestASessionsStreamIsKeptAliveUntilTheSessionEnds(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *rig) {
		session := r.openSession()
		stream := r.send(r.request(http.MethodGet, "", session)).wantHeader("Content-Type", "text/event-stream")
		stream.wantEvent(0, ": keepalive")
		stream.wantEvent(0, "retry: 1000")
		for range 4 {
			stream.wantEvent(15*time.Second, ": keepalive")
		}
		r.send(r.request(http.MethodDelete, "", session)).want(http.StatusNoContent)
		stream.wantEnd()
	})
}

func TestACancelledLegacyCallGetsNoResponse(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *rig) {
		session := r.openSession()
		stream := r.send(r.request(http.MethodPost, message("tools/call", `{"name":"web__work",`+slowWithProgress+`}`), session))
		stream.wantEvent(0, "notifications/progress")
		r.send(r.request(http.MethodPost, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":7}}`, session)).want(http.StatusAccepted)
		stream.wantEnd()
		r.wantCancelled()
	})
}
