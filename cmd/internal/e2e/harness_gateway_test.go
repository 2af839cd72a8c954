package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// daemon is a `fentaris serve` process. Its shell runs operator commands on the local channel.
type daemon struct {
	shell
	*process

	t testing.TB
	// dir is the configuration folder, and state the state folder.
	dir, state string
	// url is where clients and devices reach it.
	url string
	// listen is the bound address, which a restart keeps.
	listen string
	// flags are added to `serve`.
	flags []string
	// adapt, if set, changes each configuration that is applied.
	adapt func(hcl string) string
	// beside are the other gateways that answer at its url.
	beside []*daemon
}

// newGateway prepares a gateway with one configuration file. Set its flags or env, then start it.
func newGateway(t testing.TB, hcl string) *daemon {
	t.Helper()
	g := &daemon{t: t, dir: t.TempDir(), state: filepath.Join(t.TempDir(), "state"), listen: "127.0.0.1:0"}
	g.shell = newShell(t, "FENTARIS_STATE_DIR="+g.state)
	g.save(hcl)
	return g
}

// standIns holds, by the name of a top-level test, what startGateway does instead within that test.
var standIns sync.Map

// startGateway starts a gateway that watches its folder, unless flags say otherwise.
func startGateway(t testing.TB, hcl string, flags ...string) *daemon {
	t.Helper()
	if start, replaced := standIns.Load(strings.Split(t.Name(), "/")[0]); replaced {
		return start.(func(testing.TB, string) *daemon)(t, hcl)
	}
	g := newGateway(t, hcl)
	g.flags = flags
	g.start()
	return g
}

var listening = regexp.MustCompile(`msg=serving .*listen=(\S+)`)

// start starts the gateway, or starts it again after stop or kill.
func (g *daemon) start() {
	g.t.Helper()
	g.process = g.background(append([]string{"serve", g.dir, "--listen", g.listen}, g.flags...)...)
	g.await("msg=serving")
	// A restart keeps the address, which a proxy may be reading.
	if bound := listening.FindStringSubmatch(g.log())[1]; bound != g.listen {
		g.listen = bound
	}
	if g.url == "" {
		g.url = "http://" + g.listen
	}
}

// logs is what every gateway at the url has printed.
func (g *daemon) logs() string {
	all := g.log()
	for _, other := range g.beside {
		all += other.log()
	}
	return all
}

// save replaces the watched configuration, as an editor would.
func (g *daemon) save(hcl string) {
	g.t.Helper()
	writeFile(g.t, filepath.Join(g.dir, "main.hcl"), hcl)
}

// apply applies a configuration from another folder, and waits for online devices to have it.
func (g *daemon) apply(hcl string) {
	g.t.Helper()
	if g.adapt != nil {
		hcl = g.adapt(hcl)
	}
	g.run("apply", configDir(g.t, hcl), "--yes", "--wait", "30s")
}

func (g *daemon) status() adminapi.Status {
	g.t.Helper()
	return decode[adminapi.Status](g.t, g.run("status", "--json"))
}

// key makes an API key.
func (g *daemon) key(user string, flags ...string) string {
	g.t.Helper()
	if len(flags) == 0 {
		return ask(g.shell, adminapi.CreateKey, adminapi.KeyRequest{User: user}).Token
	}
	return g.run(append([]string{"key", "create", user}, flags...)...)
}

// remote returns a shell on another machine, whose commands reach the gateway with this token.
func (g *daemon) remote(token string) shell {
	return newShell(g.t, "FENTARIS_URL="+g.url, "FENTARIS_TOKEN="+token)
}

// configDir returns a new folder that holds one configuration file.
func configDir(t testing.TB, hcl string) string {
	t.Helper()
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "main.hcl"), hcl)
	return dir
}

func writeFile(t testing.TB, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}
