package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// pinnedServer is an MCP server from npm. Its tool says which version of its dependency it has, and whether it could
// change that.
const pinnedServer = `#!/usr/bin/env node
const leaf = require.resolve("leaf/package.json"), tool = () => {
  try { require("fs").appendFileSync(leaf, " "); return "writable" } catch { return require(leaf).version }
}
require("readline").createInterface({input: process.stdin}).on("line", line => {
  const {id, method, params} = JSON.parse(line), result = {
    "initialize": () => ({protocolVersion: params.protocolVersion, capabilities: {tools: {}}, serverInfo: {name: "tool", version: "1"}}),
    "tools/list": () => ({tools: [{name: "leaf", inputSchema: {type: "object"}}]}),
    "tools/call": () => ({content: [{type: "text", text: tool()}]}),
  }[method]
  if (id !== undefined) console.log(JSON.stringify(result ? {jsonrpc: "2.0", id, result: result()} : {jsonrpc: "2.0", id, error: {code: -32601, message: "no"}}))
})`

// pinnedRegistry has tool 1.0.0, which takes any leaf 1, and three of those.
type pinnedRegistry struct {
	url      string
	archives atomic.Int32
	// entries holds each version as a lock has it.
	entries map[string]string
}

func startPinnedRegistry(t *testing.T) *pinnedRegistry {
	r, answers := &pinnedRegistry{entries: map[string]string{}}, map[string]string{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if strings.HasSuffix(request.URL.Path, ".tgz") {
			r.archives.Add(1)
		}
		fmt.Fprint(w, answers[request.URL.Path])
	}))
	r.url = "http://" + server.Listener.Addr().String()
	versions := map[string][]string{}
	for _, id := range []string{"tool@1.0.0", "leaf@1.0.0", "leaf@1.1.0", "leaf@1.2.0"} {
		name, version, _ := strings.Cut(id, "@")
		members := fmt.Sprintf(`"name":%q,"version":%q`, name, version) + map[string]string{"tool": `,"bin":{"tool":"cli.js"},"dependencies":{"leaf":"^1"}`}[name]
		var packed bytes.Buffer
		zipped := gzip.NewWriter(&packed)
		archive := tar.NewWriter(zipped)
		for _, file := range [][2]string{{"package.json", "{" + members + "}"}, {"cli.js", pinnedServer}} {
			_ = archive.WriteHeader(&tar.Header{Name: "package/" + file[0], Mode: 0o644, Size: int64(len(file[1]))})
			fmt.Fprint(archive, file[1])
		}
		_, _ = archive.Close(), zipped.Close()
		sum := sha512.Sum512(packed.Bytes())
		integrity := fmt.Sprintf(`"integrity":"sha512-%s"`, base64.StdEncoding.EncodeToString(sum[:]))
		versions[name] = append(versions[name], fmt.Sprintf(`%q:{%s,"dist":{"tarball":"%s/%s.tgz",%s}}`, version, members, r.url, id, integrity))
		answers["/"+id+".tgz"], answers["/"+name] = packed.String(), fmt.Sprintf(`{"name":%q,"versions":{%s}}`, name, strings.Join(versions[name], ","))
		r.entries[id] = fmt.Sprintf(`"node_modules/%s":{%s,%s}`, name, members, integrity)
	}
	server.Start()
	t.Cleanup(server.Close)
	return r
}

func (r *pinnedRegistry) lock(leaf string) string {
	return "\ufeff{\"lockfileVersion\":3,\r\n\"packages\":{" + r.entries["tool@1.0.0"] + ",\r\n" + r.entries["leaf@"+leaf] + "}}\r\n"
}

const pinnedTool = `
install "tool" {
  node_package {
    package      = "tool"
    version      = "1.0.0"
    package_lock = "tool/package-lock.json"
  }
  output "server" { path = "node_modules/.bin/tool" }
}`

// It does without inBothPlaces, whose configuration is one block in one file.
func TestOnePinnedRecipeRunsInEitherPlace(t *testing.T) {
	lengthy(t, "it runs npm ten times")
	needNode(t, 20)
	needProgram(t, "npm")
	needLandlock(t)
	t.Parallel()
	for _, target := range []string{"cloud", "personal"} {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			registry := startPinnedRegistry(t)
			hcl := hostConfig(target, "stdio { command = install.tool.server }\nsandbox {\n cloud = true\n network = false\n}") + pinnedTool
			g := newGateway(t, hcl)
			lock := filepath.Join("tool", "package-lock.json")
			writeFile(t, filepath.Join(g.dir, lock), registry.lock("1.0.0"))
			h := g.host(target, "NPM_CONFIG_REGISTRY="+registry.url, "NO_PROXY=127.0.0.1", "no_proxy=127.0.0.1")
			serves := func(leaf string, archives int32) {
				t.Helper()
				if h.laptop != nil {
					h.laptop.awaitReadiness("server", "ready")
				}
				c := h.open(dial{})
				defer c.Close()
				wantSame(t, "the dependency", c.call("leaf", "{}"), leaf)
				wantSame(t, "the archives fetched", registry.archives.Load(), archives)
			}
			serves("1.0.0", 2)
			if h.runner().kill(); h.laptop != nil {
				h.laptop.start()
			} else {
				g.start()
			}
			serves("1.0.0", 2)

			// Only the lock changes, and it reaches the gateway in a saved plan.
			next, saved := configDir(t, hcl), filepath.Join(t.TempDir(), "plan")
			writeFile(t, filepath.Join(next, lock), registry.lock("1.1.0"))
			wantWithin(t, g.try("plan", next, "--out", saved).stdout, "2 packages pinned", "- leaf@1.0.0", "+ leaf@1.1.0")
			g.run("apply", saved, "--yes", "--wait", "30s")
			if h.laptop != nil {
				wantWithin(t, h.laptop.run("edge", "installation", "review"), "2 packages pinned", "leaf@1.0.0", "leaf@1.1.0")
				wantWithin(t, fmt.Sprint(h.laptop.try("edge", "setup", "server", "--yes")), "tool: packages", "leaf@1.1.0")
				wantWithout(t, g.log(), "installation.attempt")
			}
			serves("1.1.0", 4)
			g.run("rollback", "1", "--yes", "--wait", "30s")
			if h.laptop != nil {
				h.laptop.setup("server")
			}
			serves("1.0.0", 4)
		})
	}
}

