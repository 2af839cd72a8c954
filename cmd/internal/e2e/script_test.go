package e2e

import (
	"fmt"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/rogpeppe/go-internal/txtar"
)

// TestScripts runs testdata/script. A script starts a daemon with `exec fentaris serve --listen 127.0.0.1:0 DIR &`
// and then `await . fentaris status`. $REPO is the root of the checkout.
func TestScripts(t *testing.T) {
	t.Parallel()
	runScripts(t, filepath.Join("testdata", "script"))
}

func runScripts(t *testing.T, dir string) {
	repo, err := filepath.Abs(filepath.Join("..", "..", ".."))
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir:                 withLastCommand(t, dir, "check-daemons"),
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			script := env.T().(testing.TB)
			env.Values[scriptTest{}] = script
			env.Vars = slices.Concat(env.Vars, isolated(env.WorkDir), watchCrashes(script))
			env.Setenv("FENTARIS_STATE_DIR", filepath.Join(env.WorkDir, ".state"))
			env.Setenv("FENTARIS_EDGE_STATE_DIR", filepath.Join(env.WorkDir, ".edge"))
			env.Setenv("REPO", repo)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"await": awaitCommand, "capture": captureCommand, "check-daemons": checkDaemonsCommand,
		},
	})
}

// scriptTest is the key of a script's own testing.TB.
type scriptTest struct{}

// withLastCommand returns a folder with copies of the scripts in dir, each with one more line. testscript has no other
// way to reach the commands that a script leaves running.
func withLastCommand(t *testing.T, dir, line string) string {
	copies := t.TempDir()
	paths, _ := filepath.Glob(filepath.Join(dir, "*.txtar"))
	for _, path := range paths {
		script, err := txtar.ParseFile(path)
		if err != nil {
			t.Fatal(err)
		}
		script.Comment = append(script.Comment, line+"\n"...)
		writeFile(t, filepath.Join(copies, filepath.Base(path)), string(txtar.Format(script)))
	}
	return copies
}

// checkDaemonsCommand ends every script. testscript then interrupts what still runs, and would ignore how that ends.
func checkDaemonsCommand(ts *testscript.TestScript, _ bool, _ []string) {
	t, running := ts.Value(scriptTest{}).(testing.TB), ts.BackgroundCmds()
	ts.Defer(func() {
		for _, cmd := range running {
			output := fmt.Sprint(cmd.Stdout, cmd.Stderr)
			checkOutput(t, output)
			if isDaemon(cmd.Args) && !cmd.ProcessState.Success() && !wasRevoked(cmd, output) && runtime.GOOS != "windows" {
				t.Errorf("a daemon ended badly: %s, with %s\n%s", cmd, cmd.ProcessState, output[max(0, len(output)-8000):])
			}
		}
	})
}

// awaitCommand is `await REGEXP PROGRAM ARGS...`: it runs the program until it succeeds with output that matches.
func awaitCommand(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: await REGEXP PROGRAM ARGS...")
	}
	want := regexp.MustCompile("(?m)" + args[0])
	for deadline := time.Now().Add(patience); ts.Exec(args[1], args[2:]...) != nil || !want.MatchString(ts.ReadFile("stdout")); {
		if time.Now().After(deadline) {
			ts.Fatalf("gave up waiting for %s", want)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// captureCommand is `capture NAME [REGEXP]`: it sets a variable to the last standard output, or to the first group
// that the expression finds in it.
func captureCommand(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 1 || len(args) > 2 {
		ts.Fatalf("usage: capture NAME [REGEXP]")
	}
	value := strings.TrimSpace(ts.ReadFile("stdout"))
	if len(args) == 2 {
		found := regexp.MustCompile("(?m)" + args[1]).FindStringSubmatch(value)
		if len(found) < 2 {
			ts.Fatalf("no group of %s matches the output", args[1])
		}
		value = found[1]
	}
	ts.Setenv(args[0], value)
}
