package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// fleetCommands are the `edge` commands that talk to the gateway.
func fleetCommands() []*cobra.Command {
	return []*cobra.Command{
		edgeApproveCommand(), edgeTokenCommand(), edgeListCommand(), edgeGetCommand(), edgeUpdateCommand(),
		deviceActionCommand("default", "Make a device its owner's default", adminapi.SetDefaultDevice, "", "%q is now its owner's default device."),
		remoteInstallCommand("retry", "Have a device try a failed installation again", adminapi.RetryInstall),
		remoteInstallCommand("prune", "Have a device remove the installed versions that it no longer needs", adminapi.PruneInstall),
		deviceActionCommand("disconnect", "End a device's connection; its agent connects again", adminapi.DisconnectDevice,
			"End the connection of %q? Its calls in flight fail.", "Disconnected %q."),
		deviceActionCommand("revoke", "End a device's enrolment and free its name", adminapi.RevokeDevice,
			"Revoke %q? Its workloads stop, and it must join again to come back.", "Revoked %q."),
	}
}

func edgeListCommand() *cobra.Command {
	var as string
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List devices, with what is ready on each",
		RunE: func(cmd *cobra.Command, _ []string) error {
			user, err := parseAs(as)
			if err != nil {
				return err
			}
			none, header := "No devices. Run `fentaris edge join URL --name NAME` on one.", []string{"NAME", "STATUS", "OWNER", "POOLS", "PLATFORM", "DEPLOYMENTS"}
			return askAndList(cmd, adminapi.ListDevices, adminapi.UserRef{User: user}, none, header, func(device adminapi.Device) []string {
				return []string{device.Name, device.Status, device.Owner, strings.Join(device.Pools, ","), device.Platform, deploymentSummary(device.Deployments)}
			})
		},
	}
	cmd.Flags().StringVar(&as, "as", "", "only the devices that user:NAME may use")
	return addJSONFlag(cmd)
}

// deploymentSummary counts what is ready, and names the first few that are not.
func deploymentSummary(deployments []adminapi.Deployment) string {
	const shown = 3
	var waiting []string
	for _, deployment := range deployments {
		if deployment.Readiness != "ready" {
			waiting = append(waiting, deployment.MCP+": "+deployment.Readiness)
		}
	}
	summary := fmt.Sprintf("%d/%d ready", len(deployments)-len(waiting), len(deployments))
	if len(waiting) > shown {
		waiting = append(waiting[:shown], "…")
	}
	if len(waiting) > 0 {
		summary += " (" + strings.Join(waiting, ", ") + ")"
	}
	return summary
}

func edgeGetCommand() *cobra.Command {
	return addJSONFlag(&cobra.Command{
		Use:   "get NAME",
		Short: "Show one device",
		RunE: func(cmd *cobra.Command, args []string) error {
			return askAndReport(cmd, adminapi.GetDevice, adminapi.DeviceRef{Name: args[0]}, printInventoryEntry)
		},
	})
}

func printInventoryEntry(w io.Writer, device adminapi.Device) {
	status, owner, agent, workloads := device.Status, device.Owner, "", ""
	if !device.Since.IsZero() {
		status += " since " + terminal.Time(device.Since)
	}
	if device.Default {
		owner += " (their default device)"
	}
	if device.ProtocolVersion > 0 {
		agent = strings.TrimPrefix(fmt.Sprintf("%s, protocol %d", device.AgentVersion, device.ProtocolVersion), ", ")
	}
	if device.Capacity > 0 {
		workloads = fmt.Sprintf("%d of %d", device.Workloads, device.Capacity)
	}
	clone := terminal.Time(device.CloneSeenAt)
	if clone != "" {
		clone += ": another machine has this key. Revoke the device and join each machine again"
	}
	terminal.Table(w, nil, slices.DeleteFunc([][]string{
		{"Name", device.Name}, {"Description", device.Description}, {"Status", status}, {"Owner", owner},
		{"Pools", strings.Join(device.Pools, ", ")}, {"Tags", strings.Join(device.Tags, ", ")}, {"Platform", device.Platform},
		{"Agent", agent}, {"Sandbox", device.Sandbox}, {"Features", strings.Join(device.Features, ", ")}, {"Workloads", workloads},
		{"Key", device.Fingerprint}, {"Enrolled", terminal.Time(device.EnrolledAt)},
		{"Inventory version", strconv.FormatInt(device.InventoryVersion, 10)}, {"Clone seen", clone},
	}, func(row []string) bool { return row[1] == "" }))

	var rows [][]string
	for _, deployment := range device.Deployments {
		if deployment.InGrace {
			deployment.Readiness += " (the last recipe still serves)"
		}
		rows = append(rows, []string{deployment.MCP, deployment.Readiness, deployment.Detail})
		for _, installation := range deployment.Installations {
			rows = append(rows, []string{"  install." + installation.Name, installation.State, installation.Detail})
		}
	}
	if len(rows) > 0 {
		fmt.Fprintln(w)
		terminal.Table(w, []string{"MCP", "READINESS", "DETAIL"}, rows)
	}
}

func edgeUpdateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "update NAME", Short: "Change a device's name, description, tags or pools"}
	flags := cmd.Flags()
	name := flags.String("name", "", "the new name")
	description := flags.String("description", "", "the new description")
	tags := flags.StringArray("tag", nil, `replace the tags; may be repeated, and --tag "" leaves none`)
	pools := flags.StringArray("pool", nil, `replace the pools; may be repeated, and --pool "" leaves none (admins only)`)
	expected := flags.Int64("expected-version", 0, "fail unless this is the device's inventory version")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for _, list := range []*[]string{tags, pools} {
			*list = slices.DeleteFunc(*list, func(item string) bool { return item == "" })
		}
		update := adminapi.DeviceUpdate{
			Name: args[0], NewName: ifGiven(cmd, "name", name), Description: ifGiven(cmd, "description", description),
			Tags: ifGiven(cmd, "tag", tags), Pools: ifGiven(cmd, "pool", pools), ExpectedVersion: ifGiven(cmd, "expected-version", expected),
		}
		if update.NewName == nil && update.Description == nil && update.Tags == nil && update.Pools == nil {
			return errors.New("nothing to change: pass --name, --description, --tag or --pool")
		}
		return askAndReport(cmd, adminapi.UpdateDevice, update, func(w io.Writer, device adminapi.Device) {
			fmt.Fprintf(w, "%q is at inventory version %d.\n", device.Name, device.InventoryVersion)
		})
	}
	return addJSONFlag(cmd)
}

func ifGiven[T any](cmd *cobra.Command, flag string, value *T) *T {
	if !cmd.Flags().Changed(flag) {
		return nil
	}
	return value
}

func remoteInstallCommand(verb, short string, route adminapi.Route[adminapi.DeploymentRef, adminapi.Device]) *cobra.Command {
	return addJSONFlag(&cobra.Command{
		Use:   verb + " NAME MCP",
		Short: short,
		RunE: func(cmd *cobra.Command, args []string) error {
			return askAndReport(cmd, route, adminapi.DeploymentRef{Name: args[0], MCP: args[1]}, func(w io.Writer, device adminapi.Device) {
				fmt.Fprintf(w, "Asked %q to %s. It does so in the background.\n", device.Name, verb)
			})
		},
	})
}

// deviceActionCommand does one thing to a named device, after asking the question if there is one.
func deviceActionCommand(verb, short string, route adminapi.Route[adminapi.DeviceRef, adminapi.Device], question, done string) *cobra.Command {
	cmd := addJSONFlag(&cobra.Command{
		Use:   verb + " NAME",
		Short: short,
		RunE: func(cmd *cobra.Command, args []string) error {
			if question != "" {
				if err := confirm(cmd, fmt.Sprintf(question, args[0])); err != nil {
					return err
				}
			}
			return askAndReport(cmd, route, adminapi.DeviceRef{Name: args[0]}, func(w io.Writer, device adminapi.Device) { fmt.Fprintf(w, done+"\n", device.Name) })
		},
	})
	if question != "" {
		addYesFlag(cmd)
	}
	return cmd
}
