package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/gateway/store"
)

func wantNoSecret(t *testing.T, where, text string) {
	t.Helper()
	for _, piece := range append(strings.Split(twinKey, "\n")[1:3], twinToken[:8]) {
		if at := strings.Index(text, piece); at >= 0 {
			t.Errorf("%s has a secret: %.200s", where, text[max(0, at-100):])
		}
	}
}

func TestNoSecretLeavesAServerButInACloudToolsOwnResult(t *testing.T) {
	t.Parallel()
	r := startTwins(t, "", allTwins()...)
	defer r.journal.release()
	r.eachSession(t, func(t *testing.T, w twin, c *bareClient) {
		masked := func(where, text string, count int) {
			t.Helper()
			if wantNoSecret(t, where, text); strings.Count(text, "[redacted]") < count {
				t.Errorf("%s never had the secret: %.500s", where, text)
			}
		}
		masked("the greeting", string(c.greeting), 1)
		if w.transport == "stdio" {
			// What follows meets a server that was started again.
			crash := c.start("1", mcpwire.MethodCallTool, work("crash")).upToAQuestion()
			wantWithin(t, crash, "exited with status 1")
			wantNoSecret(t, "a crash", crash)
		}
		for _, request := range [][2]string{
			{mcpwire.MethodCallTool, work("refuse")}, {mcpwire.MethodCallTool, work("fail")},
			{mcpwire.MethodListTools, "{}"}, {mcpwire.MethodListPrompts, "{}"}, {mcpwire.MethodListResources, "{}"}, {mcpwire.MethodListTemplates, "{}"},
			{mcpwire.MethodGetPrompt, `{"name":"work"}`}, {mcpwire.MethodReadResource, `{"uri":"note://a"}`},
			{mcpwire.MethodComplete, `{"ref":{"type":"ref/prompt","name":"work"},"argument":{"name":"a","value":""}}`},
		} {
			masked(request[0]+request[1], c.start("1", request[0], request[1]).upToAQuestion(), 1)
		}
		masked("progress and a log message", c.start("1", mcpwire.MethodCallTool, work("chat")).upToAQuestion(), 2)
		if result := textOf(c.result(mcpwire.MethodCallTool, work("say"))); w.place == "cloud" {
			wantSame(t, "a tool's own result", result, "said "+twinToken)
		} else {
			masked("a result", result, 1)
		}
		// One session at a time can be asked, and this call is left open.
		if w.isolation == "" || w.era == "stateless" || c.stateless {
			masked("a question", c.start("2", mcpwire.MethodCallTool, work("ask")).upToAQuestion(), 1)
		}
	})
	for where, log := range map[string]string{"the gateway's log": r.logs(), "the device's log": r.laptop.run("edge", "logs", "device-stdio-legacy")} {
		wantNoSecret(t, where, log)
		wantWithin(t, log, "[redacted]")
	}
	wantNoSecret(t, "the audit log", r.run("audit", "--json", "--limit", "1000"))
}

func TestALockIsCheckedAgainOnceAServerHasBeenReplaced(t *testing.T) {
	t.Parallel()
	r := startTwins(t, "", allTwins()...)
	r.run("lock", r.dir)
	r.run("apply", r.dir, "--yes")
	type visit struct {
		twin
		*bareClient
	}
	var visits []visit
	for _, w := range r.twins {
		for _, era := range []string{legacyEra, statelessEra} {
			c := r.session(w, era)
			wantWithin(t, textOf(c.result(mcpwire.MethodCallTool, work("say"))), "said")
			c.result(mcpwire.MethodGetPrompt, `{"name":"work"}`)
			visits = append(visits, visit{w, c})
		}
	}

	// An HTTP server is now another. A process becomes another when it next starts.
	writeFile(t, filepath.Join(r.journal.dir, "edition"), "changed")
	for i, v := range visits {
		t.Run(fmt.Sprint(v.name(), "/", v.stateless), func(t *testing.T) {
			if v.t = t; v.transport == "stdio" && (v.isolation == "" || i%2 == 0) {
				wantWithin(t, textOf(v.result(mcpwire.MethodCallTool, work("crash"))), "exited")
			}
			steps := []func(){
				func() { wantWithin(t, textOf(v.result(mcpwire.MethodCallTool, work("say"))), "TOOL_CHANGED") },
				func() {
					wantWithin(t, v.refused(mcpwire.CodeFentaris, mcpwire.MethodGetPrompt, `{"name":"work"}`).Message, "TOOL_CHANGED")
				},
			}
			if i%3 == 0 {
				slices.Reverse(steps) // Either may be the first to meet the new server.
			}
			for _, step := range steps {
				step()
			}
			wantSame(t, "what the changed server ran", r.journal.count(v.name(), "call changed")+r.journal.count(v.name(), "prompt changed"), 0)
		})
	}
}

