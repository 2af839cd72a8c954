//go:build unix

package cloudsandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/sandbox"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/cloudvalues"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// open returns a Sandbox in a new working folder that has these entries: "a/" is a folder, and "a>b" a link.
func open(t *testing.T, entries ...string) *Sandbox {
	t.Chdir(must(filepath.EvalSymlinks(t.TempDir())))
	for _, entry := range append(entries, "state/", "config/") {
		name, target, isLink := strings.Cut(entry, ">")
		must(0, os.MkdirAll(filepath.Dir(name), 0o700))
		if isLink {
			must(0, os.Symlink(target, name))
		} else if !strings.HasSuffix(name, "/") {
			must(0, os.WriteFile(name, nil, 0o600))
		}
	}
	s := must(Open(Options{
		StateDir: "state", DataDir: "data", Watched: "config", VarFiles: []string{"vars/prod.vars.hcl"},
		Support: func() sandbox.Enforcement { return sandbox.Enforcement{Files: true, Mechanism: "a test"} },
	}))
	t.Cleanup(s.Close)
	return s
}

func compile(hcl string) *catalog.Catalog {
	compiled := config.Compile(&config.Sources{Files: map[string]string{"main.hcl": hcl + "\npolicy \"all\" {\n allow \"*\" {}\n}"}})
	return must(compiled.Catalog, compiled.Err())
}

func server(name, stdio, rest string) string {
	return fmt.Sprintf("mcp %q {\n stdio {\n command = \"sh\"\n%s\n}\n%s\n}\n", name, stdio, rest)
}

func granting(name, stdio, kind, access, path string) string {
	return server(name, "args = [setup.place]\n"+stdio,
		fmt.Sprintf("sandbox { cloud = true }\nsetup {\n %s \"place\" { access = %q }\n}\ncloud_values = { place = %q }", kind, access, path))
}

func TestGrants(t *testing.T) {
	const secrets = `
secret "plain" { file = "keys/token" }
secret "linked" { file = "links/token" }
secret "coming" { file = "later/token" }
`
	s := open(t, "work/sub/", "work/in>sub", "work/out>../private", "private/", "keys/token", "keys/other", "links/token>../hop/token", "hop/token>../keys/token",
		"later/", "mine>private", "to-state>state", "loop>loop", "config/sub/", "config/main.hcl", "vars/")
	here := must(os.Getwd())
	for _, c := range []struct{ kind, access, path, stdio, want string }{
		{"folder", "read", "private", "", "=private"},
		{"folder", "read", "private/", "", "=private/"},
		{"folder", "read", "mine", "", "=private"},
		{"folder", "read", "work/in", "", "=work/sub"},
		{"folder", "read", "sub", `cwd = "work"`, "=work/sub"},
		{"folder", "read", "work", `cwd = setup.place`, "=work"},
		{"folder", "read", "config", "", "=config"},
		{"file", "read", "keys/other", "", "=keys/other"},
		{"file", "read-write", "private/new", "", "=private/new"},
		{"file", "read-write", "config/notes.json", "", "=config/notes.json"},
		{"file", "read", "private/none", "", "does not exist"},
		{"folder", "read-write", "none", "", "does not exist"},
		{"folder", "read", "loop", "", "does not exist"},
		{"folder", "read", "keys/other", "", "is not a folder"},
		{"file", "read", "private", "", "is not a regular file"},
		{"folder", "read", "/", "", "holds, or lies in"},
		{"folder", "read", "to-state", "", "holds, or lies in"},
		{"file", "read-write", "state/new", "", "holds, or lies in"},
		{"file", "read-write", "data/new", "", "holds, or lies in"},
		{"file", "read", "keys/token", "", "holds, or lies in"},
		{"folder", "read-write", "links", "", "holds, or lies in"},
		{"folder", "read-write", "hop", "", "holds, or lies in"},
		{"folder", "read", "later", "", "holds, or lies in"},
		{"folder", "read", "work/out", "", "by a link, out of a folder that a server may write"},
		{"folder", "read-write", "config/sub", "", "would let it change"},
		{"file", "read-write", "config/main.hcl", "", "would let it change"},
		{"file", "read-write", "config/sub/package-lock.json", "", "would let it change"},
		{"folder", "read-write", "vars", "", "would let it change"},
	} {
		filler := &cloudvalues.Filler{MCP: "m", Catalog: compile(secrets + granting("m", c.stdio, c.kind, c.access, c.path) + granting("writer", "", "folder", "read-write", "work"))}
		start, err := s.Prepare(filler, "alice")
		want, granted := strings.CutPrefix(c.want, "=")
		switch want := here + "/" + want; {
		case !granted && (err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), "setup.place") || strings.Contains(err.Error(), here)):
			t.Errorf("%v: %v", c, err)
		case !granted:
		case err != nil:
			t.Errorf("%v: %v", c, err)
		case must(filler.Launch()).Args[0] != want || !slices.Equal(map[string][]string{"read": start.Spec.Read, "read-write": start.Spec.Write}[c.access], []string{filepath.Clean(want)}):
			t.Errorf("%v: %v, and %+v", c, filler.Paths, start.Spec)
		}
	}
	if _, err := os.Lstat("state/new"); err == nil {
		t.Error("a file that was refused has been made")
	}
}

