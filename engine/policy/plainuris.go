package policy

import (
	"net/netip"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Most URIs are of a few forms whose readings are known without a parser, which would cost several decisions' time.

// plainPlaces appends what readURI would find for such a URI. Only a closing slash gives it an alias.
func plainPlaces(places []string, uri string) (_ []string, alias string, plain bool) {
	decoded := uri
	if first := strings.IndexByte(uri, '%'); first >= 0 {
		decoded = unescape(uri, `*/?#`)
		if strings.Count(uri[:first], "/") < 3 { // It stands before the path.
			return nil, "", false
		}
	}
	unfragmented, fragment, hasFragment := strings.Cut(decoded, "#")
	base, query, hasQuery := strings.Cut(unfragmented, "?")
	isWord := func(text string) bool { return isNames(text) && !strings.Contains(text, "/") }
	if hasQuery && !isWord(query) || hasFragment && !isWord(fragment) {
		return nil, "", false
	}
	unslashed, slashed := strings.CutSuffix(base, "/")
	if slashed {
		alias = unslashed
	}
	if !slashed && !isPlainURI(base) || slashed && !isPlainFolder(unslashed, base != decoded) {
		return nil, "", false
	}
	return slices.Compact(append(places, base, unfragmented, decoded)), alias, true
}

// isPlainFolder reports whether a URI is plain but for a closing slash, which it is given without.
func isPlainFolder(uri string, hasTail bool) bool {
	if isFile(uri) { // With a query, it has more aliases.
		return !hasTail && isPlainURI(uri)
	}
	scheme, rest, _ := strings.Cut(uri, "://")
	return isPlainURI(uri) || isLabels(scheme) && isPlainAuthority(rest)
}

// isPlainURI reports whether every server reads a URI as it is written.
func isPlainURI(uri string) bool {
	scheme, rest, ok := strings.Cut(uri, "://")
	authority, names, rooted := strings.Cut(rest, "/")
	switch {
	case !ok || !isLabels(scheme) || rooted && !isNames(names):
		return false
	case scheme == "file":
		return authority == "" && rooted && (len(names) < 2 || names[1] != ':' || hasDrive(names) && names[0] < 'a')
	}
	return isPlainAuthority(authority) && (rooted || !slices.Contains(webSchemes, scheme))
}

func isPlainAuthority(authority string) bool {
	host := authority
	if at := strings.LastIndexByte(authority, ':'); at > strings.LastIndexByte(authority, ']') {
		port := authority[at+1:]
		if host = authority[:at]; len(port) < 4 || port[0] == '0' || strings.Trim(port, "0123456789") != "" { // It may be a default one.
			return false
		}
	}
	lastLabel := host[strings.LastIndexByte(host, '.')+1:]
	switch {
	case !isLabels(host) || lastLabel == "" || len(host) > maxHost:
		return host == "[::1]"
	case lastLabel[0] >= 'a':
		return true
	}
	_, err := netip.ParseAddr(host) // A number makes an address, which has many spellings. This takes only the usual one.
	return err == nil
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
