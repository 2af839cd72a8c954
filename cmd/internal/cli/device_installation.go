package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/edgeagent"
	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/engine/telemetry"
)

// installationAction acts on the installation with a name, which is empty if none was given.
type installationAction func(cmd *cobra.Command, agent *edgeagent.Agent, name string) error

func deviceInstallationCommand() *cobra.Command {
	command := func(use, short string, run installationAction) *cobra.Command {
		return addJSONFlag(addYesFlag(&cobra.Command{
			Use: use + " [NAME]", Short: short,
			RunE: onDevice(func(cmd *cobra.Command, agent *edgeagent.Agent, args []string) error {
				return run(cmd, agent, strings.Join(args, ""))
			}),
		}))
	}
	approve := command("approve", "Review an installation, approve its digest and install it", approveInstallations)
	approve.Flags().String("source", "", "the folder or file at `PATH` that a grant source is built from")
	approve.Flags().String("digest", "", "approve only the recipe with this `DIGEST`, as review showed it")
	return parentCommand("installation", "Manage the servers that the agent installs",
		command("status", "Show each installation, and the health checks", showInstallations),
		command("review", "Show an installation's source, steps and scripts", reviewInstallations),
		approve,
		command("deny", "Refuse the desired version until it is approved", changeInstallation((*edgeagent.Agent).DenyInstallation, "")),
		command("retry", "Install again after a failure, an alteration or a rollback", retryInstallations),
		command("rollback", "Run the last good version, without downloading",
			changeInstallation((*edgeagent.Agent).RollbackInstallation, "Run the last good version of %s in place of the desired one?")),
		command("revoke", "Withdraw every approval, stop its servers and remove its files",
			changeInstallation((*edgeagent.Agent).RevokeInstallation, "Stop the servers of %s, and remove every version of it?")),
		command("cleanup", "Remove the files that no server needs", cleanupInstallations),
	)
}

func showInstallations(cmd *cobra.Command, agent *edgeagent.Agent, name string) error {
	installations, err := agent.Installations(cmd.Context(), name)
	if err != nil {
		return err
	}
	status := struct {
		Installations []edgeagent.Installation `json:"installations"`
		Health        []telemetry.Check        `json:"health"`
	}{installations, agent.InstallationHealth()}
	return report(cmd, status, func(w io.Writer) {
		var rows [][]string
		for _, i := range installations {
			rows = append(rows, []string{i.Name, string(i.State), shortInstallDigest(i.Digest), strings.Join(i.MCPs, ", "), i.Summary})
		}
		if rows == nil {
			fmt.Fprintln(w, "No server on this device has an installation.")
		} else {
			terminal.Table(w, []string{"NAME", "STATE", "DIGEST", "NEEDED BY", "WHAT"}, rows)
		}
		for _, i := range installations {
			explainInstallation(w, i)
		}
		for _, check := range status.Health {
			if check.Status != telemetry.Healthy {
				fmt.Fprintln(w, "\n"+terminal.Paint(w, terminal.Yellow, check.Name+":"), redact.Line(check.Detail))
			}
		}
	})
}

func explainInstallation(w io.Writer, i edgeagent.Installation) {
	if i.State == adapter.InstallRolledBack {
		fmt.Fprintf(w, "\n%s runs %s in place of %s.\n", redact.Line(i.Name), shortInstallDigest(i.Serving), shortInstallDigest(i.Digest))
	}
	if i.Detail != "" {
		fmt.Fprintln(w, "\n"+redact.Line(i.Name+": "+i.Detail))
	}
	for line := range strings.Lines(redact.Text(i.Log)) {
		fmt.Fprintln(w, "  |", strings.TrimSuffix(line, "\n"))
	}
	if i.Next != "" && len(i.MCPs) > 0 {
		fmt.Fprintln(w, "\n"+terminal.Paint(w, terminal.Bold, "Next:"), redact.Line(i.Next))
	}
}

func shortInstallDigest(digest string) string {
	return fmt.Sprintf("%.12s", strings.TrimPrefix(digest, "sha256:"))
}

func reviewInstallations(cmd *cobra.Command, agent *edgeagent.Agent, name string) error {
	reviews, err := agent.InstallationReviews(cmd.Context(), name)
	if err != nil {
		return err
	}
	return report(cmd, reviews, func(w io.Writer) {
		for _, review := range reviews {
			edgeagent.TerminalSetup(nil, w).Show(review)
		}
		if len(reviews) == 0 {
			note(cmd, "No server on this device has an installation.")
		}
	})
}

