package oauthtest

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
)

type object = map[string]any

func reply(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func refusal(code string) (int, object) {
	if code == "invalid_client" {
		return http.StatusUnauthorized, object{"error": code}
	}
	return http.StatusBadRequest, object{"error": code}
}

func (p *Provider) endpoints() http.Handler {
	mux := http.NewServeMux()
	for pattern, endpoint := range map[string]func(*http.Request) (int, object){
		"GET /.well-known/oauth-authorization-server": p.metadata, "POST /register": p.register, "POST /token": p.token, "POST /revoke": p.revoke,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			_ = r.ParseForm()
			p.mu.Lock()
			status, body := endpoint(r)
			hold := p.hold
			p.mu.Unlock()
			if hold != nil && r.PostForm.Get("grant_type") == "refresh_token" {
				hold.arrive()
				<-hold.released
			}
			reply(w, status, body)
		})
	}
	mux.HandleFunc("GET /authorize", func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if back, err := p.approve(r.URL.Query(), p.user); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		} else {
			http.Redirect(w, r, back.String(), http.StatusFound)
		}
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		down := p.down
		if down {
			p.counts.WhileDown++
		}
		p.mu.Unlock()
		if down {
			http.Error(w, "down for maintenance", http.StatusServiceUnavailable)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

func (p *Provider) metadata(*http.Request) (int, object) {
	metadata := object{
		"issuer": p.URL, "authorization_endpoint": p.URL + "/authorize", "token_endpoint": p.URL + "/token", "revocation_endpoint": p.URL + "/revoke",
		"response_types_supported": []string{"code"}, "code_challenge_methods_supported": []string{"S256"},
		"token_endpoint_auth_methods_supported":          []string{"none", "client_secret_basic", "client_secret_post"},
		"authorization_response_iss_parameter_supported": true, "client_id_metadata_document_supported": p.options.Documents,
	}
	if !p.options.NoRegistration {
		metadata["registration_endpoint"] = p.URL + "/register"
	}
	return http.StatusOK, metadata
}

func (p *Provider) register(r *http.Request) (int, object) {
	var asked struct {
		RedirectURIs []string `json:"redirect_uris"`
		Method       string   `json:"token_endpoint_auth_method"`
	}
	if json.NewDecoder(r.Body).Decode(&asked) != nil || len(asked.RedirectURIs) != 1 || p.options.NoRegistration {
		return refusal("invalid_client_metadata")
	}
	id, registered := "client-"+rand.Text(), client{redirectURI: asked.RedirectURIs[0]}
	answer := object{"client_id": id, "redirect_uris": asked.RedirectURIs, "token_endpoint_auth_method": asked.Method}
	if asked.Method != "none" {
		registered.secret = "secret-" + rand.Text()
		answer["client_secret"], p.secrets = registered.secret, append(p.secrets, registered.secret)
	}
	p.clients[id] = registered
	p.counts.Registrations++
	return http.StatusCreated, answer
}

func (p *Provider) client(id string) (client, bool) {
	if id != "" && id == p.options.ClientID {
		return client{secret: p.options.ClientSecret}, true
	}
	registered, known := p.clients[id]
	return registered, known || p.options.Documents && strings.HasPrefix(id, "https://")
}

// authenticate returns the ID of the client that sent a form, or "".
func (p *Provider) authenticate(r *http.Request) string {
	id, secret := r.PostForm.Get("client_id"), r.PostForm.Get("client_secret")
	if name, password, basic := r.BasicAuth(); basic {
		id, _ = url.QueryUnescape(name)
		secret, _ = url.QueryUnescape(password)
	}
	if client, known := p.client(id); !known || client.secret != secret {
		return ""
	}
	return id
}

func (p *Provider) approve(query url.Values, user string) (*url.URL, error) {
	asked := &family{
		user: user, client: query.Get("client_id"), resource: query.Get("resource"), redirectURI: query.Get("redirect_uri"),
		challenge: query.Get("code_challenge"), scopes: strings.Fields(query.Get("scope")),
	}
	client, known := p.client(asked.client)
	back, err := url.Parse(asked.redirectURI)
	switch {
	case !known:
		return nil, errors.New("unknown client")
	case err != nil || back.Host == "" || client.redirectURI != "" && client.redirectURI != asked.redirectURI:
		return nil, errors.New("wrong redirect_uri")
	case query.Get("response_type") != "code" || query.Get("code_challenge_method") != "S256" || asked.challenge == "" || asked.resource == "":
		return nil, errors.New("a code, PKCE and a resource must be asked for")
	}
	answer := back.Query()
	answer.Set("state", query.Get("state"))
	answer.Set("iss", p.URL)
	if user == "" {
		answer.Set("error", "access_denied")
	} else {
		answer.Set("code", p.issue("code", p.codes, asked))
	}
	back.RawQuery = answer.Encode()
	return back, nil
}

func (p *Provider) token(r *http.Request) (int, object) {
	form, client := r.PostForm, p.authenticate(r)
	if client == "" {
		return refusal("invalid_client")
	}
	valid := func(t *ticket) bool {
		return t != nil && !t.spent && !t.ended && t.client == client && t.resource == form.Get("resource")
	}
	switch form.Get("grant_type") {
	case "authorization_code":
		code, hash := p.codes[form.Get("code")], sha256.Sum256([]byte(form.Get("code_verifier")))
		if !valid(code) || code.redirectURI != form.Get("redirect_uri") || code.challenge != base64.RawURLEncoding.EncodeToString(hash[:]) {
			return refusal("invalid_grant")
		}
		code.spent = true
		p.counts.SignIns++
		return p.grant(code.family, !p.options.NoRefresh)
	case "refresh_token":
		token := p.refresh[form.Get("refresh_token")]
		if token != nil && token.spent {
			token.ended = true
			p.counts.Reuses++
		}
		if !valid(token) {
			return refusal("invalid_grant")
		}
		token.spent = !p.options.NoRotation
		p.counts.Refreshes++
		return p.grant(token.family, token.spent)
	case "client_credentials":
		if client != p.options.ClientID || p.options.ClientSecret == "" {
			return refusal("unauthorized_client")
		}
		p.counts.ClientTokens++
		return p.grant(&family{user: client, client: client, resource: form.Get("resource"), scopes: strings.Fields(form.Get("scope"))}, false)
	}
	return refusal("unsupported_grant_type")
}

func (p *Provider) grant(to *family, withRefresh bool) (int, object) {
	answer := object{
		"access_token": p.issue("access", p.access, to), "token_type": "Bearer", "expires_in": p.options.Lifetime.Seconds(), "scope": strings.Join(to.scopes, " "),
	}
	if withRefresh {
		answer["refresh_token"] = p.issue("refresh", p.refresh, to)
	}
	return http.StatusOK, answer
}

func (p *Provider) revoke(r *http.Request) (int, object) {
	client, token := p.authenticate(r), r.PostForm.Get("token")
	if client == "" {
		return refusal("invalid_client")
	}
	if t := p.refresh[token]; t != nil && t.client == client {
		t.ended = true
	}
	if t := p.access[token]; t != nil && t.client == client {
		t.spent = true
	}
	p.counts.Revocations++
	return http.StatusOK, object{}
}