func TestATaskIsNeverAskedFor(t *testing.T) {
	t.Parallel()
	r := startTwins(t, "", twin{"cloud", "stdio", "legacy", ""}, twin{"device", "http", "stateless", ""})
	r.eachSession(t, func(t *testing.T, _ twin, c *bareClient) {
		wantSame(t, "what the server got", textOf(c.result(mcpwire.MethodCallTool, `{"name":"work","task":{"ttl":1},"arguments":{"do":"task"}}`)), "task ")
		c.refused(mcpwire.CodeInvalidParams, mcpwire.MethodCallTool, `{"name":"work","Task":{"ttl":1}}`)
	})
}

func TestOnlyAnAdministratorIsShownTheGatewaysPath(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "mcp \"absent\" {\n"+stdioBlock("no-such-server")+"\n}"+allowEverything)
	for key, isAdmin := range map[string]bool{g.key("alice"): false, g.key("root", "--role", "admin"): true} {
		for _, era := range []string{legacyEra, statelessEra} {
			c := g.bare(key, era, "/mcp")
			if greeting := string(c.greeting); !strings.Contains(greeting, "is not on the PATH") || strings.Contains(greeting, "PATH is") {
				t.Errorf("a model is told %s", greeting)
			}
			for where, text := range map[string]string{
				"a call":   c.text("absent__x"),
				"a prompt": c.refused(mcpwire.CodeFentaris, mcpwire.MethodGetPrompt, `{"name":"absent__x"}`).Message,
				"explain":  g.remote(key).try("explain", "--live", "absent__x", "--json").stdout,
			} {
				wantWithin(t, text, "is not on the PATH")
				wantSame(t, fmt.Sprintf("%s shows the PATH to an admin (%v)", where, isAdmin), strings.Contains(text, "PATH is"), isAdmin)
			}
		}
	}
	g.await("PATH is")
}

func TestAParkedCallThatEndsUnattendedIsRecorded(t *testing.T) {
	t.Parallel()
	r := startTwins(t, "", twin{"cloud", "stdio", "legacy", ""}, twin{"device", "stdio", "legacy", ""})
	ends := map[string]func(){
		"UPSTREAM_UNAVAILABLE": func() {
			for _, session := range decode[[]struct{ ID string }](t, r.run("sessions", "list", "--json")) {
				r.run("sessions", "end", session.ID)
			}
		},
		"ok": r.journal.release,
	}
	for _, outcome := range []string{"UPSTREAM_UNAVAILABLE", "ok"} {
		for _, w := range r.twins {
			wantWithin(t, r.session(w, statelessEra).result(mcpwire.MethodCallTool, work("ask")), "input_required")
		}
		ends[outcome]()
		for _, w := range r.twins {
			eventually(t, "the audit log has the end of the call to "+w.name(), func() bool {
				entries := decode[[]store.AuditEntry](t, r.run("audit", "--json", "--mcp", w.name()))
				return slices.ContainsFunc(entries, func(e store.AuditEntry) bool {
					return e.Outcome == outcome && e.User == "alice" && strings.Contains(e.Detail, "unattended")
				})
			})
		}
	}
}
