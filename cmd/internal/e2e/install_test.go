package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/edgeagent"
)

func TestADeviceWithOnlyNodeInstallsAndServesThePackage(t *testing.T) {
	needNode(t, 20)
	needProgram(t, "npm")
	t.Parallel()
	example, err := os.ReadFile("../../../examples/install/fentaris.hcl")
	home, _ := os.UserHomeDir()
	if err != nil {
		t.Fatal(err)
	}
	g := startGateway(t, string(example))
	d := g.newDevice("laptop")
	if os.Getenv("NPM_CONFIG_USERCONFIG")+os.Getenv("npm_config_userconfig") == "" {
		d.shell = d.with("NPM_CONFIG_USERCONFIG=" + filepath.Join(home, ".npmrc"))
	}
	d.join("--subject", "alice")
	d.start()
	workspace, _ := filepath.EvalSymlinks(t.TempDir())
	notes := filepath.Join(workspace, "notes.md")
	writeFile(t, notes, "remember the milk")
	d.setup("filesystem", "workspace="+workspace)

	c := g.connect(g.key("alice"), dial{})
	if got := c.call("filesystem__read_text_file", fmt.Sprintf(`{"path":%q}`, notes)); got != "remember the milk" {
		t.Errorf("read %q", got)
	}
	if d.try("edge", "status").mentions("not enforced") {
		missing(t, "Landlock")
	}
	if a := c.attempt("filesystem__write_file", fmt.Sprintf(`{"path":%q,"content":"x"}`, notes)); a.succeeded() || !strings.Contains(a.text, "EACCES") {
		t.Errorf("the write was not refused by the kernel: %v %q", a.err, a.text)
	}
}

// installedNotes serves the folder that an installation builds, in which the file "version" holds a word.
func installedNotes(word, script string) string {
	return fmt.Sprintf(`
install "pages" {
  custom {
    inline { files = { "site/version" = %q } }
    step "build" { script = %q }
  }
  output "folder" { path = "site" }
}
mcp "notes" {
  stdio {
    command = "fentaris"
    args    = ["mcp", "files", install.pages.folder]
  }
}
target "personal" { device = user_default_device() }
placement "notes" { target = "personal" }
policy "everyone" {
  allow "notes" {}
}`, word, script)
}

// servesVersion checks what a new session reads.
func (d *device) servesVersion(want string) {
	d.t.Helper()
	d.awaitReadiness("notes", "ready")
	c := d.gateway.connect(d.gateway.key("alice"), dial{})
	defer c.Close()
	if got := c.call("notes__read_file", `{"path":"version"}`); got != want {
		d.t.Fatalf("want version %q, got %q", want, got)
	}
}

func (d *device) installations() []edgeagent.Installation {
	d.t.Helper()
	return decode[struct{ Installations []edgeagent.Installation }](d.t, d.run("edge", "installation", "status", "--json")).Installations
}

func (d *device) installedFiles(name string) []string {
	files, _ := filepath.Glob(filepath.Join(d.state, "install", "artifacts", "*", "*", "site", name))
	return files
}

