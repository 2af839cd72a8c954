package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// terminalClient is `fentaris tools` and `fentaris call` as an MCP client. It is of the legacy era because such a
// session can be ended, and its servers with it, when the command exits.
var terminalClient = &upstream.Client{Version: mcpwire.LegacyVersion, Info: jsontext.Value(`{"name":"fentaris","version":"1"}`)}

func toolsCommand() *cobra.Command {
	var route endpoint
	return addJSONFlag(route.addFlags(&cobra.Command{
		Use:   "tools",
		Short: "List the tools that you may use",
		Args:  arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			gateway, err := route.open(cmd)
			if err != nil {
				return err
			}
			defer gateway.close()
			tools, err := gateway.listTools(cmd.Context())
			if err != nil {
				return err
			}
			if len(tools) == 0 {
				note(cmd, "No tools. `fentaris explain --live --user USER TOOL` says why one is missing.")
			}
			return report(cmd, tools, func(w io.Writer) {
				rows := make([][]string, len(tools))
				for i, tool := range tools {
					summary, _, _ := strings.Cut(strings.TrimSpace(mcpwire.GetString(tool, "description")), "\n")
					rows[i] = []string{mcpwire.GetString(tool, "name"), redact.Clip(summary, 100)}
				}
				printTable(w, nil, rows)
			})
		},
	}))
}

func callCommand() *cobra.Command {
	var route endpoint
	return addJSONFlag(route.addFlags(&cobra.Command{
		Use:     "call TOOL [JSON]",
		Short:   "Call a tool, with arguments as a JSON object, or - to read them from standard input",
		Example: `  fentaris call files__read_file '{"path": "README.md"}'`,
		Args:    arguments(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			input, err := toolArguments(cmd, args[1:])
			if err != nil {
				return err
			}
			gateway, err := route.open(cmd)
			if err != nil {
				return err
			}
			defer gateway.close()
			result, err := gateway.request(cmd.Context(), mcpwire.MethodCallTool, progressNotes{cmd}, mcpwire.Object(
				mcpwire.Member{Name: "name", Value: mcpwire.Quote(args[0])},
				mcpwire.Member{Name: "arguments", Value: input},
				mcpwire.Member{Name: mcpwire.Meta, Value: jsontext.Value(`{"progressToken":1}`)}))
			if err != nil {
				return err
			}
			failed := mcpwire.Get(result, "isError").Kind() == 't'
			err = report(cmd, result, func(w io.Writer) {
				if failed {
					w = cmd.ErrOrStderr()
				}
				printResult(w, result)
			})
			if err == nil && failed {
				return exitStatus(1)
			}
			return err
		},
	}))
}

func toolArguments(cmd *cobra.Command, args []string) (jsontext.Value, error) {
	if len(args) == 0 {
		return jsontext.Value("{}"), nil
	}
	text := args[0]
	if text == "-" {
		data, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), mcpwire.MaxMessageBytes+1))
		if err != nil {
			return nil, err
		}
		text = strings.TrimPrefix(string(data), "\ufeff")
	}
	const example = `give an object such as '{"path": "README.md"}'`
	input := jsontext.Value(strings.TrimSpace(text))
	if refusal, ok := errors.AsType[*mcpwire.Error](mcpwire.Validate(input)); ok {
		return nil, fmt.Errorf("the arguments cannot be read (%s): %s", refusal.Message, example)
	}
	if input.Kind() != '{' {
		return nil, errors.New("the arguments are not a JSON object: " + example)
	}
	return input, nil
}

// printResult writes the text of a tool's result, and names whatever else it holds.
func printResult(w io.Writer, result jsontext.Value) {
	var parts []string
	for content := range mcpwire.Elements(mcpwire.Get(result, "content")) {
		kind := mcpwire.GetString(content, "type")
		if kind == "resource" {
			content = mcpwire.Get(content, "resource")
		}
		if text := mcpwire.Get(content, "text"); text != nil {
			parts = append(parts, mcpwire.String(text))
			continue
		}
		about := cmp.Or(mcpwire.GetString(content, "uri"), mcpwire.GetString(content, "mimeType"))
		parts = append(parts, fmt.Sprintf("[%s %s: --json shows it]", kind, about))
	}
	if structured := mcpwire.Get(result, "structuredContent"); parts == nil && structured != nil {
		parts = append(parts, string(structured))
	}
	for _, part := range parts {
		// A pipe gets the text as it is, so that a file can be saved.
		if isTerminal(w) {
			part = redact.Text(strings.ReplaceAll(part, "\r\n", "\n"))
		}
		fmt.Fprintln(w, strings.TrimSuffix(part, "\n"))
	}
}

// progressNotes shows what a call reports while it runs, such as that it waits for an approval.
type progressNotes struct{ cmd *cobra.Command }

func (p progressNotes) Notify(method string, params jsontext.Value) {
	if message := mcpwire.GetString(params, "message"); method == mcpwire.NotifyProgress && message != "" {
		note(p.cmd, "%s", message)
	}
}

func (progressNotes) Ask(context.Context, string, jsontext.Value) (upstream.Reply, error) {
	return upstream.Reply{}, errors.New("`fentaris call` answers no questions")
}
