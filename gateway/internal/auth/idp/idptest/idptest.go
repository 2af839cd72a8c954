// Package idptest is an identity provider for tests on a fake clock.
package idptest

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	// Origin is that of the gateway which tokens are for.
	Origin = "https://mcp.example"
	// Opaque is an access token that only the provider can read.
	Opaque = "ya29.a0Af-opaque"
)

// SigningKey is a key of a provider's, or one that claims to be.
type SigningKey struct {
	ID string
	ed25519.PrivateKey
}

// NewKey makes a key with an id.
func NewKey(id string) *SigningKey {
	_, private, _ := ed25519.GenerateKey(nil)
	return &SigningKey{id, private}
}

// providers stands in for the network, on which a fake clock cannot wait. It holds a handler for each host.
type providers struct{ byHost sync.Map }

// Network must be http.DefaultTransport for a Provider to be reached.
var Network = &providers{}

// RoundTrip fails like a connection that was cut if the handler writes nothing.
func (p *providers) RoundTrip(r *http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	answer.Code = 0
	if handler, found := p.byHost.Load(r.URL.Host); found {
		handler.(http.Handler).ServeHTTP(answer, r)
	}
	if answer.Code == 0 {
		return nil, cmp.Or(r.Context().Err(), io.ErrUnexpectedEOF)
	}
	return answer.Result(), nil
}

// Provider is an identity provider.
type Provider struct {
	URL string
	Key atomic.Pointer[SigningKey]
	// Instead, when set, answers in place of the key set.
	Instead atomic.Pointer[http.HandlerFunc]
	Fetches atomic.Int64
	// userinfo, when set, answers the access token Opaque.
	userinfo atomic.Pointer[http.HandlerFunc]
}

// Start returns a Provider that lasts as long as the test.
func Start(t *testing.T) *Provider {
	p, mux := &Provider{}, http.NewServeMux()
	p.Key.Store(NewKey("first"))
	mux.HandleFunc("/.well-known/openid-configuration", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"issuer":"%s","jwks_uri":"%[1]s/keys","authorization_endpoint":"%[1]s/authorize","userinfo_endpoint":"%[1]s/userinfo"}`, p.URL)
	})
	mux.HandleFunc("/userinfo", func(w http.ResponseWriter, r *http.Request) {
		if answer := p.userinfo.Load(); answer != nil && r.Header.Get("Authorization") == "Bearer "+Opaque {
			(*answer)(w, r)
			return
		}
		w.WriteHeader(http.StatusUnauthorized)
	})
	mux.HandleFunc("/keys", func(w http.ResponseWriter, r *http.Request) {
		p.Fetches.Add(1)
		if instead := p.Instead.Load(); instead != nil {
			(*instead)(w, r)
			return
		}
		key := p.Key.Load()
		fmt.Fprintf(w, `{"keys":[{"kty":"unheard of"},{"kty":"OKP","crv":"Ed25519","kid":%q,"x":%q}]}`,
			key.ID, base64.RawURLEncoding.EncodeToString(key.Public().(ed25519.PublicKey)))
	})
	host := strings.ToLower(rand.Text()) + ".example"
	Network.byHost.Store(host, mux)
	t.Cleanup(func() { Network.byHost.Delete(host) })
	p.URL = "https://" + host
	return p
}

// Token signs a good token for alice, with some claims changed, or left out if nil.
func (p *Provider) Token(changes jwt.MapClaims) string { return p.TokenBy(p.Key.Load(), changes) }

// TokenBy is Token with any key.
func (p *Provider) TokenBy(key *SigningKey, changes jwt.MapClaims) string {
	claims := jwt.MapClaims{
		"iss": p.URL, "aud": Origin + "/mcp", "sub": "alice", "azp": "cli", "iat": time.Now().Unix(), "exp": time.Now().Add(time.Hour).Unix(),
	}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, claims)
	token.Header["kid"] = key.ID
	signed, err := token.SignedString(key.PrivateKey)
	if err != nil {
		panic(err)
	}
	return signed
}

// Tells sets the answer of the userinfo endpoint.
func (p *Provider) Tells(status int, userinfo string) {
	answer := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, userinfo)
	})
	p.userinfo.Store(&answer)
}
