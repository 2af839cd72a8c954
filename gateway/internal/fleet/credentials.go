package fleet

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

const (
	accessPrefix  = "fea_"
	refreshPrefix = "fer_"
	nonceLife     = 2 * time.Minute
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
	return hmac.Equal([]byte(t.Hash), []byte(hashOf([]byte(token)))) && time.Now().Before(t.Expires)
}

var (
	errBadToken = edgeproto.Refuse(edgeproto.ReasonBadToken, "the token is wrong, spent or expired")
	errBadProof = edgeproto.Refuse(edgeproto.ReasonBadProof, "the request is not signed over a fresh challenge")
	errTooOften = &edgeproto.Refusal{Reason: edgeproto.ReasonBusy, Message: "this device asks too often", RetryAfter: 1000}
)

func (f *Fleet) loadNonceKey(ctx context.Context) ([]byte, error) {
	const name = "nonce"
	// A restart writes nothing, so that a gateway starts on a database that is full.
	if key, err := f.secrets.Get(ctx, name); !errors.Is(err, records.ErrNotFound) {
		return key, err
	}
	if err := f.secrets.Create(ctx, name, []byte(rand.Text()+rand.Text())); err != nil && !errors.Is(err, records.ErrConflict) {
		return nil, err
	}
	return f.secrets.Get(ctx, name)
}

// newNonce returns a challenge that any gateway of the tenant can check.
func (f *Fleet) newNonce(now time.Time) string {
	return f.sealNonce(strconv.FormatInt(now.Add(nonceLife).Unix(), 10) + "-" + rand.Text())
}

func (f *Fleet) sealNonce(body string) string {
	mac := hmac.New(sha256.New, f.nonceKey)
	mac.Write([]byte(body))
	return body + "." + hex.EncodeToString(mac.Sum(nil)[:16])
}

// verify returns the id of the device that signed a fresh challenge for this route.
func (f *Fleet) verify(proof edgeproto.Proof, path string) (string, error) {
	body, _, _ := strings.Cut(proof.Nonce, ".")
	if !hmac.Equal([]byte(proof.Nonce), []byte(f.sealNonce(body))) || time.Now().After(nonceExpiry(body)) || !proof.Verify(path) {
		return "", errBadProof
	}
	return edgeproto.DeviceID(proof.PublicKey), nil
}

func nonceExpiry(nonce string) time.Time {
	stamp, _, _ := strings.Cut(nonce, "-")
	seconds, _ := strconv.ParseInt(stamp, 10, 64)
	return time.Unix(seconds, 0)
}

// rotate spends a challenge and replaces both tokens.
func (c *credentials) rotate(deviceID, nonce string, timings Timings, now time.Time) (edgeproto.Tokens, error) {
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
		Access: accessPrefix + deviceID + "_" + rand.Text(), AccessExpiresIn: edgeproto.ToMillis(timings.AccessToken),
		Refresh: refreshPrefix + rand.Text(), RefreshExpiresIn: edgeproto.ToMillis(timings.RefreshToken),
	}
	c.Access = hashedToken{hashOf([]byte(tokens.Access)), now.Add(timings.AccessToken)}
	c.Refresh = hashedToken{hashOf([]byte(tokens.Refresh)), now.Add(timings.RefreshToken)}
	return tokens, nil
}

// bearer returns the device that an access token was issued to.
func (f *Fleet) bearer(ctx context.Context, token string) (*entry, error) {
	rest, ours := strings.CutPrefix(token, accessPrefix)
	id, _, _ := strings.Cut(rest, "_")
	if !ours {
		return nil, errBadToken
	}
	e, err := f.member(ctx, id)
	if err != nil {
		return nil, err
	}
	stored, err := f.credentials.Get(ctx, id)
	switch {
	case err != nil && !errors.Is(err, records.ErrNotFound):
		return nil, err
	case !stored.Access.matches(token):
		return nil, errBadToken
	case !e.requests.Allow():
		return nil, errTooOften
	}
	return e, nil
}

func (f *Fleet) refresh(ctx context.Context, request edgeproto.RefreshRequest) (edgeproto.Tokens, error) {
	id, err := f.verify(request.Proof, edgeproto.PathRefresh)
	if err != nil {
		return edgeproto.Tokens{}, err
	}
	return f.reissue(ctx, id, request.Proof.Nonce, request.RefreshToken)
}

// reissue gives new tokens to a device that has proved its key. A refresh token, if there is one, must be the last.
func (f *Fleet) reissue(ctx context.Context, id, nonce, refreshToken string) (tokens edgeproto.Tokens, err error) {
	e, err := f.member(ctx, id)
	if err != nil {
		return tokens, err
	}
	if !e.requests.Allow() {
		return tokens, errTooOften
	}
	_, err = f.credentials.Update(ctx, id, func(stored *credentials) (err error) {
		if refreshToken != "" && !stored.Refresh.matches(refreshToken) {
			return errBadToken
		}
		tokens, err = stored.rotate(id, nonce, f.options.Timings, time.Now())
		return err
	})
	if errors.Is(err, records.ErrNotFound) {
		err = errRevoked // Only a revocation deletes them.
	}
	return tokens, err
}

// leave is a device's revocation of itself.
func (f *Fleet) leave(ctx context.Context, request edgeproto.RevokeRequest) (none struct{}, _ error) {
	id, err := f.verify(request.Proof, edgeproto.PathRevoke)
	if err != nil {
		return none, err
	}
	e, err := f.member(ctx, id)
	if e == nil {
		return none, err
	}
	return none, f.revoke(ctx, auth.Principal{User: e.enrolment.Load().Owner, Credential: "device"}, e)
}
