package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

func statusCommand() *cobra.Command {
	return addJSONFlag(&cobra.Command{
		Use:   "status",
		Short: "Show what the gateway serves, and what needs attention",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return askAndReport(cmd, adminapi.GetStatus, adminapi.None{}, printGatewayStatus)
		},
	})
}

func printGatewayStatus(w io.Writer, status adminapi.Status) {
	terminal.Table(w, nil, [][]string{
		{"Gateway", fmt.Sprintf("%s (%s mode)", status.URL, status.Mode)},
		{"Catalog", fmt.Sprintf("version %d, %.19s", status.Version, status.Digest)},
		{"Devices", fmt.Sprintf("%d enrolled, %d online", status.Devices, status.DevicesOnline)},
		{"Sessions", fmt.Sprint(status.Sessions)},
		{"Health", string(status.Health)},
	})
	for _, check := range status.Checks {
		if check.Status != telemetry.Healthy {
			fmt.Fprintf(w, "  %s %s\n", terminal.Paint(w, terminal.Yellow, redact.Line(check.Name)+":"), redact.Line(check.Detail))
		}
	}
	for _, server := range status.FailingServers {
		printServer(w, server, reasonLines(server))
	}
	printSandbox(w, status.Sandbox)
	for _, warning := range status.Warnings {
		fmt.Fprintf(w, "\n%s %s\n", terminal.Paint(w, terminal.Yellow, "Warning:"), redact.Line(warning))
	}
	if status.WatchPaused {
		fmt.Fprintln(w, "\nWatching is paused: an apply or a rollback left the catalog different from the watched folder.")
		fmt.Fprintln(w, "It resumes when the two agree again.")
	}
	if status.ReloadError != "" {
		fmt.Fprintf(w, "\n%s\n%s\n", terminal.Paint(w, terminal.Red, "The folder was not applied, so the last good version is serving:"), redact.Text(status.ReloadError))
	}
	if len(status.ChangedTools) > 0 {
		fmt.Fprintln(w, "\nThese are withheld until `fentaris lock` is run again and applied:")
		printLockChanges(w, status.ChangedTools)
	}
}

// printSandbox says nothing of a gateway that starts no process.
func printSandbox(w io.Writer, sandbox *adminapi.CloudSandbox) {
	if sandbox == nil || len(sandbox.Confined)+len(sandbox.Unconfined) == 0 {
		return
	}
	rows := [][]string{{"Sandbox", "not enforced"}}
	if sandbox.Mechanism != "" {
		rows[0][1] = sandbox.Mechanism + " enforces " + strings.Join(sandbox.Enforced, ", ")
	}
	if len(sandbox.Confined) > 0 {
		rows = append(rows, []string{"Confined", strings.Join(sandbox.Confined, ", ")})
	}
	if len(sandbox.Unconfined) > 0 {
		rows = append(rows, []string{"Unconfined", strings.Join(sandbox.Unconfined, ", ") + " (with all of the gateway's rights: see cloud_sandbox)"})
	}
	if len(sandbox.Confined) > 0 || sandbox.Mechanism == "" {
		for _, gap := range sandbox.Gaps {
			rows = append(rows, []string{"Gap", gap})
		}
	}
	fmt.Fprintln(w)
	terminal.Table(w, nil, rows)
}