// installationsIn returns the name that was given, or else the needed installations that are in one of the states.
func installationsIn(cmd *cobra.Command, agent *edgeagent.Agent, name string, states ...adapter.InstallState) (names []string, err error) {
	if name != "" {
		return []string{name}, nil
	}
	installations, err := agent.Installations(cmd.Context(), "")
	for _, i := range installations {
		if len(i.MCPs) > 0 && (states == nil || slices.Contains(states, i.State)) {
			names = append(names, i.Name)
		}
	}
	return slices.Compact(names), err
}

// oneInstallation returns the name that was given, or that of the only installation.
func oneInstallation(cmd *cobra.Command, agent *edgeagent.Agent, name string) (string, error) {
	names, err := installationsIn(cmd, agent, name)
	switch {
	case err != nil:
		return "", err
	case len(names) == 0:
		return "", errors.New("no server on this device has an installation")
	case len(names) > 1:
		return "", fmt.Errorf("name one of %s: use `%s`", strings.Join(names, ", "), cmd.UseLine())
	}
	return names[0], nil
}

// eachInstallation acts on each name, and reports those that succeeded.
func eachInstallation(cmd *cobra.Command, names []string, act func(string) (edgeagent.Installation, error)) (failures error) {
	var done []edgeagent.Installation
	for _, name := range names {
		installation, err := act(name)
		if err == nil {
			done = append(done, installation)
		}
		if failures = errors.Join(failures, err); errors.Is(err, edgeagent.ErrCancelled) || cmd.Context().Err() != nil {
			break
		}
	}
	if names == nil {
		note(cmd, "No installation is waiting for that.")
	}
	if failures != nil && done == nil {
		return failures
	}
	return errors.Join(failures, report(cmd, done, func(w io.Writer) {
		for _, i := range done {
			fmt.Fprintf(w, "%s is %s.\n", terminal.Paint(w, terminal.Bold, redact.Line(i.Name)), strings.ReplaceAll(string(i.State), "-", " "))
		}
	}))
}

func approveInstallations(cmd *cobra.Command, agent *edgeagent.Agent, name string) error {
	request := edgeagent.ApprovalRequest{Progress: terminal.Progress(cmd.ErrOrStderr())}
	request.Agreed, _ = cmd.Flags().GetBool("yes")
	request.Source, _ = cmd.Flags().GetString("source")
	request.Digest, _ = cmd.Flags().GetString("digest")
	if name == "" && request.Source+request.Digest != "" {
		return errors.New("name the installation that --source or --digest is for")
	}
	reviews, err := agent.InstallationReviews(cmd.Context(), name)
	if err != nil {
		return err
	}
	var names []string
	for _, review := range reviews {
		// One that was denied or revoked comes back only when it is named.
		if name != "" || review.NeedsConsent && !review.Denied {
			names = append(names, review.MCP)
		}
	}
	return eachInstallation(cmd, names, func(name string) (edgeagent.Installation, error) {
		request.Name = name
		return agent.ApproveInstallation(cmd.Context(), request)
	})
}

func retryInstallations(cmd *cobra.Command, agent *edgeagent.Agent, name string) error {
	names, err := installationsIn(cmd, agent, name, adapter.InstallFailed, adapter.InstallApproved, adapter.InstallInstalling, adapter.InstallRemoved)
	if err != nil {
		return err
	}
	return eachInstallation(cmd, names, func(name string) (edgeagent.Installation, error) {
		return agent.RetryInstallation(cmd.Context(), name, terminal.Progress(cmd.ErrOrStderr()))
	})
}

// changeInstallation acts on one installation, after the question if there is one.
func changeInstallation(act func(*edgeagent.Agent, context.Context, string) (edgeagent.Installation, error), question string) installationAction {
	return func(cmd *cobra.Command, agent *edgeagent.Agent, name string) error {
		name, err := oneInstallation(cmd, agent, name)
		if err == nil && question != "" {
			err = confirm(cmd, fmt.Sprintf(question, redact.Line(name)))
		}
		if err != nil {
			return err
		}
		return eachInstallation(cmd, []string{name}, func(name string) (edgeagent.Installation, error) { return act(agent, cmd.Context(), name) })
	}
}

func cleanupInstallations(cmd *cobra.Command, agent *edgeagent.Agent, name string) error {
	removals, err := agent.CleanupInstallations(cmd.Context(), name)
	if err != nil && len(removals) == 0 {
		return err
	}
	return errors.Join(err, report(cmd, removals, func(w io.Writer) {
		for _, removal := range removals {
			fmt.Fprintf(w, "%s: removed %d, freeing %.1f MiB; %d still in use.\n", redact.Line(removal.Name), removal.Folders, float64(removal.Bytes)/(1<<20), removal.InUse)
		}
		if len(removals) == 0 {
			fmt.Fprintln(w, "There is nothing to remove.")
		}
	}))
}
