package e2e

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// filesOnDevice places the built-in server on each user's own device. In the cloud it serves another folder.
func filesOnDevice(target, cloudFolder string) string {
	return fmt.Sprintf(`
mcp "files" {
  stdio {
    command = "fentaris"
    args    = ["mcp", "files", setup.workspace]
    env     = { TOKEN = setup.token }
  }
  setup {
    folder "workspace" {}
    secret "token" {}
  }
  cloud_values = { workspace = %q, token = "none" }
}
target "personal" { device = user_default_device() }
placement "files" { target = %q }
policy "everyone" {
  allow "files" { tools = ["read_file", "list_files"] }
}`, cloudFolder, target)
}

// noteFolder returns a new folder that holds note.txt.
func noteFolder(t testing.TB, name, text string) string {
	dir := filepath.Join(t.TempDir(), name)
	writeFile(t, filepath.Join(dir, "note.txt"), text)
	return dir
}

const readNote = `{"path":"note.txt"}`

var joinCode = regexp.MustCompile(`\b[A-Z]{4}-[A-Z]{4}\b`)

// askToJoin starts a join that waits for approval, and returns its code.
func (d *device) askToJoin(flags ...string) (*process, string) {
	d.t.Helper()
	joining := d.background(append([]string{"edge", "join", d.gateway.url, "--name", d.name, "--no-service"}, flags...)...)
	eventually(d.t, "the device shows a code", func() bool { return joinCode.MatchString(joining.log()) })
	return joining, joinCode.FindString(joining.log())
}

func TestOfficialClientsReadAFileThroughTheRealServerOnADevice(t *testing.T) {
	t.Parallel()
	g := startGateway(t, fmt.Sprintf(`
mcp "filesystem" {
  stdio {
    command = %q
    args    = [setup.workspace]
  }
  setup {
    folder "workspace" { access = "read-write" }
  }
}
target "personal" { device = user_default_device() }
placement "filesystem" { target = "personal" }
policy "everyone" {
  allow "filesystem" { tools = ["read_*", "write_file"] }
  deny "filesystem" { tools = ["write_file"] }
}`, npmFile(t, ".bin/mcp-server-filesystem")))
	alice, bob := g.key("alice"), g.key("bob")
	folder := noteFolder(t, "my café", "written on the laptop")
	note := `{"path":` + strconv.Quote(filepath.Join(folder, "note.txt")) + `,"content":"overwritten"}`

	laptop := g.newDevice("Mac Studio")
	joining, code := laptop.askToJoin()
	g.run("edge", "approve", code, "--subject", "alice")
	if status := joining.wait(); status != 0 {
		t.Fatalf("join ended with status %d", status)
	}
	laptop.start()
	laptop.setup("filesystem", "workspace="+folder)

	session := g.connect(alice, dial{})
	if tools := session.tools(); !slices.Contains(tools, "filesystem__read_text_file") || slices.Contains(tools, "filesystem__write_file") {
		t.Errorf("the Go client lists %q", tools)
	}
	if denied := session.attempt("filesystem__write_file", note); denied.err == nil {
		t.Errorf("a denied tool answered %q", denied.text)
	}
	if text := session.call("filesystem__read_text_file", note); text != "written on the laptop" {
		t.Errorf("the Go client read %q", text)
	}

	script, _ := filepath.Abs(filepath.Join("testdata", "npm", "client.mjs"))
	typescript := func(tool string) (seen struct {
		Tools []string
		Text  string
		Code  int
	},
	) {
		ended := g.with("TOKEN="+alice).tryProgram("node", script, g.url+"/mcp", tool, note)
		if ended.code != 0 {
			t.Fatal(ended.stderr)
		}
		decodeInto(t, ended.stdout, &seen)
		return seen
	}
	if seen := typescript("filesystem__read_text_file"); seen.Text != "written on the laptop" || !slices.Equal(seen.Tools, session.tools()) {
		t.Errorf("the TypeScript client saw %+v", seen)
	}
	if seen := typescript("filesystem__write_file"); seen.Code != -32602 {
		t.Errorf("the TypeScript client's denied call gave %+v", seen)
	}

	stranger := g.connect(bob, dial{headers: map[string]string{"Fentaris-Device": "Mac Studio"}})
	if tools := stranger.tools(); len(tools) != 0 {
		t.Errorf("bob lists %q", tools)
	}
	if reached := stranger.attempt("filesystem__read_text_file", note); reached.succeeded() {
		t.Errorf("bob read %q", reached.text)
	}
	status, _, _ := g.fetch(http.MethodPost, "/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`, "Authorization", "Bearer "+bob,
		"Mcp-Session-Id", session.ID(), "Content-Type", "application/json", "Accept", "application/json, text/event-stream")
	if status != http.StatusNotFound {
		t.Errorf("bob got %d with alice's session id", status)
	}
}

