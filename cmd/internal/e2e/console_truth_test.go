//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

const twoApprovers = `
group "leads" { members = ["carol"] }
group "security" { members = ["erin"] }
`

func approvalBy(group string) string {
	return fmt.Sprintf("policy %q {\napprove \"*\" {\ntools = [\"touch\", \"write_file\"]\nby = [%[1]q]\n}\n}\n", group)
}

func TestACallsPageGivesTheTrueCauseAndOnlyToThoseItConcerns(t *testing.T) {
	t.Parallel()
	base := newJournal(t).mcp("one", "legacy") + personalNotes + allowEverything + twoApprovers + approvalBy("leads")
	g := startGateway(t, base, "--watch=false")
	g.startDevice("laptop", "--subject", "alice").setup("notes", "workspace="+t.TempDir())
	carol, erin, alice := g.key("carol"), g.key("erin"), g.bare(g.key("alice"), legacyEra, "/mcp")

	onDevice := alice.start("1", "tools/call", `{"name":"notes__write_file","arguments":{"path":"a","content":"b"},"_meta":{"progressToken":1}}`)
	id := g.awaitApprovals(1, "")[0].ID
	ask(g.shell, adminapi.RevokeDevice, adminapi.DeviceRef{Name: "laptop"})
	g.remote(carol).run("approvals", "approve", id)
	onDevice.last()
	wantWithin(t, g.visit(carol).read("/approvals/"+id), "Approved by carol. The call did not run: its device")

	answer := alice.startTouch("2")
	first := g.awaitApprovals(1, id)[0].ID
	g.apply(base + approvalBy("security"))
	g.remote(carol).run("approvals", "approve", first)
	second := g.awaitApprovals(1, first)[0].ID
	g.remote(erin).run("approvals", "deny", second)
	answer.last()
	wantWithin(t, g.visit(carol).read("/approvals/"+first), "asked for approval anew")
	g.remote(erin).refuse("Denied by erin. The call did not run.", "approvals", "approve", second)

	stranger := g.key("mallory")
	status, page := g.visit(stranger).get("/approvals/" + second)
	wantSame(t, "a stranger's page", status, http.StatusNotFound)
	wantWithout(t, page+g.remote(stranger).try("approvals", "deny", second).stderr, "erin", "alice")
}

func TestACallOnASilentGatewayIsNotCalledOver(t *testing.T) {
	t.Parallel()
	b := startBackend(t)
	m := b.startManaged(t, b.newDatabase(t), newJournal(t).mcp("one", "legacy")+allowEverything+twoApprovers+approvalBy("leads")+approvalBy("security"), 2)
	home, other, carol := m.gateways[0], m.gateways[1], m.key("carol")
	home.bare(m.key("alice"), legacyEra, "/mcp").startTouch("1")
	id := other.awaitApprovals(1, "")[0].ID
	other.remote(carol).run("approvals", "approve", id)
	v, erin := other.visit(carol), other.visit(m.key("erin"))
	wantWithin(t, v.read("/approvals/"+id), "waits for security")
	must(t, home.process.cmd.Process.Signal(syscall.SIGSTOP))
	defer func() { must(t, home.process.cmd.Process.Signal(syscall.SIGCONT)) }()
	// A signal takes effect only when a thread gets to run, and the others serve until then.
	_, err := syscall.Wait4(home.process.cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
	must(t, err)
	_, _, told := other.fetch(http.MethodPost, consolePath+"/approvals", "verdict=approve&id="+id+"&token="+formToken(erin.read("/keys")),
		"Content-Type", formType, "Cookie", erin.cookie, "Fentaris-Script", "1")
	wantWithin(t, told, "was not recorded")
	page := v.read("/approvals/" + id)
	wantWithin(t, page, "does not answer")
	wantWithout(t, page, "data-settled")
}

func TestOneCallersFloodHidesNoOtherCall(t *testing.T) {
	t.Parallel()
	g := startGateway(t, newJournal(t).mcp("one", "legacy")+allowEverything+twoApprovers+approvalBy("leads"))
	carol := g.key("carol")
	for _, key := range []string{carol, g.key("looping")} {
		caller := g.bare(key, legacyEra, "/mcp")
		for i := range 22 {
			caller.startTouch(fmt.Sprint(i))
		}
	}
	g.bare(g.key("bob"), legacyEra, "/mcp").startTouch("1")
	page := g.visit(carol).read("/approvals")
	wantWithin(t, page, "<bdi>bob</bdi> wants to call")
	for _, call := range g.awaitApprovals(45, "") {
		if !strings.Contains(page, "/approvals/"+call.ID) && !strings.Contains(page, "call-"+call.ID) {
			t.Errorf("the call %s is out of reach", call.ID)
		}
	}
}

func TestAnAmbiguousPlacementIsNamedOnEveryPage(t *testing.T) {
	t.Parallel()
	p := startProvider(t)
	g := newGateway(t, p.block("")+strings.Replace(personalNotes, `placement "notes" { target = "personal" }`, "", 1)+allowEverything+`
group "a" { members = ["bob@example.com"] }
group "b" { claims = ["sre"] }
target "other" { device = session_device() }
placement "notes" {
  groups = ["a"]
  target = "personal"
}
placement "notes" {
  groups = ["b"]
  target = "other"
}`)
	g.env = append(g.env, "OIDC_SECRET="+p.ClientSecret)
	g.start()
	p.expect("bob@example.com", "sre")
	wantWithin(t, newPerson(t, "", "", g.url, p.Addr()).open(g.url+consolePath+"/sign-in/start?issuer=company").text, "ask your operator for a placement")
	wantWithin(t, g.visit(g.key("root", "--role", "admin")).read("/"), "notes has no one place for some people", "a and b")
}

func TestAPersonsOwnToolsAndHomeAreTheirs(t *testing.T) {
	t.Parallel()
	g := startGateway(t, fmt.Sprintf(`
mcp "mine" {
  stdio {
    command = "fentaris"
    args    = ["mcp", "files", %q]
    env     = { WHO = user.id }
  }
}
mcp "others" {
  stdio { command = "x" }
}
policy "all" {
  allow "mine" {}
}`, t.TempDir()))
	g.connect(g.key("bob"), dial{}).call("mine__list_files", "{}")
	admin := g.visit(g.key("bob", "--role", "admin"))
	wantWithin(t, admin.read("/servers/mine"), "list_files")
	wantWithout(t, admin.read("/home"), "others")
	wantWithout(t, g.visit(g.key("bob", "--role", "plan")).read("/servers/mine"), "list_files")
}

func TestDevicesOfAServerComeInOneOrderForEveryone(t *testing.T) {
	t.Parallel()
	g := startGateway(t, strings.Replace(personalNotes, "user_default_device()", `pool("all")`, 1)+allowEverything+"\npool \"all\" {}")
	for _, name := range []string{"Zed", "alpha", "Beta"} {
		g.newDevice(name).join("--pool", "all")
	}
	for _, asker := range []shell{g.shell, g.remote(g.key("alice"))} {
		var names []string
		for _, device := range ask(asker, adminapi.ListServers, adminapi.ServerQuery{})[0].Devices {
			names = append(names, device.Name)
		}
		wantSame(t, "the devices", strings.Join(names, " "), "Beta Zed alpha")
	}
}
