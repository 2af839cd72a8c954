// Fentaris-edge keeps the older names of the device commands working. New scripts use `fentaris edge`.
package main

import (
	"os"

	"github.com/fentaris/fentaris-go/cmd/internal/cli"
)

func main() { os.Exit(cli.LegacyMain(os.Args[1:])) }
