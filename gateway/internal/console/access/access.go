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
	// memberships holds them by the set of groups that they have.
	memberships [][]catalog.Subject
}

// New takes each user's stored claims.
func New(s *live.Snapshot, claims map[string][]string) *Map {
	m, seen := &Map{snapshot: s, people: s.Policy.Directory(claims)}, map[string][]catalog.Subject{}
	for _, user := range m.people.Users() {
		subject := m.people.Subject(user)
		groups := strings.Join(subject.Groups, "\x00")
		seen[groups] = append(seen[groups], subject)
	}
	for _, groups := range slices.Sorted(maps.Keys(seen)) {
		m.memberships = append(m.memberships, seen[groups])
	}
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
	for _, members := range m.memberships {
		if mix := slices.DeleteFunc(slices.Clone(members[0].Groups), func(group string) bool { return !groups[group] }); len(mix) > 1 {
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

// Clash is a mix of groups that someone is in, and whose placements of an MCP disagree.
type Clash struct {
	MCP    string
	Groups []string
}

// Clashes returns one for each MCP that has any. It asks for the claims only if some MCP could have one.
func Clashes(s *live.Snapshot, claims func() map[string][]string) (clashes []Clash) {
	byGroups := map[string]int{}
	for _, placed := range s.Catalog.Placements {
		if placed.Scope == catalog.ScopeGroup {
			byGroups[placed.MCP]++
		}
	}
	maps.DeleteFunc(byGroups, func(_ string, placements int) bool { return placements < 2 })
	if len(byGroups) == 0 {
		return nil
	}
	m := New(s, claims())
	for _, mcp := range slices.Sorted(maps.Keys(byGroups)) {
		for _, members := range m.memberships {
			if subject, found := m.unplaced(mcp, members); found {
				clash := Clash{MCP: mcp}
				for _, placed := range s.Placement.Winners(subject, mcp) {
					clash.Groups = append(clash.Groups, placed.Name)
				}
				clashes = append(clashes, clash)
				break
			}
		}
	}
	return clashes
}

// unplaced finds, among people with the same groups, one who may use an MCP and has no placement of their own to settle it.
func (m *Map) unplaced(mcp string, members []catalog.Subject) (_ catalog.Subject, found bool) {
	if _, err := m.snapshot.Placement.Resolve(catalog.Subject{Groups: members[0].Groups}, mcp, ""); err == nil {
		return catalog.Subject{}, false
	}
	for _, subject := range members {
		if row := For(m.snapshot, subject, mcp); row.Reaches && row.Target == "" {
			return subject, true
		}
	}
	return catalog.Subject{}, false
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
