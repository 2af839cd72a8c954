package hclspec

import (
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

const maxNameBytes = 256

// text reads a string. It is empty when left out.
func (b *block) text(name string) string { return b.textOr(name, "") }

func (b *block) textOr(name, fallback string) string {
	if value, ok := b.value(name); ok {
		return b.plain(name, value)
	}
	return fallback
}

// texts reads a list of strings.
func (b *block) texts(name string) []string {
	items := b.list(name)
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = b.plain(name, item)
	}
	if b.ask(name).failed {
		return nil
	}
	return texts
}

// boundedTexts is texts for a list of limited length, whose items are short and not blank.
func (b *block) boundedTexts(name string, most, mostBytes int) []string {
	texts := b.texts(name)
	if len(texts) > most {
		b.invalid(name, "It has %d items, and may have at most %d.", len(texts), most)
	}
	for i, text := range texts {
		if strings.TrimSpace(text) == "" {
			b.invalid(name, "Item %d is empty. Take it out.", i+1)
		} else if len(text) > mostBytes {
			b.invalid(name, "Item %d has %d bytes, and may have at most %d.", i+1, len(text), mostBytes)
		}
	}
	if b.ask(name).failed {
		return nil
	}
	return texts
}

// boundedText is text for a string of limited length.
func (b *block) boundedText(name string, mostBytes int) string {
	text := b.text(name)
	if len(text) > mostBytes {
		b.invalid(name, "It has %d bytes, and may have at most %d.", len(text), mostBytes)
	}
	return text
}

// textMap reads a map of strings.
func (b *block) textMap(name string) map[string]string {
	texts := map[string]string{}
	for key, item := range b.entries(name) {
		texts[key] = b.plain(name, item)
	}
	return texts
}

// name reads the name of a user, a device or the like.
func (b *block) name(attribute, fallback string) string {
	name := b.textOr(attribute, fallback)
	if problem := nameProblem(name); problem != "" && b.has(attribute) {
		b.invalid(attribute, "%s", problem)
	}
	return name
}

func (b *block) names(attribute string) []string {
	names := b.texts(attribute)
	for i, name := range names {
		if problem := nameProblem(name); problem != "" {
			b.errorAt(b.itemPlace(attribute, i), "Invalid "+attribute, "%s", problem)
		}
	}
	return names
}

func nameProblem(name string) string {
	switch {
	case name == "":
		return "A name cannot be empty."
	case len(name) > maxNameBytes:
		return fmt.Sprintf("A name has at most %d bytes.", maxNameBytes)
	case strings.TrimSpace(name) != name:
		return fmt.Sprintf("The name %q starts or ends with a space.", name)
	case strings.ContainsFunc(name, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control) }):
		return fmt.Sprintf("The name %q holds a control character.", name)
	}
	return ""
}

// flag reads true or false.
func (b *block) flag(name string, fallback bool) bool {
	if value, ok := b.typed(name, cty.Bool, "true or false"); ok {
		return value.True()
	}
	return fallback
}

// number reads a number, or nil.
func (b *block) number(name string) *big.Float {
	if value, ok := b.typed(name, cty.Number, "a number"); ok && b.meter.Print(value, b.place(name)) {
		return value.AsBigFloat()
	}
	return nil
}

// count reads a whole number from 1 to most.
func (b *block) count(name string, fallback, most int) int {
	number := b.number(name)
	if number == nil {
		return fallback
	}
	whole, accuracy := number.Int64()
	if accuracy != big.Exact || whole < 1 || whole > int64(most) {
		b.invalid(name, "It must be a whole number from 1 to %d.", most)
	}
	return int(whole)
}

// duration reads a length of time above zero.
func (b *block) duration(name string, fallback catalog.Duration) catalog.Duration {
	if !b.has(name) {
		return fallback
	}
	duration, err := catalog.ParseDuration(b.text(name))
	if err != nil {
		b.invalid(name, "%v.", err)
	} else if duration == 0 && fallback != 0 {
		b.invalid(name, "It must be longer than zero. Leave it out for %s.", fallback)
	}
	return duration
}

