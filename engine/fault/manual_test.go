package fault_test

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestTroubleshootingHasARowForEachCodeReasonAndReadiness(t *testing.T) {
	repository := os.DirFS("../..")
	read := func(path string) string {
		data, err := fs.ReadFile(repository, path)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	var firstCells, source strings.Builder
	for _, row := range regexp.MustCompile(`(?m)^\| ([^|]+) \| [^|]+ \| [^|]+ \|`).FindAllStringSubmatch(read("docs/troubleshooting.md"), -1) {
		firstCells.WriteString(row[1])
	}
	for _, folder := range []string{"engine", "gateway", "edgeagent"} {
		if err := fs.WalkDir(repository, folder, func(path string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
				source.WriteString(read(path))
			}
			return err
		}); err != nil {
			t.Fatal(err)
		}
	}
	// No caller meets these as the reason of a failure.
	unmet := map[string]bool{"ready": true, "no_token": true, "undeclared": true}
	for _, kind := range []struct{ text, pattern string }{
		{read("engine/fault/fault.go"), `"([A-Z][A-Z_]+)"`},
		{source.String(), `\bReadiness = "([a-z-]+)"`},
		{source.String(), `Details\{[^}]*Reason: +"(\w+)"`},
		{source.String(), `[dD]etails\.Reason = "(\w+)"`},
		{source.String(), `\breason[A-Z]\w* += "(\w+)"`},
		{source.String(), `CloseReason\{Name: "(\w+)"`},
		{source.String(), `&need\{adminapi\.\w+, "(\w+)"`},
	} {
		found := regexp.MustCompile(kind.pattern).FindAllStringSubmatch(kind.text, -1)
		if len(found) == 0 {
			t.Errorf("nothing matches %s any more", kind.pattern)
		}
		for _, match := range found {
			if !unmet[match[1]] && !strings.Contains(firstCells.String(), "`"+match[1]+"`") {
				t.Errorf("docs/troubleshooting.md has no row for %s", match[1])
			}
		}
	}
}
