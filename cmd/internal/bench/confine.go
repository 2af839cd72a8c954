package main

import (
	"context"
	"fmt"
	"os"
)

// confineConfig has the same servers as they were released, confined, and with all that a sandbox block can set.
const confineConfig = `
mcp "free" {
  stdio {
    command = %[1]q
    args    = ["fetcher"]
  }
}
mcp "confined" {
  stdio {
    command = %[1]q
    args    = ["fetcher"]
  }
  sandbox { cloud = true }
}
mcp "strict" {
  stdio {
    command = %[1]q
    args    = ["fetcher"]
  }
  sandbox {
    cloud     = true
    hosts     = [%[2]q, %[3]q]
    memory    = "512MiB"
    processes = 64
  }
}
policy "all" {
  allow "*" {}
}
`

const starts = 101

// confine measures what the sandbox adds to a start, to a call and to a download.
func confine(ctx context.Context, binary string, args []string) error {
	turns, err := parseTurns("confine", args)
	if err != nil {
		return err
	}
	plain, secure := startSources()
	defer plain.Close()
	defer secure.Close()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	config := fmt.Sprintf(confineConfig, self, plain.Listener.Addr(), secure.Listener.Addr())
	return withRig(ctx, binary, config, func(r *rig) error {
		subjects := []subject{r.through("Unconfined", "free"), r.through("Confined", "confined"), r.through("With hosts and limits", "strict")}
		if err := compareStarts(ctx, subjects, starts); err != nil {
			return err
		}
		if err := compareDownloads(ctx, subjects[0], subjects[2], turns.rounds, plain.URL, secure.URL); err != nil {
			return err
		}
		return turns.compare(ctx, subjects, smallCalls)
	})
}
