package policy_test

import (
	"fmt"
	"log"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/policy"
)

func ExampleView_Decide() {
	loaded := config.Load("../../examples/quickstart", config.Options{})
	if err := loaded.Err(); err != nil {
		log.Fatal(err)
	}
	set, err := policy.Compile(loaded.Catalog)
	if err != nil {
		log.Fatal(err)
	}
	alice := set.For(set.Subject("alice", nil))
	for _, args := range []string{`{"path": "README.md"}`, `{"path": "app/.env"}`} {
		decision := alice.Decide(policy.Request{MCP: "files", Kind: policy.Tool, Name: "read_file", Args: []byte(args)})
		fmt.Println(args, decision.Effect)
	}
	// Output:
	// {"path": "README.md"} allow
	// {"path": "app/.env"} deny
}
