package signin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/oauth2"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/auth/idp"
)

// provider is an identity provider, as the gateway's own client there sees it.
type provider struct {
	spec   *catalog.OIDC
	config oauth2.Config
	params map[string]string
	client *http.Client
	secret func() (string, error)
	known  *idp.Providers
}

func (s *Service) provider(ctx context.Context, block string) (*provider, error) {
	cat := s.Catalog.Current().Catalog
	spec := cat.OIDC[block]
	if spec == nil || spec.ClientID == "" {
		return nil, failed("there is no such identity provider")
	}
	endpoint, client, err := s.Auth.Providers.Endpoint(ctx, spec)
	scopes, params := idp.ProviderRequest(spec, cat.OAuthServer != nil)
	return &provider{
		spec: spec, params: params, client: client, known: s.Auth.Providers, secret: func() (string, error) { return s.Secret(cat, spec.ClientSecret) },
		config: oauth2.Config{ClientID: spec.ClientID, Endpoint: endpoint, Scopes: scopes, RedirectURL: s.Auth.Origin() + CallbackPath},
	}, err
}

func (p *provider) authorizeURL(begun flow) string {
	var options []oauth2.AuthCodeOption
	for name, value := range p.params {
		options = append(options, oauth2.SetAuthURLParam(name, value))
	}
	return p.config.AuthCodeURL(begun.state(), append(options, oauth2.S256ChallengeOption(begun.verifier()), oauth2.SetAuthURLParam("nonce", begun.nonce()))...)
}

func (p *provider) redeem(ctx context.Context, code, verifier string) (*oauth2.Token, error) {
	token, err := p.ask(ctx, func(ctx context.Context, config oauth2.Config) (*oauth2.Token, error) {
		return config.Exchange(ctx, code, oauth2.VerifierOption(verifier))
	})
	switch refusal, refused := errors.AsType[*providerRefusal](err); {
	case refused && refusal.code == invalidGrant:
		return nil, failed("the identity provider no longer takes the code that it gave (%s): sign in again", invalidGrant)
	case refused:
		return nil, failed("%v", refusal)
	}
	return token, err
}

// refresh returns errDismissed if the provider has ended the person's session. Any other error may pass.
func (p *provider) refresh(ctx context.Context, refreshToken string) (*oauth2.Token, error) {
	token, err := p.ask(ctx, func(ctx context.Context, config oauth2.Config) (*oauth2.Token, error) {
		return config.TokenSource(ctx, &oauth2.Token{RefreshToken: refreshToken}).Token()
	})
	switch refusal, refused := errors.AsType[*providerRefusal](err); {
	case refused && refusal.isAboutThePerson():
		return nil, errDismissed
	case refused:
		return nil, idp.PutOff("unavailable", "%v", refusal)
	}
	return token, err
}

const invalidGrant = "invalid_grant"

// providerRefusal holds only the code of a provider's error, since its words may repeat the client secret.
type providerRefusal struct {
	status int
	code   string
}

func (r *providerRefusal) Error() string {
	return fmt.Sprintf("the identity provider gave the gateway no token (%.100s): have an operator check client_id and client_secret", r.code)
}

// isAboutThePerson knows the codes beyond RFC 6749's with which providers say so. A 401 with one is about the client.
func (r *providerRefusal) isAboutThePerson() bool {
	return r.code == invalidGrant ||
		r.status != http.StatusUnauthorized && slices.Contains([]string{"access_denied", "interaction_required", "login_required", "consent_required"}, r.code)
}

var errProviderDown = idp.PutOff("unavailable", "the identity provider is not answering with tokens: try again shortly")

// ask tries the secret in the header and then in the form, but only after a refusal of the client. The library would
// try both after any failure, and so report an outage or a spent code as a wrong secret.
func (p *provider) ask(ctx context.Context, request func(context.Context, oauth2.Config) (*oauth2.Token, error)) (_ *oauth2.Token, err error) {
	config, styles := p.config, []oauth2.AuthStyle{oauth2.AuthStyleInParams}
	if p.spec.ClientSecret != "" {
		if config.ClientSecret, err = p.secret(); err != nil {
			return nil, err
		}
		styles = []oauth2.AuthStyle{oauth2.AuthStyleInHeader, oauth2.AuthStyleInParams}
	}
	var refusal *providerRefusal
	for _, config.Endpoint.AuthStyle = range styles {
		token, err := request(context.WithValue(ctx, oauth2.HTTPClient, p.client), config)
		if err == nil {
			p.known.NoteClient(p.spec, false)
			return token, nil
		}
		answer, answered := errors.AsType[*oauth2.RetrieveError](err)
		if !answered || answer.Response.StatusCode >= http.StatusTooManyRequests || answer.ErrorCode == "temporarily_unavailable" {
			return nil, errProviderDown
		}
		if refusal = (&providerRefusal{answer.Response.StatusCode, answer.ErrorCode}); refusal.isAboutThePerson() {
			return nil, refusal
		}
	}
	// Anyone can bring a made-up code, which some providers call an invalid request.
	if refusal.status == http.StatusUnauthorized || strings.HasSuffix(refusal.code, "_client") {
		p.known.NoteClient(p.spec, true)
	}
	return nil, refusal
}
