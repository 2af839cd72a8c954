package policy

import (
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

const (
	maxNumberLength = 100
	// sureDigits is how many digits a 64-bit float always keeps.
	sureDigits = 15
)

// isPlainNumber reports whether text is a number that is quick to compare and to print.
func isPlainNumber(text string) bool {
	if len(text) > maxNumberLength {
		return false
	}
	value, err := strconv.ParseFloat(text, 64)
	digits, _, _ := strings.Cut(strings.ToLower(text), "e")
	return err == nil && !math.IsInf(value, 0) && (value != 0 || strings.Trim(digits, "+-0.") == "")
}

// isExact reports whether a plain number is surely the same as a 64-bit float, because that is how one is written.
func isExact(text string) bool {
	if len(text) <= sureDigits && !strings.ContainsAny(text, "eE") && !strings.HasPrefix(text, "-0") {
		return true
	}
	float, _ := strconv.ParseFloat(text, 64)
	return float != 0 && math.Abs(float) < 1<<53 && strconv.FormatFloat(float, 'f', -1, 64) == text
}

// rounding is a way to read a number.
type rounding int

const (
	// exactly keeps every digit.
	exactly rounding = iota
	// asPrinted gives the shortest decimal that stands for the nearest 64-bit float, so that 0.1 stays 0.1.
	asPrinted
	// asStored gives that float's own value from 2^53 on, where the shortest decimal is another whole number.
	asStored
)

// read rounds a number. Named lists the integers that the condition spells out: its author takes the server to tell
// them from their neighbours, so they are left alone.
func (r rounding) read(number cty.Value, named []*big.Float) cty.Value {
	if r == exactly {
		return number
	}
	given := number.AsBigFloat()
	float, _ := given.Float64()
	_, isNamed := slices.BinarySearchFunc(named, new(big.Float).Abs(given), (*big.Float).Cmp)
	switch {
	case float == 0:
		return cty.Zero
	case isNamed || math.IsInf(float, 0):
		return number
	case r == asStored && math.Abs(float) >= 1<<53:
		return cty.NumberVal(new(big.Float).SetPrec(given.Prec()).SetFloat64(float))
	}
	return cty.MustParseNumberVal(strconv.FormatFloat(float, 'g', -1, 64))
}

func isSameNumber(a, b cty.Value) bool {
	x, y := a.AsBigFloat(), b.AsBigFloat()
	return x.Cmp(y) == 0 && x.Signbit() == y.Signbit()
}

func shortDigits(args []cty.Value) error {
	if args[0].Type() == cty.String && len(knownString(args[0])) > maxNumberLength {
		return function.NewArgErrorf(0, "a number may have at most %d digits", maxNumberLength)
	}
	return nil
}
