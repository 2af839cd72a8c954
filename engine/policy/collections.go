package policy

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

// overList makes a function of a list, which is called once every element is known.
func overList(element, result cty.Type, impl func(items []cty.Value, rest []cty.Value) (cty.Value, error), more ...function.Parameter) function.Function {
	return function.New(&function.Spec{
		Params: append([]function.Parameter{{Name: "list", Type: cty.List(element)}}, more...),
		Type:   function.StaticReturnType(result),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			if !cty.TupleVal(args).IsWhollyKnown() {
				return cty.UnknownVal(result), nil
			}
			return impl(args[0].AsValueSlice(), args[1:])
		},
	})
}

// quantifier makes anytrue, which one true element decides, or alltrue, which one other element does. That element
// decides even beside one that is unknown.
func quantifier(decisive bool) function.Function {
	return function.New(&function.Spec{
		Params: []function.Parameter{{Name: "list", Type: cty.List(cty.Bool)}},
		Type:   function.StaticReturnType(cty.Bool),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			answer := cty.BoolVal(!decisive)
			for _, item := range args[0].Elements() {
				if !item.IsKnown() {
					answer = cty.UnknownVal(cty.Bool)
				} else if item.RawEquals(cty.True) == decisive {
					return cty.BoolVal(decisive), nil
				}
			}
			return answer, nil
		},
	})
}

var sumFunc = overList(cty.Number, cty.Number, func(items, _ []cty.Value) (cty.Value, error) {
	total := cty.Zero
	for _, item := range items {
		if item.IsNull() {
			return cty.NilVal, errors.New("an element is null")
		}
		total = total.Add(item)
	}
	return total, nil
})

var indexFunc = overList(cty.DynamicPseudoType, cty.Number, func(items, rest []cty.Value) (cty.Value, error) {
	at := slices.IndexFunc(items, rest[0].RawEquals)
	if at < 0 {
		return cty.NilVal, errors.New("the list does not hold the value")
	}
	return cty.NumberIntVal(int64(at)), nil
}, function.Parameter{Name: "value", Type: cty.DynamicPseudoType})

// distinctFunc takes linear time, where the library's takes quadratic.
var distinctFunc = overList(cty.DynamicPseudoType, cty.DynamicPseudoType, func(items, _ []cty.Value) (cty.Value, error) {
	if len(items) == 0 {
		return cty.ListValEmpty(cty.DynamicPseudoType), nil
	}
	seen := cty.NewValueSet(items[0].Type())
	return cty.ListVal(slices.DeleteFunc(items, func(item cty.Value) bool {
		repeated := seen.Has(item)
		seen.Add(item)
		return repeated
	})), nil
})

// lengthFunc also measures strings and objects.
var lengthFunc = function.New(&function.Spec{
	Params: []function.Parameter{{Name: "value", Type: cty.DynamicPseudoType}},
	Type:   function.StaticReturnType(cty.Number),
	Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
		switch value := args[0]; {
		case value.Type() == cty.String && !strings.ContainsFunc(value.AsString(), mayJoin):
			return cty.NumberIntVal(int64(len(value.AsString()))), nil
		case value.Type() == cty.String:
			return stdlib.Strlen(value)
		case value.Type().IsObjectType():
			return cty.NumberIntVal(int64(value.LengthInt())), nil
		default:
			return stdlib.Length(value)
		}
	},
})

// mayJoin reports whether a character may count as one with its neighbour.
func mayJoin(c rune) bool { return c == '\r' || c >= utf8.RuneSelf }

// coalesceFunc skips empty strings as well as nulls.
var coalesceFunc = function.New(&function.Spec{
	VarParam: stdlib.CoalesceFunc.VarParam(),
	Type:     stdlib.CoalesceFunc.ReturnTypeForValues,
	Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
		args = slices.Clone(args)
		for i, arg := range args {
			if arg.RawEquals(cty.StringVal("")) {
				args[i] = cty.NullVal(cty.String)
			}
		}
		return stdlib.Coalesce(args...)
	},
})
