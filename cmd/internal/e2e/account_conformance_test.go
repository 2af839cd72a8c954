//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// conformanceClient is the suite's --command. It hands its scenario to the test, and exits when that has been played.
var conformanceClient = program("conformance-client", func() {
	response, err := http.PostForm(os.Args[1], url.Values{
		"name": {os.Getenv("MCP_CONFORMANCE_SCENARIO")}, "context": {os.Getenv("MCP_CONFORMANCE_CONTEXT")}, "url": {os.Args[2]},
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	_ = response.Body.Close()
})

// authScenario is one of the suite's servers, which waits for a client.
type authScenario struct {
	name, url, context string
	played             chan struct{}
}

// conformanceRefusals are what a person is told in the scenarios that a client must not get through. The suite would
// also pass one that failed for any other reason.
var conformanceRefusals = map[string]string{
	"auth/scope-retry-limit":        "may not help",
	"auth/resource-mismatch":        "which its url is not part of",
	"auth/metadata-issuer-mismatch": "so its metadata is not used",
	"auth/iss-supported-missing":    "does not name its provider",
	"auth/iss-wrong-issuer":         "the answer is not from",
	"auth/iss-unexpected":           "the answer is not from",
	"auth/iss-normalized":           "the answer is not from",
}

const clientCredentialsScenario = "auth/client-credentials-basic"

func TestTheGatewayPassesTheConformanceSuiteAsAnOAuthClient(t *testing.T) {
	lengthy(t, "it plays 41 scenarios")
	needNode(t, 22)
	t.Parallel()
	inBothEras(t, func(t *testing.T, era string) {
		required, err := os.ReadFile(npmFile(t, "@modelcontextprotocol/conformance/requirements/"+era+".yaml"))
		must(t, err)
		wanted := map[string]bool{}
		for _, scored := range regexp.MustCompile(`(?m)^  - (auth/\S+)`).FindAllStringSubmatch(string(required), -1) {
			wanted[scored[1]] = true
		}
		wantSame(t, "scored scenarios", len(wanted), map[string]int{legacyEra: 14, statelessEra: 25}[era])
		wanted[clientCredentialsScenario] = true

		scenarios := make(chan authScenario)
		stage := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if s := (authScenario{r.FormValue("name"), r.FormValue("url"), r.FormValue("context"), make(chan struct{})}); wanted[s.name] {
				select {
				case scenarios <- s:
					<-s.played
				case <-t.Context().Done():
				}
			}
		}))
		t.Cleanup(stage.Close)
		g := startGateway(t, `policy "all" { users = ["kim"] }`, "--watch=false")
		suite := newShell(t).backgroundProgram("node", npmFile(t, ".bin/conformance"), "client", "--requirements", era,
			"--command", conformanceClient+" "+stage.URL, "--timeout", fmt.Sprint(4*patience.Milliseconds()))
		for range wanted {
			var s authScenario
			eventually(t, "the next scenario", func() bool {
				select {
				case s = <-scenarios:
				default:
				}
				return s.name != ""
			})
			g.play(s, era)
		}

		suite.wait() // It fails for the scenarios that are not about authorisation, which are not played.
		_, summary, _ := strings.Cut(suite.log(), "=== SUITE SUMMARY ===")
		for name := range wanted {
			if !regexp.MustCompile(`(?m)^✓ ` + name + `: [1-9]\d* passed, 0 failed$`).MatchString(summary) {
				t.Errorf("%s has a failure or a warning", name)
			}
		}
		if t.Failed() {
			t.Log(summary)
		}
	})
}

// play makes a scenario's server the gateway's only one, and has a person call its tool, signing in whenever told to.
func (g *daemon) play(s authScenario, era string) {
	defer close(s.played)
	name := strings.TrimPrefix(s.name, "auth/")
	oauth, secret := s.oauthBlock(g.t)
	g.apply(fmt.Sprintf(`%s
mcp %[2]q {
  http {
    url = %[3]q
    oauth {
      %[4]s
    }
  }
}
policy "all" {
  users = ["kim"]
  allow %[2]q {}
}
`, secret, name, s.url, oauth))
	key := g.key("kim")
	client, kim := g.connect(key, dial{era: era}), g.withKey(key)
	defer client.Close()

	// The outcome is the tool's answer, which is "test", or the first word that a further sign-in is of no use.
	outcome, refusal := "", conformanceRefusals[s.name]
	for round := 0; round < 4 && outcome == ""; round++ {
		a := client.attempt(name+"__test-tool", "")
		if a.failure.Code != "ACCOUNT_REQUIRED" || strings.Contains(a.text, "may not help") {
			must(g.t, a.err)
			outcome = a.text
			break
		}
		page := kim.follow(regexp.MustCompile(regexp.QuoteMeta(g.url) + `\S*\w`).FindString(a.text))
		if !strings.Contains(page.text, name+" is connected") {
			outcome = page.text
		}
	}
	if refusal == "" && outcome != "test" || !strings.Contains(outcome, refusal) {
		g.t.Errorf("%s ended with %q", s.name, outcome)
	}
}

// oauthBlock returns what an operator would have been told of the scenario's provider. For most, that is nothing.
func (s authScenario) oauthBlock(t testing.TB) (attributes, secret string) {
	if s.name == "auth/basic-cimd" {
		return `client_metadata_url = "https://conformance-test.local/client-metadata.json"`, "" // No one fetches it.
	}
	if s.context == "" {
		return "", ""
	}
	client := decode[struct {
		ID     string `json:"client_id"`
		Secret string `json:"client_secret"`
	}](t, s.context)
	path := filepath.Join(t.TempDir(), "secret")
	writeFile(t, path, client.Secret)
	attributes = fmt.Sprintf("client_id = %q\nclient_secret = secret.client\n", client.ID)
	if s.name == clientCredentialsScenario {
		attributes += `flow = "client_credentials"`
	}
	return attributes, fmt.Sprintf(`secret "client" { file = %q }`, path)
}

// follow opens an ACCOUNT_REQUIRED link, goes on to a provider on this machine that asks nothing, and returns the last page.
func (p *person) follow(link string) webPage {
	page := p.open(link)
	if form := page.form(func(form webForm) bool { return form.fields.Has(p.field) }); form != nil {
		form.fields.Set(p.field, p.proof)
		page = p.submit(*form)
	}
	if form := page.form(func(form webForm) bool { return form.primary }); form != nil {
		page = p.submit(*form)
	}
	if page.leftFor != nil && page.leftFor.Hostname() == "localhost" {
		page = p.open(page.leftFor.String())
	}
	return page
}
