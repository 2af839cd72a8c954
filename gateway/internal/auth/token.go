package auth

import (
	"cmp"
	"context"
	"encoding/base64"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/redact"
)

const (
	maxTokenSize = 64 << 10
	maxClaims    = 1000
	// clockSkew is how far ahead of ours an issuer's clock may run.
	clockSkew = 2 * time.Minute
)

// signingAlgorithms are the asymmetric ones. A key need not name its own, and Entra ID's do not.
var signingAlgorithms = []string{
	oidc.RS256, oidc.RS384, oidc.RS512, oidc.ES256, oidc.ES384, oidc.ES512, oidc.PS256, oidc.PS384, oidc.PS512, oidc.EdDSA,
}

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

// identity is what an accepted token says.
type identity struct {
	user, client    string
	claims          []string
	issued, expires time.Time
}

// readClaims decodes a JWT without trusting it.
func readClaims(token string) (tokenClaims, error) {
	var claims tokenClaims
	parts := strings.SplitN(token, ".", 4)
	if len(parts) == 3 && len(token) <= maxTokenSize {
		payload, err := base64.RawURLEncoding.DecodeString(parts[1])
		if err == nil && json.Unmarshal(payload, &claims) == nil && json.Unmarshal(payload, &claims.all) == nil {
			return claims, nil
		}
	}
	return claims, refused("format", "the credential is neither a Fentaris key nor a JWT of at most %d KiB: check that it was copied whole", maxTokenSize>>10)
}

// checkSignature verifies that the issuer signed the token. The claims are judged by identify.
func checkSignature(ctx context.Context, from *issuer, token string) error {
	provider, err := from.discover(ctx)
	if err != nil {
		return err
	}
	verifier := provider.Verifier(&oidc.Config{SupportedSigningAlgs: signingAlgorithms, SkipClientIDCheck: true, SkipExpiryCheck: true})
	if _, err := verifier.Verify(ctx, token); err != nil {
		return refused("signature", "the token is not signed by %s: sign in again (%s)", from.url, redact.Clip(err.Error(), 200))
	}
	return nil
}

// identify judges the claims of a token whose signature is good.
func (c tokenClaims) identify(spec *catalog.OIDC, audiences []string, now time.Time) (identity, error) {
	groups, readable := stringsOf(c.all[spec.GroupsClaim])
	id := identity{
		user:    c.text(spec.UserClaim),
		client:  cmp.Or(c.text("azp"), c.text("client_id"), c.text("appid"), c.text("cid"), "unknown"),
		claims:  slices.Compact(slices.Sorted(slices.Values(groups))),
		issued:  timeOf(cmp.Or(c.IssuedAt, c.NotBefore)),
		expires: timeOf(c.Expires),
	}
	given, _ := stringsOf(c.Audience)
	switch {
	case !slices.ContainsFunc(given, func(audience string) bool { return slices.Contains(audiences, audience) }):
		return id, refused("audience", "the token is for %.200q, and this gateway accepts %q: ask for the right audience, or add it to `audiences`", given, audiences)
	case !now.Before(id.expires):
		return id, refused("expiry", "the token has expired: sign in again")
	case timeOf(max(c.NotBefore, c.IssuedAt)).After(now.Add(clockSkew)):
		return id, refused("not_before", "the token is not valid yet: check the clocks of the gateway and the identity provider")
	case c.IssuedAt == 0 && c.NotBefore == 0:
		// With no age it would count as older than any other, and its groups, with their denies, would be ignored.
		return id, refused("issued_at", "the token does not say when it was issued: have the identity provider add the iat claim")
	case CheckUserName(id.user) != nil:
		return id, refused("user_claim", "the token has no usable %q claim: ask for the scope that supplies it, or change `user_claim`", spec.UserClaim)
	case spec.UserClaim == "email" && strings.Trim(string(c.EmailVerified), `"`) == "false":
		return id, refused("email_verified", "the token's email address is not verified: verify it with the identity provider")
	case c.Elsewhere[spec.GroupsClaim] != nil || len(id.claims) > maxClaims:
		// Going on with some of the groups would drop the denies of the others.
		return id, refused("groups_claim", "the user has more groups than fit in a token (at most %d): have the identity provider list only those assigned to this application", maxClaims)
	case !readable:
		return id, refused("groups_claim", "the token's %q claim is not a string or a list of strings: change `groups_claim`, or how the identity provider fills it", spec.GroupsClaim)
	}
	return id, nil
}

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
