package oauthclient

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

const (
	maxTokenBytes = 16 << 10
	maxLifetime   = 10 * 365 * 24 * time.Hour
)

// tokens are a token endpoint's answer.
type tokens struct {
	access, refresh string
	issued, expires time.Time
	scopes          []string
}

// requestTokens makes one request to the token endpoint.
func (s *Server) requestTokens(ctx context.Context, issuer string, t terms, form url.Values) (tokens, error) {
	issued := time.Now().UTC()
	form.Set("resource", t.Resource)
	document, err := s.postForm(ctx, issuer, t, t.TokenURL, form)
	if err != nil {
		return tokens{}, err
	}
	if person := mcpwire.Get(document, "authed_user"); mcpwire.GetString(person, "access_token") != "" {
		document = person // Slack keeps a person's token here, and a bot's at the top.
	}
	answer := tokens{
		access: mcpwire.GetString(document, "access_token"), refresh: mcpwire.GetString(document, "refresh_token"), issued: issued,
		// GitHub and Slack put commas between scopes.
		scopes: validScopes(strings.Fields(strings.ReplaceAll(strings.Join(stringsOf(document, "scope"), " "), ",", " "))),
	}
	switch {
	case !isToken(answer.access) || len(answer.refresh) > maxTokenBytes:
		return tokens{}, s.unavailable("The provider of %q answered with no token that can be used. Try again later; if it lasts, check the provider's address.", s.Name)
	case strings.EqualFold(mcpwire.GetString(document, "token_type"), "DPoP"):
		return tokens{}, s.unavailable("The provider of %q gave a DPoP token. Have it give bearer tokens to this client.", s.Name)
	}
	if seconds, _ := strconv.ParseFloat(scalarOf(document, "expires_in"), 64); seconds > 0 {
		answer.expires = issued.Add(time.Duration(min(seconds, maxLifetime.Seconds()) * float64(time.Second)))
	}
	return answer, nil
}

// firstTokens is requestTokens for a client that may be bound to either way of sending its secret. It returns the terms
// that worked.
func (s *Server) firstTokens(ctx context.Context, issuer string, t terms, form url.Values, tryPost bool) (tokens, terms, error) {
	answer, err := s.requestTokens(ctx, issuer, t, form)
	if code := codeOf(err); tryPost && t.Client.Method == authBasic && (code == invalidClient || code == "invalid_request" || code == "unauthorized_client") {
		t.Client.Method = authPost
		answer, err = s.requestTokens(ctx, issuer, t, form)
	}
	return answer, t, err
}

// postForm sends a form as the client, and returns the answer as JSON. A refusal is an *oauthError.
func (s *Server) postForm(ctx context.Context, issuer string, t terms, address string, form url.Values) (jsontext.Value, error) {
	secret, err := s.secretFor(issuer, t)
	if err != nil {
		return nil, err
	}
	r := authenticated(t.Client, secret, form)
	answer, err := s.post(ctx, t.Network, address, r)
	if err != nil {
		return nil, err
	}
	document := object(answer.body)
	if document == nil {
		document = formAsObject(answer.body)
	}
	// GitHub and Slack refuse with the status 200.
	code := standardCode(mcpwire.GetString(document, "error"))
	if answer.status/100 == 2 && code == "" {
		return document, nil
	}
	next := "Try again later; if it lasts, connect again, or have an operator check the oauth block"
	switch {
	case answer.status/100 == 3:
		code, next = "", "No secret follows a redirect: have an operator set the right address in token_url"
	case code == invalidClient && !t.Client.Registered:
		next = "Have an operator check client_id and client_secret in the oauth block"
	case code == "invalid_scope":
		next = "Have an operator check scopes in the oauth block"
	}
	return nil, &oauthError{code, s.unavailable("The provider of %q refused Fentaris: %s. %s.", s.Name, s.quote(describeRefusal(answer.status, document), r.secrets...), next)}
}

func authenticated(client Client, secret string, form url.Values) request {
	form = maps.Clone(form)
	r := request{
		header:  http.Header{"Content-Type": {"application/x-www-form-urlencoded"}},
		secrets: []string{secret, form.Get("code"), form.Get("code_verifier"), form.Get("refresh_token"), form.Get("token")},
	}
	if secret != "" && client.Method == authBasic {
		credentials := base64.StdEncoding.EncodeToString([]byte(url.QueryEscape(client.ID) + ":" + url.QueryEscape(secret)))
		r.header.Set("Authorization", "Basic "+credentials)
		r.secrets = append(r.secrets, credentials)
	} else if form.Set("client_id", client.ID); secret != "" && client.Method == authPost {
		form.Set("client_secret", secret)
	}
	r.body = form.Encode()
	return r
}

// formAsObject reads an answer in GitHub's default encoding.
func formAsObject(body []byte) jsontext.Value {
	form, _ := url.ParseQuery(strings.TrimSpace(string(body)))
	var members []mcpwire.Member
	for _, name := range []string{"access_token", "refresh_token", "token_type", "expires_in", "scope", "error", "error_description"} {
		members = append(members, mcpwire.Member{Name: name, Value: mcpwire.Quote(form.Get(name))})
	}
	return mcpwire.Object(members...)
}

// describeRefusal returns a provider's own words, which are still to be quoted.
func describeRefusal(status int, document jsontext.Value) string {
	words := cmp.Or(mcpwire.GetString(document, "error"), fmt.Sprintf("HTTP %d", status))
	if description := mcpwire.GetString(document, "error_description"); description != "" {
		words += " (" + description + ")"
	}
	return words
}

// isToken reports whether a provider's value is fit to store, and to send in a header.
func isToken(s string) bool { return s != "" && len(s) <= maxTokenBytes && isPrintable(s) }

// Revoke asks the provider to end a grant's tokens (RFC 7009), if it has a way to. It uses only the server's Name, OAuth
// and Secret, and the last two may be nil.
func (s *Server) Revoke(ctx context.Context, grant *Grant) (err error) {
	if grant == nil || grant.Terms.RevocationURL == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for _, token := range []struct{ kind, value string }{{"refresh_token", grant.RefreshToken}, {"access_token", grant.AccessToken}} {
		if token.value == "" {
			continue
		}
		_, failure := s.postForm(ctx, grant.Issuer, grant.Terms, grant.Terms.RevocationURL, url.Values{"token": {token.value}, "token_type_hint": {token.kind}})
		// The token is dead already, or of a kind that can only run out.
		if code := codeOf(failure); code != invalidGrant && code != "invalid_token" && code != "unsupported_token_type" {
			err = cmp.Or(err, public(failure))
		}
	}
	return err
}
