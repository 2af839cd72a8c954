package enrol

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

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
