package clients

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"maps"
	"math/big"
	"net/http"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"
)

type signer struct {
	id     string
	method jwt.SigningMethod
	key    crypto.Signer
}

func newSigner(id string) signer {
	return signer{id, jwt.SigningMethodES256, must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
}

func keySet(key jose.JSONWebKey) string {
	return `{"keys":[{"kty":"unheard of"},` + string(must(json.Marshal(key))) + `]}`
}

func (s signer) keySet() string { return keySet(jose.JSONWebKey{Key: s.key.Public(), KeyID: s.id}) }

// claimsOf are those of a good assertion, with some changed, or left out if nil.
func claimsOf(client string, changes jwt.MapClaims) jwt.MapClaims {
	claims := jwt.MapClaims{"iss": client, "sub": client, "aud": origin, "jti": rand.Text(), "iat": time.Now().Unix(), "exp": time.Now().Unix() + 300}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	return claims
}

func (s signer) sign(client string, changes jwt.MapClaims) string {
	token := jwt.NewWithClaims(s.method, claimsOf(client, changes))
	token.Header["kid"] = s.id
	return must(token.SignedString(s.key))
}

func (r *rig) assert(assertion string, fields ...string) error {
	return errOf(r.token(append(fields, "client_assertion_type", assertionType, "client_assertion", assertion)...))
}

const signsWithSiteKeys = `,"token_endpoint_auth_method":"private_key_jwt","jwks_uri":"SITE/keys"`

func TestAClientThatSignsMustSign(t *testing.T) {
	r, key := newRig(t, onLoopback+declaredClients), newSigner("one")
	site := r.startSite()
	site.publish("/keys", "", key.keySet())
	id, other := site.publish("/client", "", document(signsWithSiteKeys)), site.publish("/other", "", document(signsWithSiteKeys))

	wantOK(t, r.assert(key.sign(id, nil)))
	wantOK(t, r.assert(key.sign(id, jwt.MapClaims{"aud": []string{origin + "/_fentaris/oauth/token"}, "iat": nil}), "client_id", id))
	wantError(t, errOf(r.token("client_id", id)), 401, "must prove itself")
	wantError(t, r.assert(key.sign(id, nil), "client_id", other), 401, "iss and sub")
	wantError(t, r.assert(key.sign(id, nil), "client_secret", "x"), 400, "both")
	wantError(t, r.assert(key.sign("portal", nil)), 401, "has no keys")
	wantError(t, errOf(r.token("client_assertion", key.sign(id, nil))), 401, "client_assertion_type")
	wantError(t, r.assert(newSigner("one").sign(id, nil)), 401, "not signed by")
	wantError(t, r.assert(must(jwt.NewWithClaims(jwt.SigningMethodNone, claimsOf(id, nil)).SignedString(jwt.UnsafeAllowNoneSignatureType))), 401, "signed with one of")
	wantError(t, r.assert(must(jwt.NewWithClaims(jwt.SigningMethodHS256, claimsOf(id, nil)).SignedString([]byte(key.keySet())))), 401, "signed with one of")
	now := time.Now().Unix()
	for want, all := range map[string][]jwt.MapClaims{
		"iss and sub":    {{"iss": other}, {"iss": nil}},
		"its aud":        {{"aud": nil}, {"aud": "https://other.example"}, {"aud": []string{origin, "https://other.example"}}, {"aud": origin + "/mcp"}},
		"no jti":         {{"jti": nil}},
		"within an hour": {{"exp": nil}, {"exp": now + 7200}},
		"clock":          {{"exp": now - 120}, {"nbf": now + 120}, {"iat": now + 120}},
	} {
		for _, changes := range all {
			wantError(t, r.assert(key.sign(id, changes)), 401, want)
		}
	}
	if requests := site.requests.Load(); requests != 3 {
		t.Errorf("two documents and one key set took %d requests", requests)
	}
}

func TestAnAssertionIsGoodOnceAmongAllGateways(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T, r *rig) {
		_, private, _ := ed25519.GenerateKey(nil)
		key := signer{"", jwt.SigningMethodEdDSA, private}
		registered := r.mustRegister(appWith(`"token_endpoint_auth_method":"private_key_jwt","jwks":` + key.keySet()))
		wantError(t, errOf(r.token("client_id", registered.ID)), 401, "must prove itself")
		assertion := key.sign(registered.ID, nil)
		wantOK(t, r.assert(assertion))
		wantError(t, r.another().assert(assertion), 401, "used before")
		time.Sleep(300*time.Second + clockLeeway)
		wantError(t, r.assert(assertion), 401, "used before")
		time.Sleep(time.Second)
		wantError(t, r.assert(assertion), 401, "expired")
	})
}

func TestKeysRotateAndOutlastAnOutage(t *testing.T) {
	r, old, next := newRig(t, onLoopback), newSigner("old"), newSigner("next")
	site := r.startSite()
	keys, id := site.publish("/keys", "max-age=3600", old.keySet()), site.publish("/client", "", document(signsWithSiteKeys))
	wantOK(t, r.assert(old.sign(id, nil)))

	site.publish("/keys", "max-age=3600", next.keySet())
	r.keySets.age(keys, rotationDelay)
	wantOK(t, r.assert(next.sign(id, nil)))
	wantError(t, r.assert(old.sign(id, nil)), 401, "not signed by")

	site.fail("/keys", http.StatusBadGateway)
	r.keySets.age(keys, 2*time.Hour)
	wantOK(t, r.assert(next.sign(id, nil)))
	wantError(t, r.assert(newSigner("newest").sign(id, nil)), 503, "temporarily_unavailable")
	r.keySets.age(keys, maxStaleness)
	wantError(t, r.assert(next.sign(id, nil)), 503, "temporarily_unavailable")
}

func TestKeySetsThatAreRefused(t *testing.T) {
	rsaOf := func(bits uint) jose.JSONWebKey {
		return jose.JSONWebKey{Key: &rsa.PublicKey{N: new(big.Int).Lsh(big.NewInt(1), bits-1), E: 65537}}
	}
	key := newSigner("").key
	for name, text := range map[string]string{
		"none": `{"keys":[]}`, "not JSON": `<html>`, "weak": keySet(rsaOf(1024)), "huge": keySet(rsaOf(16384)), "private": keySet(jose.JSONWebKey{Key: key}),
		"shared": keySet(jose.JSONWebKey{Key: []byte("secret")}), "for encryption": keySet(jose.JSONWebKey{Key: key.Public(), Use: "enc"}),
	} {
		if _, err := parseKeySet([]byte(text)); err == nil {
			t.Errorf("%s is taken", name)
		}
	}
}
