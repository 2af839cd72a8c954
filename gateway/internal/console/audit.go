package console

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/admin"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/store"
)

// auditFilter is the form above the log, as it was filled in.
type auditFilter struct{ User, MCP, Client, Outcome, From, To string }

type auditList struct {
	auditFilter
	Outcomes []outcome
	Doubts   []*doubt
	Entries  []auditRow
	// Newer and Older are addresses. Paused is set if the page's own direction has not been searched to its end.
	Newer, Older   string
	Paused, Upward bool
	Filtered       bool
}

type auditRow struct {
	store.AuditEntry
	// What names an operation, and is empty for a call. Why explains a denial that no rule made.
	What, Why  string
	ClientName string
	Result     outcome
}

func (c *console) audit(v *visit) (page, error) {
	form := auditFilter{v.Form.Get("user"), v.query("mcp"), v.query("client"), v.query("outcome"), v.query("from"), v.query("to")}
	search, err := form.search()
	if err != nil {
		return page{}, err
	}
	search.BeforeID, _ = strconv.ParseInt(v.query("before"), 10, 64) // Anything else is the first page.
	search.AfterID, _ = strconv.ParseInt(v.query("after"), 10, 64)
	found, err := invoke(c, v, admin.SearchAudit, search)
	if err != nil {
		return page{}, err
	}
	shown := auditList{auditFilter: form, Outcomes: outcomes, Paused: found.Paused, Upward: search.AfterID > 0, Filtered: form != auditFilter{}}
	if shown.Upward && found.Next == 0 && len(found.Entries) < pageSize { // The newest page is a full one.
		return page{}, redirect(v.with("after", "", "before", ""))
	}
	link := func(field string, id int64) string {
		if id <= 0 {
			return ""
		}
		return v.with("before", "", "after", "", field, strconv.FormatInt(id, 10))
	}
	if shown.Newer, shown.Older = link("after", search.BeforeID-1), link("before", found.Next); shown.Upward {
		shown.Newer, shown.Older = link("after", found.Next), link("before", search.AfterID+1)
	}
	for _, entry := range found.Entries {
		row := describeEntry(entry, v.who.IsAdmin())
		row.ClientName = c.clientName(entry.User, entry.Client)
		shown.Entries = append(shown.Entries, row)
	}
	if len(found.Entries) == 0 && search.BeforeID+search.AfterID == 0 {
		unknown, _ := c.doubtUser(v, form.User) // The entries are the answer, and this only a hint.
		shown.Doubts = slices.DeleteFunc([]*doubt{unknown, c.doubtMCP(v, form.MCP)}, func(d *doubt) bool { return d == nil })
	}
	return page{"audit", "Audit", shown}, nil
}

func (f auditFilter) search() (search admin.AuditSearch, _ error) {
	search.AuditQuery = adminapi.AuditQuery{User: f.User, MCP: f.MCP, Client: f.Client, Limit: pageSize}
	search.Wants = func(entry *store.AuditEntry) bool {
		if f.Outcome == "" {
			return true
		}
		result := resultOf(entry)
		return f.Outcome == result.Class || f.Outcome == string(result.Code)
	}
	var early, late error
	search.Since, early = parseMinute(f.From)
	if search.Until, late = parseMinute(f.To); f.To != "" {
		search.Until = search.Until.Add(time.Minute) // The minute that was named is included.
	}
	switch {
	case early != nil || late != nil:
		return search, errors.New("a time in the filter must look like 2027-01-31T09:30, in UTC")
	case f.To != "" && !search.Since.Before(search.Until):
		return search, errors.New("the filter ends before it begins: go back, and swap its two times")
	}
	return search, nil
}

// parseMinute reads what a browser's field for a date and a time sends. Nothing is the zero time.
func parseMinute(text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	return time.Parse("2006-01-02T15:04", text)
}

func resultOf(entry *store.AuditEntry) outcome {
	switch {
	case entry.Action != store.ActionHost:
		return outcomeOf(entry.Outcome)
	case catalog.Effect(entry.Decision) == catalog.Allow:
		return outcome{Word: "reached", Class: succeeded}
	}
	return outcome{Word: "refused", Class: refused}
}

func describeEntry(entry store.AuditEntry, forAdmin bool) auditRow {
	row := auditRow{AuditEntry: entry, Result: resultOf(&entry)}
	if entry.Action != store.ActionCall {
		row.What = operationWords(entry.Action)
		if entry.Action == live.OriginApply || entry.Action == live.OriginRollback {
			row.Name = fmt.Sprint("version ", entry.CatalogVersion)
		}
		return row
	}
	row.Name = cmp.Or(entry.Name, entry.Asked)
	switch unnamed := entry.MCP == ""; {
	case catalog.Effect(entry.Decision) != catalog.Deny || entry.Rule != "":
	case unnamed && row.Name == "" && entry.Count > 0:
		row.Why = "These are refusals of several kinds, merged."
	case unnamed && forAdmin:
		row.Why = "No MCP has that name."
	case unnamed:
		row.Why = "It does not exist, or no rule allows it to you."
	case entry.Toolset != "":
		row.Why = "No rule allows it, or the toolset leaves it out."
	default:
		row.Why = "No rule allows it, and what no rule allows is denied."
	}
	return row
}
