package hclspec_test

import (
	"fmt"
	"log"

	"github.com/fentaris/fentaris-go/hclspec"
)

func ExampleDecode() {
	spec, problems := hclspec.Decode(hclspec.Input{
		Files: []hclspec.File{{Name: "main.hcl", Text: `
			variable "lead" {}
			group "leads" { members = [var.lead] }
		`}},
		Vars: map[string]string{"lead": "alice"},
	})
	if problems.HasErrors() {
		log.Fatal(problems)
	}
	fmt.Println(spec.Catalog.Groups["leads"].Members)
	// Output: [alice]
}
