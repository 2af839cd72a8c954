//go:build unix

package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/store"
	"github.com/fentaris/fentaris-go/gateway/store/sqlite"
)

const (
	markup = "<img src=x onerror=alert(1)><b>bold</b>"
	// The provider's groups make the operator and the approver what they are.
	employee, operator, approver = "bob@example.com", "carol@example.com", "erin@example.com"
)

// office is a gateway whose people sign in at a real provider, and a browser for them.
type office struct {
	*daemon
	company company
	setting browserSetting
}

// browserSetting is what the scripts in testdata/npm are told.
type browserSetting struct {
	Browser  string `json:"browser"`
	Gateway  string `json:"gateway"`
	Pictures string `json:"pictures"`
	AdminKey string `json:"adminKey"`

	Stops []stop `json:"stops"`

	Script      bool   `json:"script"`
	Code        string `json:"code"`
	StoppedCode string `json:"stoppedCode"`
	Codex       string `json:"codex"`

	Era               string `json:"era"`
	CallerKey         string `json:"callerKey"`
	VersionThatDenies int64  `json:"versionThatDenies"`

	WordsFile string `json:"wordsFile"`
}

// stop is a page of a tour. With no visitor, no one is signed in.
type stop struct {
	Name    string   `json:"name"`
	Visitor string   `json:"visitor"`
	Path    string   `json:"path"`
	Words   []string `json:"words"`
	Without []string `json:"without"`
}

// visit returns a stop. A word that starts with "!" must not be there.
func visit(name, visitor, path string, words ...string) stop {
	s := stop{name, visitor, path, []string{}, []string{}}
	for _, word := range words {
		if absent, marked := strings.CutPrefix(word, "!"); marked {
			s.Without = append(s.Without, absent)
		} else {
			s.Words = append(s.Words, word)
		}
	}
	return s
}

const officeGroups = `
group "operators" {
  claims = ["sre"]
  role   = "admin"
}
group "security" { claims = ["infosec"] }
group "contractors" { claims = ["temp"] }
`

func openOffice(t *testing.T, start func(hcl string) *daemon, hcl string) *office {
	lengthy(t, "the browser takes the time, and the race detector does not watch it")
	o := &office{setting: browserSetting{Browser: needProgram(t, "chromium"), Pictures: os.Getenv("FENTARIS_SCREENSHOTS")}, company: startCompany(t)}
	npmFile(t, "axe-core")
	o.daemon = start(o.company.block() + oauthServer + officeGroups + hcl)
	o.company.register(o.daemon)
	o.company.employ(employee, "temp")
	o.company.employ(operator, "sre")
	o.company.employ(approver, "sre")
	o.setting.Gateway, o.setting.AdminKey = o.url, o.key("root", "--role", "admin")
	return o
}

func (o *office) drive(script string) {
	o.t.Helper()
	if driven := o.tryProgram("node", npmScript(o.t, script), mustJSON(o.t, o.setting)); driven.code != 0 {
		o.t.Fatal(driven.stderr)
	}
}

func localGateway(t *testing.T) func(string) *daemon {
	return func(hcl string) *daemon { return startGateway(t, hcl, "--watch=false") }
}

func threeGateways(t *testing.T) func(string) *daemon {
	return func(hcl string) *daemon {
		three, _ := onThreeGateways(t, hcl)
		return three.daemon
	}
}

const personalNotes = `
mcp "notes" {
  description = "Notes on your own laptop"
  stdio {
    command = "fentaris"
    args    = ["mcp", "files", setup.workspace]
  }
  setup {
    folder "workspace" {}
  }
}
target "personal" { device = user_default_device() }
placement "notes" { target = "personal" }
`

func TestApprovingInABrowser(t *testing.T) {
	t.Parallel()
	for name, where := range map[string]func(*testing.T) func(string) *daemon{"one gateway": localGateway, "three gateways": threeGateways} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			folder, rules := t.TempDir(), writeApproval(`by = ["operators"]`)+"\n"+
				writeApproval("by = [\"security\"]\nwhen = args.path == \"secret.txt\"")+"\n"+
				writeApproval("by = [\"operators\"]\ntimeout = \"5s\"\nwhen = args.path == \"brief.txt\"")
			o := openOffice(t, where(t), governedFiles(folder, rules+"\ndeny \"files\" { when = args.path != \"\" }"))
			o.apply(o.company.block() + oauthServer + officeGroups + governedFiles(folder, rules))
			o.setting.Era, o.setting.CallerKey, o.setting.VersionThatDenies = statelessEra, o.key(employee), 1
			o.drive("console-approvals.mjs")
			written, err := os.ReadDir(folder)
			must(t, err)
			wantSame(t, "the files that were written", fmt.Sprint(written), "[- first.txt - second.txt]")
		})
	}
}

