package oauth_test

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/golang-jwt/jwt/v5"
)

// hosts stands in for the network, on which a fake clock cannot wait.
type hosts struct{ sync.Map }

var network hosts

func TestMain(m *testing.M) {
	http.DefaultTransport = &network
	m.Run()
}

func (h *hosts) RoundTrip(r *http.Request) (*http.Response, error) {
	handler, found := h.Load(r.URL.Host)
	if !found {
		return nil, io.ErrUnexpectedEOF
	}
	answer := httptest.NewRecorder()
	handler.(http.Handler).ServeHTTP(answer, r)
	response := answer.Result()
	response.Request = r
	return response, nil
}

// provider signs alice in without asking. Its refresh tokens work once, and it takes a second to renew one.
type provider struct {
	url string
	key ed25519.PrivateKey

	mu sync.Mutex
	providerState
	// live maps the codes and refresh tokens that work to their nonce.
	live map[string]string
}

type providerState struct {
	user   string
	groups []string
	// noRefresh gives no refresh token, and noIDToken no ID token for one. secretInForm refuses it in the header.
	noRefresh, noIDToken, secretInForm bool
	// status and failure are the answer of the token endpoint, when they are set.
	status   int
	failure  string
	requests int
	// userinfoStatus and userinfo are that endpoint's answer, which is otherwise 401. ahead is how fast its clock is.
	userinfoStatus int
	userinfo       string
	ahead          time.Duration
}

func (p *provider) set(change func(*providerState)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.providerState)
}

func (p *provider) fail(status int, code string) {
	p.set(func(s *providerState) { s.status, s.failure, s.requests = status, code, 0 })
}

func (p *provider) tells(status int, userinfo string) {
	p.set(func(s *providerState) { s.userinfoStatus, s.userinfo = status, userinfo })
}

func (p *provider) asked() (requests int) {
	p.set(func(s *providerState) { requests = s.requests })
	return requests
}

func startProvider(t *testing.T) *provider {
	public, private, _ := ed25519.GenerateKey(nil)
	host, mux := strings.ToLower(rand.Text())+".example", http.NewServeMux()
	p := &provider{url: "https://" + host, key: private, live: map[string]string{}, providerState: providerState{user: "alice", groups: []string{"sre"}}}
	mux.HandleFunc("/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"issuer":"%s","jwks_uri":"%[1]s/keys","authorization_endpoint":"%[1]s/authorize","token_endpoint":"%[1]s/token","userinfo_endpoint":"%[1]s/userinfo"}`, p.url)
	})
	mux.HandleFunc("/userinfo", func(w http.ResponseWriter, _ *http.Request) {
		p.set(func(s *providerState) {
			w.WriteHeader(cmp.Or(s.userinfoStatus, http.StatusUnauthorized))
			fmt.Fprint(w, s.userinfo)
		})
	})
	mux.HandleFunc("/keys", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"keys":[{"kty":"OKP","crv":"Ed25519","x":%q}]}`, base64.RawURLEncoding.EncodeToString(public))
	})
	mux.HandleFunc("/authorize", func(w http.ResponseWriter, r *http.Request) {
		query, code := r.URL.Query(), rand.Text()
		p.set(func(*providerState) { p.live[code] = query.Get("nonce") })
		http.Redirect(w, r, query.Get("redirect_uri")+"?"+url.Values{"code": {code}, "state": {query.Get("state")}}.Encode(), http.StatusFound)
	})
	mux.HandleFunc("/token", p.serveToken)
	network.Store(host, mux)
	t.Cleanup(func() { network.Delete(host) })
	return p
}

const providerRefreshPrefix = "provider-refresh-"

func (p *provider) serveToken(w http.ResponseWriter, r *http.Request) {
	spent, refreshing := r.PostFormValue("code")+r.PostFormValue("refresh_token"), r.PostFormValue("grant_type") == "refresh_token"
	if refreshing {
		time.Sleep(time.Second)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests++
	w.Header().Set("Content-Type", "application/json")
	status, failure := p.status, p.failure
	nonce, live := p.live[spent]
	if _, inHeader, _ := r.BasicAuth(); p.secretInForm && r.PostFormValue("client_secret") != providerSecret || !p.secretInForm && inHeader != url.QueryEscape(providerSecret) {
		status, failure = http.StatusUnauthorized, "invalid_client"
	} else if !live && status == 0 {
		status, failure = http.StatusBadRequest, "invalid_grant"
	}
	if status != 0 {
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"error":%q,"error_description":%q}`, failure, providerSecret)
		return
	}
	delete(p.live, spent)
	tokens := map[string]string{"access_token": "opaque", "token_type": "Bearer"}
	if !p.noRefresh {
		tokens["refresh_token"] = providerRefreshPrefix + rand.Text()
		p.live[tokens["refresh_token"]] = ""
	}
	if !refreshing || !p.noIDToken {
		tokens["id_token"] = must(jwt.NewWithClaims(jwt.SigningMethodEdDSA, jwt.MapClaims{
			"iss": p.url, "aud": "gateway", "sub": p.user, "name": "Alice", "groups": p.groups, "nonce": nonce, "iat": time.Now().Add(p.ahead).Unix(), "exp": time.Now().Add(time.Minute).Unix(),
		}).SignedString(p.key))
	}
	must(0, json.MarshalWrite(w, tokens))
}
