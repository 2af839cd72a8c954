package plan

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

func hosts(entries ...string) catalog.Sandbox {
	return catalog.Sandbox{Hosts: entries, NoHosts: len(entries) == 0}
}

func wantNotices(t *testing.T, got []Notice, want ...string) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(n Notice, phrase string) bool {
		return strings.Contains(fmt.Sprint(n.Kind, " ", n.Message), phrase)
	}) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestANewMCPShowsItsSandbox(t *testing.T) {
	p := planOf(t, World{}, func(cat *catalog.Catalog) {
		cat.MCPs["new"] = &catalog.MCP{Recipe: server().Recipe, CallTimeout: catalog.DefaultCallTimeout, Isolation: catalog.IsolateSession, CloudSandbox: true}
		cat.MCPs["new"].Recipe.Sandbox = catalog.Sandbox{Hosts: []string{"b.example", "a.example"}, Memory: 512 << 20, Processes: 64}
	})
	got, err := json.Marshal(p.Changes[0].Attributes)
	want := `[{"name":"sandbox.cloud","to":"true"},{"name":"sandbox.hosts","added":["a.example","b.example"]},` +
		`{"name":"sandbox.memory","to":"\"512MiB\""},{"name":"sandbox.processes","to":"64"},{"name":"stdio.command","to":"\"server\""}]`
	if err != nil || string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	wantLines(t, p, "+ mcp.new sandbox.cloud: true", "sandbox.hosts: + a.example, b.example", `sandbox.memory: "512MiB"`)
	wantNotices(t, p.Notices)
}

func TestAnUpgradeSaysWhatItsSandboxAddsAndRemoves(t *testing.T) {
	const widens, narrows = `widens_sandbox The sandbox of MCP "git" widens: `, `narrows_sandbox MCP "git" `
	for name, c := range map[string]struct {
		was, is catalog.Sandbox
		line    string
		notices []string
	}{
		"a host more": {hosts("a.example"), hosts("a.example", "b.example"), "sandbox.hosts: + b.example", []string{widens + "it may also reach b.example."}},
		"a pattern for names": {hosts("a.x.example", "b.example"), hosts("*.x.example"), "sandbox.hosts: - a.x.example, b.example",
			[]string{widens + "it may also reach *.x.example.", narrows + "no longer reaches all of b.example."}},
		"names for a pattern":   {hosts("*", "10.0.0.0/8"), hosts("a.example", "10.1.0.0/16:443"), "", []string{narrows + "no longer reaches every public host."}},
		"the same ports":        {hosts("a.example:80", "a.example:443"), hosts("a.example"), "", nil},
		"another port":          {hosts("a.example"), hosts("a.example", "a.example:22"), "", []string{widens + "it may also reach a.example:22."}},
		"not public":            {hosts("*"), hosts("*", "localhost", "10.0.0.1"), "", []string{widens + "it may also reach 10.0.0.1, localhost."}},
		"every public host":     {hosts("a.example"), hosts("*"), "", []string{widens + "it may also reach every public host."}},
		"no list":               {hosts("a.example"), catalog.Sandbox{}, `sandbox.hosts: ["a.example"] → (unset)`, []string{widens + "it may reach every host"}},
		"no empty list":         {hosts(), catalog.Sandbox{}, "sandbox.hosts: [] → (unset)", []string{widens + "it may reach every host"}},
		"a first list":          {catalog.Sandbox{}, hosts("a.example"), "sandbox.hosts: (unset) → […]", []string{narrows + "is refused every host"}},
		"a first empty list":    {catalog.Sandbox{}, hosts(), "sandbox.hosts: (unset) → []", []string{narrows + "is refused every host"}},
		"a list for no network": {catalog.Sandbox{NoNetwork: true}, hosts("a.example"), "", []string{widens + "it may also reach a.example."}},
		"higher limits": {catalog.Sandbox{Memory: 1e9, Processes: 8}, catalog.Sandbox{Memory: 1 << 30, Processes: 9}, `sandbox.memory: "1GB" → "1GiB"`,
			[]string{widens + "its memory rises from 1GB to 1GiB; its processes rise from 8 to 9."}},
		"no limits": {catalog.Sandbox{Memory: 1e9, Processes: 8}, catalog.Sandbox{Read: []string{"/opt"}}, "",
			[]string{widens + "it may also read /opt; its memory has no limit; its processes have no limit."}},
		"lower limits": {catalog.Sandbox{Memory: 1 << 30}, catalog.Sandbox{Memory: 1e9, Processes: 8}, "", nil},
	} {
		t.Run(name, func(t *testing.T) {
			from, to := team(), team()
			from.MCPs["git"].Recipe.Sandbox, to.MCPs["git"].Recipe.Sandbox = c.was, c.is
			p, err := Between(from.Seal(), to.Seal(), World{})
			if err != nil {
				t.Fatal(err)
			}
			if wantNotices(t, p.Notices, c.notices...); c.line != "" {
				wantLines(t, p, "~ mcp.git "+c.line)
			}
		})
	}
}

