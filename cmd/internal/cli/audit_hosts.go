package cli

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/gatewayclient"
	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/store"
)

// maxNamedHosts bounds the hosts that are shown for one MCP, of those allowed and of those refused.
const maxNamedHosts = 2000

// hostTotal is what one MCP has tried at one host. The host is "" for all that are not named.
type hostTotal struct {
	MCP     string    `json:"mcp"`
	Host    string    `json:"host"`
	Allowed int64     `json:"allowed"`
	Refused int64     `json:"refused"`
	Last    time.Time `json:"last"`
}

func auditHostsCommand() *cobra.Command {
	query := adminapi.AuditQuery{Action: store.ActionHost, NewestFirst: true, Limit: adminapi.MaxAuditPage}
	var since catalog.Duration
	cmd := &cobra.Command{
		Use:     "hosts",
		Short:   "Show how often each confined server was allowed or refused each host",
		Example: "  fentaris audit hosts --mcp github --since 30d",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if since > 0 {
				query.Since = time.Now().Add(-time.Duration(since))
			}
			totals, err := sumHosts(cmd, query)
			if err != nil {
				return err
			}
			if len(totals) == 0 && query.MCP+query.User != "" {
				note(cmd, "Nothing matches. Check the names that you gave, and that the server's sandbox sets hosts: only such servers are counted.")
			} else if len(totals) == 0 {
				note(cmd, `No host was tried. Only servers whose sandbox sets hosts are counted: hosts = ["*"] allows and counts every public one.`)
			}
			return report(cmd, totals, func(w io.Writer) {
				var rows [][]string
				for _, t := range totals {
					rows = append(rows, []string{
						t.MCP, cmp.Or(t.Host, "(others)"), strconv.FormatInt(t.Allowed, 10), strconv.FormatInt(t.Refused, 10), terminal.Time(t.Last),
					})
				}
				terminal.Table(w, []string{"MCP", "HOST", "ALLOWED", "REFUSED", "LAST"}, rows)
			})
		},
	}
	cmd.Flags().StringVar(&query.User, "user", "", "only this user's servers")
	cmd.Flags().StringVar(&query.MCP, "mcp", "", "only this MCP")
	cmd.Flags().Var(durationFlag{&since}, "since", "only tries this recent, such as 1h or 30d")
	return addJSONFlag(cmd)
}

// sumHosts reads the entries newest first, so that the hosts which it has room to name are the most recent.
func sumHosts(cmd *cobra.Command, query adminapi.AuditQuery) ([]*hostTotal, error) {
	type pair struct{ mcp, of string }
	totals, named := map[pair]*hostTotal{}, map[pair]int{}
	for {
		page, err := gatewayclient.Call(cmd.Context(), adminapi.ReadAudit, query)
		if err != nil {
			return nil, err
		}
		for _, entry := range page {
			key, kind := pair{entry.MCP, entry.Name}, pair{entry.MCP, entry.Decision}
			if totals[key] == nil && named[kind] >= maxNamedHosts {
				key.of = ""
			}
			if totals[key] == nil {
				totals[key] = &hostTotal{MCP: entry.MCP, Host: key.of, Last: entry.Time}
				named[kind]++
			}
			if catalog.Effect(entry.Decision) == catalog.Allow {
				totals[key].Allowed += int64(entry.Count)
			} else {
				totals[key].Refused += int64(entry.Count)
			}
			query.BeforeID = entry.ID
		}
		if len(page) < query.Limit {
			return slices.SortedFunc(maps.Values(totals), func(a, b *hostTotal) int {
				return cmp.Or(cmp.Compare(a.MCP, b.MCP), cmp.Compare(b.Allowed, a.Allowed), cmp.Compare(b.Refused, a.Refused), cmp.Compare(a.Host, b.Host))
			}), nil
		}
	}
}
