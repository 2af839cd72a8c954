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
	"github.com/fentaris/fentaris-go/engine/statefile"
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
		StateDir: "state", DataDir: "data", Watched: "config", Hidden: []string{"vars/prod.vars.hcl"}, Current: catalog.New,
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
install "tool" {
  node_package {
    package = "tool"
    version = "1.0.0"
  }
  output "dir" { path = "node_modules" }
}
`
	s := open(t, "work/sub/", "work/in>sub", "work/out>../private", "private/", "keys/token", "keys/other", "links/token>../hop/token", "hop/token>../keys/token",
		"later/", "mine>private", "to-state>state", "loop>loop", "config/sub/", "config/main.hcl", "vars/",
		"config/linked.json>sub/lock.txt", "config/sub/lock.txt", "config/data/.fentaris-private", "config/data/planted.json>../sub/kept.db", "tools/bin/sub/", "on-path>tools/bin")
	here := must(os.Getwd())
	t.Setenv("PATH", here+"/on-path:"+here+"/keys/bin")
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
		{"file", "read-write", "config/notes.db", "", "=config/notes.db"},
		{"folder", "read", "tools", "", "=tools"},
		{"folder", "read-write", "tools/bin/sub", "", "=tools/bin/sub"},
		{"folder", "read", here + "/private", `cwd = install.tool.dir`, "=private"},
		{"folder", "read", "private", `cwd = install.tool.dir`, "is relative"},
		{"folder", "read", "private", `cwd = path.data`, "is relative"},
		{"folder", "read-write", "tools", "", "PATH"},
		{"folder", "read-write", "tools/bin", "", "PATH"},
		{"file", "read-write", "tools/bin/npm", "", "PATH"},
		{"file", "read-write", "config/tool.json", "", "would let it change"},
		{"file", "read-write", "config/sub/lock.txt", "", "would let it change"},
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
		{"folder", "read-write", "vars", "", "settings or secret files"},
		{"file", "read-write", "config/sub/.fentaris-private", "", "would let it change"},
		{"file", "read-write", "config/sub/kept.db", "", "=config/sub/kept.db"},
		{"folder", "read", "vars", "", "settings or secret files"},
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
		case must(filler.Resolve(catalog.Part{Setup: "place"}))[0] != want || !slices.Equal(map[string][]string{"read": start.Spec.Read, "read-write": start.Spec.Write}[c.access], []string{filepath.Clean(want)}):
			t.Errorf("%v: %v, and %+v", c, filler.Paths, start.Spec)
		}
	}
	if _, err := os.Lstat("state/new"); err == nil {
		t.Error("a file that was refused has been made")
	}
}

// A workload keeps the catalog that it was first started from.
func TestARestartKnowsOfTheWritersThatCameLater(t *testing.T) {
	s, reader := open(t, "work/docs>../private", "private/"), granting("reader", "", "folder", "read", "work/docs")
	s.Current = func() *catalog.Catalog {
		return compile(reader + granting("writer", "", "folder", "read-write", "work"))
	}
	if _, err := s.Prepare(&cloudvalues.Filler{Catalog: compile(reader), MCP: "reader"}, "alice"); err == nil || !strings.Contains(err.Error(), "by a link") {
		t.Error(err)
	}
}

// run prepares alice's start of a confined server, and returns the folders that it would be given.
func run(t *testing.T, s *Sandbox, tenant string) (home, temp string) {
	cat := compile(fmt.Sprintf("gateway { tenant = %q }\n", tenant) + server("m", "", "sandbox { cloud = true }"))
	filler := &cloudvalues.Filler{Catalog: cat, MCP: "m"}
	start := must(s.Prepare(filler, "alice"))
	t.Cleanup(must(start.Wrap(upstream.Launch{Launch: must(filler.Launch())})).Done)
	return start.Spec.Home, start.Spec.Temp
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func TestTenantsHaveTheirOwnHomes(t *testing.T) {
	s := open(t)
	acme, _ := run(t, s, "acme")
	if globex, _ := run(t, s, "globex"); acme == globex {
		t.Errorf("both have %s", acme)
	}
}

func TestGatewaysOnOneStateFolderLeaveEachOtherAndTheOperatorsFilesAlone(t *testing.T) {
	first := open(t, "state/tmp/upload", "state/homes/old-mine/file")
	if got := fmt.Sprint(must(filepath.Glob("state/*"))); got != "[state/homes state/tmp]" {
		t.Errorf("with no server there is %s", got)
	}
	home, temp := run(t, first, "acme")
	if more := len(temp) - len(first.StateDir); more > 21 {
		t.Errorf("TMPDIR adds %d bytes to the state folder", more)
	}
	second := must(Open(first.Options))
	if other, _ := run(t, second, "acme"); other == home || !exists(temp) {
		t.Errorf("the second has the home %s, and the first's TMPDIR exists: %t", other, exists(temp))
	}
	second.Close() // Its sweep would take the slot that comes free.
	first.Close()  // Its server has not ended, as after a crash.
	third := must(Open(first.Options))
	defer third.Close()
	must(0, os.WriteFile(temp+"/left", nil, 0o600))
	if again, _ := run(t, third, "acme"); again != home || exists(temp+"/left") {
		t.Errorf("after a restart the home is %s, and the old TMPDIR exists: %t", again, exists(temp+"/left"))
	}
	if !exists("state/tmp/upload") || !exists("state/homes/old-mine/file") {
		t.Error("the operator's files are gone")
	}
}

func TestSlotsThatNoGatewayHoldsAreCleared(t *testing.T) {
	var entries []string
	for _, slot := range []string{"own", "busy", "crashed", "stale"} {
		entries = append(entries, "slots/"+slot+".lock", "slots/"+slot+"/homes/a", "slots/"+slot+"/t/a")
	}
	open(t, entries...)
	defer must(statefile.TryLock("slots/busy.lock", false))()
	for _, slot := range []string{"own", "busy", "stale"} {
		must(0, os.Chtimes("slots/"+slot+".lock", time.Time{}, time.Now().Add(-maxIdle-time.Hour)))
	}
	sweepSlots(t.Context(), "slots/own", time.Now())
	if got := fmt.Sprint(must(filepath.Glob("slots/*/*"))); got != "[slots/busy/homes slots/busy/t slots/crashed/homes slots/own/homes slots/own/t]" {
		t.Error(got)
	}
	if time.Since(must(os.Stat("slots/own.lock")).ModTime()) > time.Hour {
		t.Error("its own slot would seem idle after a restart")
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
	open(t, "elsewhere/data/kept", "elsewhere/t/left/over", "elsewhere/homes/old-half/removed")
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
	temp, first, _ := c.hold("busy")
	_, second, _ := c.hold("busy")
	first()
	first()
	c.sweep(t.Context(), now)
	left("data/kept homes/busy homes/new homes/second t/" + filepath.Base(temp))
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

func TestTheReportWarnsOfGrantsAndDataAndMakesNoFile(t *testing.T) {
	const confined = "sandbox { cloud = true }"
	s := open(t, "work/start.sh", "work/lib/", "elsewhere/start.sh")
	here, writer := must(os.Getwd()), granting("writer", "", "folder", "read-write", "work")
	for _, c := range []struct{ hcl, confined, warning string }{
		{granting("m", "", "folder", "read", "none"), "[]", "m cannot start in the cloud: the folder setup.place does not exist"},
		{granting("m", "", "folder", "read", "/"), "[]", "holds, or lies in"},
		{granting("m", "", "file", "read-write", "none/new"), "[]", "does not exist"},
		{granting("m", "", "file", "read-write", "work/new"), "[m]", ""},
		{writer + server("m", `args = ["elsewhere/start.sh"]`, confined), "[m writer]", ""},
		{writer + server("m", `args = ["work/start.sh"]`, confined), "[m writer]", "m (by writer)"},
		{writer + server("m", "cwd = \"work\"\nargs = [\"start.sh\"]", ""), "[writer]", "m (by writer)"},
		{writer + strings.Replace(server("m", "", confined), `"sh"`, `"work/start.sh"`, 1), "[m writer]", "m (by writer)"},
		{writer + server("m", "", fmt.Sprintf("sandbox {\ncloud = true\nread = [%q]\n}", here+"/work/lib")), "[m writer]", "m (by writer)"},
		{server("m", "args = [path.data]", confined) + server("free", "", ""), "[m]", "People's data is stored beside unconfined servers, which can read it: free."},
		{server("m", "args = [path.data]", confined+"\nisolation = \"shared\"") + server("free", "", ""), "[m]", ""},
	} {
		report, warnings := s.Report(must(live.NewSnapshot(1, compile(c.hcl))), false)
		got := strings.Join(warnings, "\n")
		if fmt.Sprint(report.Confined) != c.confined || !strings.Contains(got, c.warning) || len(warnings) != min(len(c.warning), 1) || strings.Contains(got, here) {
			t.Errorf("%s%v are confined, with %q", c.hcl, report.Confined, warnings)
		}
	}
	if exists("work/new") || len(must(os.ReadDir("state"))) > 0 {
		t.Error("the report has made files")
	}
}