// wait is duration for something that a call waits for. No call lasts more than an hour.
func (b *block) wait(name string, fallback catalog.Duration) catalog.Duration {
	duration := b.duration(name, fallback)
	if time.Duration(duration) > time.Hour {
		b.invalid(name, `A call ends within an hour, so "1h" is the most.`)
	}
	return duration
}

// choice reads one of a few words.
func choice[T ~string](b *block, name string, fallback T, words ...T) T {
	word := T(b.textOr(name, string(fallback)))
	if b.has(name) && !slices.Contains(words, word) {
		known := make([]string, len(words))
		for i, w := range words {
			known[i] = string(w)
		}
		b.invalid(name, "It is one of %s, not %q. %s", quoted(known), word, b.suggest(string(word), slices.Values(known), ""))
	}
	return word
}

func (b *block) typed(name string, want cty.Type, wanted string) (cty.Value, bool) {
	value, ok := b.value(name)
	if !ok {
		return value, false
	}
	converted, err := b.meter.Convert(value, want, b.place(name))
	if err != nil {
		b.invalid(name, "It must be %s, not %s.", wanted, kindOf(value))
	} else if !converted.IsKnown() {
		b.ask(name).failed = true // The meter has said why.
	}
	return converted, !b.ask(name).failed
}

func (b *block) list(name string) []cty.Value {
	value, ok := b.value(name)
	if ok && isList(value) {
		return value.AsValueSlice()
	}
	if ok {
		b.invalid(name, `It must be a list, such as ["a", "b"], not %s.`, kindOf(value))
	}
	return nil
}

// entries reads a map, without its null values.
func (b *block) entries(name string) map[string]cty.Value {
	value, ok := b.value(name)
	if ok && isMap(value) {
		entries := value.AsValueMap()
		maps.DeleteFunc(entries, func(_ string, item cty.Value) bool { return item.IsNull() })
		return entries
	}
	if ok {
		b.invalid(name, `It must be a map, such as { NAME = "value" }, not %s.`, kindOf(value))
	}
	return nil
}

// stringOf converts a value of an attribute to a string, which may hold holes.
func (b *block) stringOf(name string, value cty.Value) string {
	if value.IsNull() || !value.Type().IsPrimitiveType() {
		b.invalid(name, "A string is needed here, not %s.", kindOf(value))
		return ""
	}
	if value.Type() == cty.Number && !b.meter.Print(value, b.place(name)) {
		b.ask(name).failed = true
		return ""
	}
	text, _ := convert.Convert(value, cty.String) // Every primitive has a string form.
	return text.AsString()
}

// plain is stringOf for an attribute that takes no holes.
func (b *block) plain(name string, value cty.Value) string {
	text := b.stringOf(name, value)
	if strings.Contains(text, holeMark) {
		b.invalid(name, "It cannot hold setup.X, secret.X, install.X.Y, user.id, path.data or a zero byte. Those references belong in stdio, http and cloud_values.")
		return ""
	}
	return text
}

func isList(value cty.Value) bool {
	t := value.Type()
	return !value.IsNull() && (t.IsTupleType() || t.IsListType() || t.IsSetType())
}

func isMap(value cty.Value) bool {
	return !value.IsNull() && (value.Type().IsObjectType() || value.Type().IsMapType())
}

func kindOf(value cty.Value) string {
	switch {
	case value.IsNull():
		return "null"
	case isList(value):
		return "a list"
	case isMap(value):
		return "a map"
	}
	return "a " + value.Type().FriendlyName()
}

func quoted(words []string) string {
	each := make([]string, len(words))
	for i, word := range words {
		each[i] = fmt.Sprintf("%q", word)
	}
	return strings.Join(each, ", ")
}

// size reads a number of bytes, written with its unit. It is 0 when left out.
func (b *block) size(name, example string, least, most uint64) int64 {
	if !b.has(name) {
		return 0
	}
	size, err := humanize.ParseBytes(b.text(name))
	if err != nil || size < least || size > most {
		b.invalid(name, `It must be a size from %s to %s, such as %q.`, humanize.IBytes(least), humanize.IBytes(most), example)
		return 0
	}
	return int64(size)
}
