package policy

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

const maxNumberLength = 100

// isPlainNumber reports whether text is a number that is quick to compare and to print.
func isPlainNumber(text string) bool {
	if len(text) > maxNumberLength {
		return false
	}
	value, err := strconv.ParseFloat(text, 64)
	digits, _, _ := strings.Cut(strings.ToLower(text), "e")
	return err == nil && !math.IsInf(value, 0) && (value != 0 || strings.Trim(digits, "+-0.") == "")
}

// numeric is an operand that HCL will convert to a number. It fails on a string such as "1e999999999", which a caller
// could send to make that conversion take minutes.
type numeric struct {
	hclsyntax.Expression
	// indexed, if set, is the collection that the operand is a key of. Only a sequence converts its key.
	indexed hclsyntax.Expression
}

var looksNumeric = regexp.MustCompile(`^[-+]?([0-9.]|[iI]nf)`)

func (n numeric) Value(context *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	value, diags := n.Expression.Value(context)
	for _, part := range cty.DeepValues(value) {
		if !part.IsKnown() || part.IsNull() || part.Type() != cty.String || !looksNumeric.MatchString(part.AsString()) || isPlainNumber(part.AsString()) {
			continue
		}
		if n.indexed != nil {
			if collection, _ := n.indexed.Value(context); collection.Type().IsMapType() || collection.Type().IsObjectType() {
				continue
			}
		}
		return cty.DynamicVal, append(diags, problem(n.Range(), "Invalid number", "A number that fits a 64-bit float is required."))
	}
	return value, diags
}

var numericVerb = regexp.MustCompile(`%[^a-zA-Z%]*[bdoxXeEfgG]`)

// guardNumbers wraps each of the node's operands that is read as a number.
func guardNumbers(node hclsyntax.Node) {
	switch e := node.(type) {
	case *hclsyntax.BinaryOpExpr:
		if operators[e.Op].binding >= bindsComparison {
			e.LHS, e.RHS = numeric{Expression: e.LHS}, numeric{Expression: e.RHS}
		}
	case *hclsyntax.UnaryOpExpr:
		if e.Op == hclsyntax.OpNegate {
			e.Val = numeric{Expression: e.Val}
		}
	case *hclsyntax.IndexExpr:
		e.Key = numeric{e.Key, e.Collection}
	case *hclsyntax.FunctionCallExpr:
		called := functions()[e.Name]
		params := called.Params()
		for i, arg := range e.Args {
			param := called.VarParam()
			if i < len(params) {
				param = &params[i]
			}
			if param == nil || param.Type == cty.Number || slices.Contains([]string{"tonumber", "sum"}, e.Name) || i > 0 && formatsNumbers(e) {
				e.Args[i] = numeric{Expression: arg}
			}
		}
	}
}

func formatsNumbers(call *hclsyntax.FunctionCallExpr) bool {
	if call.Name != "format" && call.Name != "formatlist" {
		return false
	}
	format, _ := call.Args[0].Value(nil)
	return format.Type() != cty.String || !format.IsKnown() || numericVerb.MatchString(knownString(format))
}

func shortDigits(args []cty.Value) error {
	if args[0].Type() == cty.String && len(knownString(args[0])) > maxNumberLength {
		return function.NewArgErrorf(0, "a number may have at most %d digits", maxNumberLength)
	}
	return nil
}
