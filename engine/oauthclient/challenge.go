package oauthclient

import (
	"slices"
	"strings"
)

const insufficientScope = "insufficient_scope"

// challenge is what a server's WWW-Authenticate says of bearer tokens.
type challenge struct {
	error, metadataURL string
	scopes             []string
}

// parseChallenge reads the first Bearer challenge (RFC 9110, section 11.6.1). It also takes values that should have
// been quoted, and parameters with no comma between them.
func parseChallenge(headers []string) (c challenge) {
	rest, inBearer := strings.Join(headers, ","), false
	for {
		if rest = strings.TrimLeft(rest, " \t,"); rest == "" {
			return c
		}
		var name, value string
		name, rest = cutAtAny(rest, " \t,=")
		after, isParameter := strings.CutPrefix(strings.TrimLeft(rest, " \t"), "=")
		if !isParameter {
			if inBearer {
				return c
			}
			inBearer = strings.EqualFold(name, "Bearer")
			continue
		}
		if value, rest = cutValue(strings.TrimLeft(after, " \t")); !inBearer {
			continue
		}
		switch strings.ToLower(name) {
		case "error":
			c.error = value
		case "resource_metadata":
			c.metadataURL = value
		case "scope":
			c.scopes = validScopes(strings.Fields(value))
		}
	}
}

func cutValue(s string) (value, rest string) {
	if !strings.HasPrefix(s, `"`) {
		return cutAtAny(s, " \t,")
	}
	var text []byte
	for i := 1; i < len(s); i++ {
		if s[i] == '"' {
			return string(text), s[i+1:]
		}
		if s[i] == '\\' && i+1 < len(s) {
			i++
		}
		text = append(text, s[i])
	}
	return string(text), ""
}

func cutAtAny(s, chars string) (before, from string) {
	if i := strings.IndexAny(s, chars); i >= 0 {
		return s[:i], s[i:]
	}
	return s, ""
}

// scopesWithout leaves out a scope that repeats the token, since scopes are shown.
func (c challenge) scopesWithout(token string) []string {
	return slices.DeleteFunc(c.scopes, func(scope string) bool { return token != "" && strings.Contains(scope, token) })
}
