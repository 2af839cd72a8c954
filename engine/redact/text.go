package redact

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line returns s as one line that a terminal shows and does not obey: control, direction and invisible characters
// are spelled out as escapes.
func Line(s string) string { return spellOut(s, "") }

// Text is Line for text that may keep its line breaks and tabs.
func Text(s string) string { return spellOut(strings.ReplaceAll(s, "\r\n", "\n"), "\n\t") }

func spellOut(s, kept string) string {
	if !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' }) { // A large plan has megabytes of such text.
		return s
	}
	var b strings.Builder
	b.Grow(len(s))
	for _, r := range s {
		if unseen(r) && !strings.ContainsRune(kept, r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// unseen reports whether a reader would miss r, while a terminal or a model would not. The two joiners and the
// selectors of an emoji's form belong to ordinary writing.
func unseen(r rune) bool {
	if r == '\u200c' || r == '\u200d' || r == '\ufe0e' || r == '\ufe0f' {
		return false
	}
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

// Clip cuts s to at most limit bytes, between characters, and ends a cut text with an ellipsis.
func Clip(s string, limit int) string {
	const ellipsis = "…"
	if len(s) <= limit {
		return s
	}
	cut := max(limit-len(ellipsis), 0)
	for cut > 0 && !utf8.RuneStart(s[cut]) {
		cut--
	}
	return s[:cut] + ellipsis
}

// ShellWord quotes text so that a POSIX shell reads it as one word, and a terminal does not obey it.
func ShellWord(text string) string {
	const safe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:@"
	if text != "" && strings.Trim(text, safe) == "" {
		return text
	}
	return "'" + strings.ReplaceAll(Line(text), "'", `'\''`) + "'"
}
