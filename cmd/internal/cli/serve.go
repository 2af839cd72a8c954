package cli

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/heapsampling"
	"github.com/fentaris/fentaris-go/cmd/internal/process"
	"github.com/fentaris/fentaris-go/cmd/internal/statedir"
	"github.com/fentaris/fentaris-go/gateway"
)

var dataSetting = setting{"data-dir", "FENTARIS_DATA_DIR", "the `DIR` for cloud servers' path.data: by default in the state folder, and in managed mode one that all gateways share"}

func serveCommand() *cobra.Command {
	var options gateway.Options
	cmd := &cobra.Command{
		Use:   "serve [DIR]",
		Short: "Run the gateway, and apply the folder whenever it changes",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			heapsampling.Resume()
			options.Dir, options.Variables, options.Reread = dirArgument(args), configOptions(cmd), process.Hangups(cmd.Context())
			if options.StateDir, err = statedir.Gateway(); err != nil {
				return err
			}
			options.DataDir, options.Hidden = dataSetting.read(cmd), statedir.All()
			if options.Logger, err = process.NewLogger(cmd.ErrOrStderr(), slog.LevelInfo); err != nil {
				return err
			}
			traces, flush, err := process.NewTraces(cmd.Context(), "fentaris", options.Logger)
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
			served, err := gateway.New(cmd.Context(), options)
			if err != nil {
				return explainConfigError(cmd, options.Dir, err)
			}
			process.CollectForDaemon()
			return served.Run(cmd.Context())
		},
	}
	cmd.Flags().StringVar(&options.Listen, "listen", "", "the `ADDR` to listen on (default: the configuration's, or 127.0.0.1:4000)")
	cmd.Flags().BoolVar(&options.Watch, "watch", true, "apply the folder when it changes; with --watch=false it is read only into an empty store")
	return addVarFlags(addModeFlags(addSettings(cmd, dataSetting)))
}
