package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/gatewayclient"
	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/redact"
)

const (
	noTools = "No tools. `fentaris explain --live --user USER TOOL` says why one is missing."
	// manyTokens is a twentieth of a common context.
	manyTokens = 10_000
)

type toolsFlags struct {
	endpointFlags
	query string
	limit int
	size  bool
}

func toolsCommand() *cobra.Command {
	var flags toolsFlags
	cmd := addJSONFlag(flags.addFlags(&cobra.Command{
		Use:     "tools",
		Short:   "List or search the tools that you may use, or see what their list costs",
		Example: "  fentaris tools --search 'open an issue'\n  fentaris tools --size --mcp coding",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := flags.check(cmd); err != nil {
				return err
			}
			gateway, err := flags.open(cmd)
			if err != nil {
				return err
			}
			defer gateway.Close()
			switch {
			case flags.query != "":
				return flags.search(cmd, gateway)
			case flags.size:
				return measureTools(cmd, gateway)
			}
			return listTools(cmd, gateway)
		},
	}))
	cmd.Flags().StringVar(&flags.query, "search", "", "list the tools that best match this `TEXT`, best first")
	cmd.Flags().IntVar(&flags.limit, "limit", 5, "list `N` matches at most, from 1 to 20")
	cmd.Flags().BoolVar(&flags.size, "size", false, "show what each MCP's part of the list costs, in bytes and estimated tokens")
	return cmd
}

func (f *toolsFlags) check(cmd *cobra.Command) error {
	switch searches := cmd.Flags().Changed("search"); {
	case searches && f.size:
		return errors.New("--size measures the whole list, so it does not go with --search: leave one out")
	case searches && strings.TrimSpace(f.query) == "":
		return errors.New("--search is empty: say what a tool should do, or leave the flag out to list all")
	case !searches && cmd.Flags().Changed("limit"):
		return errors.New("--limit goes with --search")
	case f.limit < 1 || f.limit > 20:
		return errors.New("--limit must be from 1 to 20")
	}
	return nil
}

func listTools(cmd *cobra.Command, gateway *gatewayclient.Session) error {
	tools, err := gateway.ListTools(cmd.Context())
	if err != nil {
		return err
	}
	if len(tools) == 0 {
		note(cmd, noTools)
	}
	return reportTools(cmd, tools)
}

func (f *toolsFlags) search(cmd *cobra.Command, gateway *gatewayclient.Session) error {
	found, err := gateway.Search(cmd.Context(), f.query, f.limit)
	if err != nil {
		return err
	}
	switch {
	case len(found.Tools) > 0:
	case len(found.Waiting) > 0:
		note(cmd, "No tool matches %.100q. A server that is waiting may have one.", f.query)
	default:
		note(cmd, "No tool matches %.100q. Try other words.", f.query)
	}
	err = reportTools(cmd, found.Tools)
	for _, reason := range found.Waiting {
		terminal.Linef(cmd.ErrOrStderr(), "Waiting: %s", reason)
	}
	return err
}

func reportTools(cmd *cobra.Command, tools []jsontext.Value) error {
	return report(cmd, tools, func(w io.Writer) {
		rows := make([][]string, len(tools))
		for i, tool := range tools {
			summary, _, _ := strings.Cut(strings.TrimSpace(mcpwire.GetString(tool, "description")), "\n")
			rows[i] = []string{mcpwire.GetString(tool, "name"), redact.Clip(summary, 100)}
		}
		terminal.Table(w, nil, rows)
	})
}

func measureTools(cmd *cobra.Command, gateway *gatewayclient.Session) error {
	offer, err := gateway.Offer(cmd.Context())
	if err != nil {
		return err
	}
	if len(offer.Tools) == 0 {
		note(cmd, noTools)
	}
	sizes := offer.Sizes()
	return report(cmd, sizes, func(w io.Writer) {
		row := func(name string, size gatewayclient.Size) []string {
			return []string{name, fmt.Sprint(size.Tools), fmt.Sprint(size.Bytes), fmt.Sprint(size.Tokens)}
		}
		var rows [][]string
		for _, share := range sizes.MCPs {
			rows = append(rows, row(cmp.Or(share.MCP, "(search)"), share.Size))
		}
		terminal.Table(w, []string{"MCP", "TOOLS", "BYTES", "TOKENS"}, append(rows, row("(total)", sizes.Total)))
		note(cmd, "Tokens are an estimate: one for every %d bytes of compact JSON.", gatewayclient.BytesPerToken)
		if sizes.Total.Tokens >= manyTokens {
			note(cmd, "Many clients send all of this to the model with every request. %s", offer.HowToShorten())
		}
	})
}
