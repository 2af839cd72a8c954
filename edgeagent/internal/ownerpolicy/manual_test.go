package ownerpolicy

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

func TestEveryAgentPolicyInTheManualIsValid(t *testing.T) {
	fence := regexp.MustCompile("(?ms)^[ \t]*```hcl agent\r?\n(.*?)^[ \t]*```")
	pages, err := filepath.Glob("../../../docs/*.md")
	if err != nil || len(pages) == 0 {
		t.Fatalf("found no manual: %v", err)
	}
	top, _ := filepath.Glob("../../../*.md")
	for _, page := range append(pages, top...) {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range fence.FindAllSubmatch(text, -1) {
			if _, err := parse(page, block[1]); err != nil {
				t.Errorf("%v, in:\n%s", err, block[1])
			}
		}
	}
}
