package console

import (
	"bytes"
	"fmt"
	"html/template"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/redact"
)

const (
	// A value is folded past foldRunes or foldLines, an argument past foldValues, and a call past foldMembers.
	foldRunes, foldLines, foldValues, foldMembers = 400, 8, 8, 16
	previewRunes                                  = 160
	// What lies deeper than maxDepth, or would make a call pass maxValues, stays JSON.
	maxDepth, maxValues = 4, 300
	// maxPath keeps a long name from being repeated for each value under it.
	maxPath = 200
)

// arguments are a call's, laid out for a person who must know exactly what they are.
type arguments struct {
	Members []argument
	// Omitted counts those that only Exact has.
	Omitted int
	Size    string
	Exact   template.HTML
}

// argument is one member of the arguments, with each value that is in it.
type argument struct {
	Name   template.HTML
	Values []value
}

// First returns what is shown at once, and Rest what is folded.
func (a arguments) First() []argument { return a.Members[:min(len(a.Members), foldMembers)] }
func (a arguments) Rest() []argument  { return a.Members[len(a.First()):] }
func (a argument) First() []value     { return a.Values[:min(len(a.Values), foldValues)] }
func (a argument) Rest() []value      { return a.Values[len(a.First()):] }

type value struct {
	// Path is such as edits[0].old.
	Path, Text template.HTML
	// IsText tells the text "1" from the number.
	IsText bool
	// Preview and Size are set for a long one.
	Preview template.HTML
	Size    string
}

// layOut shows texts as their server will read them, with real line breaks and accents.
func layOut(encoded []byte) arguments {
	laid, room, marks := arguments{Size: size(len(encoded))}, maxValues, newMarker()
	laid.Exact = exact(string(encoded))
	if jsontext.Value(encoded).Kind() != '{' {
		if len(encoded) > 0 {
			laid.Members = []argument{{Values: []value{marks.valueAt("arguments", encoded)}}}
		}
		return laid
	}
	for name, member := range mcpwire.Members(encoded) {
		if len(laid.Members) == maxValues {
			laid.Omitted++
			continue
		}
		path := pathName(string(name))
		values, fits := marks.flatten(nil, path, member, maxDepth, room)
		if !fits {
			values = []value{marks.valueAt(path, member)}
		}
		laid.Members, room = append(laid.Members, argument{marks.path(path), values}), room-len(values)
	}
	return laid
}

// exact draws JSON. If that needs too many marks, it escapes all but ASCII instead, which leaves its meaning.
func exact(encoded string) template.HTML {
	if drawn, marked := newMarker().draw(encoded); marked {
		return drawn
	}
	var escaped strings.Builder
	for _, unit := range utf16.Encode([]rune(encoded)) {
		if unit <= '~' {
			escaped.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
	}
	return template.HTML(template.HTMLEscapeString(escaped.String()))
}

// flatten appends each value that is in another, unless that would make more than room.
func (m *marker) flatten(values []value, path string, encoded jsontext.Value, depth, room int) (_ []value, fits bool) {
	before := len(values)
	switch kind := encoded.Kind(); {
	case len(values) >= room:
		return nil, false
	case depth == 0 || len(path) > maxPath:
	case kind == '{':
		for name, member := range mcpwire.Members(encoded) {
			if values, fits = m.flatten(values, path+"."+pathName(string(name)), member, depth-1, room); !fits {
				return nil, false
			}
		}
	case kind == '[':
		at := 0
		for element := range mcpwire.Elements(encoded) {
			if values, fits = m.flatten(values, fmt.Sprintf("%s[%d]", path, at), element, depth-1, room); !fits {
				return nil, false
			}
			at++
		}
	}
	if len(values) == before {
		values = append(values, m.valueAt(path, encoded))
	}
	return values, true
}

// pathName quotes a name that could be taken for a path, or for another name.
func pathName(name string) string {
	if name == "" || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-' }) {
		return strconv.Quote(name)
	}
	return name
}

func (m *marker) path(path string) template.HTML {
	drawn, _ := m.draw(redact.Clip(path, 2*maxPath))
	return drawn
}

func (m *marker) valueAt(path string, encoded jsontext.Value) value {
	// Half of a surrogate pair is no text, and stays as it was written.
	unquoted, err := jsontext.AppendUnquote(nil, encoded)
	if err != nil {
		spaced := encoded.Clone()
		_ = spaced.Format(jsontext.SpaceAfterColon(true), jsontext.SpaceAfterComma(true)) // If it fails, the value stays as it was.
		unquoted = spaced
	}
	text, lines := string(unquoted), bytes.Count(unquoted, []byte("\n"))+1
	drawn, marked := m.draw(text)
	shown := value{Path: m.path(path), Text: drawn, IsText: err == nil && marked}
	if lines > foldLines || utf8.RuneCountInString(text) > foldRunes {
		start := strings.SplitAfterN(fmt.Sprintf("%.*s", previewRunes, text), "\n", 4)
		shown.Preview, _ = m.draw(strings.TrimRight(strings.Join(start[:min(len(start), 3)], ""), "\n \t"))
		shown.Size = size(len(text)) + " in " + count(lines, "line")
	}
	return shown
}
