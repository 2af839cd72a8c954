package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/engine/plan"
)

// gated is a file server that notes each start, and holds back an answer with HOLD in it until the file "go" exists.
func gated(t *testing.T) (hcl, dir string) {
	dir = t.TempDir()
	writeFile(t, filepath.Join(dir, "quick"), "quick answer")
	writeFile(t, filepath.Join(dir, "slow"), "HOLD")
	writeFile(t, filepath.Join(dir, "server.sh"), `echo started >> starts
"$1" mcp files . | while IFS= read -r line; do
  case $line in *HOLD*) : > held; until [ -e go ]; do sleep 0.05; done ;; esac
  printf '%s\n' "$line"
done
`)
	return fmt.Sprintf(`
mcp "files" {
  stdio {
    command = %q
    args    = ["server.sh", %q]
    cwd     = %q
  }
}
policy "all" {
  allow "files" {}
}
`, needProgram(t, "sh"), needProgram(t, "fentaris"), dir), dir
}

func TestReloadsSpareACallInFlightAndADenyBindsTheNext(t *testing.T) {
	t.Parallel()
	hcl, dir := gated(t)
	g := startGateway(t, hcl, "--watch=false")
	c := g.connect(g.key("alice"), dial{})
	answered := make(chan answer, 1)
	go func() { answered <- c.attempt("files__read_file", `{"path":"slow"}`) }()
	eventually(t, "the call is in flight", func() bool { _, err := os.Stat(filepath.Join(dir, "held")); return err == nil })
	starts := func() int {
		text, _ := os.ReadFile(filepath.Join(dir, "starts"))
		return strings.Count(string(text), "\n")
	}
	before := starts()

	for i := range 100 {
		other := fmt.Sprintf("mcp \"other\" {\n  stdio { command = \"other-%d\" }\n}\ngroup \"g%[1]d\" { members = [\"alice\"] }\n", i)
		if applied, err := g.applySources(t, hcl+other); err != nil || !applied.Changed {
			t.Fatalf("reload %d: %+v, %v", i, applied, err)
		}
	}
	writeFile(t, filepath.Join(dir, "go"), "")
	if a := <-answered; !a.succeeded() || !strings.Contains(a.text, "HOLD") {
		t.Fatalf("the call in flight: %v, %q", a.err, a.text)
	}
	if c.call("files__read_file", `{"path":"quick"}`); starts() != before {
		t.Errorf("the server started %d more times", starts()-before)
	}

	denying := hcl + "policy \"new\" {\n  deny \"files\" { when = try(args.path, \"\") == \"quick\" }\n}\n"
	c.call("files__list_files", `{"path":"."}`)
	eventually(t, "a replay has all three calls", func() bool {
		replay := decode[plan.Plan](t, g.run("plan", configDir(t, denying+"policy \"list\" {\n  deny \"files\" { tools = [\"list_*\"] }\n}\n"), "--replay", "1h", "--json")).Replay
		return replay.Calls == 3 && replay.Denied == 1 && replay.Unjudged == 2
	})
	g.apply(denying)
	c.callFails("POLICY_DENIED", "files__read_file", `{"path":"quick"}`)
}

func TestAPlanSaysWhatADeviceWillBeAsked(t *testing.T) {
	t.Parallel()
	version := func(folder string) string {
		return fmt.Sprintf(`
mcp "files" {
  stdio {
    command = "fentaris"
    args    = ["mcp", "files", "${setup.workspace}%s"]
  }
  setup {
    folder "workspace" {}
  }
}
target "personal" { device = user_default_device() }
placement "files" { target = "personal" }
policy "all" {
  allow "files" {}
}
`, folder)
	}
	g := startGateway(t, version(""), "--watch=false")
	studio := g.startDevice("Mac Studio", "--subject", "alice")
	studio.setup("files", "workspace="+t.TempDir())
	g.connect(g.key("alice"), dial{}).call("files__list_files", `{"path":"."}`)

	next := strings.Replace(version("/."), "user_default_device()", "[session_device(), user_default_device()]", 1)
	p := decode[plan.Plan](t, g.run("plan", configDir(t, next), "--json"))
	if len(p.Devices) != 1 || p.Devices[0].Device != "Mac Studio" || !slices.Equal(p.Devices[0].Update, []string{"files"}) ||
		!p.Devices[0].NeedsConsent || p.Devices[0].Sessions != 1 {
		t.Errorf("devices: %+v", p.Devices)
	}
	if len(p.Notices) != 1 || !strings.Contains(p.Notices[0].Message, "1 open session will") {
		t.Errorf("notices: %+v", p.Notices)
	}

	// A frozen agent is still online, and acknowledges nothing.
	signal := func(name string) {
		g.tryProgram(needProgram(t, "sh"), "-c", fmt.Sprint("kill -", name, " ", studio.cmd.Process.Pid))
	}
	signal("STOP")
	ended := g.try("apply", configDir(t, next), "--yes", "--wait", "200ms")
	signal("CONT")
	if ended.code != 1 || !ended.mentions("have not acknowledged it: Mac Studio") || g.status().Version != 2 {
		t.Errorf("apply --wait: %+v", ended)
	}
	g.apply(next)
}
