package consent

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/edgeagent/internal/vault"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
)

// newStore returns a store whose owner's home holds the folder "work", with a file and links in it.
func newStore(t *testing.T) Store {
	home, err := filepath.EvalSymlinks(t.TempDir())
	state, work := filepath.Join(home, "state"), filepath.Join(home, "work")
	if err := errors.Join(err, os.Mkdir(state, 0o700), os.Mkdir(work, 0o755), os.WriteFile(filepath.Join(work, "note"), nil, 0o644),
		os.Symlink(work, filepath.Join(home, "shortcut")), os.Symlink(home, filepath.Join(work, "up")),
		os.Symlink(filepath.Join(home, "not yet"), filepath.Join(work, "dangling"))); err != nil {
		t.Fatal(err)
	}
	return Store{Ground: Ground{Home: home, StateDir: state}, Credentials: vault.In(state)}
}

func TestValuesAreCheckedAndMadeCanonical(t *testing.T) {
	s := newStore(t)
	folder, file := catalog.Field{Kind: catalog.FieldFolder}, catalog.Field{Kind: catalog.FieldFile}
	number := catalog.Field{Kind: catalog.FieldNumber, Min: "1", Max: "9007199254740993"}
	for _, c := range []struct {
		field         catalog.Field
		typed, stored string
		refusal       string
	}{
		{folder, "~/shortcut/", filepath.Join(s.Home, "work"), ""},
		{folder, "~/work/up", "", "state folder"},
		{folder, "~/work/note", "", "not a folder"},
		{folder, "~/absent", "", "does not exist"},
		{folder, "", "", "empty"},
		{file, "~/shortcut/note", filepath.Join(s.Home, "work", "note"), ""},
		{file, "~/work", "", "not a regular file"},
		{number, "9007199254740993", "9007199254740993", ""},
		{number, "9007199254740994", "", "at most"},
		{number, "0.999", "", "at least"},
		{number, "1e3000000", "", "must be a number"},
		{number, "NaN", "", "must be a number"},
		{catalog.Field{Kind: catalog.FieldBoolean}, "Yes", "true", ""},
		{catalog.Field{Kind: catalog.FieldBoolean}, "maybe", "", "yes or no"},
		{catalog.Field{Kind: catalog.FieldSelect, Options: []string{"eu", "us"}}, "EU", "", "one of eu, us"},
		{catalog.Field{Kind: catalog.FieldString}, "a b; $(c)", "a b; $(c)", ""},
		{catalog.Field{Kind: catalog.FieldSecret}, "a\x00b", "", "not UTF-8"},
		{catalog.Field{Kind: catalog.FieldSecret}, strings.Repeat("x", MaxValue+1), "", "limit"},
		{catalog.Field{Kind: "hologram"}, "x", "", "upgrade"},
	} {
		stored, err := s.Check(c.field, c.typed)
		if c.refusal == "" && (err != nil || stored != c.stored) || c.refusal != "" && (err == nil || !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%s %.40q: got %q, %v", c.field.Kind, c.typed, stored, err)
		}
	}
}

func TestAPathBuiltOnAGrantStaysInsideIt(t *testing.T) {
	s := newStore(t)
	for below, inside := range map[string]bool{
		"/note": true, "/new/deeper": true, "/up/work/note": true, " is a folder": true,
		"/..": false, "/up": false, "/up/new": false, "/dangling": false, "/new/../../state": false,
	} {
		recipe := catalog.Recipe{
			Stdio: &catalog.Stdio{Args: []catalog.Template{{{Text: "--data="}, {Setup: "root"}, {Text: below}}}},
			Setup: map[string]catalog.Field{"root": {Kind: catalog.FieldFolder}},
		}
		record := Record{Values: map[string]Value{"root": {Kind: catalog.FieldFolder, Values: []string{filepath.Join(s.Home, "work")}}}}
		if _, err := s.Resolve(record, recipe); inside && err != nil || !inside && !fault.Is(err, fault.Grant) {
			t.Errorf("%s: %v", below, err)
		}
	}
}

