package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// base is a valid configuration with no warning, for a case to add to.
const base = `
mcp "git" {
  stdio { command = "git-server" }
}
target "laptop" { device = user_default_device() }
group "developers" { members = ["alice", "bob"] }
group "leads" { members = ["alice"] }
policy "base" {
  allow "git" {}
}
`

// compileWith compiles a text, as case.hcl, beside base.
func compileWith(text string) *Result {
	return Compile(&Sources{Files: map[string]string{"base.hcl": base, "case.hcl": text}})
}

func valid(t testing.TB, result *Result) *catalog.Catalog {
	t.Helper()
	if err := result.Err(); err != nil {
		t.Fatal(err)
	}
	return result.Catalog
}

// wantOnly checks that there is one diagnostic, of a severity, and that it holds each phrase.
func wantOnly(t *testing.T, result *Result, severity Severity, phrases ...string) {
	t.Helper()
	if len(result.Diagnostics) != 1 || result.Diagnostics[0].Severity != severity || (result.Catalog == nil) != (severity == Error) {
		t.Errorf("want one %s with %q, got:\n%v", severity, phrases, result.Diagnostics)
		return
	}
	for _, phrase := range phrases {
		if text := result.Diagnostics.Error(); !strings.Contains(text, phrase) {
			t.Errorf("%q is not in: %s", phrase, text)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, dir, name, text string) {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o644))
}

func link(t *testing.T, target, dir, name string) {
	t.Helper()
	if err := os.Symlink(target, filepath.Join(dir, name)); err != nil {
		t.Skipf("this system makes no links: %v", err)
	}
}
