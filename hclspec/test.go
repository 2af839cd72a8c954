package hclspec

import (
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// Test is a test block: calls that one subject makes, and what must become of them.
type Test struct {
	Name   string
	User   string
	Claims []string
	// Now is what conditions take for the time. When it is zero, they take the clock's.
	Now   time.Time
	Calls []Call
	Pos   catalog.Pos
}

// Call is one expectation of a test.
type Call struct {
	// Tool is the full name, MCP__NAME.
	Tool string
	// Args is a JSON object.
	Args []byte
	// Client is the call's own, or else the test's. It is empty for a key.
	Client string
	Expect catalog.Effect
	// Target is empty when it does not matter.
	Target string
	Range  hcl.Range
}

func decodeTest(name string, b *block) {
	b.require("user")
	test := Test{Name: name, User: b.name("user", ""), Claims: b.names("claims"), Pos: b.pos()}
	if b.has("now") {
		var err error
		if test.Now, err = time.Parse(time.RFC3339, b.text("now")); err != nil {
			b.invalid("now", `It must be a time such as "2030-01-31T09:00:00Z".`)
		}
	}
	client := b.text("client")
	b.children("call", func(tool string, b *block) { test.Calls = append(test.Calls, decodeCall(tool, client, b)) })
	if len(test.Calls) == 0 {
		b.fail("", fmt.Sprintf("Test %q checks nothing", name), `Add a block such as call "MCP__TOOL" { expect = "allow" }.`)
	}
	b.Tests = append(b.Tests, test)
}

func decodeCall(tool, client string, b *block) Call {
	if mcp, own, _ := strings.Cut(tool, "__"); nameProblem(mcp) != "" || own == "" {
		b.errorAt(b.labelPlace(), fmt.Sprintf("%q is not a tool's full name", tool), "Write the MCP's name, two underscores and the tool's, as in files__read_file.")
	} else if mcp != catalog.Edge {
		b.refer("mcp", mcp, b.labelPlace()) // Or a mistyped name would pass for a denial.
	}
	b.require("expect")
	call := Call{
		Tool: tool, Args: []byte("{}"), Client: b.textOr("client", client), Range: b.place(""),
		Expect: choice(b, "expect", "", catalog.Allow, catalog.Deny, catalog.Approve),
		Target: b.target("target"),
	}
	if call.Expect == catalog.Deny && call.Target != "" {
		b.invalid("target", "A call that is denied runs nowhere. Leave it out.")
	}
	if args, ok := b.value("args"); ok {
		if !isMap(args) || b.meter.Weigh(args, b.place("args")).Hole {
			b.invalid("args", `It must be a map of plain values, such as { path = "notes.md" }.`)
			return call
		}
		if !b.meter.Print(args, b.place("args")) {
			return call
		}
		// A bare null has no type, and would be encoded with a note of that.
		args, _ = cty.Transform(args, func(_ cty.Path, value cty.Value) (cty.Value, error) {
			if value.Type() == cty.DynamicPseudoType {
				return cty.NullVal(cty.String), nil
			}
			return value, nil
		})
		var err error
		if call.Args, err = ctyjson.Marshal(args, args.Type()); err != nil {
			b.invalid("args", "It cannot be written as JSON: %v.", err)
		}
	}
	return call
}
