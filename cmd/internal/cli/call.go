package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

func callCommand() *cobra.Command {
	var route endpointFlags
	return addJSONFlag(route.addFlags(&cobra.Command{
		Use:     "call TOOL [JSON]",
		Short:   "Call a tool, with arguments as a JSON object, or - to read them from standard input",
		Example: `  fentaris call files__read_file '{"path": "README.md"}'`,
		RunE: func(cmd *cobra.Command, args []string) error {
			input, err := toolArguments(cmd, args[1:])
			if err != nil {
				return err
			}
			gateway, err := route.open(cmd)
			if err != nil {
				return err
			}
			defer gateway.Close()
			result, failed, err := gateway.CallTool(cmd.Context(), args[0], input, func(message string) { note(cmd, "%s", message) })
			if err != nil {
				return err
			}
			err = report(cmd, result, func(w io.Writer) {
				if failed {
					w = cmd.ErrOrStderr()
				}
				terminal.ToolResult(w, result)
			})
			return cmp.Or(err, exitIf(failed, 1))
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