func TestEveryChangeOfARecipeIsShown(t *testing.T) {
	text := func(words ...string) (templates []catalog.Template) {
		for _, word := range words {
			templates = append(templates, catalog.Text(word))
		}
		return templates
	}
	base := func() catalog.Recipe {
		return catalog.Recipe{
			Stdio: &catalog.Stdio{Command: catalog.Text("server"), Args: append(text("a b"), catalog.Template{{Setup: "root"}})},
			Setup: map[string]catalog.Field{"root": {Kind: catalog.FieldFolder, Access: catalog.Read}},
		}
	}
	for name, change := range map[string]func(*catalog.Recipe){
		"split argument": func(r *catalog.Recipe) { r.Stdio.Args = append(text("a", "b"), r.Stdio.Args[1]) },
		"literal hole":   func(r *catalog.Recipe) { r.Stdio.Args[1] = catalog.Text("${setup.root}") },
		"variable":       func(r *catalog.Recipe) { r.Stdio.Env = map[string]catalog.Template{"LD_PRELOAD": nil} },
		"folder":         func(r *catalog.Recipe) { r.Stdio.Cwd = catalog.Text("/") },
		"access": func(r *catalog.Recipe) {
			r.Setup["root"] = catalog.Field{Kind: catalog.FieldFolder, Access: catalog.ReadWrite}
		},
		"field":        func(r *catalog.Recipe) { delete(r.Setup, "root") },
		"network":      func(r *catalog.Recipe) { r.Sandbox.NoNetwork = true },
		"reads":        func(r *catalog.Recipe) { r.Sandbox.Read = []string{"~/.ssh"} },
		"no hosts":     func(r *catalog.Recipe) { r.Sandbox.NoHosts = true },
		"installation": func(r *catalog.Recipe) { r.Installs = map[string]*catalog.Install{"tool": {}} },
	} {
		changed := base()
		change(&changed)
		if len(changes(terms(base()), terms(changed))) == 0 {
			t.Errorf("%s is not shown", name)
		}
	}
}

func TestAnUpgradeShowsOnlyTheHostsAndLimitsThatChange(t *testing.T) {
	termsOf := func(memory int64, hosts ...string) []adapter.Term {
		return terms(catalog.Recipe{Stdio: &catalog.Stdio{}, Sandbox: catalog.Sandbox{Hosts: hosts, Memory: memory}})
	}
	got := changes(termsOf(1<<30, "a.example", "b.example"), termsOf(1<<30+1, "*", "10.0.0.0/8:5432", "a.example"))
	want := []adapter.Change{
		{Label: "Host *", After: "every public host on ports 80 and 443"},
		{Label: "Host 10.0.0.0/8:5432", After: "every address in that range, even inside your network, on port 5432"},
		{Label: "Memory", Before: "at most 1GiB, with all that it starts", After: "at most 1073741825B, with all that it starts"},
		{Label: "Host b.example", Before: "that host on ports 80 and 443"},
	}
	if !slices.Equal(got, want) {
		t.Errorf("%+v", got)
	}
}

func TestWhatANewerAgentWroteSurvives(t *testing.T) {
	s := newStore(t)
	newer := `{"mcp":"files","mood":"calm","consents":[{"digest":"sha256:0","recipe":{"wasm":{}},"at":"2026-01-01T00:00:00Z","witness":1}],
		"values":{"gpu":{"kind":"device","values":["0"],"vendor":"any"}}}`
	if err := errors.Join(os.MkdirAll(s.dir(), 0o700), os.WriteFile(s.path("files"), []byte(newer), 0o600),
		s.Agree(t.Context(), "files", catalog.Recipe{Stdio: &catalog.Stdio{}}, nil)); err != nil {
		t.Fatal(err)
	}
	saved, _ := os.ReadFile(s.path("files"))
	for _, member := range []string{"mood", "wasm", "witness", "gpu", "vendor"} {
		if !strings.Contains(string(saved), member) {
			t.Errorf("%s is gone from %s", member, saved)
		}
	}
}

func TestConcurrentSetupsLoseNothingAndLeaveOneSecret(t *testing.T) {
	s := newStore(t)
	var setups sync.WaitGroup
	for _, command := range []string{"a", "b", "c", "d"} {
		setups.Go(func() {
			recipe := catalog.Recipe{Stdio: &catalog.Stdio{Command: catalog.Text(command)}, Setup: map[string]catalog.Field{"token": {Kind: catalog.FieldSecret}}}
			if err := errors.Join(s.Agree(t.Context(), "one", recipe, map[string][]string{"token": {command}}), s.Agree(t.Context(), "One", recipe, nil)); err != nil {
				t.Error(err)
			}
		})
	}
	setups.Wait()
	record, err := s.Get("One")
	secrets, _ := os.ReadDir(string(vault.In(s.StateDir)))
	if err != nil || len(record.Consents) != 4 || len(secrets) != 1 {
		t.Errorf("%d consents, %d secrets, %v", len(record.Consents), len(secrets), err)
	}
}
