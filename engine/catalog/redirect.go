package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const maxRedirectBytes = 1024

// redirect is a redirect address, or a pattern for one, in parts. Its scheme and host are in lower case.
type redirect struct {
	scheme, host, port string
	// rest is the path and the query.
	rest string
}

// CheckRedirect reports why a person's browser may not be sent to an address with an authorization code, or nil.
// It takes https, http on loopback, and an application's own scheme. The error does not repeat the address.
func CheckRedirect(uri string) error {
	_, err := parseRedirect(uri)
	return err
}

// CheckRedirectPattern reports what is wrong with an entry of AllowedRedirects, or nil. A pattern is a redirect
// address that may have * in the first label of its host, as its port, and anywhere in its path and query.
func CheckRedirectPattern(pattern string) error {
	p, err := splitRedirect(pattern)
	if err != nil {
		return err
	}
	first, domain, _ := strings.Cut(p.host, ".")
	switch {
	case strings.Contains(domain, "*"), strings.Contains(first, "*") && first != "*" && !strings.Contains(domain, "."):
		return errors.New("a * in its host would match other people's domains: write it as in https://*.example.com/*")
	case p.port == "*":
		p.port = ""
	}
	p.host = strings.ReplaceAll(p.host, "*", "a")
	return p.check()
}

// AllowsRedirect reports whether a client that is not declared may use a redirect address.
func (s *OAuthServer) AllowsRedirect(uri string) bool {
	if !s.LimitRedirects {
		return true
	}
	r, err := parseRedirect(uri)
	return err == nil && slices.ContainsFunc(s.AllowedRedirects, func(pattern string) bool { return r.matches(cutRedirect(pattern)) })
}

func parseRedirect(uri string) (redirect, error) {
	r, err := splitRedirect(uri)
	if err == nil && strings.Contains(uri, "*") {
		err = errors.New("it is matched exactly, so it may hold no *")
	}
	if err != nil {
		return r, err
	}
	return r, r.check()
}

// splitRedirect takes only the spellings that every parser of addresses cuts in the same places.
func splitRedirect(uri string) (redirect, error) {
	scheme, rest, _ := strings.Cut(uri, ":")
	switch {
	case len(uri) > maxRedirectBytes:
		return redirect{}, fmt.Errorf("it is longer than %d bytes", maxRedirectBytes)
	case strings.Contains(uri, "#"):
		return redirect{}, errors.New("it may have no fragment (#)")
	case strings.ContainsFunc(uri, func(c rune) bool { return c <= ' ' || c > '~' }), strings.ContainsAny(uri, "\\\"<>^`{|}"):
		return redirect{}, errors.New("it holds a character that an address may not: percent-encode it, or write the host in its xn-- form")
	case !isScheme(scheme) || !strings.HasPrefix(rest, "/"):
		return redirect{}, errors.New("it must be a whole address, such as https://app.example/callback")
	}
	r := cutRedirect(uri)
	if strings.Contains(r.host+r.port, "@") {
		return r, errors.New("it may have no user name or password")
	}
	return r, nil
}

func cutRedirect(uri string) redirect {
	scheme, rest, _ := strings.Cut(uri, ":")
	r := redirect{scheme: strings.ToLower(scheme), rest: rest}
	if authority, has := strings.CutPrefix(rest, "//"); has {
		r.rest = ""
		if end := strings.IndexAny(authority, "/?"); end >= 0 {
			authority, r.rest = authority[:end], authority[end:]
		}
		if colon := strings.LastIndexByte(authority, ':'); colon > strings.LastIndexByte(authority, ']') && colon < len(authority)-1 {
			authority, r.port = authority[:colon], authority[colon+1:]
		}
		r.host = strings.ToLower(authority)
	}
	return r
}

func (r redirect) check() error {
	web := r.scheme == "https" || r.scheme == "http"
	path, query, _ := strings.Cut(r.rest, "?")
	decoded, pathErr := url.PathUnescape(path)
	_, queryErr := url.PathUnescape(query)
	switch {
	case !web && isCommonScheme(r.scheme):
		return errors.New("its scheme must be https, http on loopback, or one that belongs to the application")
	case (web || r.host+r.port != "") && !isPlainHost(r.host):
		return errors.New("its host must be a name or an IP address in the usual form")
	case r.port != "" && !isPort(r.port):
		return errors.New("its port must be a number up to 65535")
	case r.scheme == "http" && !r.onLoopback():
		return errors.New("it must be https, unless its host is localhost, 127.0.0.1 or [::1]")
	case pathErr != nil || queryErr != nil:
		return errors.New("it holds a % that two hexadecimal digits do not follow")
	case hasDotSegment(decoded):
		return errors.New("its path may have no . or .. segment")
	}
	return nil
}

