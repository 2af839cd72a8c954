package meter

import (
	"math"
	"regexp"
	"strings"

	"github.com/zclconf/go-cty/cty"
)

// growth holds the functions whose result can be far larger than their arguments. Each is priced in values before
// it runs, and weighed after.
var growth = map[string]func(args []cty.Value) float64{
	"range":      func([]cty.Value) float64 { return 0 }, // It stops at 1,024, and its result is weighed.
	"csvdecode":  func(args []cty.Value) float64 { return size(args[0]) + occurrences(args[0], "\n")*headerSize(args[0]) },
	"jsondecode": func(args []cty.Value) float64 { return size(args[0]) / 4 },
	"split":      func(args []cty.Value) float64 { return occurrences(args[1], textOf(args[0])) },
	"regexall":   func([]cty.Value) float64 { return 0 }, // A search pays for each match.
	"join": func(args []cty.Value) (values float64) {
		for _, list := range args[1:] {
			values += size(list) * size(args[0]) / bytesPerValue
		}
		return values
	},
	"replace": func(args []cty.Value) float64 {
		if search := textOf(args[1]); !isRegexp(search) {
			return occurrences(args[0], search) * size(args[2]) / bytesPerValue
		}
		return 0
	},
	"format": formatValues,
	"formatlist": func(args []cty.Value) float64 {
		rows, same := 1.0, []cty.Value{args[0]}
		for _, arg := range args[1:] {
			if isList(arg.Type()) {
				rows = max(rows, size(arg))
			} else {
				same = append(same, arg)
			}
		}
		return rows*formatValues(same) + formatValues(args)
	},
	"setproduct": func(args []cty.Value) float64 {
		values := float64(valuesPerOperand)
		for _, arg := range args {
			values *= size(arg)
		}
		return values
	},
}

func occurrences(text cty.Value, part string) float64 {
	return float64(strings.Count(textOf(text), part))
}

// headerSize prices one row of a CSV text, which repeats the header's names.
func headerSize(text cty.Value) float64 {
	header, _, _ := strings.Cut(textOf(text), "\n")
	return float64(len(header) / bytesPerValue)
}

var numberVerb = regexp.MustCompile(`%[^A-Za-z%]*[bdoxXeEfgG]`)

// formatValues supposes that every verb which names its argument, as %[1]s does, prints them all.
func formatValues(args []cty.Value) float64 {
	bytes, numeric := 0.0, numberVerb.MatchString(textOf(args[0]))
	for _, arg := range args[1:] {
		_ = cty.Walk(arg, func(_ cty.Path, value cty.Value) (bool, error) {
			bytes += bytesPerValue + size(value)
			if numeric && isWild(textOf(value)) {
				bytes = math.MaxInt64
			}
			return true, nil
		})
	}
	return (size(args[0])+(1+occurrences(args[0], "["))*bytes)/bytesPerValue + valuesPerOperand*occurrences(args[0], "%")
}