func TestWhatCannotBeEnforcedNeverStarts(t *testing.T) {
	s := open(t)
	for want, change := range map[string]func(*catalog.MCP){
		"work only in the sandbox":          func(m *catalog.MCP) { m.Recipe.Sandbox.NoHosts = true },
		"installations work only":           func(m *catalog.MCP) { m.Recipe.Installs = map[string]*catalog.Install{"it": {}} },
		"sets memory, which this machine":   func(m *catalog.MCP) { m.CloudSandbox, m.Recipe.Sandbox.Memory = true, 1<<30 },
		"sets network = false, which this ": func(m *catalog.MCP) { m.CloudSandbox, m.Recipe.Sandbox.NoNetwork = true, true },
	} {
		cat := compile(server("m", "", ""))
		change(cat.MCPs["m"])
		if _, err := s.Prepare(&cloudvalues.Filler{Catalog: cat, MCP: "m"}, "alice"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestDataIsEachOwnersAndNoValueLeadsOutOfIt(t *testing.T) {
	s := open(t)
	const stdio = `env = { FILE = "${path.data}/${user.id}" }`
	cat := compile(server("m", stdio, "") + server("M", stdio, "") + server("all", `args = [path.data]`, `isolation = "shared"`))
	start := func(mcp, user string) (string, error) {
		filler := &cloudvalues.Filler{Catalog: cat, MCP: mcp, User: user}
		launch, err := must(s.Prepare(filler, user)).Wrap(upstream.Launch{Launch: must(filler.Launch())})
		if err == nil {
			launch.Done()
		}
		return filler.Data, err
	}
	seen := map[string]bool{}
	for _, user := range []string{"", "alice", "Alice", "shared", "a/b", "a_b", "a/../b", "é", strings.Repeat("long", 200)} {
		for _, mcp := range []string{"m", "M"} {
			data := must(start(mcp, user))
			if info := must(os.Stat(data)); seen[strings.ToLower(data)] || info.Mode().Perm() != 0o700 || strings.HasPrefix(data, s.DataDir) == (user == "") {
				t.Errorf("%q of %s has %s", user, mcp, data)
			}
			seen[strings.ToLower(data)] = true
		}
	}
	for data, want := range map[string]string{
		must(start("m", "alice")): "default-37a8eec1ce19687d132fe290/m-62c66a7a5dd70c3146618063/alice-2bd806c97f0e00af1a1fc332",
		must(start("all", "bob")): "default-37a8eec1ce19687d132fe290/all-5ef5ef0364b6939c4ca61f34/shared",
	} {
		if data != filepath.Join(s.DataDir, want) {
			t.Errorf("the stored layout has changed to %s", data)
		}
	}
	for _, user := range []string{"..", "../bob", "a/../../bob", "..:/usr", "../bob?mode=ro"} {
		if _, err := start("m", user); err == nil || !strings.Contains(err.Error(), "leads outside") {
			t.Errorf("%s: %v", user, err)
		}
	}
}

func TestIdleHomesAreBoundedAndDataStays(t *testing.T) {
	open(t, "elsewhere/data/kept", "elsewhere/tmp/left/over", "elsewhere/homes/old-half/removed")
	c, now := openCaches("elsewhere"), time.Now()
	c.room = 3 << 20
	for id, h := range map[string]struct {
		age   time.Duration
		bytes int64
	}{"new": {0, 1 << 20}, "giant": {time.Minute, 4 << 20}, "second": {time.Hour, 1 << 20}, "third": {2 * time.Hour, 1 << 20}, "stale": {maxIdle + time.Hour, 1}, "busy": {0, 4 << 20}} {
		must(0, os.MkdirAll(c.home(id), 0o700))
		must(0, os.WriteFile(c.home(id)+"/cache", make([]byte, h.bytes), 0o600))
		must(0, os.Chmod(c.home(id), 0o500))
		must(0, os.Chtimes(filepath.Dir(c.home(id)), now, now.Add(-h.age)))
		t.Cleanup(func() { _ = os.Chmod(c.home(id), 0o700) })
	}
	left := func(want string) {
		t.Helper()
		if got := strings.ReplaceAll(strings.Join(must(filepath.Glob("elsewhere/*/*")), " "), "elsewhere/", ""); got != want {
			t.Errorf("%s are left, not %s", got, want)
		}
	}
	first, second := c.hold("busy"), c.hold("busy")
	must(0, os.MkdirAll(c.temp("busy"), 0o700))
	first()
	first()
	c.sweep(t.Context(), now)
	left("data/kept homes/busy homes/new homes/second tmp/busy")
	second()
	c.sweep(t.Context(), now)
	left("data/kept homes/new homes/second")
}

func TestTheReportWarnsOfWhatConfinementLeavesOpen(t *testing.T) {
	cat := compile(`
gateway { anonymous_user = "me" }
secret "token" { env = "TOKEN" }
` + server("open", "", "sandbox { cloud = true }") + server("loud", `args = ["--token=${secret.token}"]`, "") + server("quiet", "env = { TOKEN = secret.token }", ""))
	report, warnings := open(t).Report(must(live.NewSnapshot(1, cat)), true)
	if got := fmt.Sprint(report.Enforced, report.Confined, report.Unconfined); got != "[files] [open] [loud quiet]" {
		t.Error(got)
	}
	for i, want := range []string{"their key: loud, quiet.", "anonymous_user: open.", "in /proc: loud."} {
		if len(warnings) != 3 || !strings.Contains(warnings[i], want) {
			t.Fatalf("%q lacks %s", warnings, want)
		}
	}
}