func (r redirect) onLoopback() bool {
	if r.host == "localhost" || r.host == "[::1]" {
		return true
	}
	if !strings.HasPrefix(r.host, "127.") {
		return false
	}
	_, err := netip.ParseAddr(r.host)
	return err == nil
}

// matches holds each part against its own pattern, so that no * runs from one into the next.
func (r redirect) matches(p redirect) bool {
	if p.scheme != r.scheme || !matchesHost(p.host, r.host) {
		return false
	}
	if p.port != "*" && cmp.Or(p.port, "443") != cmp.Or(r.port, "443") && !r.onLoopback() {
		return false
	}
	if p.rest == "" && cmp.Or(p.port, p.host) == "*" {
		return true // As in cursor://* and http://localhost:*.
	}
	wantedPath, wantedQuery, namesQuery := strings.Cut(p.rest, "?")
	path, query, _ := strings.Cut(r.rest, "?")
	return matchesStars(cmp.Or(wantedPath, "/"), cmp.Or(path, "/")) &&
		(matchesStars(wantedQuery, query) || !namesQuery && strings.HasSuffix(wantedPath, "*"))
}

// matchesHost lets a * that is a whole label stand for several, and one within a label stay there.
func matchesHost(pattern, host string) bool {
	if pattern == "*" || strings.HasPrefix(pattern, "*.") {
		return strings.HasSuffix(host, pattern[1:])
	}
	wanted, wantedDomain, _ := strings.Cut(pattern, ".")
	label, domain, _ := strings.Cut(host, ".")
	return domain == wantedDomain && matchesStars(wanted, label)
}

func matchesStars(pattern, text string) bool {
	part, pattern, starred := strings.Cut(pattern, "*")
	text, found := strings.CutPrefix(text, part)
	if !starred || !found {
		return found && text == ""
	}
	for {
		if part, pattern, starred = strings.Cut(pattern, "*"); !starred {
			return strings.HasSuffix(text, part)
		}
		if _, text, found = strings.Cut(text, part); !found {
			return false
		}
	}
}

func isScheme(text string) bool {
	const letters = "abcdefghijklmnopqrstuvwxyz"
	text = strings.ToLower(text)
	return strings.IndexAny(text, letters) == 0 && strings.Trim(text, letters+"0123456789+-.") == ""
}

// isCommonScheme reports whether a scheme is no application's own: it runs code, opens local content or a tool of
// the system, or hands the address to another machine.
func isCommonScheme(scheme string) bool {
	switch scheme {
	case "javascript", "vbscript", "livescript", "data", "blob", "about", "file", "filesystem", "view-source", "jar", "content", "res", "resource", "mhtml",
		"chrome", "chrome-untrusted", "devtools", "edge", "intent", "android-app", "shell", "search", "search-ms", "urn",
		"ws", "wss", "ftp", "ftps", "sftp", "tftp", "gopher", "dict", "telnet", "ssh", "git", "ldap", "ldaps", "smb", "afp", "nfs", "dav", "davs", "rdp", "vnc",
		"mailto", "tel", "sms", "news", "nntp", "irc", "ircs", "feed", "webcal", "rtsp",
		"googlechrome", "googlechromes", "firefox", "brave", "opera", "microsoft-edge":
		return true
	case "ms-app", "ms-appx-web": // Windows gives these to applications for this purpose.
		return false
	}
	return strings.HasPrefix(scheme, "ms-") || strings.HasPrefix(scheme, "web+") || strings.HasSuffix(scheme, "http") || strings.HasSuffix(scheme, "https")
}

// isPlainHost refuses what a browser rewrites, such as 0x7f.1 and 2130706433, which it reads as 127.0.0.1.
func isPlainHost(host string) bool {
	if inner, bracketed := strings.CutPrefix(host, "["); bracketed {
		address, err := netip.ParseAddr(strings.TrimSuffix(inner, "]"))
		return err == nil && address.Is6() && !address.Is4In6() && host == "["+address.WithZone("").String()+"]"
	}
	var last string
	for last = range strings.SplitSeq(host, ".") {
		if last == "" || strings.Trim(last, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return false
		}
	}
	if strings.Trim(last, "0123456789") == "" || strings.HasPrefix(last, "0x") {
		_, err := netip.ParseAddr(host)
		return err == nil
	}
	return true
}

func isPort(text string) bool {
	_, err := strconv.ParseUint(text, 10, 16)
	return err == nil
}

// hasDotSegment also counts those that only a server would find: behind an encoded separator, or before a semicolon.
func hasDotSegment(decodedPath string) bool {
	for segment := range strings.FieldsFuncSeq(decodedPath, func(c rune) bool { return c == '/' || c == '\\' }) {
		if name, _, _ := strings.Cut(segment, ";"); name == "." || name == ".." {
			return true
		}
	}
	return false
}