func TestActingInABrowser(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]bool{"with script": true, "without script, on three gateways": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			where := map[bool]func(*testing.T) func(string) *daemon{true: localGateway, false: threeGateways}[script]
			o := openOffice(t, where(t), governedFiles(t.TempDir(), ""))
			o.newDevice("Mac Studio").join("--subject", employee)
			o.connect(o.newApp("/mcp", "Chat", "http://127.0.0.1/callback").signIn(o.employee(o.company, employee)).Access, dial{})
			joining, code := o.newDevice("ThinkPad").askToJoin("--description", markup)
			stopped, stoppedCode := o.newDevice("Tablet").askToJoin()
			stopped.kill()
			o.setting.Script, o.setting.Code, o.setting.StoppedCode, o.setting.Codex = script, code, stoppedCode, o.run("connect", "codex")
			o.drive("console-actions.mjs")
			wantSame(t, "the join's exit status", joining.wait(), 0)
		})
	}
}

func TestEveryPageOfAnEmptyConsole(t *testing.T) {
	t.Parallel()
	o := openOffice(t, localGateway(t), "")
	o.setting.Stops = []stop{
		visit("sign-in", "", "/", "Continue with company", "!has ended"),
		visit("not-found-outside", "", "/../../nowhere", "There is no such page", o.url+"/mcp"),
		visit("empty-overview", operator, "/", "No server is declared yet"),
		visit("empty-servers", operator, "/servers", "No servers yet"),
		visit("empty-access", operator, "/access", "No MCP is declared yet"),
		visit("empty-home", employee, "/", "No tools yet", "You have enrolled none"),
		visit("empty-approvals", employee, "/approvals", "No call is waiting"),
		visit("empty-devices", employee, "/devices", "No devices yet"),
		visit("empty-sessions", employee, "/sessions", "No open sessions"),
		visit("empty-accounts", employee, "/accounts", "Nothing to connect"),
		visit("empty-keys", employee, "/keys", "You have no keys"),
		visit("empty-clients", employee, "/clients", "You have let no client in"),
		visit("empty-audit", employee, "/audit?outcome=failed", "Nothing matches"),
		visit("verify", employee, "/verify", "fentaris edge join "+o.url),
		visit("not-found", employee, "/nowhere", "There is no such page"),
		visit("forbidden", employee, "/history", "needs the admin role"),
	}
	o.drive("console-tour.mjs")
}

// recordEarlier fills the audit log of a gateway that has not started.
func recordEarlier(t *testing.T, g *daemon, entries []store.AuditEntry) {
	log, err := sqlite.Open(t.Context(), g.state, "default")
	must(t, err)
	defer log.Close()
	must(t, log.AppendAudit(t.Context(), entries))
}

func TestOpenPagesKeepThemselvesTrue(t *testing.T) {
	t.Parallel()
	words := t.TempDir()
	files := governedFiles(t.TempDir(), "") + fmt.Sprintf("\nmcp \"worded\" {\nhttp { url = %q }\n}", wordedOverHTTP(t, words))
	o := openOffice(t, func(hcl string) *daemon {
		g, entries := newGateway(t, hcl), make([]store.AuditEntry, 300_000)
		for i := range entries {
			entries[i] = store.AuditEntry{Time: time.Now().Add(-time.Hour), Action: store.ActionCall, User: "dave", MCP: "files", Kind: "tool", Name: "usual", Outcome: "ok"}
			if i%100_000 == 0 {
				entries[i].Name, entries[i].Outcome = fmt.Sprint("rare", i), "timeout"
			}
		}
		recordEarlier(t, g, entries)
		g.start()
		return g
	}, files)
	o.lockAndApply()
	o.save(o.company.block() + oauthServer + officeGroups + files + `
mcp "broken" {
  stdio { command = "false" }
}
mcp "talker" {
  stdio {
    command = "sh"
    args    = ["-c", "echo good morning >&2; exec fentaris mcp files ."]
  }
}`)
	eventually(t, "the edit is applied", func() bool { return o.try("logs", "talker").code == 0 })
	o.setting.WordsFile = filepath.Join(words, "words")
	o.drive("console-live.mjs")
}

// pastCalls are most of an hour's, to files.
func pastCalls() []store.AuditEntry {
	random, entries := rand.New(rand.NewPCG(1, 1)), make([]store.AuditEntry, 900)
	for i := range entries {
		entries[i] = store.AuditEntry{
			Time: time.Now().Add(-time.Duration(3*(len(entries)-i)+random.IntN(300)) * time.Second), Action: store.ActionCall, User: "dave@example.com", MCP: "files",
			Kind: "tool", Name: "read_file", Decision: "allow", Rule: "everyone main.hcl:9", Target: "cloud", CatalogVersion: 1,
			Outcome: []string{"ok", "error"}[random.IntN(30)/29], Duration: time.Duration((8 + 9*random.ExpFloat64()) * float64(time.Millisecond)),
		}
	}
	return entries
}

