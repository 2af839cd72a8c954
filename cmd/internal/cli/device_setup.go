package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/login"
	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/edgeagent"
	"github.com/fentaris/fentaris-go/engine/redact"
)

// maxValueFile is past the longest value, so that the agent's own limit is the one that an owner meets.
const maxValueFile = 1 << 20

func deviceSetupCommand() *cobra.Command {
	var settings, files []string
	var signIn signInFlags
	cmd := addJSONFlag(addYesFlag(&cobra.Command{
		Use:   "setup [MCP]",
		Short: "Review a server, agree to it and give it its values",
		Long: "Shows what a server will run, what it may touch and what has changed since you last agreed, and asks for its values.\n" +
			"If the server needs your account, it then has you sign in, and keeps the tokens on this device.\n" +
			"With no MCP, it goes through all that are waiting.",
		RunE: onDevice(func(cmd *cobra.Command, agent *edgeagent.Agent, names []string) error {
			if signIn.again && len(names) == 0 {
				return errors.New("name the MCP to sign in to: `fentaris edge setup MCP --sign-in`")
			}
			values, err := setupValues(cmd, settings, files)
			if err == nil && len(names) == 0 {
				names, err = awaitingSetup(cmd, agent)
			}
			if err != nil {
				return err
			}
			if len(values) > 0 && len(names) != 1 {
				return errors.New("name the MCP that the values are for: `fentaris edge setup MCP --set FIELD=VALUE`")
			}
			yes, _ := cmd.Flags().GetBool("yes")
			var done []edgeagent.Deployment
			var failures error
			for _, name := range names {
				request := edgeagent.SetupRequest{MCP: name, Values: values, Agreed: yes, Progress: terminal.Progress(cmd.ErrOrStderr())}
				deployment, err := agent.Setup(cmd.Context(), signIn.addTo(cmd, request))
				switch {
				case err == nil, errors.Is(err, edgeagent.ErrNotSignedIn):
					done = append(done, deployment)
				case len(names) > 1 && errors.Is(err, edgeagent.ErrDeclined):
					note(cmd, "Skipped %s.", name)
				case errors.Is(err, edgeagent.ErrCancelled):
					return err
				default:
					failures = errors.Join(failures, err)
				}
			}
			if failures != nil && done == nil {
				return failures
			}
			return errors.Join(failures, reportSetup(cmd, agent, done))
		}),
	}))
	cmd.Flags().StringArrayVar(&settings, "set", nil, "give a value, as `FIELD=VALUE`; repeat it for several folders")
	cmd.Flags().StringArrayVar(&files, "set-file", nil, "read a value from a file, as `FIELD=PATH`, or from standard input with FIELD=-")
	cmd.Flags().BoolVar(&signIn.again, "sign-in", false, "sign in again, or as someone else")
	cmd.Flags().BoolVar(&signIn.later, "no-sign-in", false, "save consent and values, and leave the sign-in for later")
	cmd.Flags().BoolVar(&signIn.noBrowser, "no-browser", false, "only print the address at which to sign in")
	cmd.Flags().Uint16Var(&signIn.port, "callback-port", 0, "have the browser return to this `PORT` on 127.0.0.1, for a provider that wants a fixed one")
	cmd.MarkFlagsMutuallyExclusive("sign-in", "no-sign-in")
	return cmd
}

type signInFlags struct {
	again, later, noBrowser bool
	port                    uint16
}

func (f signInFlags) addTo(cmd *cobra.Command, request edgeagent.SetupRequest) edgeagent.SetupRequest {
	request.SignInAgain, request.CallbackPort = f.again, int(f.port)
	if !f.later {
		request.ShowSignIn = func(address string) {
			note(cmd, "Sign in to %s at this address:\n\n  %s\n", request.MCP, address)
			if !f.noBrowser {
				login.OpenBrowser(address)
			}
		}
	}
	return request
}

func reportSetup(cmd *cobra.Command, agent *edgeagent.Agent, done []edgeagent.Deployment) error {
	status, err := agent.Status(cmd.Context())
	if err != nil {
		return err
	}
	return report(cmd, done, func(w io.Writer) {
		outcome := "is ready."
		if status.Connection == edgeagent.Stopped {
			outcome = "is set up, and will serve once the agent runs: " + status.Next + "."
		}
		for _, deployment := range done {
			if deployment.Next != "" {
				fmt.Fprintf(w, "%s awaits your sign-in: %s.\n", redact.Line(deployment.MCP), redact.Line(deployment.Next))
				continue
			}
			fmt.Fprintln(w, terminal.Paint(w, terminal.Green, redact.Line(deployment.MCP)), outcome)
		}
	})
}

// awaitingSetup names the MCPs that need their owner. One that was denied comes back only when it is named.
func awaitingSetup(cmd *cobra.Command, agent *edgeagent.Agent) (names []string, err error) {
	reviews, err := agent.Reviews(cmd.Context())
	for _, review := range reviews {
		switch {
		case review.Denied:
			note(cmd, "%[1]s stays denied. To allow it, run `fentaris edge setup %[1]s`.", review.MCP)
		case review.NeedsSetup:
			names = append(names, review.MCP)
		}
	}
	switch {
	case err != nil || names != nil:
	case reviews == nil:
		note(cmd, "The gateway has placed no server on this device.")
	default:
		note(cmd, "Nothing is waiting. To change a server's values, run `fentaris edge setup MCP`.")
	}
	return names, err
}

func setupValues(cmd *cobra.Command, settings, files []string) (map[string][]string, error) {
	values := map[string][]string{}
	for i, setting := range append(settings, files...) {
		field, value, ok := strings.Cut(setting, "=")
		if !ok || field == "" {
			return nil, errors.New("--set takes FIELD=VALUE, and --set-file FIELD=PATH") // The text may be a secret.
		}
		if i >= len(settings) {
			var err error
			if value, err = readValueFile(cmd, value); err != nil {
				return nil, err
			}
		}
		values[field] = append(values[field], value)
	}
	return values, nil
}

// readValueFile returns the text of a file, or of standard input for "-", without what an editor adds around it.
func readValueFile(cmd *cobra.Command, path string) (_ string, err error) {
	var data []byte
	if path == "-" {
		data, err = io.ReadAll(io.LimitReader(cmd.InOrStdin(), maxValueFile))
	} else {
		data, err = readAtMost(path, maxValueFile)
	}
	text := strings.ReplaceAll(strings.TrimPrefix(string(data), "\uFEFF"), "\r\n", "\n")
	return strings.TrimSpace(text), err
}
