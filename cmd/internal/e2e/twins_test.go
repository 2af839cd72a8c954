package e2e

import (
	"cmp"
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

const (
	twinToken = "tok-Zq81mmXv0aLw"
	twinKey   = "-----BEGIN PRIVATE KEY-----\nMIIBVQIBADANBgkqhkiG9w0BAQEFAASCAT8wggE7AgEAAkEAq7BFUpkGp3LQmlQz\nYx2eqzDV9w==\n-----END PRIVATE KEY-----"
)

// twin is one way to run the careless server.
type twin struct{ place, transport, era, isolation string }

func (w twin) name() string {
	return strings.TrimSuffix(strings.Join([]string{w.place, w.transport, w.era, w.isolation}, "-"), "-")
}

// allTwins are the paths on which every guard must hold.
func allTwins() []twin {
	twins := []twin{{"cloud", "stdio", "legacy", "user"}, {"cloud", "stdio", "stateless", "shared"}, {"cloud", "http", "legacy", "shared"}}
	for _, place := range []string{"cloud", "device"} {
		for _, transport := range []string{"stdio", "http"} {
			twins = append(twins, twin{place, transport, "legacy", ""}, twin{place, transport, "stateless", ""})
		}
	}
	return twins
}

// twinRig is a gateway and alice's device, with an MCP for each twin.
type twinRig struct {
	*daemon
	laptop  *device
	journal journal
	twins   []twin
	alice   string
	hcl     string
}

func startTwins(t *testing.T, more string, twins ...twin) twinRig {
	r, secrets := twinRig{journal: newJournal(t), twins: twins}, t.TempDir()
	token, key := filepath.Join(secrets, "token"), filepath.Join(secrets, "key")
	writeFile(t, token, twinToken)
	writeFile(t, key, twinKey)
	r.hcl = fmt.Sprintf("secret \"token\" { file = %q }\nsecret \"key\" { file = %q }\n", token, key) + allowEverything + more +
		"\ntarget \"personal\" { device = user_default_device() }\n"
	for _, w := range twins {
		r.hcl += w.declare(t, r.journal.dir)
	}
	r.daemon = startGateway(t, r.hcl)
	r.alice = r.key("alice")
	for _, w := range twins {
		if w.place != "device" {
			continue
		}
		if r.laptop == nil {
			r.laptop = r.startDevice("laptop", "--subject", "alice")
		}
		args := []string{"edge", "setup", w.name(), "--yes", "--set-file", "token=" + token}
		if w.transport == "stdio" {
			args = append(args, "--set-file", "key="+key, "--set", "dir="+r.journal.dir)
		}
		eventually(t, w.name()+" reaches the device", func() bool { return r.laptop.try("edge", "status").mentions(w.name()) })
		r.laptop.run(args...)
		r.laptop.awaitReadiness(w.name(), "ready")
	}
	return r
}

func (w twin) declare(t *testing.T, dir string) string {
	recipe := fmt.Sprintf(`stdio {
	  command = %q
	  args    = [%q, setup.dir, %q]
	  env     = { TOKEN = setup.token, KEY = setup.key }
	}
	setup {
	  secret "token" {}
	  secret "key" {}
	  folder "dir" { access = "read-write" }
	}`, needProgram(t, carelessServer), w.name(), w.era)
	values := fmt.Sprintf("cloud_values = { token = secret.token, key = secret.key, dir = %q }", dir)
	if w.transport == "http" {
		site := httptest.NewServer(carelessSite(w.name(), dir, w.era))
		t.Cleanup(site.Close)
		recipe = fmt.Sprintf("http {\nurl = %q\nheaders = { Authorization = \"Bearer ${setup.token}\" }\n}\nsetup {\nsecret \"token\" {}\n}", site.URL)
		values = "cloud_values = { token = secret.token }"
	}
	if w.place == "device" {
		return fmt.Sprintf("mcp %[1]q {\n%s\n}\nplacement %[1]q { target = \"personal\" }\n", w.name(), recipe)
	}
	return fmt.Sprintf("mcp %q {\nisolation = %q\n%s\n%s\n}\n", w.name(), cmp.Or(w.isolation, "session"), recipe, values)
}

// eachSession opens a session on every twin, in both eras.
func (r twinRig) eachSession(t *testing.T, test func(t *testing.T, w twin, c *bareClient)) {
	for _, w := range r.twins {
		for _, era := range []string{legacyEra, statelessEra} {
			t.Run(w.name()+"/"+era, func(t *testing.T) {
				c := r.session(w, era)
				c.t = t
				test(t, w, c)
			})
		}
	}
}

func (r twinRig) session(w twin, era string) *bareClient {
	c := r.bare(r.alice, era, "/mcp/"+w.name())
	c.meta = []mcpwire.Member{{Name: mcpwire.MetaLogLevel, Value: mcpwire.Quote("debug")}}
	return c
}

// work is the params of a call that has the careless server do something.
func work(do string) string {
	return `{"name":"work","arguments":{"do":"` + do + `"},"_meta":{"progressToken":1}}`
}

// upToAQuestion returns all that an answer holds, to its end or its first question.
func (r *bareResponse) upToAQuestion() (all string) {
	r.t.Helper()
	for message, more := r.next(); more; message, more = r.next() {
		if all += string(message.Append(nil)); message.IsRequest() {
			break
		}
	}
	return all
}
