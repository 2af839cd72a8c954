package policy

import (
	"encoding/hex"
	"path"
	"slices"
	"strings"

	whatwg "github.com/nlnwa/whatwg-url/url"
	"golang.org/x/text/unicode/norm"

	"github.com/fentaris/fentaris-go/engine/internal/glob"
)

// uriReadings is what servers may make of a URI. All are written with their escapes decoded.
type uriReadings struct {
	// places lists where it may lead. An allow must match each.
	places []string
	// aliases lists other names of those places. An allow need not match them, but any other rule that does applies.
	aliases []string
	// unread is set when it is not known where it leads.
	unread bool
}

// size measures the readings in bytes.
func (r *uriReadings) size() (size int) {
	for _, reading := range slices.Concat(r.places, r.aliases) {
		size += len(reading)
	}
	return size
}

const (
	// maxHost bounds a host as it is written, and its user too. The time to parse either grows with the square of its length.
	maxHost = 1024
	// maxPlaces bounds the bytes of the places of one URI together.
	maxPlaces = 48 << 10
)

var dropLineBreaks = strings.NewReplacer("\t", "", "\n", "", "\r", "")

// hasLongHost finds the host and its user as leniently as the WHATWG parser does.
func hasLongHost(uri string) bool {
	if len(uri) <= maxHost {
		return false
	}
	scheme, rest, _ := strings.Cut(dropLineBreaks.Replace(uri), ":")
	scheme = strings.ToLower(strings.TrimLeftFunc(scheme, func(c rune) bool { return c <= ' ' }))
	special, ends := scheme == "file" || slices.Contains(webSchemes, scheme), "/?#"
	switch {
	case special:
		rest, ends = strings.TrimLeft(rest, `/\`), `/\?#`
	case strings.HasPrefix(rest, "//"):
		rest = rest[2:]
	default:
		return false
	}
	authority := rest[:strings.IndexAny(rest+"/", ends)]
	user := strings.LastIndexByte(authority, '@')
	return user > maxHost || special && len(authority)-user-1 > maxHost
}

// uriParts is a URI cut as RFC 3986 does. Each part keeps its delimiter, and the scheme is in lower case.
type uriParts struct{ scheme, authority, path, query, fragment string }

func splitURI(uri string) (p uriParts) {
	cut := func(text, delimiters string, from int) (before, after string) {
		if at := strings.IndexAny(text[from:], delimiters); at >= 0 {
			return text[:from+at], text[from+at:]
		}
		return text, ""
	}
	uri, p.fragment = cut(uri, "#", 0)
	uri, p.query = cut(uri, "?", 0)
	if at := strings.IndexAny(uri, ":/"); at > 0 && uri[at] == ':' {
		p.scheme, uri = strings.ToLower(uri[:at+1]), uri[at+1:]
	}
	if p.path = uri; strings.HasPrefix(uri, "//") {
		p.authority, p.path = cut(uri, "/", 2)
	}
	return p
}

var webSchemes = []string{"http", "https", "ws", "wss", "ftp"}

func isFile(uri string) bool { return strings.HasPrefix(uri, "file:") }

// readURI follows servers that parse a URI as browsers and Node do, as RFC 3986 says, or not at all. Each may or may not
// decode escapes, take a backslash for a slash, and heed the query.
func readURI(uri string) (r uriReadings) {
	if hasLongHost(uri) {
		return uriReadings{unread: true}
	}
	texts := []string{uri}
	if parsed, err := whatwg.Parse(uri); err == nil {
		texts = slices.Compact(append(texts, parsed.Href(false)))
	}
	for _, text := range texts {
		p := splitURI(text)
		for _, resolved := range resolve(p.path) {
			for _, tail := range slices.Compact([]string{"", p.query, p.query + p.fragment}) {
				r.places = append(r.places, p.scheme+unescape(p.authority, "*")+resolved+unescape(tail, "*"))
			}
		}
		if slices.Contains(webSchemes, strings.TrimSuffix(p.scheme, ":")) {
			continue
		}
		// This server cuts off the scheme, and joins all the rest to a folder.
		whole := p.authority + p.path + p.query + p.fragment
		rest := strings.TrimLeft(whole, "/")
		for _, resolved := range resolve(rest) {
			r.places = append(r.places, p.scheme+whole[:len(whole)-len(rest)]+resolved)
		}
	}
	if r.places = distinct(r.places); r.size() > maxPlaces {
		return uriReadings{unread: true}
	}
	for _, place := range r.places {
		r.aliases = append(r.aliases, aliasesOf(place)...)
		if composed := norm.NFC.String(place); composed != place { // Some file systems take é for e and its accent.
			r.aliases = append(append(r.aliases, composed), aliasesOf(composed)...)
		}
	}
	r.aliases = slices.DeleteFunc(distinct(r.aliases), func(alias string) bool { return slices.Contains(r.places, alias) })
	return r
}

// resolve lists the readings of a path, each without dot segments and doubled slashes.
func resolve(name string) (resolved []string) {
	clean := func(name string) string {
		if name == "" {
			return ""
		}
		cleaned := path.Clean(name)
		if strings.HasSuffix(name, "/") && cleaned != "/" {
			cleaned += "/"
		}
		return cleaned
	}
	decoded := unescape(name, "*")
	terminated, _, _ := strings.Cut(decoded, "\x00")
	for _, slashed := range slices.Compact([]string{name, strings.ReplaceAll(name, `\`, "/")}) {
		resolved = append(resolved, unescape(clean(slashed), "*"))
	}
	if decoded != name || terminated != name {
		resolved = append(resolved, clean(decoded), clean(strings.ReplaceAll(decoded, `\`, "/")), clean(terminated))
	}
	return distinct(resolved)
}

// aliasesOf drops what a server may overlook: the user, the case of a host, a closing slash, how many slashes follow the
// scheme, and of a file its host and what Windows trims.
func aliasesOf(place string) (aliases []string) {
	p := splitURI(place)
	host := strings.TrimPrefix(p.authority, "//")
	host = strings.TrimSuffix(strings.ToLower(host[strings.LastIndexByte(host, '@')+1:]), ".")
	names := []string{strings.TrimLeft(host+p.path, "/")}
	prefix := p.scheme + "//"
	if isFile(place) {
		prefix = "file:///"
		names = slices.Compact(append(names, strings.TrimLeft(p.path, "/")))
		for _, name := range names {
			names = append(names, strings.TrimPrefix(path.Clean("/"+trimNames(name)), "/"), strings.TrimPrefix(cleanLeniently(name), "/"))
		}
	}
	for _, name := range names {
		if p.scheme != "" {
			aliases = append(aliases, prefix+name+p.query+p.fragment, prefix+name, prefix+strings.TrimSuffix(name, "/"))
		}
	}
	return append(aliases, strings.TrimSuffix(place, "/"))
}

// spellings lists the forms of a rule's pattern that are held against the readings of a URI. The pattern of a deny is
// only spelled anew, never resolved: "file:///*/../*" is aimed at the dots, and not at every file.
func spellings(pattern string, allow bool) []string {
	const anyName = "fentaris"
	forms := []string{pattern}
	if pattern == "*" || isPlainURI(pattern) || hasLongHost(pattern) {
		return forms
	}
	head, rest, marker := pattern, "", ""
	if !glob.IsLiteral(pattern) {
		at := strings.IndexByte(pattern, '*')
		head, rest, marker = pattern[:at], unescape(pattern[at:], `*./\%?#`), anyName
	}
	heads := []string{head}
	if decoded := strings.ReplaceAll(unescape(head, "*"), `\`, "/"); !strings.Contains(decoded+marker+"/", "./") {
		if parsed, err := whatwg.Parse(head + marker); err == nil {
			if href, ok := strings.CutSuffix(parsed.Href(false), marker); ok {
				heads = append(heads, href)
			}
		}
		for i := range heads {
			heads[i] = unescape(heads[i], "*")
		}
	}
	for _, head := range heads {
		if forms = append(forms, head+rest); !allow {
			forms = append(forms, norm.NFC.String(head+rest))
		}
	}
	if allow {
		forms = append(forms, readURI(pattern).places...)
	}
	return distinct(forms)
}

// unescape decodes each well-formed escape, except those of the characters in kept.
func unescape(text, kept string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	decoded := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		var c [1]byte
		if text[i] == '%' && i+2 < len(text) {
			if _, err := hex.Decode(c[:], []byte(text[i+1:i+3])); err == nil && strings.IndexByte(kept, c[0]) < 0 {
				decoded, i = append(decoded, c[0]), i+2
				continue
			}
		}
		decoded = append(decoded, text[i])
	}
	return string(decoded)
}

// respeller writes a decoded URI as a condition's strings do, where those escape what a URI must.
func respeller(literals []string) *strings.Replacer {
	var pairs []string
	for _, literal := range literals {
		decoded := unescape(literal, "*")
		if decoded != literal && strings.ContainsFunc(decoded, func(c rune) bool { return c == ' ' || c > '~' }) {
			pairs = append(pairs, decoded, literal, norm.NFC.String(decoded), literal)
		}
	}
	return strings.NewReplacer(pairs...)
}

func distinct(texts []string) []string {
	slices.Sort(texts)
	return slices.Compact(texts)
}
