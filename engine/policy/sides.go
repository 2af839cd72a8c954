package policy

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// A test of a URI in a condition is held to what a pattern is: one that lets a call in must match wherever the URI
// leads, and one that keeps it out need match only an alias. So each use of `tool` has a side.

// side says what it does to a condition when a test of `tool` finds a match.
type side int

const (
	makesFalse side = iota - 1
	makesEither
	makesTrue
)

// variable names what stands for `tool` on this side. No condition can spell it.
func (s side) variable() string {
	return [...]string{"tool, negated", "tool, either way", "tool, affirmed"}[s-makesFalse]
}

// sided is a condition in which each use of `tool` is renamed for its side.
type sided struct {
	*condition
	respeller *strings.Replacer
}

func newSided(text string) *sided {
	c, _ := parseCondition(text) // It has been parsed once.
	w := &sideWalker{uses: map[hcl.Range]bool{}}
	for _, variable := range c.expr.Variables() { // These leave out a loop's variable of that name.
		w.uses[variable.SourceRange()] = variable.RootName() == "tool"
	}
	_ = hclsyntax.Walk(c.expr, w)
	return &sided{c, respeller(c.literals)}
}

type sideWalker struct {
	uses  map[hcl.Range]bool
	nodes []hclsyntax.Node
	sides []side
}

func (w *sideWalker) Enter(node hclsyntax.Node) hcl.Diagnostics {
	own := makesTrue
	if top := len(w.nodes) - 1; top >= 0 {
		own = w.sides[top] * sideWithin(w.nodes[top], node)
	}
	w.nodes, w.sides = append(w.nodes, node), append(w.sides, own)
	if use, ok := node.(*hclsyntax.ScopeTraversalExpr); ok && w.uses[use.Traversal.SourceRange()] {
		use.Traversal[0] = hcl.TraverseRoot{Name: own.variable(), SrcRange: use.Traversal[0].SourceRange()}
	}
	return nil
}

func (w *sideWalker) Exit(hclsyntax.Node) hcl.Diagnostics {
	w.nodes, w.sides = w.nodes[:len(w.nodes)-1], w.sides[:len(w.sides)-1]
	return nil
}

// sideWithin says what a match in one part makes of the whole.
func sideWithin(whole, part hclsyntax.Node) side {
	switch e := whole.(type) {
	case *hclsyntax.UnaryOpExpr:
		return makesFalse
	case *hclsyntax.BinaryOpExpr:
		return sideOfOperand(e, part == e.LHS)
	case *hclsyntax.ConditionalExpr:
		switch {
		case part != e.Condition:
		case isLiteral(e.TrueResult, cty.True) || isLiteral(e.FalseResult, cty.False):
		case isLiteral(e.TrueResult, cty.False) || isLiteral(e.FalseResult, cty.True):
			return makesFalse
		default:
			return makesEither
		}
	case *hclsyntax.ForExpr:
		if part == e.CollExpr {
			return makesEither
		}
	case *hclsyntax.IndexExpr:
		if part == e.Key {
			return makesEither
		}
	case *hclsyntax.FunctionCallExpr:
		if e.Name == "lookup" || e.Name == "index" {
			return makesEither
		}
	}
	return makesTrue
}

func sideOfOperand(e *hclsyntax.BinaryOpExpr, isLeft bool) side {
	other, order := e.LHS, makesFalse
	if isLeft {
		other, order = e.RHS, makesTrue
	}
	equality := makesTrue
	switch e.Op {
	case hclsyntax.OpGreaterThan, hclsyntax.OpGreaterThanOrEqual, hclsyntax.OpSubtract:
		return order
	case hclsyntax.OpLessThan, hclsyntax.OpLessThanOrEqual:
		return -order
	case hclsyntax.OpNotEqual:
		equality = makesFalse
	case hclsyntax.OpEqual:
	default:
		return makesTrue
	}
	switch {
	case slices.ContainsFunc(other.Variables(), func(v hcl.Traversal) bool { return strings.HasPrefix(v.RootName(), "tool") }):
		return makesEither
	case isLiteral(other, cty.False, cty.Zero, cty.StringVal(""), cty.NullVal(cty.DynamicPseudoType)): // It asks for no match.
		return -equality
	}
	return equality
}

func isLiteral(expr hclsyntax.Expression, values ...cty.Value) bool {
	if text, ok := expr.(*hclsyntax.TemplateExpr); ok && len(text.Parts) == 1 {
		expr = text.Parts[0]
	}
	literal, ok := expr.(*hclsyntax.LiteralValueExpr)
	return ok && slices.ContainsFunc(values, literal.Val.RawEquals)
}

// toolValues is what `tool` stands for under one reading: where a match lets the call in, where it keeps it out, and
// where that is not known.
type toolValues struct{ opening, closing, either string }

// valuesOf lists them for each reading of a URI.
func (c *sided) valuesOf(uri string, readings *uriReadings) (values []toolValues) {
	start := c.startOf(uri)
	for _, place := range readings.places {
		opening := c.respell(place, start.literal, start.places, start.placeHeads)
		if place == uri || place == uri+"/" { // The parser gives a bare host its slash.
			opening = uri
		}
		values = append(values, toolValues{opening, c.respeller.Replace(place), opening})
	}
	for _, alias := range readings.aliases {
		values = append(values, toolValues{uri, c.respeller.Replace(alias), c.respell(alias, start.literal, start.aliases, start.aliasHeads)})
	}
	return slices.DeleteFunc(values, func(v toolValues) bool { return v == toolValues{uri, uri, uri} })
}

// uriStart is the longest string of a condition that a URI starts with. A reading that differs from the URI only as
// one of that string does is no other thing to the condition's author.
type uriStart struct {
	literal string
	uriReadings
	// placeHeads and aliasHeads list the readings of the string that still hold when more follows it.
	placeHeads, aliasHeads []string
}

func (c *sided) startOf(uri string) (start uriStart) {
	for _, literal := range c.literals {
		if len(literal) > len(start.literal) && strings.HasPrefix(uri, literal) && (literal == uri || !strings.Contains(unescape(literal, ""), "..")) {
			start.literal = literal
		}
	}
	if !strings.Contains(start.literal, ":") {
		return uriStart{}
	}
	start.uriReadings = readURI(start.literal)
	for _, spelling := range spellings(start.literal+"*", false) {
		start.placeHeads = append(start.placeHeads, strings.TrimSuffix(spelling, "*"))
	}
	for _, alias := range start.aliases {
		if strings.HasSuffix(alias, start.literal[len(start.literal)-1:]) {
			start.aliasHeads = append(start.aliasHeads, alias)
		}
	}
	return start
}

// respell writes a reading with the literal in place of one of the literal's own readings.
func (c *sided) respell(reading, literal string, wholes, heads []string) string {
	if slices.Contains(wholes, reading) {
		return literal
	}
	for _, head := range heads {
		if rest, ok := strings.CutPrefix(reading, head); ok {
			return literal + c.respeller.Replace(rest)
		}
	}
	return c.respeller.Replace(reading)
}
