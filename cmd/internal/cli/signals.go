package cli

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

// stopGrace is how long a command has to return after a signal. One that is computing or reading does not notice it.
const stopGrace = time.Second

// slowToStop lists the commands that have calls to drain, processes to end or files to tidy, and take the time they need.
var slowToStop = []string{"serve", "dev", "connect", "backup", "restore", "edge run", "edge setup", "edge installation"}

// interruptible returns a context that ends at the first SIGINT or SIGTERM. A second one ends the program at once.
func interruptible(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	_, path, _ := strings.Cut(cmd.CommandPath()+" ", " ")
	slow := slices.ContainsFunc(slowToStop, func(name string) bool { return strings.HasPrefix(path, name+" ") })
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		defer signal.Stop(signals)
		select {
		case <-ctx.Done():
		case received := <-signals:
			cancel()
			if number, _ := received.(syscall.Signal); !slow {
				time.AfterFunc(stopGrace, func() { os.Exit(128 + int(number)) })
			}
		}
	}()
	return ctx, cancel
}