func TestConfinementReplacesCloudServersAndAsksNoOwner(t *testing.T) {
	confine := func(on bool) func(*catalog.Catalog) {
		return func(cat *catalog.Catalog) {
			for _, mcp := range cat.MCPs {
				mcp.CloudSandbox = on
			}
		}
	}
	p := planOf(t, World{Devices: []Device{studio}}, confine(true))
	wantNotices(t, p.Notices, "replaces_servers The cloud servers of git, tracker are replaced by confined ones")
	if wantLines(t, p, "~ mcp.files sandbox.cloud: false → true"); len(p.Devices) > 0 {
		t.Errorf("it reaches devices:\n%s", p.Text(nil))
	}
	wantNotices(t, noticesBetween(t, confine(true), confine(false)), `widens_sandbox MCP "git" is no longer confined`, `widens_sandbox MCP "tracker"`)

	secret := func(s catalog.Secret) func(*catalog.Catalog) {
		return func(cat *catalog.Catalog) { cat.Secrets["new"] = s }
	}
	wantNotices(t, noticesBetween(t, confine(true), secret(catalog.Secret{File: "/run/new"})), "replaces_servers The confined cloud servers of git, tracker")
	wantNotices(t, noticesBetween(t, confine(true), secret(catalog.Secret{Env: "NEW"})))
	wantNotices(t, noticesBetween(t, confine(false), secret(catalog.Secret{File: "/run/new"})))
}

func TestALimitOnADeviceNeedsANewerAgent(t *testing.T) {
	limit := func(cat *catalog.Catalog) { cat.MCPs["files"].Recipe.Sandbox.Processes = 8 }
	wantNotices(t, planOf(t, World{}, limit).Notices, "needs_newer_agents A device must upgrade to run files")
	old := studio
	old.TooOldFor = func(recipe catalog.Recipe) bool { return recipe.Sandbox.Strict() }
	p := planOf(t, World{Devices: []Device{old}}, limit)
	wantLines(t, p, "Mac Studio (alice) ~ files needs a newer agent for files; 2 open sessions restart")
	wantNotices(t, p.Notices)
}

func TestAnUnconfinedServerThatJoinsConfinedOnesWidensTheSandbox(t *testing.T) {
	confined := func(cat *catalog.Catalog) {
		cat.MCPs["git"].CloudSandbox, cat.MCPs["web"] = true, server()
		cat.MCPs["web"].Recipe = catalog.Recipe{HTTP: &catalog.HTTP{URL: catalog.Text("https://a.example")}}
	}
	for name, join := range map[string]func(*catalog.Catalog){
		"new":   func(cat *catalog.Catalog) { cat.MCPs["new"] = server() },
		"web":   func(cat *catalog.Catalog) { cat.MCPs["web"] = server() },
		"files": func(cat *catalog.Catalog) { cat.Placements = nil },
	} {
		widening := func(both func(*catalog.Catalog)) []Notice {
			return slices.DeleteFunc(noticesBetween(t, both, join), func(n Notice) bool { return n.Kind != WidensSandbox })
		}
		wantNotices(t, widening(confined), fmt.Sprintf("MCP %q starts to run unconfined in the cloud", name))
		wantNotices(t, widening(func(*catalog.Catalog) {}))
	}
	both := func(cat *catalog.Catalog) {
		cat.MCPs["git"].CloudSandbox, cat.MCPs["tracker"].CloudSandbox = true, true
	}
	wantNotices(t, noticesBetween(t, both, func(cat *catalog.Catalog) { cat.MCPs["git"].CloudSandbox = false }), `MCP "git" is no longer confined`)
}

func TestNarrowingWaitsForTheGraceOnDevices(t *testing.T) {
	for name, ending := range map[string]string{"files": "do not list. Under its upgrade_grace, a device may keep the wider recipe for 1h.", "git": "do not list."} {
		got := noticesBetween(t, func(cat *catalog.Catalog) { cat.MCPs[name].UpgradeGrace = catalog.Duration(time.Hour) },
			func(cat *catalog.Catalog) { cat.MCPs[name].Recipe.Sandbox = hosts() })
		if !slices.ContainsFunc(got, func(n Notice) bool { return n.Kind == NarrowsSandbox && strings.HasSuffix(n.Message, ending) }) {
			t.Errorf("%s: %q", name, got)
		}
	}
}