func TestEachManagedGatewayInstallsFromALockThatOneWasSent(t *testing.T) {
	lengthy(t, "it runs npm on two gateways")
	needNode(t, 20)
	needProgram(t, "npm")
	needLandlock(t)
	t.Parallel()
	b, registry := startBackend(t), startPinnedRegistry(t)
	b.env = append(b.env, "NPM_CONFIG_REGISTRY="+registry.url, "NO_PROXY=127.0.0.1", "no_proxy=127.0.0.1")
	m := b.startManaged(t, b.newDatabase(t), allowEverything, 2)
	next := configDir(t, m.adapt("mcp \"tool\" {\n stdio { command = install.tool.server }\n"+confined+"\n}\n"+allowEverything+pinnedTool))
	writeFile(t, filepath.Join(next, "tool", "package-lock.json"), registry.lock("1.1.0"))
	m.run("apply", next, "--yes", "--wait", "30s")
	key := m.key("alice")
	for _, g := range m.gateways {
		m.through(g, func() { wantSame(t, "the dependency", m.connect(key, dial{}).call("tool__leaf", "{}"), "1.1.0") })
	}
	wantSame(t, "the archives fetched", registry.archives.Load(), 4)
}

func builtInCloud(name, source, script, sandbox string) string {
	return fmt.Sprintf(`
install %[1]q {
  custom {
    %[2]s
    step "build" { script = %[3]q }
  }
  output "folder" { path = "site" }
}
mcp %[1]q {
  stdio {
    command = "fentaris"
    args    = ["mcp", "files", install.%[1]s.folder]
  }
  %[4]s
}
`, name, source, script, sandbox)
}

func TestTheCloudInstallsOnlyConfinedAndSaysWhyNot(t *testing.T) {
	t.Parallel()
	needLandlock(t)
	needProgram(t, "sh")
	const inline = `inline { files = { "site/version" = "one" } }`
	g, data, secret := newGateway(t, ""), t.TempDir(), filepath.Join(t.TempDir(), "token")
	writeFile(t, secret, "hunter2-hunter2")
	nosy := fmt.Sprintf(`(ls %s; ls %s; cat %s) > site/seen 2>&1 || true; echo "$GATEWAY_ONLY" >> site/seen`, g.state, data, secret)
	g.save(builtInCloud("nosy", inline, nosy, confined) + builtInCloud("broken", inline, "echo no compiler; exit 3", confined) +
		builtInCloud("free", inline, "true", "") + builtInCloud("owned", `grant { description = "Your build" }`, "true", confined) +
		fmt.Sprintf("secret \"token\" { file = %q }\n", secret) + allowEverything)
	g.shell, g.flags = g.with("GATEWAY_ONLY=in-its-environment"), []string{"--data-dir", data}
	g.start()
	c := g.connect(g.key("alice"), dial{})
	if seen := c.call("nosy__read_file", `{"path":"seen"}`); strings.Count(seen, "Permission denied") != 3 || strings.Contains(seen, "in-its-environment") {
		t.Errorf("a step saw %s", seen)
	}
	wantWithin(t, c.callFails("EDGE_UNRESOLVED_RUNTIME_INPUT", "free__read_file", "{}").text, "set cloud = true")
	wantWithin(t, c.callFails("EDGE_UNRESOLVED_RUNTIME_INPUT", "owned__read_file", "{}").text, "only a device can use a grant source", "place it on one")

	const cause = `the installation broken failed: the step "build": sh failed: exit status 3`
	told := c.callFails("UPSTREAM_UNAVAILABLE", "broken__read_file", "{}").text
	wantWithin(t, told, cause)
	wantWithout(t, told+wantServer(t, serverOf(g.shell, "broken"), adminapi.ServerFailing, cause).Reason, "no compiler", g.state)
	g.await("no compiler")
}

func TestAGatewayKilledWhileItInstallsBeginsAgain(t *testing.T) {
	t.Parallel()
	needLandlock(t)
	needProgram(t, "sh")
	g := newGateway(t, builtInCloud("slow", `inline { files = { "site/version" = "one" } }`, "touch waiting; until [ -e go ]; do sleep 0.05; done", confined)+allowEverything)
	g.start()
	folder := ""
	beginAndLeave := func() {
		caller, last := g.background("servers", "slow"), folder
		defer caller.kill()
		eventually(t, "one new build waits", func() bool {
			if waiting, _ := filepath.Glob(filepath.Join(g.state, "confined", "*", "installs", "*", "waiting")); len(waiting) == 1 {
				folder = filepath.Dir(waiting[0])
			}
			return folder != last
		})
	}
	beginAndLeave()
	g.kill()
	g.start()
	beginAndLeave()
	writeFile(t, filepath.Join(folder, "go"), "")
	wantSame(t, "a later call", g.connect(g.key("alice"), dial{}).call("slow__read_file", `{"path":"version"}`), "one")
	wantSame(t, "the attempts since the restart", strings.Count(g.log(), "outcome=started"), 1)
}
