// Package tokens makes and recognises the code and tokens of one authorization, of which only hashes are kept. It does no
// I/O, and takes the time as an input.
package tokens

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
	CodePrefix    = "fnc_"
	AccessPrefix  = "fna_"
	RefreshPrefix = "fnr_"
	checksumSize  = 8
)

const (
	// CodeLifetime is how long a client has to redeem its code.
	CodeLifetime = 5 * time.Minute
	// refreshGrace is how long a spent refresh token gets the same answer again. Clients share one among processes.
	refreshGrace = 20 * time.Second
	// maxAccessTokens is how many of one authorization's tokens work at a time. One more ends the oldest.
	maxAccessTokens = 16
)

// Secrets is what is stored of an authorization's code and tokens. They are random, so plain hashes protect them.
type Secrets struct {
	Code      []byte `json:"code"`
	Challenge string `json:"challenge"`
	// Ticket is sealed under the code, and once that is redeemed under the family.
	Ticket sealed.Text `json:"ticket"`

	// Family tells a spent refresh token from a made-up one, with no list of all that were spent.
	Family  []byte        `json:"family,omitempty"`
	Refresh []byte        `json:"refresh,omitempty"`
	Access  []AccessToken `json:"access,omitempty"`
	// The newest tokens were derived at IssuedAt from Salt and the token whose hash is Spent. Whoever presents that
	// token can so be given them again, though they are not stored.
	Spent    []byte    `json:"spent,omitempty"`
	Salt     string    `json:"salt,omitzero"`
	IssuedAt time.Time `json:"issued_at,omitzero"`
}

// AccessToken is one that was issued.
type AccessToken struct {
	Hash      []byte    `json:"hash"`
	Audience  string    `json:"audience"`
	ExpiresAt time.Time `json:"expires_at"`
}

// AuthorizationID returns the id in a code or token, or the text itself if it is an id.
func AuthorizationID(token string) string {
	for _, prefix := range []string{AccessPrefix, RefreshPrefix, CodePrefix} {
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

// IsCode reports whether this is the code, redeemed or not.
func (s *Secrets) IsCode(code string) bool { return matches(code, s.Code) }

// Redeemed reports whether the code has been spent.
func (s *Secrets) Redeemed() bool { return s.Family != nil }

// IssueCode returns a new code, and seals the ticket under it.
func (s *Secrets) IssueCode(id, challenge, ticket string) string {
	code := CodePrefix + id + "_" + rand.Text()
	s.Code, s.Challenge, s.Ticket = hashOf(code), challenge, sealed.Seal(code, ticket)
	return code
}

// Verifies checks PKCE's S256 proof. A short verifier could be guessed from its challenge.
func (s *Secrets) Verifies(verifier string) bool {
	return len(verifier) >= 43 && len(verifier) <= 128 && hmac.Equal([]byte(base64.RawURLEncoding.EncodeToString(hashOf(verifier))), []byte(s.Challenge))
}

// Redeem spends the code, and returns the first refresh token.
func (s *Secrets) Redeem(code string, now time.Time) (refresh string, _ error) {
	ticket, err := s.Ticket.Open(code)
	if err != nil {
		return "", err
	}
	family := RefreshPrefix + AuthorizationID(code) + "_" + rand.Text()
	s.Family, s.Ticket = hashOf(family), sealed.Seal(family, ticket)
	return s.Rotate(family, code, now), nil
}

// Rotate spends a code or a refresh token, and returns its successor.
func (s *Secrets) Rotate(family, spent string, now time.Time) string {
	s.Spent, s.Salt, s.IssuedAt = hashOf(spent), rand.Text(), now.UTC()
	next := s.Successor(family, spent)
	s.Refresh = hashOf(next)
	return next
}

// Successor returns again what the last Rotate did.
func (s *Secrets) Successor(family, spent string) string {
	token := family + "_" + derive(spent, s.Salt, "refresh")
	return token + checksum(token)
}

// IssueAccess returns the access token that goes with the successor of spent, and when it ends.
func (s *Secrets) IssueAccess(spent string, audience string, now, expires time.Time) (string, time.Time) {
	token := AccessPrefix + AuthorizationID(spent) + "_" + derive(spent, s.Salt, "access "+audience)
	if issued, found := s.FindAccess(token); found {
		return token, issued.ExpiresAt
	}
	s.Access = slices.DeleteFunc(s.Access, func(old AccessToken) bool { return !now.Before(old.ExpiresAt) })
	s.Access = append(s.Access[max(0, len(s.Access)-maxAccessTokens+1):], AccessToken{hashOf(token), audience, expires.UTC()})
	return token, expires
}

// FindAccess also finds a token that has expired.
func (s *Secrets) FindAccess(token string) (AccessToken, bool) {
	hash := sha256.Sum256([]byte(token))
	for _, issued := range slices.Backward(s.Access) {
		if hmac.Equal(hash[:], issued.Hash) {
			return issued, true
		}
	}
	return AccessToken{}, false
}

// RefreshState is what has become of a refresh token.
type RefreshState int

// The states. One that is InGrace has only just been spent.
const (
	NeverIssued RefreshState = iota
	Current
	InGrace
	Reused
)

// StateOf also returns the token's family. The checksum keeps a token that was damaged in copying from counting as reused.
func (s *Secrets) StateOf(token string, now time.Time) (state RefreshState, family string) {
	family = token[:max(0, strings.LastIndexByte(token, '_'))]
	switch end := len(token) - checksumSize; {
	case !matches(family, s.Family) || checksum(token[:end]) != token[end:]:
		return NeverIssued, ""
	case matches(token, s.Refresh):
		return Current, family
	case matches(token, s.Spent) && now.Sub(s.IssuedAt) <= refreshGrace:
		return InGrace, family
	}
	return Reused, family
}
