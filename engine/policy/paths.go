package policy

import (
	"errors"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

var windowsRoot = regexp.MustCompile(`^[A-Za-z]:[\\/]`)

// judgePath asks a question of a cleaned path. A backslash separates names on Windows and is a letter elsewhere, and
// policy does not know where a call will run: where that changes the answer there is none, and the rule fails closed.
func judgePath(name string, question func(cleaned string) (bool, error)) (bool, error) {
	if strings.ContainsRune(name, 0) {
		return false, errors.New("the path holds a NUL character")
	}
	answer, err := question(cleanWindows(name))
	if err != nil || !strings.Contains(name, `\`) || windowsRoot.MatchString(name) {
		return answer, err
	}
	if other, err := question(path.Clean(name)); err != nil || other != answer {
		return false, errors.New("the path holds a backslash, and the answer depends on the operating system")
	}
	return answer, nil
}

func cleanWindows(name string) string {
	name = strings.ReplaceAll(name, `\`, "/")
	if windowsRoot.MatchString(name) {
		return strings.ToUpper(name[:2]) + path.Clean(name[2:])
	}
	return path.Clean(name)
}

func isAbsolute(cleaned string) bool { return path.IsAbs(cleaned) || windowsRoot.MatchString(cleaned) }

func climbs(cleaned string) bool { return cleaned == ".." || strings.HasPrefix(cleaned, "../") }

func pathWithin(name, folder string) (bool, error) {
	folder = cleanWindows(folder)
	return judgePath(name, func(name string) (bool, error) {
		if isAbsolute(folder) && climbs(name) {
			return false, errors.New("the path starts with .., so it may or may not lead into the folder")
		}
		if folder == "." {
			return !isAbsolute(name) && !climbs(name), nil
		}
		rest, inside := strings.CutPrefix(name, strings.TrimSuffix(folder, "/")+"/")
		return name == folder || inside && !climbs(rest), nil
	})
}

func pathMatches(name, pattern string) (bool, error) {
	return judgePath(name, func(name string) (bool, error) { return doublestar.Match(pattern, name) })
}

var (
	// needlessEscape matches the escapes of letters, digits, "-", ".", "/", "_" and "~".
	needlessEscape = regexp.MustCompile(`(?i)%(2[d-f]|3[0-9]|[46][1-9a-f]|[57][0-9a]|5f|7e)`)
	uriParts       = regexp.MustCompile(`(?s)^([A-Za-z][A-Za-z0-9+.-]*:)(//[^/?#]*)?([^?#]*)(.*)$`)
)

// resolveURI returns the URI as a server is likely to read it: with a lower-case scheme, no needless escapes, and no
// dot segments or doubled slashes.
func resolveURI(uri string) string {
	parts := uriParts.FindStringSubmatch(uri)
	if parts == nil {
		return uri
	}
	name := needlessEscape.ReplaceAllStringFunc(parts[3], func(escape string) string {
		plain, _ := url.PathUnescape(escape) // The pattern matches only valid escapes.
		return plain
	})
	if strings.HasPrefix(name, "/") {
		folder := strings.HasSuffix(name, "/")
		if name = path.Clean(name); folder && name != "/" {
			name += "/"
		}
	}
	return strings.ToLower(parts[1]) + parts[2] + name + parts[4]
}
