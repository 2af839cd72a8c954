package access

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
)

var (
	mcps   = []string{"git", "wiki"}
	tools  = []string{"read_a", "read_b", "write_a"}
	groups = []string{"g0", "g1", "g2", "g3"}
	users  = []string{"u0", "u1", "u2", "u3", "u4", "u5"}
)

func randomConfiguration(random *rand.Rand) string {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	var hcl strings.Builder
	hcl.WriteString("target \"own\" { device = user_default_device() }\ntarget \"named\" { device = named_device(\"x\") }\n")
	for _, group := range groups {
		fmt.Fprintf(&hcl, "group %q {\nmembers = [%q]\nclaims = [%[1]q]\n}\n", group, pick(users...))
	}
	for i := range 2 + random.IntN(6) {
		fmt.Fprintf(&hcl, "policy \"p%d\" {\n%s\n%s %q { tools = [%q] }\n}\n", i,
			pick("", `groups = ["`+pick(groups...)+`"]`, `groups = ["`+pick(groups...)+`"]`, `users = ["`+pick(users...)+`"]`),
			pick("allow", "allow", "allow", "deny", "deny", "approve"), pick("git", "wiki", "*"), pick("*", "*", "read_*", "write_a"))
	}
	for _, mcp := range mcps {
		fmt.Fprintf(&hcl, "mcp %q {\nstdio { command = \"x\" }\n}\n", mcp)
		for _, scope := range []string{"", `groups = ["g0"]`, `groups = ["g3"]`, `users = ["u1"]`} {
			if random.IntN(3) == 0 {
				fmt.Fprintf(&hcl, "placement %q {\n%s\ntarget = %q\n}\n", mcp, scope, pick("own", "named", "cloud"))
			}
		}
	}
	return hcl.String()
}

// rowOf finds a person's row as the page tells its reader to.
func rowOf(rows []Row, subject catalog.Subject) Row {
	if at := slices.IndexFunc(rows, func(row Row) bool { return row.User == subject.ID }); at >= 0 {
		return rows[at]
	}
	theirs := slices.DeleteFunc(slices.Clone(subject.Groups), func(group string) bool {
		return !slices.ContainsFunc(rows, func(row Row) bool { return row.User == "" && slices.Contains(row.Groups, group) })
	})
	return rows[slices.IndexFunc(rows, func(row Row) bool { return row.User == "" && slices.Equal(row.Groups, theirs) })]
}

// read works out a call's fate from a row alone.
func read(row Row, tool string) (_ catalog.Effect, target string) {
	has := func(effect catalog.Effect) bool {
		return slices.ContainsFunc(row.Rules, func(rule *policy.Rule) bool {
			return rule.Effect == effect && slices.ContainsFunc(rule.Tools, func(pattern string) bool { return policy.Match(pattern, tool) })
		})
	}
	switch {
	case !row.Reaches || has(catalog.Deny) || !has(catalog.Allow):
		return catalog.Deny, ""
	case has(catalog.Approve):
		return catalog.Approve, row.Target
	}
	return catalog.Allow, row.Target
}

func TestEveryPersonsRowAgreesWithExplain(t *testing.T) {
	random, seen := rand.New(rand.NewPCG(21, 8)), map[string]int{}
	for range 400 {
		hcl := randomConfiguration(random)
		compiled := config.Compile(&config.Sources{Files: map[string]string{"main.hcl": hcl}})
		if compiled.Err() != nil {
			continue // Its members' placements are ambiguous.
		}
		snapshot, err := live.NewSnapshot(1, compiled.Catalog)
		if err != nil {
			t.Fatal(err)
		}
		claims := map[string][]string{}
		for _, user := range users {
			claims[user] = []string{groups[random.IntN(len(groups))], groups[random.IntN(len(groups))]}[:random.IntN(3)]
		}
		for _, mcp := range mcps {
			rows, _ := New(snapshot, claims).Rows(mcp, 1000)
			for _, user := range append(users, "stranger") {
				subject := snapshot.Policy.Subject(user, claims[user])
				for _, tool := range tools {
					e := config.Explain(snapshot.Catalog, snapshot.Policy, snapshot.Placement, config.Question{Subject: subject, Tool: mcp + "__" + tool})
					for _, row := range []Row{rowOf(rows, subject), For(snapshot, subject, mcp)} {
						if effect, target := read(row, tool); effect != e.Decision || target != e.Target {
							t.Fatalf("%+v calling %s of %s: the row %+v says %s on %q, and explain %+v\n%s", subject, tool, mcp, row, effect, target, e, hcl)
						}
					}
					own := For(snapshot, subject, mcp)
					own.Rules = WithoutHidden(own.Rules)
					if effect, _ := read(own, tool); !e.Hidden && effect != e.Decision {
						t.Fatalf("%+v is shown %s for %s of %s, and explain says %+v\n%s", subject, effect, tool, mcp, e, hcl)
					}
					for _, rule := range own.Rules {
						if !slices.ContainsFunc(append(tools, "read_other", "other"), func(name string) bool {
							return policy.Match(rule.Tools[0], name) && snapshot.Policy.For(subject).Visible(mcp, policy.Tool, name)
						}) {
							t.Fatalf("%+v is shown %s %s of %s, which is all hidden from them\n%s", subject, rule.Effect, rule.Tools, mcp, hcl)
						}
					}
					seen[string(e.Decision)+" "+e.Target]++
					seen[string(e.Code)]++
				}
			}
		}
	}
	for _, kind := range []string{"deny ", "allow cloud", "allow own", "approve named", string(fault.PlacementAmbiguous)} {
		if seen[kind] < 10 {
			t.Errorf("only %d calls were %q", seen[kind], kind)
		}
	}
}
