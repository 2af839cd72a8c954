//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/engine/oauthclient/oauthtest"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// notRun holds the only commands of the guide that are not run, each with the reason and with what is done in its place.
var notRun = map[string]struct {
	because string
	instead func(*guideReader)
}{
	"sudo useradd --system --home-dir /var/lib/fentaris --shell /usr/sbin/nologin fentaris": {"a test adds no user", func(*guideReader) {}},
	"sudo install -d -m 2750 -g fentaris /etc/fentaris/secrets": {"there is no such group", func(r *guideReader) {
		must(r.t, os.MkdirAll(r.local("/etc/fentaris/secrets"), 0o750))
	}},
	"sudo systemctl enable --now fentaris": {"it needs systemd", (*guideReader).startService},
	"sudo systemctl start fentaris":        {"it needs systemd", (*guideReader).startService},
	"sudo systemctl stop fentaris":         {"it needs systemd", func(r *guideReader) { r.service.stop() }},
	"sudo systemctl restart fentaris":      {"it needs systemd", func(r *guideReader) { r.service.stop(); r.startService() }},
}

// runnable matches the commands that are safe to run, given that the system's paths are moved.
var runnable = regexp.MustCompile(`^(sudo (install|cat) |(fentaris|operator|git|cd|export|unset|mkdir|rm) |operator\(\) )`)

// These stand in the guide for what one command prints and a later one takes.
const (
	shownKey  = "fnt_…"
	shownCode = "BCDF-GHJK"
)

const guideUser = "alice@example.com"

// guideReader follows the guide as alice would.
type guideReader struct {
	t              *testing.T
	laptop, server guideMachine
	browser        *person
	accounts       *oauthtest.Provider
	// origin is the gateway's, and root stands for the server's /.
	origin, root string
	// local puts this test's hosts, ports and paths in the place of the guide's.
	local func(string) string

	service, agent *process
	// joining finishes the join that waits for its code.
	joining func()
	code    string
	keys    []string
}

func TestTheGuideWorksAsWritten(t *testing.T) {
	t.Parallel()
	needProgram(t, "bash")
	needProgram(t, "git")
	page := repositoryFile(t, "docs/guide.md")
	steps, err := readGuide(page)
	must(t, err)
	for command := range notRun {
		if !slices.ContainsFunc(steps, func(step guideStep) bool { return step.text == command }) {
			t.Fatalf("the guide no longer has %q: see that what it has works under systemd, and change notRun", command)
		}
	}
	r := newGuideReader(t)
	for _, step := range steps {
		if skipped, found := notRun[step.text]; found {
			t.Logf("guide.md:%d is not run, because %s", step.line, skipped.because)
			skipped.instead(r)
		} else if step.file != "" {
			r.write(step)
		} else {
			r.run(step)
		}
		if strings.Contains(step.text, "git commit") {
			r.runWorkflow(page)
		}
	}
	if r.agent.exited() {
		t.Errorf("the agent has ended:\n%s", r.agent.log())
	}
}