func TestAPlacementMovesWithNoRestart(t *testing.T) {
	t.Parallel()
	cloud := noteFolder(t, "cloud", "in the cloud")
	g := startGateway(t, filesOnDevice("cloud", cloud))
	laptop := g.startDevice("laptop", "--subject", "alice")
	session := g.connect(g.key("alice"), dial{})
	if text := session.call("files__read_file", readNote); text != "in the cloud" {
		t.Fatalf("read %q", text)
	}

	if plan := g.run("plan", configDir(t, filesOnDevice("personal", cloud))); !strings.Contains(plan, "cloud → personal") {
		t.Errorf("the plan does not show the move:\n%s", plan)
	}
	g.save(filesOnDevice("personal", cloud))
	laptop.setup("files", "workspace="+noteFolder(t, "device", "on the device"), "token=s3cret-value")
	if text := session.call("files__read_file", readNote); text != "on the device" {
		t.Errorf("after saving the file, read %q", text)
	}

	g.apply(filesOnDevice("cloud", cloud))
	if text := session.call("files__read_file", readNote); text != "in the cloud" {
		t.Errorf("after apply, read %q", text)
	}
}

func TestADeviceSaysWhatToDoAndEverythingSurvivesACrash(t *testing.T) {
	t.Parallel()
	const secret, granted = "MARKER-SECRET-7f3a", "MARKER-FOLDER-91bc"
	g := startGateway(t, filesOnDevice("personal", t.TempDir()))
	key := g.key("alice")
	laptop := g.startDevice("laptop", "--subject", "alice")
	session := g.connect(key, dial{})
	if a := session.callFails("EDGE_SETUP_REQUIRED", "files__read_file", readNote); !strings.Contains(a.text, "`fentaris edge setup files`") {
		t.Errorf("no next step in %q", a.text)
	}

	laptop.setup("files", "workspace="+noteFolder(t, granted, "still here"), "token="+secret)
	fresh := g.connect(key, dial{})
	if tools := fresh.tools(); !slices.Equal(tools, []string{"files__list_files", "files__read_file"}) {
		t.Errorf("before the first call, the tools are %q", tools)
	}
	fresh.call("files__read_file", readNote)

	laptop.kill()
	laptop.awaitStatus("offline")
	if a := g.connect(key, dial{}).callFails("EDGE_UNAVAILABLE", "files__read_file", readNote); !strings.Contains(a.text, "fentaris edge run") {
		t.Errorf("no next step in %q", a.text)
	}
	laptop.start()
	laptop.awaitReadiness("files", "ready")
	g.connect(key, dial{}).call("files__read_file", readNote)

	before, log := g.status(), g.log()
	g.kill()
	g.start()
	laptop.awaitStatus("online")
	laptop.awaitReadiness("files", "ready")
	if text := g.connect(key, dial{}).call("files__read_file", readNote); text != "still here" {
		t.Errorf("after the crash, read %q", text)
	}
	if after := g.status(); after.Version != before.Version || after.Digest != before.Digest {
		t.Errorf("the catalog went from %+v to %+v", before, after)
	}
	expectNoMarker(t, map[string]string{"log": log + g.log(), "state folder": folderBytes(t, g.state)}, secret, granted, key)
}

// folderBytes returns the content of every file in a folder.
func folderBytes(t testing.TB, dir string) string {
	var all []byte
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		all = append(all, data...)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return string(all)
}

func expectNoMarker(t testing.TB, places map[string]string, markers ...string) {
	t.Helper()
	for place, text := range places {
		if text == "" {
			t.Errorf("there is nothing in the %s to search", place)
		}
		for _, marker := range markers {
			if at := strings.Index(text, marker); at >= 0 {
				t.Errorf("the %s holds %s: %q", place, marker, text[max(0, at-80):min(len(text), at+120)])
			}
		}
	}
}
