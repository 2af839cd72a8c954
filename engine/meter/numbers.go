package meter

import (
	"errors"
	"math/big"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

const (
	maxDigits = 800
	// The binary exponents of a 64-bit float.
	minExponent, maxExponent = -1074, 1024
	parseWork                = 40
)

func inRange(number *big.Float) bool {
	exponent := number.MantExp(nil)
	return !number.IsInf() && exponent >= minExponent && exponent <= maxExponent
}

// printWork prices a number's shortest decimal form, which takes the square of the bits that lie after its point.
func printWork(number *big.Float) float64 {
	exponent := float64(number.MantExp(nil))
	fraction := max(float64(number.Prec())-exponent, 0)
	work := 8 + max(exponent, 0)/16 + fraction/16 + fraction*fraction/2400
	if !number.IsInt() {
		work *= 1.5
	}
	return work
}

// isWild reports whether reading a text as a number would be slow, or give one that is out of range.
func isWild(text string) bool {
	if len(text) > maxDigits {
		return strings.Trim(text[:maxDigits], "+-.0123456789") == ""
	}
	number, err := cty.ParseNumberVal(text)
	return err == nil && !inRange(number.AsBigFloat())
}

// number readies a value that will be read as a number.
func (m *Meter) number(value cty.Value, at *hcl.Range) cty.Value {
	text := textOf(value)
	if text == "" {
		return value
	}
	if !m.pay(0, parseWork+len(text)/8, at) {
		return cty.DynamicVal
	}
	wild := isWild(text)
	if m.Number != nil && !wild {
		if number, err := cty.ParseNumberVal(text); err == nil {
			return m.Number(number)
		}
		_, err := strconv.ParseFloat(text, 64)
		wild = errors.Is(err, strconv.ErrRange)
	}
	if wild {
		m.Refused(ErrNumber, *at, "")
		return cty.DynamicVal
	}
	return value
}

// digits reports whether parseint() may be given a value. Past its own limit it fails in a way that try() would hide.
func (m *Meter) digits(value cty.Value, at *hcl.Range) bool {
	const most = 100
	if text := textOf(value); m.Number != nil && len(text) > most && strings.Trim(text[:most], "+-0123456789abcdefABCDEF") == "" {
		m.Refused(ErrNumber, *at, "")
		return false
	}
	return true
}

// compare answers a comparison of two numbers without cty, which would write both out to see whether they are equal.
// Only fractions of different precision can differ in value and yet be written alike.
func compare(op *hclsyntax.Operation, left, right cty.Value) (answer, ok bool) {
	a, b := left.AsBigFloat(), right.AsBigFloat()
	order, exact := a.Cmp(b), a.Prec() == b.Prec() || a.IsInt() || b.IsInt()
	switch op {
	case hclsyntax.OpLessThan:
		return order < 0, true
	case hclsyntax.OpGreaterThan:
		return order > 0, true
	case hclsyntax.OpLessThanOrEqual:
		return order <= 0, exact
	case hclsyntax.OpGreaterThanOrEqual:
		return order >= 0, exact
	case hclsyntax.OpEqual:
		return order == 0, exact
	case hclsyntax.OpNotEqual:
		return order != 0, exact
	}
	return false, false
}

// equal answers == for a string, a number or a boolean, if that is quick.
func equal(simple, other cty.Value) (answer, ok bool) {
	switch kind := simple.Type(); {
	case !isPlain(simple) || !isPlain(other) || !kind.IsPrimitiveType() || !other.Type().IsPrimitiveType():
		return false, false
	case kind != other.Type():
		return false, true
	case kind == cty.Number:
		return compare(hclsyntax.OpEqual, simple, other)
	case kind == cty.String:
		return simple.AsString() == other.AsString(), true
	}
	return simple == other, true
}
