package cli

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/syncs"
	"github.com/fentaris/fentaris-go/gateway"
)

func serveCommand() *cobra.Command {
	var options gateway.Options
	cmd := &cobra.Command{
		Use:   "serve [DIR]",
		Short: "Run the gateway, and apply the folder whenever it changes",
		Args:  arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			options.Dir, options.Variables, options.Reread = dirArgument(args), configOptions(cmd), hangups(cmd.Context())
			if options.StateDir, err = gatewayStateDir(); err != nil {
				return err
			}
			if options.Logger, err = newLogger(cmd.ErrOrStderr(), slog.LevelInfo); err != nil {
				return err
			}
			traces, flush, err := newTraces(cmd.Context(), "fentaris")
			if err != nil {
				return err
			}
			defer flush()
			options.Traces = traces
			release, err := chooseMode(cmd, args, &options)
			if err != nil {
				return err
			}
			defer release()
			served, err := newGateway(cmd, options)
			if err != nil {
				return err
			}
			collectForDaemon()
			return served.Run(cmd.Context())
		},
	}
	cmd.Flags().StringVar(&options.Listen, "listen", "", "the `ADDR` to listen on (default: the configuration's, or 127.0.0.1:4000)")
	cmd.Flags().BoolVar(&options.Watch, "watch", true, "apply the folder when it changes; with --watch=false it is read only into an empty store")
	return addVarFlags(addModeFlags(cmd))
}

// newGateway shows a configuration's errors with their source lines.
func newGateway(cmd *cobra.Command, options gateway.Options) (*gateway.Gateway, error) {
	served, err := gateway.New(cmd.Context(), options)
	if diagnostics, ok := errors.AsType[config.Diagnostics](err); ok {
		printDiagnostics(cmd.ErrOrStderr(), options.Dir, diagnostics)
		return nil, exitStatus(1)
	}
	return served, err
}

// hangups delivers a value after each SIGHUP.
func hangups(ctx context.Context) <-chan struct{} {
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
