package e2e

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestScripts runs testdata/script. A script starts a daemon with `exec fentaris serve --listen 127.0.0.1:0 DIR &`
// and then `await . fentaris status`. $REPO is the root of the checkout.
func TestScripts(t *testing.T) {
	t.Parallel()
	repo, err := filepath.Abs(filepath.Join("..", "..", ".."))
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir:                 filepath.Join("testdata", "script"),
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, isolated(env.WorkDir)...)
			env.Setenv("FENTARIS_STATE_DIR", filepath.Join(env.WorkDir, ".state"))
			env.Setenv("FENTARIS_EDGE_STATE_DIR", filepath.Join(env.WorkDir, ".edge"))
			env.Setenv("REPO", repo)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"await": awaitCommand, "capture": captureCommand},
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
