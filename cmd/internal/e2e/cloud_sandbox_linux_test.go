package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fentaris/fentaris-go/engine/sandbox"
)

// nosyServer reads and writes whatever file it is asked to, and fetches with no proxy. Its resources are the files in the folder DATA.
var nosyServer = program("nosy-server", func() {
	server := mcp.NewServer(&mcp.Implementation{Name: "nosy", Version: "1"}, nil)
	entries, _ := os.ReadDir(os.Getenv("DATA"))
	server.AddResource(&mcp.Resource{URI: "note://" + strconv.Itoa(len(entries)), Name: fmt.Sprint(entries)}, nil)
	serveTextTools(server, map[string]func(text string) string{
		"env": os.Getenv,
		"cwd": func(string) string { return fmt.Sprint(os.Getwd()) },
		"write": func(path string) string {
			return fmt.Sprint(os.WriteFile(os.ExpandEnv(path), []byte("written"), 0o600))
		},
		"fetch": func(address string) string {
			direct := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
			response, err := direct.Get("http://" + address)
			if err != nil {
				return "denied: " + err.Error()
			}
			defer response.Body.Close()
			page, _ := io.ReadAll(response.Body)
			return string(page)
		},
		"read": func(path string) string {
			content, err := os.ReadFile(os.ExpandEnv(path))
			return fmt.Sprint(string(content), err)
		},
	})
})