func TestEveryPageOfABusyConsole(t *testing.T) {
	t.Parallel()
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	defer refusing.Close()
	long, folder := strings.Repeat("averylongname", 4), noteFolder(t, "shared", "hello")
	hcl := personalNotes + fmt.Sprintf(`
audit { record_arguments = true }
gateway { cloud_sandbox = false }
mcp "files" {
  description = "The team's shared folder"
  stdio {
    command = "sh"
    args    = ["-c", "echo 'opening the folder' >&2; echo '%s' >&2; exec fentaris mcp files \"$0\"", %q]
  }
}
mcp "tracker" {
  description = "Issues and projects"
  http { url = %[3]q }
}
mcp "wiki" {
  description = %[1]q
  http {
    url     = %[3]q
    headers = { Authorization = "Bearer ${setup.token}" }
  }
  setup {
    secret "token" { description = "Your personal token" }
  }
  user_values = ["token"]
}
mcp "payroll" {
  stdio { command = "payroll" }
}
toolset "writing" {
  description = "For work on documents"
  include "files" {}
  include "notes" {}
}
policy "everyone" {
  allow "files" { tools = ["read_*", "list_*", "write_file"] }
  allow "notes" {}
  allow "tracker" {}
  allow "wiki" {}
  approve "files" {
    tools = ["write_file"]
    by    = ["operators"]
  }
}
policy "contractors" {
  groups = ["contractors"]
  deny "notes" { tools = ["write_file"] }
}
`, markup, folder, refusing.URL)
	var whole string
	o := openOffice(t, func(hcl string) *daemon {
		g := newGateway(t, hcl)
		recordEarlier(t, g, pastCalls())
		g.start()
		whole = hcl
		return g
	}, hcl)
	o.apply(whole + `group "interns" { members = ["dave@example.com"] }`)
	o.run("rollback", "1", "--yes")
	o.save(whole + `mcp "typo" { stdoi {} }`)
	eventually(t, "the edit is rejected", func() bool { return o.status().ReloadError != "" })

	o.startDevice("Mac Studio", "--subject", employee).setup("notes", "workspace="+folder)
	o.startDevice("Travel laptop", "--subject", employee).awaitReadiness("notes", "setup-required")
	away := o.startDevice(markup, "--subject", long+"@example.com")
	away.setup("notes", "workspace="+folder)
	away.stop()
	away.awaitStatus("offline")
	o.newDevice(long).join("--subject", employee)
	ask(o.shell, adminapi.RevokeDevice, adminapi.DeviceRef{Name: long})

	o.key(employee, "--name", "Nightly report", "--expires", "30d")
	session := o.connect(o.newApp("/mcp", "Claude Code", "http://127.0.0.1/callback").signIn(o.employee(o.company, employee)).Access, dial{})
	session.call("files__read_file", readNote)
	session.call("notes__read_file", readNote)
	session.attempt("tracker__search", "{}")
	session.attempt("payroll__"+long, "{}")

	o.setting.Stops = []stop{
		visit("overview", operator, "/", "The last edit was rejected", "tracker is failing in the cloud", "HTTP 401", o.url+"/mcp/writing"),
		visit("servers", operator, "/servers", "HTTP 401", "not tried yet", markup),
		visit("server", operator, "/servers/files", "opening the folder", markup, employee, "read_file", "95th percentile", "901"),
		visit("server-failing", operator, "/servers/tracker", "HTTP 401", "its output stays where it is hosted"),
		visit("server-on-devices", operator, "/servers/notes", "Mac Studio", "is offline", "fentaris edge logs notes"),
		visit("devices", operator, "/devices", "Its agent is not connected", "needs setup", "fentaris edge setup notes", "It was revoked", markup),
		visit("device", operator, "/device?name=Travel+laptop", "needs setup", "SHA256:"),
		visit("sessions", operator, "/sessions", employee, "Mac Studio"),
		visit("audit", operator, "/audit", "No rule allows it, and what no rule allows is denied", "server unavailable", "HTTP 401", "Older"),
		visit("access", operator, "/access", "group:contractors", "everyone else", "by operators", "no access"),
		visit("access-near-miss", operator, "/access?user=user:Bob", "Did you mean "+employee, "!<table"),
		visit("history", operator, "/history", "A saved edit was rejected", "rollback to version 1"),
		visit("version", operator, "/history/3", "A rollback to version 1", "interns"),
		visit("home", employee, "/", "Connect your account at wiki", "notes on Travel laptop: needs setup", "tracker is failing", "claude mcp add --transport http fentaris "+o.url+"/mcp",
			"read_file", o.url+"/mcp/writing", "Nightly report", "!payroll"),
		visit("own-server", employee, "/servers/notes", "read_file", "!write_file", "!Traffic", "!Recent output", "!"+long),
		visit("own-access", employee, "/access", "contractors", "personal", "!payroll"),
		visit("accounts", employee, "/accounts", "required"),
		visit("keys", employee, "/keys", "Nightly report", "in 30 days"),
		visit("clients", employee, "/clients", "Claude Code"),
	}
	o.drive("console-tour.mjs")
}
