package cli

import (
	"cmp"
	"errors"
	"io"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/gatewayclient"
	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

func logsCommand() *cobra.Command {
	var query adminapi.LogQuery
	var follow bool
	cmd := &cobra.Command{
		Use:   "logs MCP",
		Short: "Show what a server in the cloud has lately written",
		Long: "Show what a server in the cloud has lately written, with secrets masked: its time, user, session and text.\n" +
			"It needs the admin role. A device's output stays on the device: run `fentaris edge logs MCP` there.",
		RunE: func(cmd *cobra.Command, args []string) error {
			if query.MCP = args[0]; query.Limit < 1 {
				return errors.New("--limit must be at least 1")
			}
			logs, err := gatewayclient.Call(cmd.Context(), adminapi.ReadLogs, query)
			if err != nil {
				return err
			}
			if logs.Note != "" {
				note(cmd, "%s", logs.Note)
			}
			if follow {
				return followLogs(cmd, query.MCP, logs)
			}
			if noteGaps(cmd, logs, 0); len(logs.Lines) == 0 && logs.Note == "" {
				note(cmd, "%s has written nothing since the gateway started.", query.MCP)
			}
			return report(cmd, logs.Lines, func(w io.Writer) {
				for _, line := range logs.Lines {
					printLogLine(w, line)
				}
			})
		},
	}
	cmd.Flags().IntVar(&query.Limit, "limit", 200, "how many of the newest lines to show")
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing new lines; with --json, one object a line")
	return addJSONFlag(cmd)
}

func followLogs(cmd *cobra.Command, mcp string, logs adminapi.Logs) (err error) {
	for silent := 0; ; {
		noteGaps(cmd, logs, silent)
		silent = logs.SilentGateways
		for _, line := range logs.Lines {
			if !wantsJSON(cmd) {
				printLogLine(cmd.OutOrStdout(), line)
			} else if encoded, err := json.Marshal(line); err != nil {
				return err
			} else if _, err := cmd.OutOrStdout().Write(append(encoded, '\n')); err != nil {
				return err
			}
		}
		select {
		case <-cmd.Context().Done():
		case <-time.After(followEvery):
		}
		if logs, err = gatewayclient.Call(cmd.Context(), adminapi.ReadLogs, adminapi.LogQuery{MCP: mcp, After: logs.Next}); cmd.Context().Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func noteGaps(cmd *cobra.Command, logs adminapi.Logs, silentBefore int) {
	if logs.Missed {
		note(cmd, "Some lines came too fast to be kept. The gateway's own log has them.")
	}
	if logs.SilentGateways > silentBefore {
		note(cmd, "The lines of %d of the gateways are missing: they did not answer, or run an older release.", logs.SilentGateways)
	}
}

func printLogLine(w io.Writer, line adminapi.LogLine) {
	terminal.Linef(w, "%s  %s  %s  %s", terminal.Time(line.Time), cmp.Or(line.User, "-"), cmp.Or(line.Session, "-"), line.Text)
}
