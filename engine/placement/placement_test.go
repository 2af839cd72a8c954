package placement

import (
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/internal/catalogtest"
	"github.com/fentaris/fentaris-go/engine/policy"
)

func subject(id string, groups ...string) catalog.Subject {
	return catalog.Subject{ID: id, Groups: groups}
}

func code(err error) string { return string(fault.From(err, "").Code) }

func TestPrecedence(t *testing.T) {
	cat := catalog.New()
	cat.Placements = []catalog.Placement{
		{MCP: "git", Scope: catalog.ScopeGlobal, Target: "shared", Alternatives: []string{"cloud"}},
		{MCP: "git", Scope: catalog.ScopeGroup, Name: "dev", Target: "personal", Alternatives: []string{"builders"}},
		{MCP: "git", Scope: catalog.ScopeGroup, Name: "qa", Target: "personal", Alternatives: []string{"lab"}},
		{MCP: "git", Scope: catalog.ScopeGroup, Name: "ops", Target: "builders"},
		{MCP: "git", Scope: catalog.ScopeUser, Name: "alice", Target: "studio"},
	}
	table := Compile(cat.Seal())
	for _, c := range []struct {
		subject           catalog.Subject
		mcp, choice, want string
	}{
		{subject("bob"), "other", "", "cloud"},
		{subject("bob"), "other", "cloud", "cloud"},
		{subject("bob"), "other", "shared", "EDGE_UNAUTHORIZED_TARGET"},
		{subject("bob"), "git", "", "shared"},
		{subject("bob"), "git", "cloud", "cloud"},
		{subject("bob", "dev"), "git", "", "personal"},
		{subject("bob", "dev"), "git", "builders", "builders"},
		{subject("bob", "dev"), "git", "cloud", "EDGE_UNAUTHORIZED_TARGET"},
		{subject("bob", "dev", "qa"), "git", "", "personal"},
		{subject("bob", "dev", "qa"), "git", "lab", "lab"},
		{subject("bob", "dev", "ops"), "git", "", "EDGE_PLACEMENT_AMBIGUOUS"},
		{subject("bob", "dev", "ops"), "git", "builders", "builders"},
		{subject("alice", "dev", "ops"), "git", "", "studio"},
		{subject("alice", "dev"), "git", "builders", "EDGE_UNAUTHORIZED_TARGET"},
	} {
		result, err := table.Resolve(c.subject, c.mcp, c.choice)
		if err != nil {
			result.Target = code(err)
		}
		if result.Target != c.want {
			t.Errorf("%+v: got %s", c, result.Target)
		}
	}
}

func TestSelectors(t *testing.T) {
	session, usual := catalog.Selector{Kind: catalog.SelectSession}, catalog.Selector{Kind: catalog.SelectUserDefault}
	cat := catalog.New()
	cat.Pools["build"] = catalog.Audience{Groups: []string{"dev"}}
	cat.Users["carol"] = catalog.User{DefaultDevice: "CAROL 2"}
	cat.Users["dan"] = catalog.User{DefaultDevice: "alice 1"}
	cat.Users["gone"] = catalog.User{Disabled: true}
	for name, selectors := range map[string][]catalog.Selector{
		"personal": {session, usual}, "session": {session}, "named": {{Kind: catalog.SelectNamed, Name: "ALICE 2"}},
		"either": {usual, {Kind: catalog.SelectPool, Name: "build"}},
	} {
		cat.Targets[name] = &catalog.Target{Device: selectors}
	}
	table := Compile(cat.Seal())
	devices := []Device{
		{Name: "alice 2", Owner: "alice", Enrolled: time.Unix(2, 0)}, {Name: "alice 1", Owner: "alice", Enrolled: time.Unix(1, 0)},
		{Name: "bob 1", Owner: "bob"}, {Name: "bob 2", Owner: "bob", Default: true, Enrolled: time.Unix(1, 0)},
		{Name: "carol 1", Owner: "carol", Default: true}, {Name: "carol 2", Owner: "carol"},
		{Name: "ci b", Pools: []string{"build"}}, {Name: "ci a", Pools: []string{"build"}}, {Name: "ci c", Owner: "gone", Pools: []string{"build"}},
	}
	for _, c := range []struct {
		subject              catalog.Subject
		target, header, want string
	}{
		{subject("alice"), "personal", "", "alice 1"},
		{subject("bob"), "personal", "", "bob 2"},
		{subject("carol"), "personal", "", "carol 2"},
		{subject("dan"), "personal", "", "EDGE_UNAVAILABLE"},
		{subject("alice"), "personal", "Alice 2", "alice 2; alice 1"},
		{subject("alice"), "personal", "bob 1", "EDGE_UNAUTHORIZED_TARGET"},
		{subject("alice"), "session", "", "EDGE_UNAVAILABLE"},
		{subject("alice"), "named", "", "alice 2"},
		{subject("bob"), "named", "", "EDGE_UNAUTHORIZED_TARGET"},
		{subject("alice", "dev"), "either", "", "alice 1; ci a, ci b"},
		{subject("dan", "dev"), "either", "", "ci a, ci b"},
		{subject("dan"), "either", "", "EDGE_UNAUTHORIZED_TARGET"},
		{subject(""), "personal", "", "EDGE_UNAVAILABLE"},
	} {
		all, err := table.Candidates(c.subject, c.target, c.header, devices)
		var got []string
		for _, candidates := range all {
			var names []string
			for _, device := range candidates.Devices {
				names = append(names, device.Name)
			}
			got = append(got, strings.Join(names, ", "))
		}
		if err != nil {
			got = []string{code(err)}
		}
		if strings.Join(got, "; ") != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
	if eligible := table.Eligible(subject("alice"), "session", devices); len(eligible) != 2 {
		t.Errorf("all of a user's own devices are eligible, got %v", eligible)
	}
}

func TestStrategies(t *testing.T) {
	for strategy, want := range map[catalog.Strategy][]int{catalog.LeastLoaded: {1, 2, 1, 2}, catalog.RoundRobin: {0, 1, 2, 0}, catalog.Random: {0, 1, 2, 0}} {
		for turn, index := range want {
			if got := Pick(strategy, []float64{3, 1, 1}, uint64(turn)); got != index {
				t.Errorf("%s, turn %d: got %d, want %d", strategy, turn, got, index)
			}
		}
	}
}

func TestADeviceIsAssignedExactlyWhatSomeoneCouldReachOnIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cat, claims := catalogtest.Draw(t).Catalog(), catalogtest.DrawClaims(t)
		set, err := policy.Compile(cat)
		if err != nil {
			t.Fatal(err)
		}
		table := Compile(cat)
		assigner := table.Assigner(set, claims)
		for _, device := range []Device{
			{Name: "laptop", Owner: "alice"}, {Name: "Studio", Owner: "bob"}, {Name: "ci", Pools: []string{"build"}},
			{Name: "studio", Pools: []string{"lab"}}, {Name: "spare", Owner: "carol", Pools: []string{"build", "lab"}},
		} {
			var want []string
			for _, mcp := range catalogtest.MCPs {
				if slices.ContainsFunc(append([]string{"stranger"}, catalogtest.Users...), func(user string) bool {
					who := set.Subject(user, claims[user])
					return set.For(who).Reaches(mcp) &&
						slices.ContainsFunc(table.Choices(who, mcp), func(target string) bool { return table.IsEligible(who, target, device) })
				}) {
					want = append(want, mcp)
				}
			}
			if got := assigner.Desired(device); !slices.Equal(got, want) {
				t.Fatalf("%s: got %q, want %q", device.Name, got, want)
			}
		}
	})
}
