package config_test

import (
	"fmt"
	"log"

	"github.com/fentaris/fentaris-go/config"
)

func ExampleLoad() {
	result := config.Load("../examples/quickstart", config.Options{})
	if err := result.Err(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Catalog.MCPs["files"].Description)
	for _, test := range result.Tests {
		fmt.Printf("%s: %t\n", test.Name, test.Passed)
	}
	// Output:
	// Files in a folder on your own machine
	// people read on their own device, but not secrets: true
}

func ExampleCompile() {
	result := config.Compile(&config.Sources{Files: map[string]string{"main.hcl": `pool "build" { groups = ["ci"] }`}})
	for _, problem := range result.Diagnostics.Errors() {
		fmt.Printf("%s:%d: %s\n", problem.File, problem.Line, problem.Summary)
	}
	// Output: main.hcl:1: Unknown group "ci"
}
