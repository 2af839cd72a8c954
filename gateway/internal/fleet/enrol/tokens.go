package enrol

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

const (
	accessPrefix, accessLife   = "fea_", 15 * time.Minute
	refreshPrefix, refreshLife = "fer_", 30 * 24 * time.Hour
)

// credentials are the hashes of a device's tokens, and the challenges that it has spent and that have not expired.
type credentials struct {
	Access  hashedToken          `json:"access"`
	Refresh hashedToken          `json:"refresh"`
	Spent   map[string]time.Time `json:"spent,omitempty"`
}

type hashedToken struct {
	Hash    string    `json:"hash"`
	Expires time.Time `json:"expires"`
}

func (t hashedToken) matches(token string) bool {
	return hmac.Equal([]byte(t.Hash), []byte(hashOf(token))) && time.Now().Before(t.Expires)
}

var (
	errUnknown  = edgeproto.Refuse(edgeproto.ReasonUnknownDevice, "the gateway does not know this device: run `fentaris edge join` to enrol it")
	errBadToken = edgeproto.Refuse(edgeproto.ReasonBadToken, "the token is wrong, spent or expired")
	errBadProof = edgeproto.Refuse(edgeproto.ReasonBadProof, "the request is not signed over a fresh challenge")
	errTooOften = &edgeproto.Refusal{Reason: edgeproto.ReasonBusy, Message: "this device asks too often", RetryAfter: 1000}
)

// rotate spends a challenge and replaces both tokens.
func (c *credentials) rotate(deviceID, nonce string, now time.Time) (edgeproto.Tokens, error) {
	// Spent challenges are kept past their expiry, for a gateway whose clock is behind.
	maps.DeleteFunc(c.Spent, func(_ string, expiry time.Time) bool { return now.Sub(expiry) > nonceLife })
	if _, spent := c.Spent[nonce]; spent {
		return edgeproto.Tokens{}, errBadProof
	}
	if c.Spent == nil {
		c.Spent = map[string]time.Time{}
	}
	c.Spent[nonce] = nonceExpiry(nonce)
	tokens := edgeproto.Tokens{
		Access: accessPrefix + deviceID + "_" + rand.Text(), AccessExpiresIn: edgeproto.ToMillis(accessLife),
		Refresh: refreshPrefix + rand.Text(), RefreshExpiresIn: edgeproto.ToMillis(refreshLife),
	}
	c.Access = hashedToken{hashOf(tokens.Access), now.Add(accessLife)}
	c.Refresh = hashedToken{hashOf(tokens.Refresh), now.Add(refreshLife)}
	return tokens, nil
}

// Challenge returns a nonce for a device to sign.
func (s *Service) Challenge() edgeproto.Challenge {
	return edgeproto.Challenge{Nonce: s.nonces.issue(time.Now())}
}

// Identify returns the device that signed a challenge for a route, even one that is revoked or disabled.
func (s *Service) Identify(ctx context.Context, proof edgeproto.Proof, path string) (*Device, error) {
	id, err := s.nonces.verify(proof, path)
	if err != nil {
		return nil, err
	}
	return s.find(ctx, id)
}

// find returns a device, even one that another gateway has only just enrolled.
func (s *Service) find(ctx context.Context, id string) (*Device, error) {
	if device := s.Get(id); device != nil {
		return device, nil
	}
	if err := s.options.DB.Sync(ctx); err != nil {
		return nil, err
	}
	if device := s.Get(id); device != nil {
		return device, nil
	}
	return nil, errUnknown
}

// findActive is find for a device that may connect.
func (s *Service) findActive(ctx context.Context, id string) (*Device, error) {
	device, err := s.find(ctx, id)
	if err != nil {
		return nil, err
	}
	if refusal := device.Refusal(s.catalog()); refusal != nil {
		return nil, refusal
	}
	return device, nil
}

// Authenticate returns the device that an access token was issued to.
func (s *Service) Authenticate(ctx context.Context, token string) (*Device, error) {
	rest, ours := strings.CutPrefix(token, accessPrefix)
	id, _, _ := strings.Cut(rest, "_")
	if !ours {
		return nil, errBadToken
	}
	device, err := s.findActive(ctx, id)
	if err != nil {
		return nil, err
	}
	stored, err := s.credentials.Get(ctx, id)
	switch {
	case err != nil && !errors.Is(err, records.ErrNotFound):
		return nil, err
	case !stored.Access.matches(token):
		return nil, errBadToken
	}
	if !device.limiter.Allow() {
		return nil, errTooOften
	}
	return device, nil
}

// Refresh replaces the tokens of a device.
func (s *Service) Refresh(ctx context.Context, request edgeproto.RefreshRequest) (edgeproto.Tokens, error) {
	id, err := s.nonces.verify(request.Proof, edgeproto.PathRefresh)
	if err != nil {
		return edgeproto.Tokens{}, err
	}
	return s.reissue(ctx, id, request.Proof.Nonce, request.RefreshToken)
}

// reissue gives new tokens to a device that has proved its key. A refresh token, if there is one, must be the last.
func (s *Service) reissue(ctx context.Context, id, nonce, refreshToken string) (tokens edgeproto.Tokens, err error) {
	device, err := s.findActive(ctx, id)
	if err != nil {
		return tokens, err
	}
	if !device.limiter.Allow() {
		return tokens, errTooOften
	}
	_, err = s.credentials.Update(ctx, id, func(stored *credentials) (err error) {
		if refreshToken != "" && !stored.Refresh.matches(refreshToken) {
			return errBadToken
		}
		tokens, err = stored.rotate(id, nonce, time.Now())
		return err
	})
	if errors.Is(err, records.ErrNotFound) {
		err = ErrRevoked // Only a revocation deletes them.
	}
	return tokens, err
}

func hashOf(secret string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }

const nonceLife = 2 * time.Minute

// nonceKey authenticates challenges, so that issuing one stores nothing.
type nonceKey []byte

func loadNonceKey(ctx context.Context, secrets *records.Table[[]byte]) (nonceKey, error) {
	const name = "nonce"
	// A restart writes nothing, so that a gateway starts on a database that is full.
	if key, err := secrets.Get(ctx, name); !errors.Is(err, records.ErrNotFound) {
		return key, err
	}
	if err := secrets.Create(ctx, name, []byte(rand.Text()+rand.Text())); err != nil && !errors.Is(err, records.ErrConflict) {
		return nil, err
	}
	return secrets.Get(ctx, name)
}

// issue returns a challenge that any gateway of the tenant can check.
func (k nonceKey) issue(now time.Time) string {
	return k.seal(strconv.FormatInt(now.Add(nonceLife).Unix(), 10) + "-" + rand.Text())
}

func (k nonceKey) seal(body string) string {
	mac := hmac.New(sha256.New, k)
	mac.Write([]byte(body))
	return body + "." + hex.EncodeToString(mac.Sum(nil)[:16])
}

// verify returns the id of the device that signed a fresh challenge for this route.
func (k nonceKey) verify(proof edgeproto.Proof, path string) (string, error) {
	body, _, _ := strings.Cut(proof.Nonce, ".")
	if !hmac.Equal([]byte(proof.Nonce), []byte(k.seal(body))) || time.Now().After(nonceExpiry(body)) || !proof.Verify(path) {
		return "", errBadProof
	}
	return edgeproto.DeviceID(proof.PublicKey), nil
}

func nonceExpiry(nonce string) time.Time {
	stamp, _, _ := strings.Cut(nonce, "-")
	seconds, _ := strconv.ParseInt(stamp, 10, 64)
	return time.Unix(seconds, 0)
}
