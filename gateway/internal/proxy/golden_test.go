package proxy_test

import (
	"context"
	"crypto/sha256"
	"flag"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
	"github.com/fentaris/fentaris-go/gateway/internal/mcphttp"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy"
	"github.com/fentaris/fentaris-go/gateway/store"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func wantGolden(t *testing.T, name, got string) {
	t.Helper()
	path := "testdata/" + name + ".golden"
	if *update {
		must(0, os.WriteFile(path, []byte(got), 0o600))
	}
	want := strings.Split(string(must(os.ReadFile(path))), "\n")
	lines := strings.Split(got, "\n")
	if len(lines) != len(want) {
		t.Fatalf("%s has %d lines, not these %d:\n%s", path, len(want), len(lines), got)
	}
	for i, line := range lines {
		if line != want[i] {
			t.Errorf("%s:%d\n got %s\nwant %s", path, i+1, line, want[i])
		}
	}
}

const onBuilders = `
pool "build" {}
target "builders" { device = pool("build") }
placement "web" { target = "builders" }
`

// Gateways of two releases share these records, and each takes over the other's sessions.
func TestSessionsAreStoredAsTheFirstReleaseDid(t *testing.T) {
	t.Parallel()
	r := newRig(t, proxy.Limits{}, newWebServer(t).as("web")+onBuilders)
	key := r.key("alice")
	r.startDevice("first")
	r.want(r.call(key, "work", "web__hello"), "done hello")
	r.want(r.ask(key, "", mcpwire.MethodListTools, "{}"), "web__hello")
	request := must(http.NewRequestWithContext(t.Context(), http.MethodPost, r.url+mcphttp.Path+"/web", strings.NewReader(
		`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{"roots":{}},"clientInfo":{"name":"test"}}}`)))
	request.Header = http.Header{
		"Authorization": {"Bearer " + key}, "Content-Type": {"application/json"}, "Fentaris-Target": {"web=builders"}, "Fentaris-Device": {"First"},
	}
	greeted, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer greeted.Body.Close()

	varying := regexp.MustCompile(`"(ses_\w+|key:\w+|20\d\d-[\d-]+T[^"]+)"|("(home|device_id)":)"[^"]*"|("(generation|web)":)\d+`)
	var stored strings.Builder
	for _, identity := range []string{
		`"named" "alice" "work" ""`,
		fmt.Sprintf(`"implied" "alice" %q ""`, r.proxy.Sessions(t.Context(), "alice")[0].Credential),
		fmt.Sprintf(`"legacy" "alice" %q "web"`, greeted.Header.Get(mcpwire.HeaderSession)),
	} {
		record := must(r.DB.Store().Get(t.Context(), "session", fmt.Sprintf("%.20x", sha256.Sum256([]byte(identity)))))
		fmt.Fprintln(&stored, varying.ReplaceAllString(string(record.Value), `$2$4*`))
	}
	wantGolden(t, "sessions", stored.String())
}

// The order of a call's checks shows where two of them would refuse it: in the answer, the audit log and Explain.
func TestWhichRefusalACallGets(t *testing.T) {
	t.Parallel()
	web := newWebServer(t)
	rules := []string{"allow", "limit", "approve", "deny"}
	hcl := web.as("web") + web.as("remote") + "mcp \"broken\" {\nstdio { command = \"no-such-program\" }\n}" + onBuilders
	for _, rule := range rules[1:] {
		terms := map[string]string{"limit": "calls = 1\nper = \"1h\"\n"}[rule]
		hcl += fmt.Sprintf("policy %q {\n%s \"*\" {\n%swhen = args.rule == %[1]q\n}\n}\n", rule, rule, terms)
	}
	r := newRig(t, proxy.Limits{}, hcl)
	stop := r.startDevice("first")

	var outcomes strings.Builder
	users := 0
	try := func(place, mcp string, before func(key string)) {
		for _, rule := range rules {
			for _, tool := range []string{"hello", "absent"} {
				users++
				user := fmt.Sprint("user", users)
				key, arguments := r.key(user), fmt.Sprintf(`{"rule":%q}`, rule)
				before(key)
				fmt.Fprintf(&outcomes, "%s, %s, %s: %s\n", place, rule, tool, r.outcomeOf(user, key, mcp+"__"+tool, arguments))
				for _, session := range r.proxy.Sessions(t.Context(), user) {
					must(0, r.proxy.End(t.Context(), session.ID, ""))
				}
				r.eventually("the device has room", func() bool { device, _ := r.Fleet.Named("first"); return !device.Full() })
			}
		}
	}
	try("cloud", "remote", func(string) {})
	try("cloud, failing", "broken", func(string) {})
	try("device", "web", func(string) {})
	pin := func(key string) {
		r.want(r.ask(key, "s", mcpwire.MethodCallTool, `{"name":"web__hello","arguments":{"rule":""}}`), "done hello")
	}
	try("pinned device", "web", pin)
	stop()
	r.eventually("the device is away", func() bool { _, online := r.Fleet.Counts(); return online == 0 })
	try("device away", "web", func(string) {})
	wantGolden(t, "refusals", outcomes.String())
}

// outcomeOf explains a call and then makes it twice, approving whatever asks for it.
func (r *rig) outcomeOf(user, key, tool, arguments string) string {
	ctx, stop := context.WithCancel(r.t.Context())
	var approving sync.WaitGroup
	approved, approver := 0, govern.Approver{Subject: catalog.Subject{ID: user}}
	approving.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			for _, waiting := range must(r.Gate.Waiting(r.t.Context(), approver)) {
				must(r.Gate.Decide(r.t.Context(), approver, waiting.ID, true))
				approved++
			}
		}
	})
	e := r.proxy.Explain(ctx, auth.Principal{User: user}, adminapi.Question{User: user, Tool: tool, Args: []byte(arguments)})
	gist := regexp.MustCompile(`done hello|Unknown tool|[A-Z]+_[A-Z_]+`)
	params := fmt.Sprintf(`{"name":%q,"arguments":%s}`, tool, arguments)
	first := gist.FindString(r.ask(key, "s", mcpwire.MethodCallTool, params))
	second := gist.FindString(r.ask(key, "s", mcpwire.MethodCallTool, params))
	stop()
	approving.Wait()

	must(0, r.Audit.Flush(r.t.Context()))
	var recorded []string
	for entry, err := range r.DB.Store().Audit(r.t.Context(), store.AuditQuery{User: user}) {
		if must(entry, err).Action == store.ActionCall {
			recorded = append(recorded, fmt.Sprintf("%s@%s/%s", entry.Outcome, entry.Target, entry.Device))
		}
	}
	return fmt.Sprintf("explain %q %q %q; %s, then %s; %d approved; %d pins; audit %s",
		e.Stage, e.Code, e.Device, first, second, approved, len(r.proxy.Sessions(r.t.Context(), user)[0].Pins), recorded)
}
