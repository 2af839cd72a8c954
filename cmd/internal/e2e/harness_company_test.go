//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
)

// company is npm's oidc-provider, set up as companies have theirs: see testdata/npm/company.mjs.
type company struct {
	t      testing.TB
	issuer string
}

const companySecret = "MARKER-CLIENT-SECRET-5d1e"

func startCompany(t testing.TB) company {
	t.Helper()
	needNode(t, 22)
	npmFile(t, "oidc-provider")
	return company{t, newShell(t).backgroundProgram("node", npmScript(t, "company.mjs"), companySecret).awaitLine("issuer ")}
}

// npmScript returns the full path of one of the tests' own scripts.
func npmScript(t testing.TB, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("testdata", "npm", name))
	must(t, err)
	return path
}

// awaitLine waits until the process has printed marker and ended that line, and returns the rest of the line.
func (p *process) awaitLine(marker string) (rest string) {
	p.t.Helper()
	p.await(marker)
	eventually(p.t, "it ends the line", func() (ended bool) {
		_, after, _ := strings.Cut(p.log(), marker)
		rest, _, ended = strings.Cut(after, "\n")
		return ended
	})
	return rest
}

// block is the oidc block for this provider. Call register with the gateway that has it.
func (c company) block() string {
	secret := filepath.Join(c.t.TempDir(), "secret")
	writeFile(c.t, secret, companySecret)
	return fmt.Sprintf(`
secret "oidc" { file = %q }
oidc "company" {
  issuer        = %q
  audiences     = ["api://fentaris"]
  scopes        = ["openid", "email", "groups", "offline_access"]
  user_claim    = "email"
  client_id     = "fentaris"
  client_secret = secret.oidc
}
`, secret, c.issuer)
}

type companyChange struct {
	Redirect string   `json:"redirect,omitempty"`
	Employ   string   `json:"employ,omitempty"`
	Groups   []string `json:"groups,omitempty"`
	Dismiss  string   `json:"dismiss,omitempty"`
	Down     *bool    `json:"down,omitempty"`
}

// companyLedger is what a provider has given out.
type companyLedger struct {
	Refreshes int
	// Secrets are its codes and tokens.
	Secrets []string
}

func (c company) change(change companyChange) companyLedger {
	c.t.Helper()
	_, _, ledger := (&daemon{t: c.t, url: c.issuer}).fetch(http.MethodPost, "/control", mustJSON(c.t, change))
	return decode[companyLedger](c.t, ledger)
}

func (c company) register(g *daemon) {
	c.change(companyChange{Redirect: g.url + consolePath + "/callback"})
}

// employ adds a person, or changes their groups.
func (c company) employ(email string, groups ...string) {
	c.change(companyChange{Employ: email, Groups: groups})
}

func (c company) dismiss(email string) { c.change(companyChange{Dismiss: email}) }

// setDown has the provider answer everything with 503, or work again.
func (c company) setDown(down bool) { c.change(companyChange{Down: &down}) }

func (c company) ledger() companyLedger { return c.change(companyChange{}) }
