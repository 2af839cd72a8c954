package clients

import (
	"crypto/rsa"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/gateway/store"
)

const (
	assertionType    = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
	maxAssertionLife = time.Hour
	clockLeeway      = time.Minute
	assertionRate    = 5
	assertionBurst   = 200

	maxKeySetBytes = 32 << 10
	maxKeys        = 16
	// rotationDelay is how old a key set must be for an unknown key to have it fetched again.
	rotationDelay = 10 * time.Second
)

// SigningAlgorithms are those with which a client may sign its assertion.
var SigningAlgorithms = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}

func parseAssertion(assertion string) (*jwt.JSONWebToken, error) {
	algorithms := make([]jose.SignatureAlgorithm, len(SigningAlgorithms))
	for i, name := range SigningAlgorithms {
		algorithms[i] = jose.SignatureAlgorithm(name)
	}
	return jwt.ParseSigned(assertion, algorithms)
}

// claimedSubject returns the client that an assertion says it is from, for a request that has no client_id.
func claimedSubject(assertion string) string {
	var claims jwt.Claims
	if token, err := parseAssertion(assertion); err != nil || token.UnsafeClaimsWithoutVerification(&claims) != nil {
		return ""
	}
	return claims.Subject
}

// checkAssertion authenticates a client by private_key_jwt (RFC 7523).
func (g *Registry) checkAssertion(r *http.Request, client Client, assertion string) error {
	token, err := parseAssertion(assertion)
	if err != nil {
		return invalidClient("The client_assertion must be a JWT that is signed with one of %s.", strings.Join(SigningAlgorithms, ", "))
	}
	if allowed, _ := g.assertions.allow(g.sender(r)); !allowed {
		return tooMany("client assertions", time.Second)
	}
	keys, err := g.keysOf(r, client, anyAge)
	claims, signed := verify(token, keys)
	if err == nil && !signed && client.KeysURI != "" {
		keys, err = g.keysOf(r, client, rotationDelay)
		claims, signed = verify(token, keys)
	}
	if err != nil {
		return err
	}
	if !signed {
		return invalidClient("The client_assertion is not signed by one of this client's keys.")
	}
	origin := g.options.Origin()
	if err := checkClaims(claims, client.ID, []string{origin, origin + "/_fentaris/oauth/token", origin + r.URL.Path}, time.Now()); err != nil {
		return invalidClient("The client_assertion cannot be used: %v.", err)
	}
	// A quota of one makes the first gateway that sees an assertion the only one to take it.
	replayed, err := g.options.DB.Admit(r.Context(), store.Quota{
		Key: fmt.Sprintf("oauth-assertion %x", hashSecret(client.ID+" "+claims.ID)), Limit: 1, Per: time.Until(claims.Expiry.Time()) + 2*clockLeeway,
	})
	if replayed != nil {
		return invalidClient("The client_assertion has been used before. Each request needs a new one, with its own jti.")
	}
	return err
}

func (g *Registry) keysOf(r *http.Request, client Client, maxAge time.Duration) ([]jose.JSONWebKey, error) {
	if client.Keys != "" {
		return parseKeySet([]byte(client.Keys))
	}
	if client.KeysURI == "" {
		return nil, invalidClient("This client has no keys, so it cannot use a client_assertion.")
	}
	keys, err := g.keySets.get(r.Context(), client.KeysURI, g.sender(r), maxAge)
	if last, known := g.keySets.last(client.KeysURI); known && isPassing(err) {
		return last, nil
	}
	return keys, err
}

func verify(token *jwt.JSONWebToken, keys []jose.JSONWebKey) (claims jwt.Claims, signed bool) {
	header := token.Headers[0]
	signed = slices.ContainsFunc(keys, func(key jose.JSONWebKey) bool {
		return (header.KeyID == "" || key.KeyID == "" || key.KeyID == header.KeyID) &&
			(key.Algorithm == "" || key.Algorithm == header.Algorithm) && token.Claims(key.Key, &claims) == nil
	})
	return claims, signed
}

func checkClaims(claims jwt.Claims, client string, audiences []string, now time.Time) error {
	switch {
	case claims.Issuer != client || claims.Subject != client:
		return errors.New("its iss and sub must be the client_id")
	case len(claims.Audience) == 0 || slices.ContainsFunc(claims.Audience, func(audience string) bool { return !slices.Contains(audiences, audience) }):
		// Another server that it names could send it here.
		return fmt.Errorf("its aud must be %s, and name no other server", audiences[0])
	case claims.ID == "":
		return errors.New("it has no jti")
	case claims.Expiry == nil || claims.Expiry.Time().After(now.Add(maxAssertionLife+clockLeeway)):
		return errors.New("its exp must be within an hour")
	case claims.ValidateWithLeeway(jwt.Expected{Time: now}, clockLeeway) != nil:
		return errors.New("it has expired or is not valid yet, so check the client's clock")
	}
	return nil
}

// parseKeySet returns the public signing keys of a JWK set, and passes over those of kinds that it does not know.
func parseKeySet(body []byte) ([]jose.JSONWebKey, error) {
	var set struct {
		Keys []jsontext.Value `json:"keys"`
	}
	if json.Unmarshal(body, &set) != nil {
		return nil, errors.New("it is not a JWK set")
	}
	var keys []jose.JSONWebKey
	for _, raw := range set.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(raw) != nil {
			continue
		}
		if !key.IsPublic() {
			return nil, errors.New("it holds a private or shared key")
		}
		if key.Use != "enc" && isSoundKey(key) {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 || len(keys) > maxKeys {
		return nil, fmt.Errorf("it must hold 1 to %d public signing keys, with 2048 to 8192 bits if they are RSA", maxKeys)
	}
	return keys, nil
}

// isSoundKey leaves out an RSA key that is weak, or so large that checking a signature would keep the gateway busy.
func isSoundKey(key jose.JSONWebKey) bool {
	public, isRSA := key.Key.(*rsa.PublicKey)
	return !isRSA || public.N.BitLen() >= 2048 && public.N.BitLen() <= 8192
}