func newGuideReader(t *testing.T) *guideReader {
	provider := startCompany(t)
	address, _ := freeAddress(t)
	certificate, key := loopbackCertificate(t)
	r := &guideReader{t: t, origin: "https://" + address, accounts: oauthtest.Start(t, oauthtest.Options{})}
	provider.register(&daemon{url: r.origin})
	provider.employ(guideUser, "sre", "eng")
	r.browser = newPerson(t, "login", guideUser, r.origin, provider.issuer).trust(certificate)

	root, authority := t.TempDir(), filepath.Join(t.TempDir(), "authority.pem")
	writeFile(t, authority, certificate)
	r.root = root
	r.local = strings.NewReplacer(
		"mcp.example", address, "0.0.0.0:443", address, "https://login.example", provider.issuer,
		"https://tracker.example", startGuideTracker(t, r.accounts, certificate, key),
		"fentaris dev ", "fentaris dev --listen 127.0.0.1:0 ",
		"/etc/", root+"/etc/", "/var/", root+"/var/", "/usr/", root+"/usr/",
	).Replace
	env := []string{"SSL_CERT_FILE=" + authority, "BROWSER=true", "NO_COLOR=1", "FENTARIS_STATE_DIR=", "FENTARIS_EDGE_STATE_DIR=", "FENTARIS_LOGIN_DIR="}
	r.laptop = newGuideMachine(t, "", env...)
	writeFile(t, filepath.Join(r.laptop.cwd, ".gitconfig"), "[user]\nname = Alice\nemail = "+guideUser+"\n")
	// Everything runs as the test's own user.
	r.server = newGuideMachine(t, `sudo() { if [ "$1" = -u ]; then shift 2; fi; "$@"; }`, env...)

	for _, folder := range []string{"/etc/systemd/system", "/usr/local/bin"} {
		must(t, os.MkdirAll(r.local(folder), 0o755))
	}
	// The guide has the reader copy these to the server.
	unit := repositoryFile(t, "examples/systemd/fentaris.service")
	for name, content := range map[string]string{"tls.crt": certificate, "tls.key": key, "oidc": companySecret + "\n", "fentaris.service": unit} {
		writeFile(t, filepath.Join(r.server.cwd, name), content)
	}
	must(t, os.Symlink(needProgram(t, "fentaris"), filepath.Join(r.server.cwd, "fentaris")))
	return r
}

func (r *guideReader) write(step guideStep) {
	writeFile(r.t, filepath.Join(r.laptop.quietly("pwd"), step.file), r.local(step.text))
	if r.service == nil {
		if !strings.Contains(step.text, `"0.0.0.0:443"`) {
			r.t.Fatalf("guide.md:%d would listen elsewhere than on the test's port", step.line)
		}
		writeFile(r.t, filepath.Join(r.server.cwd, step.file), r.local(step.text))
	}
}

var (
	printedKey  = regexp.MustCompile(`fnt_\w+`)
	printedCode = regexp.MustCompile(`\b[A-Z]{4}-[A-Z]{4}\b`)
)

func (r *guideReader) run(step guideStep) {
	machine, known := map[string]guideMachine{"$": r.laptop, "server$": r.server}[step.prompt]
	if !known || !runnable.MatchString(step.text) {
		r.t.Fatalf("guide.md:%d is neither run nor in notRun: %s %s", step.line, step.prompt, step.text)
	}
	line := strings.ReplaceAll(r.local(step.text), shownCode, r.code)
	if slices.ContainsFunc(strings.Fields(line), func(word string) bool { return filepath.IsAbs(word) && !strings.HasPrefix(word, r.root) }) {
		r.t.Fatalf("guide.md:%d names a path outside the test's folder: %s", step.line, line)
	}
	if len(r.keys) > 0 {
		line = strings.ReplaceAll(line, shownKey, r.keys[len(r.keys)-1])
	}
	is := func(command string) bool { return strings.HasPrefix(line, "fentaris "+command) }
	command := machine.typeIn(line, is("edge run") || is("edge join"))
	if slices.ContainsFunc(step.shown, func(line string) bool { return strings.HasSuffix(line, "[y/N] y") }) {
		command.agree()
	}
	switch {
	case is("login"):
		wantSame(r.t, "login's own page", r.browser.open(r.browser.allow(r.link(command)).String()).status, http.StatusOK)
	case is("account connect"):
		(&member{person: r.browser, name: guideUser}).connectAt(r.accounts, r.link(command))
	case is("edge join"):
		eventually(r.t, "join shows a code", func() bool {
			exited := command.exited()
			r.code = printedCode.FindString(command.log())
			return exited || r.code != ""
		})
		if r.joining = func() { r.finish(step, command) }; command.exited() {
			r.joining()
		}
		return
	case is("edge run"):
		r.agent = command.process
		r.awaitDevice()
		r.compare(step, command)
		return
	}
	r.finish(step, command)
	if is("edge approve") {
		r.joining()
	}
}

// link returns the gateway's page that a command has sent the browser to.
func (r *guideReader) link(command typed) string {
	return r.origin + "/_fentaris/" + strings.Fields(command.awaitLine(r.origin + "/_fentaris/"))[0]
}

