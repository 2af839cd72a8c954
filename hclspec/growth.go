package hclspec

import (
	"errors"
	"math"
	"regexp"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// growth holds the functions whose result can be far larger than their arguments. Each is priced before it runs, in
// steps, and as a float so that a product cannot overflow.
var growth = map[string]func(args []cty.Value) float64{
	"range":      func([]cty.Value) float64 { return 0 }, // It stops at 1,024, and its result is weighed.
	"csvdecode":  func(args []cty.Value) float64 { return size(args[0]) + occurrences(args[0], "\n")*headerSize(args[0]) },
	"jsondecode": func(args []cty.Value) float64 { return size(args[0]) / 4 },
	"split":      func(args []cty.Value) float64 { return occurrences(args[1], known(args[0])) },
	"regexall":   func(args []cty.Value) float64 { return size(args[1]) * (1 + occurrences(args[0], "(")) },
	"join": func(args []cty.Value) (steps float64) {
		for _, list := range args[1:] {
			steps += size(list) * size(args[0]) / bytesPerStep
		}
		return steps
	},
	"replace": func(args []cty.Value) float64 {
		if search := known(args[1]); len(search) < 2 || search[0] != '/' {
			return occurrences(args[0], search) * size(args[2]) / bytesPerStep
		}
		return size(args[0]) * size(args[2]) / bytesPerStep
	},
	"format": formatSteps,
	"formatlist": func(args []cty.Value) float64 {
		rows, same := 1.0, []cty.Value{args[0]}
		for _, arg := range args[1:] {
			if isList(arg) {
				rows = max(rows, size(arg))
			} else {
				same = append(same, arg)
			}
		}
		return rows*formatSteps(same) + formatSteps(args)
	},
	"setproduct": func(args []cty.Value) float64 {
		steps := float64(stepsPerCall)
		for _, arg := range args {
			steps *= size(arg)
		}
		return steps
	},
}

// priced makes a function pay for its result: a guess before it runs, and the true size after.
func (d *decoder) priced(inner function.Function, price func(args []cty.Value) float64) function.Function {
	errBudget := errors.New("its result would be too large")
	return function.New(&function.Spec{
		Params:   inner.Params(),
		VarParam: inner.VarParam(),
		Type:     function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			if !d.spend(int(min(price(args), float64(d.budget+1))), d.current) {
				return cty.NilVal, errBudget
			}
			result, err := inner.Call(args)
			if err == nil && d.weigh(result, d.current).refused {
				return cty.NilVal, errBudget
			}
			return result, err
		},
	})
}

func known(value cty.Value) string {
	if value.IsKnown() && !value.IsNull() && value.Type() == cty.String {
		return value.AsString()
	}
	return ""
}

// size is the length of a string or a collection.
func size(value cty.Value) float64 {
	if value.IsKnown() && (isList(value) || isMap(value)) {
		return float64(value.LengthInt())
	}
	return float64(len(known(value)))
}

func occurrences(text cty.Value, part string) float64 {
	return float64(strings.Count(known(text), part))
}

// headerSize prices one row of a CSV text, which repeats the header's names.
func headerSize(text cty.Value) float64 {
	header, _, _ := strings.Cut(known(text), "\n")
	return float64(len(header) / bytesPerStep)
}

var numberVerb = regexp.MustCompile(`%[^A-Za-z%]*[bdoxXeEfgG]`)

// formatSteps supposes that every verb which names its argument, as %[1]s does, prints them all.
func formatSteps(args []cty.Value) float64 {
	bytes, numeric := 0.0, numberVerb.MatchString(known(args[0]))
	for _, arg := range args[1:] {
		_ = cty.Walk(arg, func(_ cty.Path, value cty.Value) (bool, error) {
			bytes += bytesPerStep + size(value)
			if numeric && isWildNumber(known(value)) {
				bytes = math.MaxInt64
			}
			return true, nil
		})
	}
	return (size(args[0])+(1+occurrences(args[0], "["))*bytes)/bytesPerStep + stepsPerCall*occurrences(args[0], "%")
}
