package policy

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/zclconf/go-cty/cty"
)

// writeValue writes the expression that gives value. It stops early once the text is longer than a condition may be.
func writeValue(b *strings.Builder, value cty.Value) error {
	kind := value.Type()
	switch {
	case b.Len() > maxWhenLength:
	case value.IsMarked() || !value.IsKnown() || kind.IsCapsuleType():
		return errors.New("a condition can use only values that are known when it is compiled, and those of the call")
	case value.IsNull():
		b.WriteString("null")
	case kind == cty.Bool:
		fmt.Fprint(b, value.True())
	case kind == cty.String:
		b.WriteString(`"` + escape(value.AsString(), false) + `"`)
	case kind == cty.Number:
		number := value.AsBigFloat()
		if exponent := number.MantExp(nil); number.IsInf() || exponent > 1024 || exponent < -1024 {
			return errors.New("the number is out of range")
		}
		b.WriteString(number.Text('f', -1))
	default:
		return writeCollection(b, value)
	}
	return nil
}

// writeCollection keeps the collection's kind, which == and for can tell.
func writeCollection(b *strings.Builder, value cty.Value) error {
	kind := value.Type()
	opening, closing := "[", "]"
	switch {
	case kind.IsListType():
		opening, closing = "tolist([", "])"
	case kind.IsSetType():
		opening, closing = "toset([", "])"
	case kind.IsMapType():
		opening, closing = "tomap({", "})"
	case kind.IsObjectType():
		opening, closing = "{", "}"
	}
	b.WriteString(opening)
	separator := ""
	for key, element := range value.Elements() {
		b.WriteString(separator)
		separator = ", "
		if kind.IsMapType() || kind.IsObjectType() {
			b.WriteString(`"` + escape(key.AsString(), false) + `" = `)
		}
		if err := writeValue(b, element); err != nil || b.Len() > maxWhenLength {
			return err
		}
	}
	b.WriteString(closing)
	return nil
}

// escape spells text for a quoted string. Followed says that an interpolation may come next.
func escape(text string, followed bool) string {
	var b strings.Builder
	for at, c := range text {
		rest := strings.TrimLeft(text[at:min(at+8, len(text))], "$%")
		switch {
		case c == '"' || c == '\\':
			b.WriteString(`\` + string(c))
		case c == '\n':
			b.WriteString(`\n`)
		case (c == '$' || c == '%') && (strings.HasPrefix(rest, "{") || rest == "" && (followed || at+8 < len(text))):
			fmt.Fprintf(&b, `\u%04x`, c)
		case !unicode.IsPrint(c):
			fmt.Fprintf(&b, `\U%08x`, c)
		default:
			b.WriteRune(c)
		}
	}
	return b.String()
}