// finish waits for a command, which must fail if the guide shows an error and succeed if not.
func (r *guideReader) finish(step guideStep, command typed) {
	want := 0
	if slices.ContainsFunc(step.shown, func(line string) bool { return strings.HasPrefix(line, "Error:") || strings.HasPrefix(line, "FAIL") }) {
		want = 1
	}
	if status := command.wait(); status != want {
		r.t.Fatalf("guide.md:%d: %s\nexits with %d, and prints:\n%s", step.line, step.text, status, command.log())
	}
	r.compare(step, command)
	if strings.Contains(step.text, "key create") {
		r.keys = append(r.keys, printedKey.FindString(command.log()))
	}
}

func (r *guideReader) compare(step guideStep, command typed) {
	shown := strings.ReplaceAll(r.local(strings.Join(step.shown, "\n")), shownCode, r.code)
	if !matchesShown(strings.Split(shown, "\n"), command.log()) {
		r.t.Errorf("guide.md:%d: %s\nis shown with:\n%s\nand prints:\n%s", step.line, step.text, shown, command.log())
	}
}

// startService does with the unit that the reader has installed what systemd would, but for confining it.
func (r *guideReader) startService() {
	unit, err := os.ReadFile(r.local("/etc/systemd/system/fentaris.service"))
	must(r.t, err)
	r.service = startUnit(r.server.shell, string(unit), r.local)
	if r.agent != nil {
		r.awaitDevice()
	}
}

// awaitDevice takes the moment that a person does between two commands.
func (r *guideReader) awaitDevice() {
	operator := r.server.with("FENTARIS_STATE_DIR=" + r.local("/var/lib/fentaris/state"))
	eventually(r.t, "the device is online, and has heard of its server", func() bool {
		if r.agent.exited() {
			r.t.Fatal("the agent has ended")
		}
		device := ask(operator, adminapi.GetDevice, adminapi.DeviceRef{Name: "alice-laptop"})
		return device.Status == "online" && len(device.Deployments) == 1 && slices.Contains([]string{"setup-required", "ready"}, device.Deployments[0].Readiness)
	})
}

var workflowStep = regexp.MustCompile(`(?m)^      - name: (Validate|Plan|Apply)\n(?:.*env:\n.*secrets\.(\w+).*\n)? +run: \|?((?:.*\n)(?: {10}.*\n)*)`)

// runWorkflow runs the steps of the committed workflow that use fentaris, in a clone, with the last two keys as its secrets.
func (r *guideReader) runWorkflow(page string) {
	scratch := r.t.TempDir()
	runner := newShell(r.t, "SSL_CERT_FILE="+r.laptop.getenv("SSL_CERT_FILE"), "FENTARIS_URL="+r.origin,
		"CONFIG_DIR=.", "RUNNER_TEMP="+scratch, "GITHUB_STEP_SUMMARY="+filepath.Join(scratch, "summary"))
	r.laptop.quietly(fmt.Sprintf("git clone -q . %q", runner.cwd))
	workflow, err := os.ReadFile(filepath.Join(runner.cwd, ".github/workflows/fentaris.yml"))
	must(r.t, err)
	steps := workflowStep.FindAllStringSubmatch(string(workflow), -1)
	wantSame(r.t, "the workflow's steps", len(steps), 3)
	secrets := map[string]string{"FENTARIS_PLAN_TOKEN": r.keys[len(r.keys)-2], "FENTARIS_ADMIN_TOKEN": r.keys[len(r.keys)-1]}
	for _, step := range steps {
		name, secret, script := step[1], step[2], step[3]
		if !strings.Contains(page, secret) {
			r.t.Errorf("the guide does not have the reader set %s", secret)
		}
		if ended := runner.with("FENTARIS_TOKEN="+secrets[secret]).tryProgram("bash", "-ec", script); ended.code != 0 {
			r.t.Fatalf("the workflow's step %s:\n%s%s", name, ended.stdout, ended.stderr)
		}
	}
	summary, err := os.ReadFile(filepath.Join(scratch, "summary"))
	must(r.t, err)
	wantWithin(r.t, summary, "policy.guards")
}
