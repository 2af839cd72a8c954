// Package process sets up the running program as its environment asks: signals, log, traces and garbage collector.
package process

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/fentaris/fentaris-go/engine/syncs"
)

// stopGrace is how long a command has to return after a signal. One that is computing or reading does not notice it.
const stopGrace = time.Second

// Interruptible returns a context that ends at the first SIGINT or SIGTERM. A second one ends the program at once.
// Unless it is slow to stop, the program also ends a moment after the first.
func Interruptible(slow bool) (context.Context, context.CancelFunc) {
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

// Hangups delivers a value after each SIGHUP.
func Hangups(ctx context.Context) <-chan struct{} {
	signals, rereads := make(chan os.Signal, 1), syncs.NewSignal()
	signal.Notify(signals, syscall.SIGHUP)
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-signals:
				rereads.Raise()
			}
		}
	}()
	return rereads
}
