package policy

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// errUnknown is the outcome of a condition that needs arguments which were not recorded.
var errUnknown = errors.New("the condition needs the call's arguments")

// condition is a parsed `when`.
type condition struct {
	// expr is the condition as written, and guarded the copy that is evaluated.
	expr, guarded hclsyntax.Expression
	// paths lists the members of args that it reads.
	paths [][]string
	// names lists the keys that it may look up inside those members.
	names []string

	// variables lists the names of the call that it reads.
	variables   []string
	readsGroups bool
	// reads sums these up, for a call that meets no other condition.
	reads *reading
}

func parseCondition(text string) (*condition, error) {
	expr, diags := hclsyntax.ParseExpression([]byte(text), "when", hcl.InitialPos)
	if diags.HasErrors() {
		return nil, describe(diags)
	}
	c := &condition{expr: expr}
	for _, variable := range expr.Variables() {
		if !slices.Contains(c.variables, variable.RootName()) {
			c.variables = append(c.variables, variable.RootName())
		}
		switch variable.RootName() {
		case "args":
			c.paths = append(c.paths, leadingKeys(variable[1:]))
		case "user":
			c.readsGroups = c.readsGroups || !isUser(variable, "id")
		}
	}
	var literals []string
	computesKeys := false
	diags = hclsyntax.VisitAll(expr, func(node hclsyntax.Node) hcl.Diagnostics {
		c.names = append(c.names, keysLookedUp(node)...)
		switch node := node.(type) {
		case *hclsyntax.LiteralValueExpr:
			if node.Val.Type() == cty.String {
				literals = append(literals, node.Val.AsString())
			}
		case *hclsyntax.IndexExpr:
			computesKeys = true
		case *hclsyntax.ForExpr:
			computesKeys = computesKeys || node.KeyVar != ""
		case *hclsyntax.FunctionCallExpr:
			computesKeys = computesKeys || node.Name == "lookup" || node.Name == "keys"
			return checkCall(node)
		}
		return nil
	})
	if computesKeys { // Then any of its strings may end up as a key.
		c.names = append(c.names, literals...)
	}
	if diags.HasErrors() {
		return nil, describe(diags)
	}
	c.reads = readingOf(c)
	c.guarded, _ = hclsyntax.ParseExpression([]byte(text), "when", hcl.InitialPos) // It parsed above.
	var nodes []hclsyntax.Node
	_ = hclsyntax.VisitAll(c.guarded, func(node hclsyntax.Node) hcl.Diagnostics {
		nodes = append(nodes, node)
		return nil
	})
	for _, node := range nodes {
		guardNumbers(node)
	}
	return c, nil
}

func stepKey(step hcl.Traverser) (string, bool) {
	switch step := step.(type) {
	case hcl.TraverseAttr:
		return step.Name, true
	case hcl.TraverseIndex:
		if step.Key.Type() == cty.String && !step.Key.IsNull() {
			return step.Key.AsString(), true
		}
	}
	return "", false
}

func leadingKeys(steps hcl.Traversal) []string {
	var keys []string
	for _, step := range steps {
		key, ok := stepKey(step)
		if !ok {
			break
		}
		keys = append(keys, key)
	}
	return keys
}

// keysLookedUp returns the keys that one node may look up in a value whose place in args is not fixed.
func keysLookedUp(node hclsyntax.Node) []string {
	var steps hcl.Traversal
	switch node := node.(type) {
	case *hclsyntax.ScopeTraversalExpr:
		if steps = node.Traversal[1:]; node.Traversal.RootName() == "args" {
			steps = steps[len(leadingKeys(steps)):]
		} else if node.Traversal.RootName() == "user" {
			return nil
		}
	case *hclsyntax.RelativeTraversalExpr:
		steps = node.Traversal
	}
	var keys []string
	for _, step := range steps {
		if key, ok := stepKey(step); ok {
			keys = append(keys, key)
		}
	}
	return keys
}

// scope is what the conditions of one call see.
type scope struct {
	context *hcl.EvalContext
}

// newScope returns nil when no rule has a condition. It refuses arguments that a server might read otherwise than
// the conditions do.
func newScope(subject catalog.Subject, request Request, rules []*Rule) (*scope, error) {
	var conditions []*condition
	for _, rule := range rules {
		if rule.when != nil {
			conditions = append(conditions, rule.when)
		}
	}
	if conditions == nil {
		return nil, nil
	}
	reads := conditions[0].reads
	if len(conditions) > 1 {
		reads = readingOf(conditions...)
	}
	args := cty.DynamicVal
	if !request.ArgsUnknown {
		var err error
		if args, err = reads.arguments(request.Args); err != nil {
			return nil, err
		}
	}
	values := map[string]cty.Value{"args": args}
	for _, name := range reads.variables {
		switch name {
		case "tool":
			values[name] = cty.StringVal(request.Name)
		case "mcp":
			values[name] = cty.StringVal(request.MCP)
		case "user":
			values[name] = userValue(cty.StringVal(subject.ID), subject.Groups)
		case "now":
			values[name] = cty.StringVal(request.Now.UTC().Format(time.RFC3339))
		}
	}
	return &scope{&hcl.EvalContext{Functions: functions(), Variables: values}}, nil
}

func (s *scope) holds(c *condition) (holds bool, err error) {
	// Arguments are a stranger's, and cty panics on values that it does not expect.
	defer func() {
		if cause := recover(); cause != nil {
			holds, err = false, fmt.Errorf("the condition cannot be evaluated: %v", cause)
		}
	}()
	value, diags := c.guarded.Value(s.context)
	if diags.HasErrors() {
		return false, describe(diags)
	}
	if !value.IsKnown() {
		if s.context.Variables["args"].IsKnown() {
			return false, errors.New("the condition has no value")
		}
		return false, errUnknown
	}
	if value, err = convert.Convert(value, cty.Bool); err != nil || value.IsNull() {
		return false, errors.New("the condition is neither true nor false")
	}
	return value.True(), nil
}

// describe returns the first error, without the position, which is in the canonical text and not in the user's file.
func describe(diags hcl.Diagnostics) error {
	for _, diag := range diags {
		if diag.Severity == hcl.DiagError {
			return errors.New(diag.Summary + ": " + diag.Detail)
		}
	}
	return nil
}
