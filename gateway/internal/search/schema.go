package search

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	maxSchemaBytes = 32 << 10
	maxSchemaDepth = 6  // schemas within schemas
	maxEnumValues  = 32 // so that a list of countries leaves room for the next parameter
)

// parameters returns the names, descriptions and allowed values in a JSON Schema, as far as it is valid.
func parameters(schema jsontext.Value) []string {
	w := schemaWalk{in: jsontext.NewDecoder(bytes.NewBuffer(schema[:min(len(schema), maxSchemaBytes)]),
		jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))}
	w.schema(maxSchemaDepth)
	return w.texts
}

type schemaWalk struct {
	in    *jsontext.Decoder
	texts []string
	ended bool
}

func (w *schemaWalk) schema(depth int) {
	switch {
	case depth == 0:
		w.skip()
	case w.in.PeekKind() == '[':
		w.each('[', func() { w.schema(depth - 1) })
	default:
		w.each('{', func() { w.keyword(w.token(), depth) })
	}
}

func (w *schemaWalk) keyword(name string, depth int) {
	switch name {
	case "description", "const":
		w.text()
	case "enum":
		end := len(w.texts) + maxEnumValues
		w.each('[', w.text)
		w.texts = w.texts[:min(len(w.texts), end)]
	case "properties", "$defs", "definitions":
		w.each('{', func() {
			w.text()
			w.schema(depth - 1)
		})
	case "items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf":
		w.schema(depth - 1)
	default:
		w.skip()
	}
}

// each reads the members of an object or an array, and skips a value of any other kind.
func (w *schemaWalk) each(kind jsontext.Kind, read func()) {
	if w.in.PeekKind() != kind {
		w.skip()
		return
	}
	for w.token(); !w.ended && w.in.PeekKind() != '}' && w.in.PeekKind() != ']'; {
		read()
	}
	w.token()
}

func (w *schemaWalk) text() {
	if w.in.PeekKind() == '"' {
		w.texts = append(w.texts, w.token())
	} else {
		w.skip()
	}
}

func (w *schemaWalk) token() string {
	token, err := w.in.ReadToken()
	if err != nil {
		w.ended = true
		return ""
	}
	return token.String()
}

func (w *schemaWalk) skip() {
	if w.in.SkipValue() != nil {
		w.ended = true
	}
}
