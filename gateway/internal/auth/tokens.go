package auth

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"encoding/base64"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/gateway/internal/sealed"
)

// A code or token is its prefix, its authorization's id, "_" and the secret. A refresh token's secret is the family,
// which all of one authorization share, "_", a part of its own, and a checksum.
const (
	codePrefix    = "fnc_"
	accessPrefix  = "fna_"
	refreshPrefix = "fnr_"
	checksumSize  = 8
)

const (
	codeLifetime = 5 * time.Minute
	// refreshGrace is how long a spent refresh token gets the same answer again. Clients share one among processes.
	refreshGrace = 20 * time.Second
	// maxAccessTokens is how many of one authorization's tokens work at a time. One more ends the oldest.
	maxAccessTokens = 16
)

// secrets is what is stored of an authorization's code and tokens. They are random, so plain hashes protect them.
type secrets struct {
	Code      []byte `json:"code"`
	Challenge string `json:"challenge"`
	// Ticket is sealed under the code, and once that is redeemed under the family.
	Ticket sealed.Text `json:"ticket"`

	// Family tells a spent refresh token from a made-up one, with no list of all that were spent.
	Family  []byte        `json:"family,omitempty"`
	Refresh []byte        `json:"refresh,omitempty"`
	Access  []accessToken `json:"access,omitempty"`
	// The newest tokens were derived at IssuedAt from Salt and the token whose hash is Spent. Whoever presents that
	// token can so be given them again, though they are not stored.
	Spent    []byte    `json:"spent,omitempty"`
	Salt     string    `json:"salt,omitzero"`
	IssuedAt time.Time `json:"issued_at,omitzero"`
}

type accessToken struct {
	Hash      []byte    `json:"hash"`
	Audience  Audience  `json:"audience"`
	ExpiresAt time.Time `json:"expires_at"`
}

// Tokens are what a client is given for a code or a refresh token.
type Tokens struct {
	Access, Refresh string
	// Expires is the access token's end.
	Expires time.Time
}

func authorizationID(token string) string {
	for _, prefix := range []string{accessPrefix, refreshPrefix, codePrefix} {
		token = strings.TrimPrefix(token, prefix)
	}
	id, _, _ := strings.Cut(token, "_")
	return id
}

func hashOf(token string) []byte {
	hash := sha256.Sum256([]byte(token))
	return hash[:]
}

func matches(token string, hash []byte) bool { return hmac.Equal(hashOf(token), hash) }

// derive returns a secret that takes both a token and a salt to know.
func derive(token, salt, purpose string) string {
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte(salt + " " + purpose))
	return base32.StdEncoding.EncodeToString(mac.Sum(nil)[:20])
}

func checksum(text string) string { return derive(text, "", "checksum")[:checksumSize] }

func (s *secrets) redeemed() bool { return s.Family != nil }

func (s *secrets) issueCode(id, challenge, ticket string) string {
	code := codePrefix + id + "_" + rand.Text()
	s.Code, s.Challenge, s.Ticket = hashOf(code), challenge, sealed.Seal(code, ticket)
	return code
}

// verifies checks PKCE's S256 proof. A short verifier could be guessed from its challenge.
func (s *secrets) verifies(verifier string) bool {
	return len(verifier) >= 43 && len(verifier) <= 128 && hmac.Equal([]byte(base64.RawURLEncoding.EncodeToString(hashOf(verifier))), []byte(s.Challenge))
}

// redeem spends the code, and returns the first refresh token.
func (s *secrets) redeem(code string, now time.Time) (refresh string, _ error) {
	ticket, err := s.Ticket.Open(code)
	if err != nil {
		return "", err
	}
	family := refreshPrefix + authorizationID(code) + "_" + rand.Text()
	s.Family, s.Ticket = hashOf(family), sealed.Seal(family, ticket)
	return s.rotate(family, code, now), nil
}

// rotate spends a code or a refresh token, and returns its successor.
func (s *secrets) rotate(family, spent string, now time.Time) string {
	s.Spent, s.Salt, s.IssuedAt = hashOf(spent), rand.Text(), now.UTC()
	next := s.successor(family, spent)
	s.Refresh = hashOf(next)
	return next
}

func (s *secrets) successor(family, spent string) string {
	token := family + "_" + derive(spent, s.Salt, "refresh")
	return token + checksum(token)
}

// issueAccess returns the access token that goes with the successor of spent, and when it ends.
func (s *secrets) issueAccess(spent string, audience Audience, now, expires time.Time) (string, time.Time) {
	token := accessPrefix + authorizationID(spent) + "_" + derive(spent, s.Salt, "access "+string(audience))
	if issued, found := s.findAccess(token); found {
		return token, issued.ExpiresAt
	}
	s.Access = slices.DeleteFunc(s.Access, func(old accessToken) bool { return !now.Before(old.ExpiresAt) })
	s.Access = append(s.Access[max(0, len(s.Access)-maxAccessTokens+1):], accessToken{hashOf(token), audience, expires.UTC()})
	return token, expires
}

func (s *secrets) findAccess(token string) (accessToken, bool) {
	hash := sha256.Sum256([]byte(token))
	for _, issued := range slices.Backward(s.Access) {
		if hmac.Equal(hash[:], issued.Hash) {
			return issued, true
		}
	}
	return accessToken{}, false
}

// refreshState is what has become of a refresh token.
type refreshState int

const (
	neverIssued refreshState = iota
	current
	inGrace
	reused
)

// stateOf also returns the token's family. The checksum keeps a token that was damaged in copying from counting as reused.
func (s *secrets) stateOf(token string, now time.Time) (state refreshState, family string) {
	family = token[:max(0, strings.LastIndexByte(token, '_'))]
	switch end := len(token) - checksumSize; {
	case !matches(family, s.Family) || checksum(token[:end]) != token[end:]:
		return neverIssued, ""
	case matches(token, s.Refresh):
		return current, family
	case matches(token, s.Spent) && now.Sub(s.IssuedAt) <= refreshGrace:
		return inGrace, family
	}
	return reused, family
}
