package config

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/engine/statefile"
)

func TestAFolderIsEveryHCLFileInAndBelowIt(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "mon café")
	for _, name := range []string{"a.hcl", "deep/er/b c.hcl", ".hidden.hcl", ".git/c.hcl", "prod.vars.hcl", "a.hcl~", "notes.md"} {
		write(t, dir, name, "")
	}
	link(t, "a.hcl", dir, "z-again.hcl")
	link(t, "..", dir, "deep/loop")
	link(t, "nowhere", dir, "README")
	sources, err := Read(dir, Options{Environ: []string{"FENTARIS_VAR_env=a=b", "FENTARIS_TOKEN=x"}})
	must(t, err)
	if got := slices.Sorted(maps.Keys(sources.Files)); !slices.Equal(got, []string{"a.hcl", "deep/er/b c.hcl"}) {
		t.Errorf("read %q", got)
	}
	if !maps.Equal(sources.EnvVars, map[string]string{"env": "a=b"}) {
		t.Errorf("took %v from the environment", sources.EnvVars)
	}
}

func TestAFolderThatCannotBeUsedSaysWhy(t *testing.T) {
	outside := t.TempDir()
	write(t, outside, "x.hcl", base)
	for phrase, spoil := range map[string]func(dir string){
		"The configuration is empty":         func(string) {},
		"x.hcl: Link leaves the folder":      func(dir string) { link(t, filepath.Join(outside, "x.hcl"), dir, "x.hcl") },
		"shared: Link leaves the folder":     func(dir string) { link(t, outside, dir, "shared") },
		"x.hcl:1: A line ends in a carriage": func(dir string) { write(t, dir, "x.hcl", "# A rule follows.\rpolicy \"p\" {}\r") },
		"x.hcl: Broken link":                 func(dir string) { link(t, "gone.hcl", dir, "x.hcl") },
		"x.hcl:2: The file is not UTF-8":     func(dir string) { write(t, dir, "x.hcl", "\n# caf\xe9\n") },
	} {
		dir := t.TempDir()
		spoil(dir)
		wantOnly(t, Load(dir, Options{}), Error, phrase)
	}
	wantOnly(t, Load(filepath.Join(outside, "gone"), Options{}), Error, "cannot open the folder")
	wantOnly(t, Load(filepath.Join(outside, "x.hcl"), Options{}), Error, "is a file")
	wantOnly(t, Load(outside, Options{VarFiles: []string{"gone.vars.hcl"}}), Error, "gone.vars.hcl: Cannot read")
	wantOnly(t, Load(outside, Options{Vars: []string{"env"}}), Error, "NAME=VALUE")
}

func TestFormatKeepsHowAFileWasSaved(t *testing.T) {
	dir := t.TempDir()
	windows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	const untidy, tidy = "user \"a\"{\ndisabled=true # why\n}", "user \"a\" {\n  disabled = true # why\n}\n"
	write(t, dir, "a.hcl", untidy)
	write(t, dir, "b.hcl", windows(untidy))
	write(t, dir, "c.hcl", windows(tidy))
	write(t, dir, "d.hcl", "user   {")
	write(t, dir, "e.vars.hcl", "a=1\n")
	changed, err := Format(dir)
	got := map[string]string{}
	for _, file := range changed {
		got[file.Name] = file.Text
	}
	if want := (map[string]string{"a.hcl": tidy, "b.hcl": windows(tidy), "e.vars.hcl": "a = 1\n"}); !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if err == nil || !strings.HasPrefix(err.Error(), "d.hcl:1: Unclosed") {
		t.Errorf("the broken file gave %v", err)
	}
}

func TestTheSearchOfAFolderHasABound(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "a/main.hcl", base)
	if _, err := (&reader{entries: maxEntries - 2}).read(dir, Options{}); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if _, err := (&reader{entries: maxEntries - 1}).read(dir, Options{}); err == nil || !strings.Contains(err.Error(), "more than 500000 files") {
		t.Errorf("past the limit: %v", err)
	}
}

func TestAFolderInWhichServersWriteIsNotReadEvenByALink(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "main.hcl", "")
	write(t, dir, "data/notes/planted.hcl", "")
	must(t, statefile.MarkPrivate(filepath.Join(dir, "data")))
	link(t, "data/notes", dir, "notes")
	link(t, "data/notes/planted.hcl", dir, "linked.hcl")
	if sources, err := Read(dir, Options{}); err != nil || len(sources.Files) != 1 {
		t.Errorf("read %v, %v", sources, err)
	}
}
