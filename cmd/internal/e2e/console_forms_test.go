//go:build unix

package e2e

import (
	"regexp"
	"strings"
	"testing"
)

// click sends the form of a page that has a button, and returns the page that follows.
func (m *member) click(path, button string) string {
	m.t.Helper()
	// Of several gateways, the one that draws the page may not have heard yet of what brings the button.
	var form *webForm
	eventually(m.t, path+" has the button "+button, func() bool {
		form = m.reach(m.at.url + consolePath + path).form(func(form webForm) bool { return form.button == button })
		return form != nil
	})
	return m.submit(*form).text
}

func TestTheConsolesButtonsDoWhatTheySay(t *testing.T) {
	needProgram(t, "sh")
	t.Parallel()
	for name, start := range map[string]func(*testing.T) func(string) *daemon{"one gateway": localGateway, "three gateways": threeGateways} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := start(t)(installedNotes("one", "true") + `
mcp "broken" {
  stdio { command = "false" }
}
policy "more" {
  allow "broken" {}
}`)
			alice := g.newMember("alice")
			g.newDevice("old").join("--subject", "alice")
			laptop := g.startDevice("laptop", "--subject", "alice")
			laptop.setup("notes")
			wantWithin(t, alice.click("/device?name=laptop", "Make it the default"), "laptop is now the default device of alice", "their default")
			laptop.servesVersion("one")

			wantWithin(t, alice.click("/servers/notes", "Try it now"), "It answered, and listed its tools", "read_file")
			wantWithin(t, alice.click("/servers/broken", "Try it now"), "does not work everywhere", "exited with status 1")

			for _, file := range laptop.installedFiles("version") {
				writeFile(t, file, "altered")
			}
			g.connect(g.key("alice"), dial{}).attempt("notes__read_file", `{"path":"version"}`)
			laptop.awaitReadiness("notes", "install-failed")
			wantWithin(t, alice.click("/device?name=laptop", "Install it again"), "laptop has been told to install it again")
			laptop.servesVersion("one")

			rotated := g.newMember("bob").click("/keys", "Rotate key")
			wantWithin(t, rotated, "stops working in 24 hours", "Rotated into")
			successor := strings.TrimSuffix(regexp.MustCompile(`fnt_[\w-]+`).FindString(rotated), "Copy") // Its button follows it.
			wantWithin(t, g.visit(successor).read("/keys"), "bob", "this session")
		})
	}
}
