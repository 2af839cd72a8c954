package plan_test

import (
	"fmt"
	"log"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/plan"
)

func ExampleBetween() {
	allowing := func(users string) *catalog.Catalog {
		result := config.Compile(&config.Sources{Vars: map[string]string{"users": users}, Files: map[string]string{"main.hcl": `
			variable "users" { type = list(string) }
			mcp "git" {
			  stdio { command = "git-server" }
			}
			policy "readers" {
			  users = var.users
			  allow "git" { tools = ["log"] }
			}
		`}})
		if err := result.Err(); err != nil {
			log.Fatal(err)
		}
		return result.Catalog
	}
	p, err := plan.Between(allowing(`["alice"]`), allowing(`["alice", "bob"]`), plan.World{})
	if err != nil {
		log.Fatal(err)
	}
	for _, access := range p.Access {
		fmt.Println(access.Subject, "gains", access.Gained, "of", access.MCP)
	}
	// Output: user:bob gains [log] of git
}
