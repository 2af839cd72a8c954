package clients

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/fentaris/fentaris-go/gateway/store"
)

const (
	assertionType = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
	// TokenPath is what many clients name as the audience, also when they revoke.
	TokenPath        = "/_fentaris/oauth/token"
	maxAssertionLife = time.Hour
	clockLeeway      = time.Minute
	assertionRate    = 5
	assertionBurst   = 200

	// rotationDelay is how old a key set must be for an unknown key to have it fetched again.
	rotationDelay = 10 * time.Second
)

// SigningAlgorithms are those with which a client may sign its assertion.
var SigningAlgorithms = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}

// assertion is a client's signed word for who it is (RFC 7523). Its claims mean nothing until its signature is checked.
type assertion struct {
	token  *jwt.JSONWebToken
	claims jwt.Claims
}

func parseAssertion(text string) (*assertion, error) {
	algorithms := make([]jose.SignatureAlgorithm, len(SigningAlgorithms))
	for i, name := range SigningAlgorithms {
		algorithms[i] = jose.SignatureAlgorithm(name)
	}
	var a assertion
	var err error
	if a.token, err = jwt.ParseSigned(text, algorithms); err != nil || a.token.UnsafeClaimsWithoutVerification(&a.claims) != nil {
		return nil, invalidClient("The client_assertion must be a JWT that is signed with one of %s.", strings.Join(SigningAlgorithms, ", "))
	}
	return &a, nil
}

// checkAssertion authenticates a client by private_key_jwt.
func (g *Registry) checkAssertion(r *http.Request, client Client, a *assertion) error {
	origin := g.options.Origin()
	if err := checkClaims(a.claims, client.ID, []string{origin, origin + TokenPath, origin + r.URL.Path}, time.Now()); err != nil {
		return invalidClient("The client_assertion cannot be used: %v.", err)
	}
	if allowed, _ := g.assertions.allow(g.sender(r)); !allowed {
		return tooMany("client assertions", time.Second)
	}
	if err := g.checkSignature(r, client, a); err != nil {
		return err
	}
	// A quota of one makes the first gateway that sees an assertion the only one to take it.
	replayed, err := g.options.DB.Admit(r.Context(), store.Quota{
		Key:   fmt.Sprintf("oauth-assertion %x", sha256.Sum256([]byte(client.ID+" "+a.claims.ID))),
		Limit: 1, Per: time.Until(a.claims.Expiry.Time()) + 2*clockLeeway,
	})
	if replayed != nil {
		return invalidClient("The client_assertion has been used before. Each request needs a new one, with its own jti.")
	}
	return err
}

func (g *Registry) checkSignature(r *http.Request, client Client, a *assertion) error {
	for _, maxAge := range []time.Duration{anyAge, rotationDelay} {
		keys, err := g.keysOf(r, client, maxAge)
		if err != nil || slices.ContainsFunc(keys, a.isSignedBy) {
			return err
		}
	}
	return invalidClient("The client_assertion is not signed by one of this client's keys.")
}

// keysOf lets a stale key set stand in while its host is away. A key that it lacks may be a new one, so the second
// look, for a young copy, reports the outage instead.
func (g *Registry) keysOf(r *http.Request, client Client, maxAge time.Duration) ([]jose.JSONWebKey, error) {
	if client.Keys != "" {
		return parseKeySet([]byte(client.Keys))
	}
	if client.KeysURI == "" {
		return nil, invalidClient("This client has no keys, so it cannot use a client_assertion.")
	}
	keys, err := g.keySets.get(r.Context(), client.KeysURI, g.sender(r), maxAge)
	if last, known := g.keySets.last(client.KeysURI); known && isPassing(err) && maxAge == anyAge {
		return last, nil
	}
	return keys, err
}

func (a *assertion) isSignedBy(key jose.JSONWebKey) bool {
	header := a.token.Headers[0]
	return (header.KeyID == "" || key.KeyID == "" || key.KeyID == header.KeyID) &&
		(key.Algorithm == "" || key.Algorithm == header.Algorithm) && a.token.Claims(key.Key) == nil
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
