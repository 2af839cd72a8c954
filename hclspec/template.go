package hclspec

import (
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// holeMark encloses a reference inside a string until the string becomes a catalog.Template. No argument, variable or
// header can hold a zero byte, so no honest text is taken for a hole; a forged one is checked like any other.
const holeMark = "\x00"

// hole is the value of setup.X, secret.X, install.X.Y, user.id or path.data.
func hole(part catalog.Part) cty.Value { return cty.StringVal(holeMark + part.String() + holeMark) }

// template converts a value of an attribute to text with holes.
func (b *block) template(name string, value cty.Value) catalog.Template {
	var template catalog.Template
	pieces := strings.Split(b.stringOf(name, value), holeMark)
	for i, piece := range pieces {
		if i%2 == 0 {
			template = append(template, catalog.Text(piece)...)
			continue
		}
		part, ok := b.parseHole(piece)
		if !ok || len(pieces)%2 == 0 {
			b.invalid(name, "It cannot hold a zero byte.")
			return nil
		}
		template = append(template, part)
	}
	return template
}

func (b *block) parseHole(text string) (part catalog.Part, ok bool) {
	path := strings.Split(strings.Trim(text, "${}"), ".")
	switch {
	case len(path) == 2 && path[0] == "setup":
		part.Setup = path[1]
	case len(path) == 2 && path[0] == "secret":
		part.Secret = path[1]
	case len(path) == 3 && path[0] == "install":
		part.Install, part.Output = path[1], path[2]
	case len(path) == 2 && path[0] == "path":
		part.Path = catalog.Path(path[1])
	case len(path) == 2 && path[0] == "user":
		part.User = catalog.UserField(path[1])
	default:
		return part, false
	}
	value, ok := lookup(b.scope, path[0])
	for _, step := range path[1:] {
		if ok = ok && step != "" && value.Type().HasAttribute(step); ok {
			value = value.GetAttr(step)
		}
	}
	return part, ok
}

// literal returns the text of a template that has no holes.
func literal(template catalog.Template) (string, bool) {
	switch {
	case len(template) == 0:
		return "", true
	case len(template) == 1 && template[0].Text != "":
		return template[0].Text, true
	}
	return "", false
}
