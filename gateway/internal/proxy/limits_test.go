package proxy_test

import (
	"bufio"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy"
)

func TestOneUsersLimitsDoNotTouchAnother(t *testing.T) {
	web := newWebServer(t)
	r := newRig(t, proxy.Limits{Sessions: 2, Servers: 1, Requests: 3}, web.as("web"))
	alice, bob := r.key("alice"), r.key("bob")
	r.want(r.call(alice, "a", "web__hello"), "done hello")
	r.want(r.call(alice, "b", "web__hello"), "UPSTREAM_UNAVAILABLE", "1 servers", `"reason":"capacity"`)
	r.want(r.call(alice, "c", "web__hello"), "too many open sessions", "the limit is 2")
	for range 3 {
		defer r.post(alice, "a", mcpwire.MethodListen, `{"notifications":{}}`).Body.Close()
	}
	r.want(r.call(alice, "a", "web__hello"), "RATE_LIMITED", "3 requests in flight")
	r.want(r.call(bob, "a", "web__hello"), "done hello")

	if err := r.proxy.End(t.Context(), r.proxy.Sessions(t.Context(), "alice")[0].ID, ""); err != nil {
		t.Fatal(err)
	}
	r.eventually("there is room again", func() bool { return strings.Contains(r.call(alice, "c", "web__hello"), "done hello") })
}

func TestNothingWaitsForGood(t *testing.T) {
	web := newWebServer(t)
	r := newRig(t, proxy.Limits{Call: time.Second, Input: 100 * time.Millisecond}, web.as("web"))
	key := r.key("alice")
	r.eventually("the server has started", func() bool { return strings.Contains(r.call(key, "", "web__hello"), "done hello") })
	r.want(r.call(key, "", "web__wait"), ": keepalive\n", `"reason":"timeout"`, `"indeterminate":true`)

	state := regexp.MustCompile(`"requestState":"[\w-]+"`).FindString(r.call(key, "", "web__ask"))
	r.eventually("the server's calls have been cancelled", func() bool { return web.waiting.Load() == 0 })
	r.want(r.ask(key, "", mcpwire.MethodCallTool, `{"name":"web__ask",`+state+"}"), "the requestState has expired")
}

func TestAnHTTPServersNewToolReachesSessionsThatNeverCalledIt(t *testing.T) {
	web := newWebServer(t)
	r := newRig(t, proxy.Limits{}, web.as("web"))
	key := r.key("alice")
	r.want(r.ask(key, "", mcpwire.MethodListTools, "{}"), "web__hello")
	stream := r.post(key, "", mcpwire.MethodListen, `{"notifications":{"toolsListChanged":true}}`)
	defer stream.Body.Close()
	lines := bufio.NewScanner(stream.Body)
	r.eventually("the stream says so", func() bool {
		web.add("fresh", "", nil) // The server tells only those whose stream is open by then.
		return !lines.Scan() || strings.Contains(lines.Text(), mcpwire.NotifyToolsChanged)
	})
	r.want(lines.Text(), mcpwire.NotifyToolsChanged)
	r.want(r.ask(key, "", mcpwire.MethodListTools, "{}"), "web__fresh")
}

func TestAnImpliedSessionLeavesADeviceThatStaysAway(t *testing.T) {
	web := newWebServer(t)
	r := newRig(t, proxy.Limits{Away: 50 * time.Millisecond}, web.as("web")+`
pool "build" {}
target "builders" { device = pool("build") }
placement "web" { target = "builders" }`)
	key, stopFirst := r.key("alice"), r.startDevice("first")
	r.want(r.call(key, "", "web__hello"), "done hello")
	r.want(r.call(key, "named", "web__hello"), "EDGE_CAPACITY")
	stopSecond := r.startDevice("second")
	r.want(r.call(key, "named", "web__hello"), "done hello")

	stopFirst()
	stopSecond()
	r.startDevice("third")
	r.want(r.call(key, "named", "web__hello"), "EDGE_UNAVAILABLE", `"device":"second"`)
	r.want(r.call(key, "", "web__hello"), "EDGE_UNAVAILABLE", `"device":"first"`)
	r.eventually("the implied session has ended", func() bool { return r.proxy.Count() == 1 })
	r.want(r.call(key, "", "web__hello"), "done hello")
	r.want(r.call(key, "named", "web__hello"), "EDGE_UNAVAILABLE", `"device":"second"`)
}

// manyServers declares servers that each offer this many tools, with descriptions of this size.
func manyServers(t testing.TB, servers, tools, size int) (hcl string) {
	web := newWebServer(t)
	web.RemoveTools("hello", "wait", "ask")
	for i := range tools {
		web.add(fmt.Sprint("tool", i), strings.Repeat("d", size), nil)
	}
	for i := range servers {
		hcl += web.as(fmt.Sprint("web", i))
	}
	return hcl
}

func TestAHugeListComesInPages(t *testing.T) {
	r := newRig(t, proxy.Limits{List: time.Minute}, manyServers(t, 3, 4, 1<<20))
	key := r.key("alice")
	var names []string
	pages := 0
	for params := "{}"; params != ""; pages++ {
		answer := r.ask(key, "", mcpwire.MethodListTools, params)
		result := mcpwire.Get([]byte(answer[strings.Index(answer, "{"):]), "result")
		for tool := range mcpwire.Elements(mcpwire.Get(result, "tools")) {
			names = append(names, mcpwire.GetString(tool, "name"))
		}
		if params = ""; mcpwire.Get(result, "nextCursor") != nil {
			params = fmt.Sprintf(`{"cursor":%s}`, mcpwire.Get(result, "nextCursor"))
		}
	}
	if pages != 2 || len(slices.Compact(slices.Clone(names))) != 12 || len(names) != 12 || !slices.IsSorted(names) {
		t.Errorf("%d pages hold %q", pages, names)
	}
}

func BenchmarkListOf2000Tools(b *testing.B) {
	r := newRig(b, proxy.Limits{List: time.Minute}, manyServers(b, 100, 20, 300))
	key := r.key("alice")
	if count := strings.Count(r.ask(key, "", mcpwire.MethodListTools, "{}"), "__tool"); count != 2000 {
		b.Fatalf("%d tools are listed", count)
	}
	for b.Loop() {
		response := r.post(key, "", mcpwire.MethodListTools, "{}")
		must(io.Copy(io.Discard, response.Body))
		response.Body.Close()
	}
}
