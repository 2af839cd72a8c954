package fleet

import (
	"slices"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/engine/visits"
)

func TestADevicesCountsOfHostsAreDistrusted(t *testing.T) {
	t.Parallel()
	counted, shared := make(chan visits.Count, 100), newBackend(t, true)
	g := shared.start(t, Options{CountHost: func(count visits.Count) { counted <- count }})
	g.apply(files("one", "sandbox {\n cloud = true\n hosts = []\n}") + `
mcp "open" {
  stdio { command = "two" }
}
placement "open" { target = "personal" }`)
	a := g.bringOnline(g.enrolled("laptop"))
	other := shared.start(t, Options{})
	other.awaitReadiness(a, edgeproto.Ready)
	route := must(other.Check(a.id, "files"))
	route.Subject, route.Session = "bob", "his"
	server := other.Workload(route, nil)
	defer server.Close()
	must(server.Call(t.Context(), upstream.Request{Method: "tools/call", Params: []byte("{}")}))

	a.send(edgeproto.Message{Visits: &edgeproto.Visits{Counts: []edgeproto.VisitCount{
		{MCP: "not deployed", Host: "a.example", Tries: 1},
		{MCP: "open", Host: "a.example", Tries: 1},
		{MCP: "files", Host: "a.example", Tries: -5},
		{MCP: "files", Subject: "alice", Host: "A.Example.:8443", Allowed: true, Tries: 2},
		{MCP: "files", Subject: "bob", Host: "[::1]:81", Tries: 1 << 30},
		{MCP: "files", Subject: "carol", Host: "b.example", Tries: 1},
		{MCP: "files", Host: "\x1b[2J<b>", Tries: 1},
		{MCP: "files", Host: "*.example", Tries: 1},
		{MCP: "files", Host: "0.0.0.0/0", Tries: 1},
		{MCP: "files", Host: strings.Repeat("a.", 500) + "example", Tries: 1},
	}}})
	count := func(user, host string, allowed bool, tries int) visits.Count {
		return visits.Count{Source: visits.Source{MCP: "files", User: user, Device: "laptop"}, Host: host, Allowed: allowed, Tries: tries}
	}
	want := []visits.Count{count("alice", "a.example:8443", true, 2), count("bob", "[::1]:81", false, maxTries), count("", "b.example", false, 1)}
	want = append(want, slices.Repeat([]visits.Count{count("", "", false, 1)}, 4)...)
	eventually(t, "all are counted", func() bool { return len(counted) >= len(want) })
	for _, want := range want {
		if got := <-counted; got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}

	a.send(edgeproto.Message{Visits: &edgeproto.Visits{Counts: make([]edgeproto.VisitCount, edgeproto.MaxVisits+1)}})
	wantRefusal(t, <-a.ended, edgeproto.ReasonProtocol)
}
