package placement_test

import (
	"fmt"
	"log"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/placement"
)

func ExampleTable_Resolve() {
	loaded := config.Load("../../examples/quickstart", config.Options{})
	if err := loaded.Err(); err != nil {
		log.Fatal(err)
	}
	table, alice := placement.Compile(loaded.Catalog), catalog.Subject{ID: "alice"}
	placed, err := table.Resolve(alice, "files", "")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(placed.Target, placed.Scope)

	_, err = table.Resolve(alice, "files", catalog.Cloud)
	fmt.Println(err)
	// Output:
	// personal global
	// EDGE_UNAUTHORIZED_TARGET: "files" cannot run on target "cloud" for you: choose personal.
}
