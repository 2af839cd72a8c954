package edgeproto_test

import (
	"fmt"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
)

// An agent takes no digest on trust.
func ExampleDeployment_Verify() {
	recipe := catalog.Recipe{Stdio: &catalog.Stdio{Command: catalog.Text("notes-server")}}
	deployment := edgeproto.Deployment{MCP: "notes", Recipe: recipe, Digest: recipe.Digest()}
	fmt.Println(deployment.Verify())

	deployment.Recipe.Stdio.Command = catalog.Text("other-server")
	fmt.Println(fault.From(deployment.Verify(), "").Code)
	// Output:
	// <nil>
	// EDGE_PROTOCOL
}