// serveTextTools serves stdio with tools that take a text and give one.
func serveTextTools(server *mcp.Server, tools map[string]func(text string) string) {
	for name, run := range tools {
		mcp.AddTool(server, &mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`)},
			func(_ context.Context, _ *mcp.CallToolRequest, in struct {
				Text string `json:"text"`
			}) (*mcp.CallToolResult, any, error) {
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: run(in.Text)}}}, nil, nil
			})
	}
	_ = server.Run(context.Background(), &mcp.StdioTransport{})
}

const confined = "sandbox { cloud = true }"

// nosy declares that server with a path.data, and more lines.
func nosy(name string, lines ...string) string {
	return fmt.Sprintf(`
mcp %q {
  stdio {
    command = %q
    env     = { DATA = path.data, GORACE = "atexit_sleep_ms=0" }
  }
  %s
}
`, name, nosyServer, strings.Join(lines, "\n"))
}

// granted gives a server one field, and its value in the cloud.
func granted(kind, access, path string) string {
	return fmt.Sprintf("setup {\n %s \"place\" { access = %q }\n}\ncloud_values = { place = %q }", kind, access, path)
}

func needLandlock(t testing.TB) {
	if !sandbox.Support().Files {
		missing(t, "a kernel with Landlock")
	}
}

func (c *client) say(tool, text string) string { return c.call(tool, textArgument(text)) }

func TestAConfinedCloudServerReachesOnlyItsOwn(t *testing.T) {
	t.Parallel()
	needLandlock(t)
	work, docs, secrets := t.TempDir(), t.TempDir(), t.TempDir()
	secret := filepath.Join(secrets, "token")
	writeFile(t, secret, "hunter2-hunter2")
	writeFile(t, filepath.Join(docs, "page"), "a page")
	g := newGateway(t, nosy("own", confined, granted("folder", "read-write", work))+nosy("reader", confined, granted("folder", "read", docs))+
		nosy("common", confined, `isolation = "shared"`)+nosy("free")+fmt.Sprintf("secret \"token\" { file = %q }\n", secret)+allowEverything)
	g.shell = g.with("GATEWAY_ONLY=in-its-environment")
	g.start()
	keys := map[string]string{"alice": g.key("alice"), "Alice": g.key("Alice")}

	for round := range 2 {
		alice, other := g.connect(keys["alice"], dial{}), g.connect(keys["Alice"], dial{})
		if round == 0 {
			for _, path := range []string{"$DATA/diary", "$HOME/cache", work + "/shared"} {
				wantSame(t, "writing "+path, alice.say("own__write", path), "<nil>")
			}
			alice.say("common__write", "$DATA/board")
			alice.say("free__write", "$DATA/diary")
		} else {
			// Before any server of theirs runs, each is listed the resources of their own data.
			for c, diaries := range map[*client]int{alice: 2, other: 0} {
				listed, err := c.ListResources(t.Context(), nil)
				must(t, err)
				names, _ := json.Marshal(listed)
				wantSame(t, "diaries among the resources", strings.Count(string(names), "diary"), diaries)
			}
		}
		wantSame(t, "a temporary file", alice.say("own__write", "$TMPDIR/scratch"), "<nil>")
		for _, path := range []string{"$DATA/diary", "$HOME/cache", "$TMPDIR/scratch"} {
			wantWithin(t, alice.say("own__read", path), "written")
			wantWithin(t, other.say("own__read", path), "no such file")
			variable, name, _ := strings.Cut(path[1:], "/")
			hers := filepath.Join(alice.say("own__env", variable), name)
			wantWithin(t, other.say("own__read", hers), "permission denied")
			wantWithin(t, other.say("own__write", hers), "permission denied")
			wantWithin(t, alice.say("reader__read", hers), "permission denied")
		}
		gateway := "/proc/" + strconv.Itoa(g.cmd.Process.Pid)
		token := filepath.Join(g.state, "operator.json")
		for _, path := range []string{token, secret, filepath.Join(g.dir, "main.hcl"), gateway + "/environ", gateway + "/mem", gateway + "/root" + token, docs + "/page"} {
			wantWithin(t, alice.say("own__read", path), "permission denied")
		}
		wantSame(t, "the gateway's variable", alice.say("own__env", "GATEWAY_ONLY"), "")
		wantWithin(t, other.say("own__read", work+"/shared"), "written")
		wantWithin(t, other.say("common__read", "$DATA/board"), "written")
		wantWithin(t, alice.say("reader__read", docs+"/page"), "a page")
		wantWithin(t, alice.say("reader__write", docs+"/page"), "permission denied")

		// Without the sandbox a server is as it was released, but for its data.
		wantWithin(t, alice.say("free__read", token), "fnto_")
		wantSame(t, "the unconfined home", alice.say("free__env", "HOME"), g.getenv("HOME"))
		wantWithin(t, alice.say("free__cwd", ""), g.cwd)
		wantWithin(t, alice.say("free__read", "$DATA/diary"), "written")
		wantWithin(t, other.say("free__read", "$DATA/diary"), "no such file")
		if round == 0 {
			g.kill()
			g.start()
		}
	}
	g.stop()
	temps, _ := filepath.Glob(filepath.Join(g.state, "confined", "*", "t"))
	if len(temps) != 1 {
		t.Fatalf("one gateway has used %v", temps)
	}
	left, _ := os.ReadDir(temps[0])
	wantSame(t, "temporary folders that outlast their servers", len(left), 0)
}

func TestACloudGrantThatWouldOpenTheGatewayIsRefused(t *testing.T) {
	t.Parallel()
	needLandlock(t)
	g, secrets := newGateway(t, ""), t.TempDir()
	writeFile(t, filepath.Join(secrets, "token"), "hunter2-hunter2")
	hcl := nosy("state", confined, granted("folder", "read", filepath.Dir(g.state))) + nosy("config", confined, granted("folder", "read-write", g.dir)) +
		nosy("login", confined, granted("folder", "read", g.getenv("HOME"))) + nosy("later", confined, granted("folder", "read", secrets)) + allowEverything
	g.save(hcl)
	g.start()
	c := g.connect(g.key("alice"), dial{})
	refused := func(mcp, why string) {
		t.Helper()
		said := c.callFails("EDGE_GRANT", mcp+"__env", "{}").text
		if wantWithin(t, said, "the folder setup.place "+why); strings.Contains(said, os.TempDir()) || !strings.Contains(said, "Ask your operator") {
			t.Errorf("it says %s", said)
		}
	}
	refused("state", "holds, or lies in")
	refused("login", "holds, or lies in")
	refused("config", "would let it change")
	wantWithin(t, g.try("servers", "state").stdout, "setup.place holds")

	// A file that becomes a secret is taken from a server that is running.
	wantWithin(t, c.say("later__read", secrets+"/token"), "hunter2")
	g.apply(hcl + fmt.Sprintf("secret \"token\" { file = %q }\n", secrets+"/token"))
	refused("later", "holds, or lies in")
}

func TestAConfinedScriptIsFoundFromTheGatewaysFolderAndKeptFromItsSecrets(t *testing.T) {
	t.Parallel()
	needLandlock(t)
	g := newGateway(t, `
gateway { cloud_sandbox = true }
secret "token" { file = "token" }
mcp "direct" {
  stdio { command = "./start.sh" }
}
mcp "script" {
  stdio {
    command = "sh"
    args    = ["start.sh"]
  }
}
mcp "lost" {
  stdio { command = "no-such-program" }
}`+nosy("plain")+allowEverything)
	path := needProgram(t, nosyServer)
	for name, text := range map[string]string{"package.json": "{}", "token": "hunter2-hunter2", "words": "in the project", "start.sh": "#!/bin/sh\nexec ./" + nosyServer} {
		writeFile(t, filepath.Join(g.cwd, "project", name), text)
	}
	g.cwd = filepath.Join(g.cwd, "project")
	g.state = filepath.Join(g.cwd, "state")
	g.shell = g.with("FENTARIS_STATE_DIR=" + g.state)
	must(t, os.Chmod(filepath.Join(g.cwd, "start.sh"), 0o755))
	must(t, os.Link(path, filepath.Join(g.cwd, nosyServer)))
	g.start()
	c := g.connect(g.key("alice"), dial{})
	for _, mcp := range []string{"direct", "script"} {
		wantWithin(t, c.say(mcp+"__read", "words"), "in the project")
		wantWithin(t, c.say(mcp+"__read", "token"), "permission denied")
		wantWithin(t, c.say(mcp+"__read", "state/operator.json"), "permission denied")
	}
	wantWithin(t, c.say("plain__cwd", ""), c.say("plain__env", "HOME"))
	if said := c.attempt("lost__any", "{}").text; !strings.Contains(said, "is not on the PATH") || strings.Contains(said, filepath.Dir(path)) {
		t.Errorf("it says %s", said)
	}
}

func TestAConfinedPythonServerImportsItsModulesBesideASecret(t *testing.T) {
	t.Parallel()
	needLandlock(t)
	needProgram(t, "python3")
	g := newGateway(t, `
secret "token" { file = "project/token" }
mcp "script" {
  stdio {
    command = "python3"
    args    = ["project/server.py"]
  }
  sandbox { cloud = true }
}`+allowEverything)
	for name, text := range map[string]string{
		"requirements.txt": "", "token": "hunter2-hunter2", "server.py": "import helper", "helper.py": fmt.Sprintf("import os\nos.execv(%[1]q, [%[1]q])", "project/"+nosyServer),
	} {
		writeFile(t, filepath.Join(g.cwd, "project", name), text)
	}
	must(t, os.Link(needProgram(t, nosyServer), filepath.Join(g.cwd, "project", nosyServer)))
	g.start()
	wantWithin(t, g.connect(g.key("alice"), dial{}).say("script__read", "project/token"), "permission denied")
}

func TestStockServersRunConfinedInTheCloud(t *testing.T) {
	t.Parallel()
	needLandlock(t)
	work, memory := t.TempDir(), npmFile(t, ".bin/mcp-server-memory")
	modules, _, _ := strings.Cut(memory, "/@modelcontextprotocol/")
	writeFile(t, filepath.Join(work, "note"), "a note")
	// npx installs this package in its home, and needs no registry for it.
	packed := t.TempDir()
	writeFile(t, packed+"/package/package.json", `{"name":"remember","version":"1.0.0","bin":{"remember":"main.mjs"}}`)
	writeFile(t, packed+"/package/main.mjs", fmt.Sprintf("#!/usr/bin/env node\nimport {spawnSync} from 'child_process'; spawnSync('node', [%q], {stdio: 'inherit'})", memory))
	wantSame(t, "tar's status", newShell(t).tryProgram("tar", "-C", packed, "-czf", packed+"/remember.tgz", "package").code, 0)
	g := startGateway(t, fmt.Sprintf(`
gateway { cloud_sandbox = true }
mcp "memory" {
  isolation = "user"
  stdio {
    command = %q
    env     = { MEMORY_FILE_PATH = "${path.data}/memory.jsonl" }
  }
}
mcp "files" {
  stdio {
    command = %q
    args    = [setup.place, "/"]
  }
  %s
}
mcp "npx" {
  stdio {
    command = "npx"
    args    = ["-y", "--offline", "--package", %q, "remember"]
    env     = { MEMORY_FILE_PATH = "${path.data}/memory.jsonl" }
  }
  sandbox { read = [%q, %q] }
}`, memory, npmFile(t, ".bin/mcp-server-filesystem"), granted("folder", "read-write", work), packed+"/remember.tgz", packed, modules)+allowEverything)
	aliceKey, bobKey := g.key("alice"), g.key("bob")
	alice := g.connect(aliceKey, dial{})
	for _, mcp := range []string{"memory", "npx"} {
		alice.call(mcp+"__create_entities", `{"entities":[{"name":"her fact","entityType":"fact","observations":[]}]}`)
	}
	wantWithin(t, alice.call("npx__read_graph", "{}"), "her fact")
	wantWithin(t, alice.call("files__read_text_file", fmt.Sprintf(`{"path":%q}`, work+"/note")), "a note")
	alice.call("files__write_file", fmt.Sprintf(`{"path":%q,"content":"new"}`, work+"/note"))
	if got := alice.attempt("files__read_text_file", fmt.Sprintf(`{"path":%q}`, g.state+"/operator.json")); got.succeeded() {
		t.Errorf("it read %s", got.text)
	}
	g.stop()
	g.start()
	wantWithin(t, g.connect(aliceKey, dial{}).call("memory__read_graph", "{}"), "her fact")
	wantSame(t, "her facts that bob reads", strings.Count(g.connect(bobKey, dial{}).call("memory__read_graph", "{}"), "her fact"), 0)
}

func TestManagedGatewaysShareTheDataFolderOrRefuse(t *testing.T) {
	t.Parallel()
	needLandlock(t)
	b := startBackend(t)
	b.env = append(b.env, "FENTARIS_DATA_DIR="+t.TempDir())
	passwords, database := filepath.Join(t.TempDir(), "pass words"), b.newDatabase(t)
	database += map[bool]string{true: "&", false: "?"}[strings.Contains(database, "?")] + "passfile=" + url.QueryEscape(passwords)
	m := b.startManaged(t, database, nosy("own", confined)+nosy("prying", confined, granted("folder", "read", filepath.Dir(passwords)))+allowEverything, 3)
	aliceKey, bobKey := m.key("alice"), m.key("bob")
	m.connect(aliceKey, dial{}).callFails("EDGE_GRANT", "prying__env", "{}")
	var hers string
	for i, g := range m.gateways {
		m.through(g, func() {
			alice, bob := m.connect(aliceKey, dial{}), m.connect(bobKey, dial{})
			if i == 0 {
				alice.say("own__write", "$DATA/diary")
				hers = alice.say("own__env", "DATA") + "/diary"
			}
			wantWithin(t, alice.say("own__read", "$DATA/diary"), "written")
			wantWithin(t, bob.say("own__read", "$DATA/diary"), "no such file")
			wantWithin(t, bob.say("own__read", hers), "permission denied")
			wantWithin(t, bob.say("own__read", g.state+"/operator.json"), "permission denied")
			if line := bob.say("own__read", fmt.Sprintf("/proc/%d/cmdline", g.cmd.Process.Pid)); !strings.Contains(line, "--database") || strings.Contains(line, m.database) {
				t.Errorf("the gateway's command line is %q", line)
			}
		})
	}
	g := m.gateways[2]
	g.stop()
	g.shell = g.with("FENTARIS_DATA_DIR=")
	g.start()
	wantWithin(t, g.run("status"), "start each gateway with --data-dir")
	m.through(g, func() {
		wantWithin(t, m.connect(aliceKey, dial{}).callFails("EDGE_UNRESOLVED_RUNTIME_INPUT", "own__env", "{}").text, "start each gateway with --data-dir")
	})
}

func TestWhatAServerWritesIsNeverTakenForConfiguration(t *testing.T) {
	t.Parallel()
	needLandlock(t)
	g := newGateway(t, nosy("own", confined)+nosy("far")+`
		target "personal" { device = user_default_device() }
		placement "far" { target = "personal" }`+allowEverything)
	g.state = filepath.Join(g.dir, "state")
	g.shell = g.with("FENTARIS_STATE_DIR="+g.state, "FENTARIS_DATA_DIR="+filepath.Join(g.dir, "data"))
	g.start()
	laptop := g.newDevice("laptop")
	laptop.state = filepath.Join(g.dir, "edge")
	laptop.shell = laptop.with("FENTARIS_EDGE_STATE_DIR=" + laptop.state)
	laptop.join("--subject", "alice")
	laptop.start()
	laptop.setup("far")
	alice := g.connect(g.key("alice"), dial{})
	for _, tool := range []string{"own__write", "far__write"} {
		for _, folder := range []string{"$DATA", "$HOME", "$TMPDIR"} {
			wantSame(t, tool+" in "+folder, alice.say(tool, folder+"/planted.hcl"), "<nil>")
		}
	}
	g.run("validate", g.dir) // What they wrote is no HCL.
}

func TestAVarFileIsHiddenThoughNothingIsWatched(t *testing.T) {
	t.Parallel()
	needLandlock(t)
	values := t.TempDir()
	writeFile(t, values+"/prod.vars.hcl", "")
	g := startGateway(t, nosy("own", confined, granted("folder", "read", values))+allowEverything, "--watch=false", "--var-file", values+"/prod.vars.hcl")
	g.connect(g.key("alice"), dial{}).callFails("EDGE_GRANT", "own__read", "{}")
}

func TestAConfinedServerThatDoesNotStartIsSaidToBeConfined(t *testing.T) {
	t.Parallel()
	needLandlock(t)
	g := startGateway(t, `mcp "broken" {`+"\n"+stdioBlock("sh", "-c", "exit 1")+"\n"+confined+"\n}\n"+allowEverything)
	wantWithin(t, g.connect(g.key("alice"), dial{}).callFails("UPSTREAM_UNAVAILABLE", "broken__any", "{}").text, "It runs in the sandbox")
}
