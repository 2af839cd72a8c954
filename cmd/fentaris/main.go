// Fentaris is an MCP gateway, the agent that runs its servers on devices, and the commands that operate both.
package main

import (
	"os"

	"github.com/fentaris/fentaris-go/cmd/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
