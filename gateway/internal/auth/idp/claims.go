package idp

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/gateway/internal/auth/username"
)

const (
	maxTokenSize = 64 << 10
	maxClaims    = 1000
	// maxClient leaves room for a client that is named by the address of its metadata.
	maxClient = 1024
	// clockSkew is how far ahead of ours an issuer's clock may run.
	clockSkew = 2 * time.Minute
)

// tokenClaims is the payload of a JWT.
type tokenClaims struct {
	Issuer        string                    `json:"iss"`
	Audience      jsontext.Value            `json:"aud"`
	Expires       float64                   `json:"exp"`
	NotBefore     float64                   `json:"nbf"`
	IssuedAt      float64                   `json:"iat"`
	EmailVerified jsontext.Value            `json:"email_verified"`
	Elsewhere     map[string]jsontext.Value `json:"_claim_names"`

	all map[string]jsontext.Value
}

// readClaims decodes a JWT without trusting it.
func readClaims(token string) (_ tokenClaims, readable bool) {
	parts := strings.SplitN(token, ".", 4)
	if len(parts) != 3 || len(token) > maxTokenSize {
		return tokenClaims{}, false
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil {
		return tokenClaims{}, false
	}
	return decodeClaims(payload)
}

func decodeClaims(payload []byte) (claims tokenClaims, readable bool) {
	readable = json.Unmarshal(payload, &claims) == nil && json.Unmarshal(payload, &claims.all) == nil
	return claims, readable
}

// validate checks the claims of a token whose signature is good.
func (c tokenClaims) validate(spec *catalog.OIDC, audiences []string, now time.Time) (Identity, error) {
	groups, badGroups := c.groups(spec.GroupsClaim)
	id := Identity{
		User:      c.text(spec.UserClaim),
		Client:    c.client(spec),
		person:    c.person(false),
		Ungrouped: !c.has(spec.GroupsClaim),
		Groups:    groups,
		Issued:    timeOf(cmp.Or(c.IssuedAt, c.NotBefore)),
		Expires:   timeOf(c.Expires),
	}
	given := c.audiences()
	switch {
	case !slices.ContainsFunc(given, func(audience string) bool { return slices.Contains(audiences, audience) }):
		return id, Refuse("audience", "the token is for %s, and this gateway accepts %q: ask for the right audience, or add it to `audiences`",
			redact.Clip(fmt.Sprintf("%q", given), 400), audiences)
	case !now.Before(id.Expires):
		return id, Refuse("expiry", "the token has expired: sign in again")
	case timeOf(max(c.NotBefore, c.IssuedAt)).After(now.Add(clockSkew)):
		return id, Refuse("not_before", "the token is not valid yet: check the clocks of the gateway and the identity provider")
	case c.IssuedAt == 0 && c.NotBefore == 0:
		// With no age it would count as older than any other, and its groups, with their denies, would be ignored.
		return id, Refuse("issued_at", "the token does not say when it was issued: have the identity provider add the iat claim")
	case username.Check(id.User) != nil:
		return id, Refuse("user_claim", "the token has no usable %q claim: ask for the scope that supplies it, or change `user_claim`", spec.UserClaim)
	case spec.UserClaim == "email" && strings.Trim(string(c.EmailVerified), `"`) == "false":
		return id, Refuse("email_verified", "the token's email address is not verified: verify it with the identity provider")
	case len(id.Client) > maxClient:
		return id, Refuse("client", "the token names a client of more than %d bytes: register one with a shorter id", maxClient)
	}
	return id, cmp.Or(c.checkRequired(spec.RequiredClaims), badGroups)
}

func (c tokenClaims) groups(name string) ([]string, error) {
	claim, reachable := claimAt(c.all, name)
	groups, readable := stringsOf(claim)
	switch groups = slices.Compact(slices.Sorted(slices.Values(groups))); {
	case c.leftOut(name) || len(groups) > maxClaims:
		// Going on with some of the groups would drop the denies of the others.
		return nil, Refuse("groups_claim", "the user has more groups than fit in a token (at most %d): have the identity provider list only those assigned to this application", maxClaims)
	case !reachable || !readable:
		return nil, Refuse("groups_claim", "the token's %q claim is not a string or a list of strings: change `groups_claim`, or how the identity provider fills it", name)
	}
	return groups, nil
}

// checkRequired takes a claim that is the wanted value, as text or as JSON writes it, or a list that holds it.
func (c tokenClaims) checkRequired(required map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(required)) {
		claim, _ := claimAt(c.all, name)
		given, readable := stringsOf(claim)
		if !readable {
			given = []string{string(claim)}
		}
		if !slices.Contains(given, required[name]) {
			return Refuse(checkRequiredClaims, "this gateway takes only accounts whose %q claim is %q: sign in with such an account", name, required[name])
		}
	}
	return nil
}

// has reports whether the token says anything at a name or path, even what cannot be used.
func (c tokenClaims) has(name string) bool {
	claim, reachable := claimAt(c.all, name)
	return claim != nil || !reachable || c.leftOut(name)
}

func (c tokenClaims) audiences() []string {
	given, _ := stringsOf(c.Audience)
	return given
}

// leftOut reports whether the provider says that a claim, or what holds it, did not fit in the token.
func (c tokenClaims) leftOut(claim string) bool {
	for name := range c.Elsewhere {
		if strings.HasPrefix(claim+".", name+".") {
			return true
		}
	}
	return claim == "groups" && c.all[claim] == nil && strings.Trim(string(c.all["hasgroups"]), `"`) == "true"
}

// claimAt returns the member of that name, or else follows the name as a path, whose steps may themselves hold dots.
// An absent or null claim is nil. It is not reachable if the path runs into anything but an object.
func claimAt(object map[string]jsontext.Value, name string) (claim jsontext.Value, reachable bool) {
	if claim = object[name]; isSet(claim) {
		return claim, true
	}
	for dot := strings.LastIndexByte(name, '.'); dot >= 0; dot = strings.LastIndexByte(name[:dot], '.') {
		step := object[name[:dot]]
		if !isSet(step) {
			continue
		}
		var inner map[string]jsontext.Value
		if json.Unmarshal(step, &inner) != nil {
			return nil, false
		}
		if claim, reachable = claimAt(inner, name[dot+1:]); claim != nil || !reachable {
			return claim, reachable
		}
	}
	return nil, true
}

func isSet(value jsontext.Value) bool { return len(value) > 0 && value.Kind() != 'n' }

// timeOf reads a JWT's seconds as a time that JSON can store: a larger number would overflow, or fail a session's record.
func timeOf(seconds float64) time.Time {
	const year9000 = 221845392000
	return time.Unix(int64(min(max(seconds, 0), year9000)), 0).UTC()
}

func (c tokenClaims) text(name string) string {
	var value string
	_ = json.Unmarshal(c.all[name], &value) // Absent, or of another type, is empty.
	return value
}

// stringsOf reads a claim that is absent, one string or a list of them. Any other is not readable.
func stringsOf(value jsontext.Value) (list []string, readable bool) {
	if value.Kind() == '"' {
		value = slices.Concat([]byte("["), value, []byte("]"))
	}
	if len(value) > 0 && json.Unmarshal(value, &list) != nil {
		return nil, false
	}
	return list, true
}
