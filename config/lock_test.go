package config

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// The first release wrote this lock file, and gave this digest for its folder.
func TestAReleasedLockKeepsItsDigestAndItsText(t *testing.T) {
	result := Load(filepath.Join("testdata", "released"), Options{})
	if result.Catalog == nil {
		t.Fatal(result.Diagnostics)
	}
	if got := result.Catalog.Digest(); got != "sha256:661185371b999476ab9b57c1f80da2c8065b206ba753b0f361a7522845d533a7" {
		t.Errorf("the digest is %s", got)
	}
	if text, err := EncodeLock(result.Catalog.Lock); err != nil || string(text) != *result.Sources.Lock {
		t.Errorf("it is written again as %s (%v)", text, err)
	}
}

func TestACompleteLockHasAFormatThatIsReadWholeOrNotAtAll(t *testing.T) {
	entries := map[string]catalog.LockedTool{"log": {Digest: "sha256:1"}}
	encoded, err := EncodeLock(map[string]catalog.LockedMCP{"git": {
		Complete: true, Prompts: entries, Earlier: map[string]catalog.LockedMCP{"sha256:2": {Tools: entries}},
	}})
	must(t, err)
	compile := func(old, replacement string) *Result {
		if !strings.Contains(string(encoded), old) {
			t.Fatalf("%s is not in %s", old, encoded)
		}
		return Compile(&Sources{Files: map[string]string{"base.hcl": base}, Lock: new(strings.Replace(string(encoded), old, replacement, 1))})
	}
	if git := compile("", "").Catalog.Lock["git"]; !git.Complete || git.Prompts["log"].Digest != "sha256:1" || git.Earlier["sha256:2"].Tools["log"].Digest != "sha256:1" {
		t.Errorf("it was read as %+v", git)
	}
	wantOnly(t, compile(`"format_version": 2`, `"format_version": 3`), Error, "format_version is 3, and this Fentaris reads 1 and 2")
	wantOnly(t, compile(`"complete"`, `"compleet"`), Error, `does not know "/mcps/git/compleet"`)
}
