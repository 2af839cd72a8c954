package mcpwire_test

import (
	"fmt"
	"log"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// An edit leaves the rest of a message as it came, large integers included.
func ExampleEdit() {
	message, err := mcpwire.Parse([]byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"git__show","arguments":{"id":9007199254740993}}}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(message.Method, mcpwire.GetString(message.Params, "name"))
	params := mcpwire.Edit(message.Params, mcpwire.Member{Name: "name", Value: mcpwire.Quote("show")})
	fmt.Println(mcpwire.GetString(params, "name"), mcpwire.Get(params, "arguments"))
	// Output:
	// tools/call git__show
	// show {"id":9007199254740993}
}
