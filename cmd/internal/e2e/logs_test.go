//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

func TestLogsGiveACloudServersOutputAndNoDevices(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) func(string) *daemon{"one gateway": localGateway, "three gateways": threeGateways} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			secret := filepath.Join(t.TempDir(), "secret")
			writeFile(t, secret, "MARKER-SECRET-77c1")
			talker := func(name, env string) string {
				return fmt.Sprintf("mcp %q {\nstdio {\ncommand = \"sh\"\nargs = [\"-c\", %q]\nenv = { WORD = %s }\n}\n}\n", name,
					`printf '\033[2Jgot %s for EMP-123456\n' "$WORD" >&2; printf '%02038d EMP-654321\n' 0 >&2; exec fentaris mcp files .`, env)
			}
			g := start(t)(talker("cloudy", "secret.word") + talker("local", `"on-the-device"`) + fmt.Sprintf(`
secret "word" { file = %q }
target "personal" { device = user_default_device() }
placement "local" { target = "personal" }
policy "everyone" {
  allow "*" {}
  redact "cloudy" { patterns = ["EMP-[0-9]{6}"] }
}`, secret))
			wantWithin(t, g.try("logs", "cloudy").stderr, "has written nothing")
			wantSame(t, "the JSON of nothing", g.run("logs", "cloudy", "--json"), "[]")
			following := g.background("logs", "cloudy", "--follow")
			people := []string{"alice", "bob", "cat", "dan"}
			for _, user := range people {
				g.connect(g.key(user), dial{}).call("cloudy__list_files", "{}")
			}
			for _, session := range ask(g.shell, adminapi.ListSessions, adminapi.SessionQuery{}) {
				line := session.User + "  " + session.ID + `  \x1b[2Jgot `
				following.await(line)
				wantSame(t, "times that "+line+" was followed", strings.Count(following.log(), line), 1)
				wantWithin(t, g.run("logs", "cloudy"), line, "for [REDACTED:pattern]")
			}
			lines := decode[[]adminapi.LogLine](t, g.run("logs", "cloudy", "--json"))
			wantSame(t, "the lines of people", len(slices.DeleteFunc(lines, func(line adminapi.LogLine) bool { return line.User == "" })), 2*len(people))
			wantSame(t, "the lines within a limit", len(decode[[]adminapi.LogLine](t, g.run("logs", "cloudy", "--json", "--limit", "2"))), 2)
			_, page := g.visit(g.key("root", "--role", "admin")).get("/servers/cloudy")
			wantWithin(t, page, "dan", "[REDACTED:pattern]")
			wantWithout(t, page+following.log()+g.logs(), "MARKER-SECRET", "EMP-1", "EMP-6", "\x1b")

			inJSON := g.background("logs", "cloudy", "--follow", "--json")
			g.bare(g.key("eve"), statelessEra, "/mcp").text("cloudy__list_files")
			inJSON.await(`"user":"eve"`)
			first, _, _ := strings.Cut(inJSON.log(), "\n")
			wantWithin(t, decode[adminapi.LogLine](t, first).Text, "for [REDACTED:pattern]")
			wantWithout(t, inJSON.log(), "MARKER-SECRET", "EMP-1", "EMP-6")

			laptop := g.startDevice("laptop", "--subject", "alice")
			laptop.awaitReadiness("local", "setup-required")
			wantWithin(t, laptop.try("edge", "setup", "local", "--yes").stderr, "got on-the-device") // Its sandbox lets it get no further.
			onDevice := g.try("logs", "local")
			wantSame(t, "a device's output", onDevice.stdout, "")
			wantWithin(t, onDevice.stderr, "fentaris edge logs local")
			g.refuse(`did you mean "cloudy"`, "logs", "clody")
			for _, key := range []string{g.key("alice"), g.key("ci", "--role", "plan")} {
				g.remote(key).refuse("needs the admin role", "logs", "cloudy")
				status, page := g.visit(key).get("/servers/cloudy")
				wantSame(t, "the page's status", status, http.StatusOK)
				wantWithout(t, page, "2Jgot")
			}
		})
	}
}
