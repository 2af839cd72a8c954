// Package cli is the command line: flags in, text out. It makes no decisions of its own.
package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/process"
	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/engine/redact"
)

// exitStatus ends the program with a status, when the command has already said why.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// exitIf returns an exitStatus if the condition holds, and otherwise nil.
func exitIf(condition bool, status int) error {
	if condition {
		return exitStatus(status)
	}
	return nil
}

// slowToStop lists the commands that have calls to drain, processes to end or files to tidy, and take the time they need.
var slowToStop = []string{"serve", "dev", "connect", "backup", "restore", "edge run", "edge setup", "edge installation"}

// Main runs the command that args name, and returns the exit status.
func Main(args []string) int {
	root := rootCommand()
	root.SetArgs(args)
	// Every command inherits this, unless it has a PersistentPreRun of its own.
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error { return refuseRepeats(cmd, args) }
	named, _, _ := root.Find(args) // Execute reports an unknown command.
	_, path, _ := strings.Cut(named.CommandPath()+" ", " ")
	ctx, stop := process.Interruptible(slices.ContainsFunc(slowToStop, func(name string) bool { return strings.HasPrefix(path, name+" ") }))
	defer stop()

	err := root.ExecuteContext(ctx)
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, terminal.Paint(os.Stderr, terminal.Red, "Error:"), redact.Text(err.Error()))
		return 1
	}
	return 0
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "fentaris",
		Short:         "One governed MCP endpoint, for servers in the cloud and on your own devices",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w: see `%s --help`", err, cmd.CommandPath())
	})

	section(root, "Write a configuration", initCommand(), importCommand(), validateCommand(), fmtCommand(), testCommand(), explainCommand())
	section(root, "Run a gateway", devCommand(), serveCommand(), statusCommand(), serversCommand(), logsCommand(), profileCommand(), backupCommand(), restoreCommand())
	section(root, "Change what it serves", planCommand(), applyCommand(), historyCommand(), rollbackCommand(), suggestCommand())
	section(root, "Govern people and calls", keyCommand(), userCommand(), authorizationsCommand(), sessionsCommand(), labelsCommand(), approvalsCommand(), lockCommand(), auditCommand())
	section(root, "Use it", toolsCommand(), callCommand(), connectCommand(), accountCommand(), mcpCommand(), loginCommand(), logoutCommand())
	edge := parentCommand("edge", "Enrol and manage devices")
	section(root, "Devices", edge)
	section(edge, "On the device", deviceCommands()...)
	section(edge, "At the gateway", fleetCommands()...)
	addCommands(root, versionCommand())
	return root
}

// section adds commands under one heading of the parent's help.
func section(parent *cobra.Command, title string, commands ...*cobra.Command) {
	parent.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, command := range commands {
		command.GroupID = title
	}
	addCommands(parent, commands...)
}

// parentCommand only holds other commands. It fails on an unknown one, where cobra would print help and succeed.
func parentCommand(name, short string, children ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{
		Use:                        name,
		Short:                      short,
		Args:                       cobra.ArbitraryArgs,
		SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return fmt.Errorf("unknown command %q: did you mean `%s %s`?", args[0], cmd.CommandPath(), near[0])
			}
			return fmt.Errorf("unknown command %q: see `%s --help`", args[0], cmd.CommandPath())
		},
	}
	return addCommands(parent, children...)
}

// addCommands lets each child that has no Args take the arguments that its Use names: NAME, or [NAME] if it is optional.
func addCommands(parent *cobra.Command, children ...*cobra.Command) *cobra.Command {
	for _, child := range children {
		if child.Args == nil {
			named := strings.Count(child.Use, " ")
			child.Args = arguments(named-strings.Count(child.Use, "["), named)
		}
		parent.AddCommand(child)
	}
	return parent
}

// arguments accepts between least and most arguments, and otherwise shows how the command is used.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing: use `%s`", cmd.UseLine())
		case len(args) > most:
			return fmt.Errorf("unexpected argument %q: use `%s`", args[most], cmd.UseLine())
		}
		return nil
	}
}
