package observe

import (
	"io/fs"
	"os"
	"strconv"
	"strings"
	"testing"
)

// Operators' alerts match on these names, so the gateway may add events but never rename one.
func TestNoEventLosesItsName(t *testing.T) {
	var source strings.Builder
	gateway := os.DirFS("../..")
	err := fs.WalkDir(gateway, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		text, err := fs.ReadFile(gateway, path)
		source.Write(text)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	frozen, err := os.ReadFile("testdata/events.txt")
	if err != nil {
		t.Fatal(err)
	}
	for name := range strings.FieldsSeq(string(frozen)) {
		if !strings.Contains(source.String(), strconv.Quote(name)) {
			t.Errorf("nothing reports %s", name)
		}
	}
}