func TestAnInstallationIsApprovedUpgradedRolledBackAndRevoked(t *testing.T) {
	needProgram(t, "sh")
	t.Parallel()
	g := startGateway(t, installedNotes("one", "echo first line\necho second line"))
	d := g.startDevice("laptop", "--subject", "alice")
	d.awaitReadiness("notes", "setup-required")
	if review := d.run("edge", "installation", "review"); !strings.Contains(review, "| echo second line") {
		t.Errorf("the review hides the script:\n%s", review)
	}
	d.refuse("--yes", "edge", "setup", "notes")
	d.refuse("has changed since it was reviewed", "edge", "installation", "approve", "pages", "--yes", "--digest", "sha256:0")
	d.refuse(`they need pages`, "edge", "installation", "approve", "page", "--yes")
	if len(d.installedFiles("version")) > 0 {
		t.Fatal("installed without approval")
	}
	if setup := d.try("edge", "setup", "notes", "--yes"); setup.code != 0 || !setup.mentions("pages: Running the step build") {
		t.Fatalf("%+v", setup)
	}
	d.servesVersion("one")
	if got := g.run("edge", "get", "laptop", "--json"); !strings.Contains(got, d.installations()[0].Digest) || !strings.Contains(got, `"installed"`) {
		t.Errorf("the gateway does not know the lifecycle:\n%s", got)
	}

	g.apply(installedNotes("two", "echo no compiler; exit 1"))
	d.refuse("no compiler", "edge", "setup", "notes", "--yes")
	d.awaitReadiness("notes", "install-failed")
	if got := g.run("edge", "get", "laptop", "--json"); strings.Contains(got, "no compiler") || strings.Contains(got, d.state) {
		t.Errorf("a step's output or a path left the device:\n%s", got)
	}
	d.run("edge", "installation", "rollback", "--yes")
	d.servesVersion("one")

	g.apply(installedNotes("three", "true"))
	d.setup("notes")
	d.servesVersion("three")
	for _, file := range d.installedFiles("version") {
		writeFile(t, file, "altered")
	}
	if a := g.connect(g.key("alice"), dial{}).callFails("EDGE_WORKLOAD", "notes__read_file", `{"path":"version"}`); !strings.Contains(a.text, "altered after") {
		t.Error(a.text)
	}
	d.awaitReadiness("notes", "install-failed")
	d.run("edge", "installation", "retry")
	d.servesVersion("three")

	d.run("edge", "installation", "deny")
	d.awaitReadiness("notes", "install-approval-required")
	d.run("edge", "setup", "--yes") // It does not undo a denial that it was not asked about.
	d.run("edge", "installation", "approve", "--yes")
	if state := d.installations()[0].State; state != "denied" {
		t.Errorf("it is %s", state)
	}
	d.run("edge", "installation", "approve", "pages", "--yes")
	d.servesVersion("three")

	open := g.connect(g.key("alice"), dial{})
	open.call("notes__read_file", `{"path":"version"}`)
	d.run("edge", "installation", "cleanup")
	open.call("notes__read_file", `{"path":"version"}`)
	d.run("edge", "installation", "revoke", "pages", "--yes")
	open.callFails("EDGE_SETUP_REQUIRED", "notes__read_file", `{"path":"version"}`)
	if left := d.installedFiles("version"); len(left) > 0 {
		t.Errorf("left after revoking: %q", left)
	}
}

func TestTheAgentFinishesAnInstallationWhoseProcessWasKilled(t *testing.T) {
	needProgram(t, "sh")
	t.Parallel()
	g := startGateway(t, installedNotes("one", "touch site/waiting; until [ -e site/go ]; do sleep 0.05; done"))
	d := g.startDevice("laptop", "--subject", "alice")
	var seen string
	awaitNewAttempt := func() {
		eventually(t, "a new attempt reaches its step, alone", func() bool {
			files := d.installedFiles("waiting")
			if len(files) != 1 || files[0] == seen {
				return false
			}
			seen = files[0]
			return true
		})
	}
	setup := d.background("edge", "setup", "notes", "--yes")
	awaitNewAttempt()
	d.awaitReadiness("notes", "installing")
	setup.kill()
	awaitNewAttempt()
	d.kill()
	if status := d.run("edge", "installation", "status"); !strings.Contains(status, "interrupted_attempts") {
		t.Errorf("the health checks miss it:\n%s", status)
	}
	d.start()
	awaitNewAttempt()
	writeFile(t, filepath.Join(filepath.Dir(seen), "go"), "")
	d.servesVersion("one")
}

func TestAnOlderAgentIsNotSentAnInstallation(t *testing.T) {
	t.Parallel()
	g := startGateway(t, installedNotes("one", "true"), "--watch=false")
	d := g.newDevice("laptop")
	d.join("--subject", "alice")
	d.process = d.background("edge", "run", "--protocol", "2")
	d.awaitReadiness("notes", "agent-upgrade-required")
	if got := d.installations(); len(got) > 0 {
		t.Errorf("it was sent %+v", got)
	}
	changed := configDir(t, installedNotes("two", "true"))
	if plan := g.run("plan", changed); !strings.Contains(plan, "newer agent") {
		t.Errorf("the plan does not say so:\n%s", plan)
	}
	d.stop()
	d.start()
	d.awaitReadiness("notes", "setup-required")
	if plan := g.run("plan", changed); !strings.Contains(plan, "custom build from files in the recipe") {
		t.Errorf("the plan does not say what is installed:\n%s", plan)
	}
}

func TestSetupTakesAGrantSource(t *testing.T) {
	needProgram(t, "sh")
	t.Parallel()
	hcl := strings.Replace(installedNotes("", "true"), `inline { files = { "site/version" = "" } }`, `grant { description = "Your build" }`, 1)
	d := startGateway(t, hcl).startDevice("laptop", "--subject", "alice")
	source := t.TempDir()
	writeFile(t, filepath.Join(source, "site", "version"), "mine")
	d.refuse("pages.source", "edge", "setup", "notes", "--yes")
	d.refuse("state folder", "edge", "setup", "notes", "--yes", "--set", "pages.source="+d.state)
	d.setup("notes", "pages.source="+source)
	d.servesVersion("mine")
}
