package manifest

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// pageBytes is the size at which a list is cut into pages. It is large, since many clients read only the first.
const pageBytes = 8 << 20

const cursorPrefix = "after:"

// ReadCursor returns the name after which a page begins.
func ReadCursor(cursor jsontext.Value) (after string, err error) {
	if kind := cursor.Kind(); kind == 0 || kind == 'n' || string(cursor) == `""` {
		return "", nil
	}
	decoded, err := base64.RawURLEncoding.DecodeString(mcpwire.String(cursor))
	after, ours := strings.CutPrefix(string(decoded), cursorPrefix)
	if err != nil || !ours {
		return "", mcpwire.Errorf(mcpwire.CodeInvalidParams, "the cursor is not one that this gateway gave: list again without it")
	}
	return after, nil
}

// Page sorts forms and returns the first page of those after a name. Its cursor is a name too, so a list that changes
// between pages repeats nothing.
func Page(l List, forms []*Form, after string) jsontext.Value {
	forms = slices.DeleteFunc(forms, func(form *Form) bool { return form.Name <= after })
	slices.SortFunc(forms, func(a, b *Form) int { return cmp.Compare(a.Name, b.Name) })
	count, size := 0, 0
	for ; count < len(forms) && size < pageBytes; count++ {
		size += len(forms[count].Definition) + 1
	}
	result := append(mcpwire.AppendQuote(append(make([]byte, 0, size+64), '{'), Lists[l].Member), ":["...)
	for _, form := range forms[:count] {
		result = append(append(result, form.Definition...), ',')
	}
	result = append(bytes.TrimSuffix(result, []byte(",")), ']')
	if count < len(forms) {
		cursor := base64.RawURLEncoding.EncodeToString([]byte(cursorPrefix + forms[count-1].Name))
		result = mcpwire.AppendQuote(append(result, `,"nextCursor":`...), cursor)
	}
	return append(result, '}')
}
