// Package redact makes text fit to leave its owner: it removes known secrets, and keeps foreign text from steering a
// terminal.
package redact

import (
	"bytes"
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Mask stands where a value was removed.
const Mask = "[redacted]"

// Redactor removes a fixed set of values. A nil Redactor removes nothing.
type Redactor struct {
	values   []string
	replacer *strings.Replacer
}

// New returns a Redactor for the values, as they are and as JSON strings and URLs spell them.
func New(values ...string) *Redactor { return (*Redactor)(nil).With(values...) }

// With returns a Redactor for r's values and some more.
func (r *Redactor) With(values ...string) *Redactor {
	var spellings []string
	for _, value := range values {
		if value == "" {
			continue
		}
		quoted := quote(nil, value)
		spellings = append(spellings, value, string(quoted[1:len(quoted)-1]),
			url.QueryEscape(value), (&url.URL{Path: value}).EscapedPath())
	}
	if len(spellings) == 0 {
		return r
	}
	if r != nil {
		spellings = append(spellings, r.values...)
	}
	// The longest goes first, so that a value which starts with another is removed whole.
	slices.SortFunc(spellings, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	spellings = slices.Compact(spellings)
	pairs := make([]string, 0, 2*len(spellings))
	for _, spelling := range spellings {
		pairs = append(pairs, spelling, Mask)
	}
	return &Redactor{values: spellings, replacer: strings.NewReplacer(pairs...)}
}

// String returns s without the values.
func (r *Redactor) String(s string) string {
	if r == nil {
		return s
	}
	return r.replacer.Replace(s)
}

// JSON removes the values from every string of a valid JSON document, however the string is escaped. The result is
// valid JSON, and is data itself when nothing had to go.
func (r *Redactor) JSON(data []byte) []byte {
	if r == nil || !r.foundIn(data) && !bytes.ContainsRune(data, '\\') {
		return data
	}
	var out, unescaped []byte
	copied := 0
	for start, end := nextString(data, 0); start >= 0; start, end = nextString(data, end) {
		text := data[start+1 : end-1]
		if bytes.ContainsRune(text, '\\') {
			unescaped, _ = jsontext.AppendUnquote(unescaped[:0], data[start:end]) // Bad UTF-8 is replaced, which is safe.
			text = unescaped
		}
		if r.foundIn(text) {
			out = quote(append(out, data[copied:start]...), r.String(string(text)))
			copied = end
		}
	}
	if copied == 0 {
		return data
	}
	return append(out, data[copied:]...)
}

func (r *Redactor) foundIn(text []byte) bool {
	return slices.ContainsFunc(r.values, func(value string) bool { return bytes.Contains(text, []byte(value)) })
}

// nextString returns the bounds, quotes included, of the first JSON string at or after from, or -1.
func nextString(data []byte, from int) (start, end int) {
	offset := bytes.IndexByte(data[from:], '"')
	if offset < 0 {
		return -1, -1
	}
	start = from + offset
	for end = start + 1; ; {
		offset = bytes.IndexByte(data[end:], '"')
		if offset < 0 {
			return -1, -1
		}
		end += offset + 1
		body := data[start : end-1]
		if backslashes := len(body) - len(bytes.TrimRight(body, `\`)); backslashes%2 == 0 {
			return start, end
		}
	}
}

func quote(out []byte, s string) []byte {
	out, _ = jsontext.AppendQuote(out, s) // Bad UTF-8 is replaced, which is safe.
	return out
}
