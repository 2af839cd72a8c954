package policy

import (
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Most URIs are of a few forms whose readings are known without a parser, which would cost several decisions' time.

// plainPlaces appends what readURI would find for such a URI. It has no aliases.
func plainPlaces(places []string, uri string) ([]string, bool) {
	decoded := uri
	if first := strings.IndexByte(uri, '%'); first >= 0 {
		decoded = unescape(uri, `*/?#`)
		if strings.Count(uri[:first], "/") < 3 { // It stands before the path.
			return nil, false
		}
	}
	unfragmented, fragment, hasFragment := strings.Cut(decoded, "#")
	base, query, hasQuery := strings.Cut(unfragmented, "?")
	isWord := func(text string) bool { return isNames(text) && !strings.Contains(text, "/") }
	if !isPlainURI(base) || hasQuery && !isWord(query) || hasFragment && !isWord(fragment) {
		return nil, false
	}
	return slices.Compact(append(places, base, unfragmented, decoded)), true
}

// isPlainURI reports whether every server reads a URI as it is written.
func isPlainURI(uri string) bool {
	scheme, rest, ok := strings.Cut(uri, "://")
	authority, names, rooted := strings.Cut(rest, "/")
	switch {
	case !ok || !isLabels(scheme) || len(authority) > maxHost || rooted && !isNames(names):
		return false
	case scheme == "file":
		return authority == "" && rooted && (len(names) < 2 || names[1] != ':' || hasDrive(names) && names[0] < 'a')
	}
	host, port, hasPort := strings.Cut(authority, ":")
	if hasPort && (len(port) < 4 || port[0] == '0' || strings.Trim(port, "0123456789") != "") { // It may be a default one.
		return false
	}
	lastLabel := host[strings.LastIndexByte(host, '.')+1:] // A number there makes an address, which has many spellings.
	return isLabels(host) && lastLabel != "" && lastLabel[0] >= 'a' && (rooted || !slices.Contains(webSchemes, scheme))
}

func isLabels(text string) bool {
	for i := range len(text) {
		if c := text[i]; (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '.' && c != '-' && c != '_' {
			return false
		}
	}
	return text != ""
}

// isNames reports whether a path has no special character, and no name that is empty or ends with a dot or a space.
func isNames(text string) bool {
	last := byte('/')
	ended := func() bool { return last != '/' && last != '.' && last != ' ' }
	for i := range len(text) {
		switch c := text[i]; {
		case c == '/' && !ended():
			return false
		case c|0x20 >= 'a' && c|0x20 <= 'z', c >= '&' && c <= ':', c >= utf8.RuneSelf, c == ' ', c == '_', c == '~', c == '@', c == '=':
			last = c
		default:
			return false
		}
	}
	return ended() && len(strings.TrimSpace(text)) == len(text) && utf8.ValidString(text) && norm.NFC.QuickSpanString(text) == len(text)
}
