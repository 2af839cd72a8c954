package oauthclient

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"net/url"
	"slices"
	"strings"
)

// SignIn is what a caller brings to one.
type SignIn struct {
	RedirectURI, State string
	// MetadataURL is the caller's own client metadata document, or "". OAuth.ClientMetadataURL overrides it.
	MetadataURL string
	// Scopes are wanted beyond the usual ones: the StepUp of the grant that is being replaced.
	Scopes []string
	// Afresh says that the person's last attempt never came back. A remembered registration may be dead, so another is made.
	Afresh bool
}

// Attempt is a sign-in that has begun. It is secret. Its JSON is a stored format.
type Attempt struct {
	// URL is where the browser goes.
	URL      string   `json:"url"`
	State    string   `json:"state"`
	Verifier string   `json:"verifier"`
	Scopes   []string `json:"scopes,omitempty"`
	Issuer   string   `json:"issuer,omitzero"`
	// SendsIssuer is set if the provider has promised iss in its answer, and TakesPost if it may take client_secret_post.
	SendsIssuer bool  `json:"sends_issuer,omitzero"`
	TakesPost   bool  `json:"takes_post,omitzero"`
	Terms       terms `json:"terms"`
}

// Begin discovers the provider anew, registers with it if it must, and says where the person signs in.
func (s *Server) Begin(ctx context.Context, in SignIn) (*Attempt, error) {
	d, err := s.discover(ctx)
	if err != nil {
		return nil, err
	}
	if !d.provider.pkce {
		return nil, s.unavailable("The provider of %q does not say that it takes PKCE with S256, which a sign-in needs. If it does take it, %s.", s.Name, setEndpoints)
	}
	address, err := s.endpoint(d.network, d.provider.authorizeURL)
	if err != nil {
		return nil, err
	}
	// An earlier provider may have offered offline_access. Asked for alone, it would displace the default scopes.
	scopes := union(d.scopes(), slices.DeleteFunc(slices.Clone(in.Scopes), func(scope string) bool { return scope == offlineAccess }))
	query := address.Query()
	if d.provider.offline && len(scopes) > 0 {
		query.Set("prompt", "consent") // OpenID Connect ignores offline_access without it.
		scopes = union(scopes, []string{offlineAccess})
	}
	client, err := d.client(ctx, in, scopes)
	if err != nil {
		return nil, err
	}
	attempt := &Attempt{
		State: in.State, Verifier: rand.Text() + rand.Text(), Scopes: scopes, Issuer: d.provider.issuer,
		SendsIssuer: d.provider.sendsIssuer, TakesPost: d.provider.takesPost(), Terms: d.terms(client, in.RedirectURI),
	}
	address.RawQuery, address.Fragment = attempt.query(query, s.OAuth.AuthorizeParams).Encode(), ""
	attempt.URL = address.String()
	return attempt, nil
}

// query adds to an endpoint's own parameters the configured ones, and over both those of the flow.
func (a *Attempt) query(query url.Values, configured map[string]string) url.Values {
	for name, value := range configured {
		query.Set(name, value)
	}
	hash := sha256.Sum256([]byte(a.Verifier))
	query.Set("response_type", "code")
	query.Set("client_id", a.Terms.Client.ID)
	query.Set("redirect_uri", a.Terms.RedirectURI)
	query.Set("state", a.State)
	query.Set("code_challenge", base64.RawURLEncoding.EncodeToString(hash[:]))
	query.Set("code_challenge_method", "S256")
	query.Set("resource", a.Terms.Resource)
	if query.Del("scope"); len(a.Scopes) > 0 {
		query.Set("scope", strings.Join(a.Scopes, " "))
	}
	return query
}

// Finish takes the query with which the browser came back. A failure that another sign-in may mend has the code
// fault.AccountRequired.
func (s *Server) Finish(ctx context.Context, attempt *Attempt, answer url.Values) (*Grant, error) {
	if err := s.checkSender(attempt, answer); err != nil {
		return nil, err
	}
	code := answer.Get("code")
	switch {
	case answer.Has("error"):
		return nil, s.declined(ctx, attempt, answer)
	case len(answer["code"]) != 1 || !isToken(code):
		return nil, s.unfinished("the provider sent no code. Begin again")
	}
	form := url.Values{"grant_type": {"authorization_code"}, "code": {code}, "code_verifier": {attempt.Verifier}, "redirect_uri": {attempt.Terms.RedirectURI}}
	issued, terms, err := s.firstTokens(ctx, attempt.Issuer, attempt.Terms, form, attempt.TakesPost)
	switch {
	case codeOf(err) == invalidGrant:
		return nil, s.unfinished("the provider did not take its own code, which may have expired. Begin again")
	case codeOf(err) == invalidClient && terms.Client.Registered:
		s.forget(ctx, attempt.Issuer, terms)
		return nil, s.unfinished("the provider no longer knows Fentaris. Begin again, which registers it anew")
	case err != nil:
		return nil, public(err)
	}
	s.remember(ctx, attempt.Issuer, terms)
	terms.Client.Scopes = nil // Only a sign-in reads them.
	return Grant{ID: rand.Text(), Issuer: attempt.Issuer, Scopes: attempt.Scopes, Asked: attempt.Scopes, Terms: terms}.with(issued), nil
}

// checkSender makes sure that an answer is to this attempt, and from its provider (RFC 9207).
func (s *Server) checkSender(attempt *Attempt, answer url.Values) error {
	switch issuers := answer["iss"]; {
	case attempt.State == "" || len(answer["state"]) != 1 || subtle.ConstantTimeCompare([]byte(answer.Get("state")), []byte(attempt.State)) != 1:
		return s.unfinished("the answer belongs to another sign-in. Begin again")
	case len(issuers) == 0 && attempt.SendsIssuer:
		return s.unfinished("the answer does not name its provider, although that provider promises to. Begin again; if it lasts, tell the server's owner")
	case len(issuers) > 0 && attempt.Issuer != "" && !slices.Equal(issuers, []string{attempt.Issuer}):
		return s.unfinished("the answer is not from %s, where the sign-in began. Begin again; if it lasts, tell an operator", s.quote(attempt.Issuer))
	}
	return nil
}

func (s *Server) declined(ctx context.Context, attempt *Attempt, answer url.Values) error {
	code, words := standardCode(answer.Get("error")), answer.Get("error")
	if description := answer.Get("error_description"); description != "" {
		words += " (" + description + ")"
	}
	words = s.quote(words, answer.Get("code"), attempt.State)
	switch code {
	case "access_denied":
		return s.unfinished("the provider said %s. Begin again, and allow the access", words)
	case "server_error", "temporarily_unavailable":
		return s.unavailable("The provider of %q said %s. Try again later.", s.Name, words)
	case invalidClient, "unauthorized_client":
		s.forget(ctx, attempt.Issuer, attempt.Terms)
	}
	return s.unfinished("the provider said %s. Begin again; if it lasts, have an operator check the oauth block", words)
}

// remember keeps a registration that has proved itself. If that fails, the next sign-in makes another.
func (s *Server) remember(ctx context.Context, issuer string, t terms) {
	if !t.Client.Registered {
		return
	}
	known, _ := s.Memory.Registration(ctx, issuer, t.RedirectURI)
	if known == nil || known.ID != t.Client.ID || known.Secret != t.Client.Secret || !covers(known.Scopes, t.Client.Scopes) {
		_ = s.Memory.Remember(ctx, issuer, t.RedirectURI, &t.Client)
	}
}
