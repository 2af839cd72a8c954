// Package access says who reaches which MCP, where it runs for them and under which rules. It sorts people into classes
// whose members are all treated alike, so that one row is the whole truth for each. It is pure.
package access

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
)

// Row is what one class of people, or one person, has of one MCP.
type Row struct {
	MCP string
	// User is set for someone whom a rule or a placement names. Otherwise the row is for those who are in these Groups,
	// and in no other group that has a row.
	User   string
	Groups []string

	Reaches bool
	// Target is where it runs, unless placements disagree, and Alternatives where else a session may choose.
	Target       string
	Alternatives []string
	Rules        []*policy.Rule
}

// For returns a subject's row.
func For(s *live.Snapshot, subject catalog.Subject, mcp string) Row {
	rights := s.Policy.For(subject)
	row := Row{MCP: mcp, User: subject.ID, Groups: subject.Groups, Reaches: rights.Reaches(mcp), Rules: rights.Rules(mcp)}
	if placed, err := s.Placement.Resolve(subject, mcp, ""); err == nil {
		row.Target = placed.Target
		row.Alternatives = slices.DeleteFunc(slices.Clone(placed.Choices), func(target string) bool { return target == placed.Target })
	}
	return row
}

// Map sorts the known people.
type Map struct {
	snapshot *live.Snapshot
	people   *policy.Directory
	// memberships holds each set of groups that someone has.
	memberships [][]string
}

// New takes each user's stored claims.
func New(s *live.Snapshot, claims map[string][]string) *Map {
	m, seen := &Map{snapshot: s, people: s.Policy.Directory(claims)}, map[string][]string{}
	for _, user := range m.people.Users() {
		groups := m.people.Subject(user).Groups
		seen[strings.Join(groups, "\x00")] = groups
	}
	m.memberships = slices.Collect(maps.Values(seen))
	return m
}

// Rows returns an MCP's first rows, and how many there are: everyone else, each group that matters to it, each mix of
// those that someone has, and each user whom it names.
func (m *Map) Rows(mcp string, most int) (rows []Row, total int) {
	groups, users := m.named(mcp)
	classes := [][]string{nil}
	for group := range groups {
		classes = append(classes, []string{group})
	}
	for _, membership := range m.memberships {
		if mix := slices.DeleteFunc(slices.Clone(membership), func(group string) bool { return !groups[group] }); len(mix) > 1 {
			classes = append(classes, mix)
		}
	}
	slices.SortFunc(classes, func(a, b []string) int { return cmp.Or(len(a)-len(b), slices.Compare(a, b)) })
	var subjects []catalog.Subject
	for _, class := range slices.CompactFunc(classes, slices.Equal) {
		subjects = append(subjects, catalog.Subject{Groups: class})
	}
	for _, user := range slices.Sorted(maps.Keys(users)) {
		subjects = append(subjects, m.people.Subject(user))
	}
	for _, subject := range subjects[:min(len(subjects), most)] {
		rows = append(rows, For(m.snapshot, subject, mcp))
	}
	return rows, len(subjects)
}

// named returns the groups and users that any rule or placement of an MCP singles out, whatever it does for them.
func (m *Map) named(mcp string) (groups, users map[string]bool) {
	groups, users = map[string]bool{}, map[string]bool{}
	for _, rule := range m.snapshot.Policy.Rules(mcp) {
		for _, group := range rule.Audience.Groups {
			groups[group] = true
		}
		for _, user := range rule.Audience.Users {
			users[user] = true
		}
		for group := range m.snapshot.Catalog.Groups {
			if rule.ReadsGroups() && strings.Contains(rule.When, strconv.Quote(group)) {
				groups[group] = true
			}
		}
	}
	for _, placed := range m.snapshot.Catalog.Placements {
		if placed.MCP == mcp && placed.Scope == catalog.ScopeGroup {
			groups[placed.Name] = true
		} else if placed.MCP == mcp && placed.Scope == catalog.ScopeUser {
			users[placed.Name] = true
		}
	}
	return groups, users
}
