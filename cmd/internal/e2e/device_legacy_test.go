package e2e

import (
	"os"

	"github.com/fentaris/fentaris-go/cmd/internal/cli"
)

// The scripts also run the command's older name.
var _ = program("fentaris-edge", func() { os.Exit(cli.LegacyMain(os.Args[1:])) })
