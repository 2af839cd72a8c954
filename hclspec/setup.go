package hclspec

import (
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

var fieldKinds = []catalog.FieldKind{catalog.FieldFolder, catalog.FieldFile, catalog.FieldSecret, catalog.FieldString,
	catalog.FieldBoolean, catalog.FieldNumber, catalog.FieldSelect}

func decodeSetup(b *block) map[string]catalog.Field {
	fields, places := map[string]catalog.Field{}, map[string]hcl.Range{}
	for _, kind := range fieldKinds {
		b.children(string(kind), func(name string, b *block) {
			if first, ok := places[name]; ok {
				b.duplicate(fmt.Sprintf("setup field %q", name), b.place(""), first)
			}
			b.checkIdentifier(name)
			fields[name], places[name] = decodeField(kind, b), b.place("")
		})
	}
	return fields
}

func decodeField(kind catalog.FieldKind, b *block) catalog.Field {
	field := catalog.Field{Kind: kind, Description: b.text("description")}
	var fallback string
	switch kind {
	case catalog.FieldFolder, catalog.FieldFile:
		field.Access = choice(b, "access", catalog.Read, catalog.Read, catalog.ReadWrite)
		field.Multiple = kind == catalog.FieldFolder && b.flag("multiple", false)
		return field
	case catalog.FieldSecret:
		return field
	case catalog.FieldString:
		fallback = b.text("default")
	case catalog.FieldBoolean:
		fallback = strconv.FormatBool(b.flag("default", false))
	case catalog.FieldNumber:
		least, most := b.number("min"), b.number("max")
		if least != nil && most != nil && least.Cmp(most) > 0 {
			b.invalid("max", "It is below min, so no value would do.")
		}
		field.Min, field.Max, fallback = decimal(least), decimal(most), decimal(b.number("default"))
	case catalog.FieldSelect:
		b.require("options")
		field.Options, fallback = b.texts("options"), b.text("default")
		if len(field.Options) == 0 {
			b.invalid("options", "It needs at least one.")
		}
	}
	if b.has("default") {
		field.Default = &fallback
		if problem := valueProblem(field, fallback); problem != "" {
			b.invalid("default", "It %s.", problem)
		}
	}
	return field
}

func decimal(number *big.Float) string {
	if number == nil {
		return ""
	}
	return number.Text('f', -1)
}

// valueProblem says why a value does not suit a field, if it does not.
func valueProblem(field catalog.Field, text string) string {
	switch field.Kind {
	case catalog.FieldBoolean:
		if text != "true" && text != "false" {
			return "must be true or false"
		}
	case catalog.FieldSelect:
		if len(field.Options) > 0 && !slices.Contains(field.Options, text) {
			return "must be one of " + quoted(field.Options)
		}
	case catalog.FieldNumber:
		number, err := cty.ParseNumberVal(text[:min(len(text), 2*maxDigits)])
		switch {
		case err != nil || !inRange(number):
			return "must be a number"
		case field.Min != "" && number.LessThan(cty.MustParseNumberVal(field.Min)).True():
			return "must be at least " + field.Min
		case field.Max != "" && number.GreaterThan(cty.MustParseNumberVal(field.Max)).True():
			return "must be at most " + field.Max
		}
	}
	return ""
}

func inRange(number cty.Value) bool {
	const maxExponent = 1024
	exponent := number.AsBigFloat().MantExp(nil)
	return !number.AsBigFloat().IsInf() && exponent <= maxExponent && exponent >= -maxExponent
}

func decodeCloudValues(b *block, fields map[string]catalog.Field) map[string][]catalog.Template {
	const attribute = "cloud_values"
	values := map[string][]catalog.Template{}
	for name, value := range b.entries(attribute) {
		fail := func(format string, args ...any) {
			b.errorAt(b.entryPlace(attribute, name), fmt.Sprintf("Invalid cloud value %q", name), format, args...)
		}
		field, declared := fields[name]
		items := []cty.Value{value}
		switch {
		case !declared:
			b.unknownMember(name, "setup field", roots["setup"].declare, maps.Keys(fields), b.entryPlace(attribute, name))
			continue
		case isList(value) && !field.Multiple:
			fail("Only a folder with multiple = true takes a list.")
			continue
		case isList(value):
			if items = value.AsValueSlice(); len(items) == 0 {
				fail("It needs at least one folder.")
			}
		}
		for _, item := range items {
			template := b.template(attribute, item)
			values[name] = append(values[name], template)
			if text, ok := literal(template); ok && valueProblem(field, text) != "" {
				fail("It %s.", valueProblem(field, text))
			}
			if slices.ContainsFunc(template, func(p catalog.Part) bool { return p.Install != "" }) {
				fail("An installation's output stands only in a stdio block. A cloud value holds text and secret.X.")
			}
			if slices.ContainsFunc(template, func(p catalog.Part) bool { return p.Path != "" }) {
				fail("path.data stands only in a stdio block. A cloud value holds text and secret.X.")
			}
			if slices.ContainsFunc(template, func(p catalog.Part) bool { return p.User != "" }) {
				fail("user.id stands only in headers and env. A cloud value holds text and secret.X.")
			}
		}
	}
	return values
}
