package catalog_test

import (
	"fmt"
	"log"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

func ExampleRecipe_Expand() {
	recipe := catalog.Recipe{Stdio: &catalog.Stdio{
		Command: catalog.Text("notes-server"),
		Args:    []catalog.Template{{{Text: "--root="}, {Setup: "workspace"}}},
	}}
	fmt.Println(recipe.Stdio.Args[0])

	values := map[string][]string{"workspace": {"/home/alice/notes"}}
	launch, err := recipe.Expand(func(hole catalog.Part) ([]string, error) { return values[hole.Setup], nil })
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(launch.Command, launch.Args)
	// Output:
	// --root=${setup.workspace}
	// notes-server [--root=/home/alice/notes]
}

// A digest covers meaning, and not order.
func ExampleCatalog_Digest() {
	digest := func(members ...string) string {
		cat := catalog.New()
		cat.Groups["developers"] = &catalog.Group{Members: members}
		return cat.Seal().Digest()
	}
	fmt.Println(digest("alice", "bob") == digest("bob", "alice"))
	fmt.Println(digest("alice", "bob") == digest("alice"))
	// Output:
	// true
	// false
}
