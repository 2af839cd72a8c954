package config

import (
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// FuzzCompile checks that any text gives errors or a catalog, and that a catalog survives storage and formatting.
func FuzzCompile(f *testing.F) {
	archive, err := txtar.ParseFile("testdata/mistakes.txtar")
	must(f, err)
	for _, file := range archive.Files {
		f.Add(string(file.Data))
	}
	f.Add(company(1))
	f.Add(`variable "v" {
  type    = list(object({ a = optional(set(number), [1]) }))
  default = [{}]
}
group "g" { members = [for v in var.v : "%{for a in v.a}${a}%{endfor}"] }`)
	f.Fuzz(func(t *testing.T, text string) {
		result := compileWith(text)
		report := result.Diagnostics.Error()
		if (result.Catalog == nil) == (result.Err() == nil) || strings.Contains(report, "runtime error") || strings.Contains(report, "Cannot compile the") {
			t.Fatalf("got %s", report)
		}
		if result.Catalog == nil {
			return
		}
		stored, err := catalog.Decode(result.Catalog.Encode())
		must(t, err)
		if digest := result.Catalog.Digest(); stored.Digest() != digest || valid(t, compileWith(layOut(normalise(text)))).Digest() != digest {
			t.Fatal("the digest changes")
		}
	})
}
