package console

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/gateway/internal/console/access"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
)

// An MCP has briefRows beside others, and maxRows on a page of its own. A row has maxRules.
const briefRows, maxRows, maxRules = 12, 300, 20

type accessPage struct {
	User, MCP string
	Doubts    []*doubt
	// Groups are the User's, and ShutOut says why they reach nothing, whatever the rules say.
	Groups  []string
	ShutOut string
	// Own has a user's rows, and MCPs everyone's.
	Own   []accessRow
	MCPs  []accessTable
	Pager pager
}

type accessTable struct {
	MCP  string
	Rows []accessRow
	// More counts the rows that are left out.
	More int
}

type accessRow struct {
	access.Row
	Lines []ruleLine
	// More counts the rules that are left out.
	More int
}

type ruleLine struct {
	Effect              catalog.Effect
	Covers, When, Terms string
}

// access gives no rows for a name that nothing has, since they would look like an answer.
func (c *console) access(v *visit) (page, error) {
	snapshot, shown := c.Catalog.Current(), accessPage{User: v.Form.Get("user"), MCP: v.query("mcp")}
	if !hasRole(v.who) {
		shown.User = v.who.User
	}
	unknown, err := c.doubtUser(v, shown.User)
	shown.Doubts = slices.DeleteFunc([]*doubt{unknown, c.doubtMCP(v, shown.MCP)}, func(d *doubt) bool { return d == nil })
	mcps, most := c.knownMCPs(v), briefRows
	if shown.MCP != "" {
		mcps, most = []string{shown.MCP}, maxRows
	}
	switch {
	case err != nil || len(shown.Doubts) > 0:
	case shown.User != "":
		c.fillOwnAccess(v, &shown, snapshot, mcps)
	default:
		everyone := access.New(snapshot, c.Auth.Claims())
		mcps, shown.Pager = paginate(v, mcps)
		for _, mcp := range mcps {
			rows, total := everyone.Rows(mcp, most)
			table := accessTable{MCP: mcp, More: total - len(rows)}
			for _, row := range rows {
				table.Rows = append(table.Rows, describeAccess(row))
			}
			shown.MCPs = append(shown.MCPs, table)
		}
	}
	return page{"access", "Access", shown}, err
}

func (c *console) fillOwnAccess(v *visit, shown *accessPage, snapshot *live.Snapshot, mcps []string) {
	viewer := snapshot.For(c.Auth.Subject(snapshot, shown.User))
	if shown.Groups = viewer.Subject.Groups; c.Auth.Blocked(shown.User) {
		shown.ShutOut = "blocked"
	} else if snapshot.Catalog.Users[shown.User].Disabled {
		shown.ShutOut = "disabled"
	}
	if shown.ShutOut != "" {
		return
	}
	mcps, shown.Pager = paginate(v, slices.DeleteFunc(mcps, func(mcp string) bool { return shown.MCP == "" && len(viewer.Rights.Rules(mcp)) == 0 }))
	for _, mcp := range mcps {
		row := access.For(snapshot, viewer.Subject, mcp)
		if !hasRole(v.who) {
			row.Rules = access.WithoutHidden(row.Rules)
		}
		shown.Own = append(shown.Own, describeAccess(row))
	}
}

func describeAccess(row access.Row) accessRow {
	described := accessRow{Row: row, More: max(0, len(row.Rules)-maxRules)}
	// What takes away comes first, so that a cut list never looks more generous than it is.
	rules := slices.Clone(row.Rules)
	if described.More > 0 {
		slices.SortStableFunc(rules, func(a, b *policy.Rule) int { return -strings.Compare(string(a.Effect), string(b.Effect)) })
	}
	for _, rule := range rules[:len(rules)-described.More] {
		described.Lines = append(described.Lines, describeRule(rule))
	}
	return described
}

func describeRule(rule *policy.Rule) ruleLine {
	covers := slices.Clone(rule.Tools)
	for _, resource := range rule.Resources {
		covers = append(covers, "resource "+resource)
	}
	for _, prompt := range rule.Prompts {
		covers = append(covers, "prompt "+prompt)
	}
	described := ruleLine{Effect: rule.Effect, Covers: strings.Join(covers, ", "), When: rule.When}
	if described.Covers == "*, resource *, prompt *" {
		described.Covers = "everything"
	}
	switch rule.Effect {
	case catalog.Limit:
		described.Terms = fmt.Sprintf("%d per %s", rule.Calls, rule.Per)
	case catalog.Approve:
		described.Terms = "by " + cmp.Or(strings.Join(rule.By, " or "), "the caller")
	case catalog.Redact:
		described.Terms = strings.Join(slices.Concat(rule.Detect, rule.Regexps), ", ")
	}
	if len(rule.After) > 0 {
		described.Terms = strings.TrimSpace(described.Terms + " after " + strings.Join(rule.After, " and "))
	}
	return described
}
