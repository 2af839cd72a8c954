package oauthclient

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// secretMargin is how long a registration's secret must still last for a sign-in to use it.
const secretMargin = time.Hour

// The ways to authenticate at a token endpoint.
const (
	authNone  = "none"
	authBasic = "client_secret_basic"
	authPost  = "client_secret_post"
)

// Client is who Fentaris is at a provider. Its JSON is a stored format.
type Client struct {
	ID string `json:"id"`
	// Secret is a dynamic registration's. A configured client_secret is never kept here.
	Secret        string    `json:"secret,omitzero"`
	SecretExpires time.Time `json:"secret_expires,omitzero"`
	// Method is its token_endpoint_auth_method.
	Method string `json:"method,omitzero"`
	// Registered marks a dynamic registration, and Scopes are those that it was made for.
	Registered bool     `json:"registered,omitzero"`
	Scopes     []string `json:"scopes,omitempty"`
}

// clientMetadata describes Fentaris (RFC 7591).
type clientMetadata struct {
	ID              string   `json:"client_id,omitzero"`
	Name            string   `json:"client_name"`
	RedirectURIs    []string `json:"redirect_uris"`
	GrantTypes      []string `json:"grant_types"`
	ResponseTypes   []string `json:"response_types"`
	Method          string   `json:"token_endpoint_auth_method"`
	ApplicationType string   `json:"application_type"`
	Scope           string   `json:"scope,omitzero"`
}

func describe(id, redirectURI, method string, scopes []string) []byte {
	kind := "web"
	if address, err := url.Parse(redirectURI); err == nil && isLoopback(address) {
		kind = "native"
	}
	text, _ := json.Marshal(clientMetadata{
		ID: id, Name: "Fentaris", RedirectURIs: []string{redirectURI}, GrantTypes: []string{"authorization_code", "refresh_token"},
		ResponseTypes: []string{"code"}, Method: method, ApplicationType: kind, Scope: strings.Join(scopes, " "),
	}, jsontext.AllowInvalidUTF8(true))
	return text
}

// MetadataDocument returns the client metadata document to serve at address.
func MetadataDocument(address, redirectURI string) []byte {
	return describe(address, redirectURI, authNone, nil)
}

// client returns the configured client, else a metadata document's, else a dynamic registration.
func (d *discovery) client(ctx context.Context, in SignIn, scopes []string) (Client, error) {
	document := in.MetadataURL
	if d.OAuth.ClientMetadataURL != nil {
		document = *d.OAuth.ClientMetadataURL
	}
	switch {
	case d.OAuth.ClientID != "":
		return d.configuredClient(), nil
	case document != "" && d.provider.documents:
		return Client{ID: document, Method: authNone}, nil
	case d.provider.registrationURL == "":
		return Client{}, d.unavailable("The provider of %q does not let Fentaris register itself. Register an application there with the redirect %s, and set its client_id and client_secret in the oauth block.", d.Name, in.RedirectURI)
	}
	known, err := d.Memory.Registration(ctx, d.provider.issuer, in.RedirectURI)
	switch {
	case err != nil:
		return Client{}, d.ownFailure("Reading the registration", err)
	case known == nil || in.Afresh:
	case !known.SecretExpires.IsZero() && time.Until(known.SecretExpires) < secretMargin:
		d.forget(ctx, d.provider.issuer, d.terms(*known, in.RedirectURI))
	case covers(known.Scopes, scopes):
		return *known, nil
	default: // Some providers hold a client to the scopes that it registered.
		scopes = union(known.Scopes, scopes)
	}
	return d.register(ctx, in.RedirectURI, union(scopes, d.resource.scopes))
}

func (d *discovery) configuredClient() Client {
	if d.Secret == nil {
		return Client{ID: d.OAuth.ClientID, Method: authNone}
	}
	return Client{ID: d.OAuth.ClientID, Method: d.provider.prefer(authBasic, authPost, authNone)}
}

// prefer returns the first method that the provider lists, or else the first.
func (p provider) prefer(methods ...string) string {
	return methods[max(slices.IndexFunc(methods, func(method string) bool { return slices.Contains(p.authMethods, method) }), 0)]
}

// takesPost reports whether client_secret_post is worth a try.
func (p provider) takesPost() bool {
	return len(p.authMethods) == 0 || slices.Contains(p.authMethods, authPost)
}

// register asks to be a public client where it can, since that has no secret that could expire.
func (d *discovery) register(ctx context.Context, redirectURI string, scopes []string) (Client, error) {
	method := d.provider.prefer(authNone, authBasic, authPost)
	post := func(scopes []string) (response, error) {
		return d.post(ctx, d.network, d.provider.registrationURL, request{
			header: http.Header{"Content-Type": {"application/json"}}, body: string(describe("", redirectURI, method, scopes)),
		})
	}
	answer, err := post(scopes)
	if err == nil && len(scopes) > 0 && (answer.status == http.StatusBadRequest || answer.status == http.StatusForbidden) {
		answer, err = post(nil) // Some providers know a server's scopes only once the resource is named.
	}
	if err != nil {
		return Client{}, err
	}
	document := object(answer.body)
	client := Client{ID: mcpwire.GetString(document, "client_id"), Secret: mcpwire.GetString(document, "client_secret"), Registered: true, Scopes: scopes}
	if answer.status/100 != 2 || !isToken(client.ID) || client.Secret != "" && !isToken(client.Secret) {
		if d.provider.guessed {
			return Client{}, d.undiscoverable()
		}
		return Client{}, d.unavailable("The provider of %q did not register Fentaris: %s. Register an application there with the redirect %s, and set its client_id and client_secret in the oauth block.",
			d.Name, d.quote(describeRefusal(answer.status, document), client.Secret), redirectURI)
	}
	switch client.Method = mcpwire.GetString(document, "token_endpoint_auth_method"); {
	case client.Secret == "" || client.Method == authNone:
		client.Method, client.Secret = authNone, ""
		return client, nil
	case client.Method != authBasic && client.Method != authPost:
		client.Method = d.provider.prefer(authBasic, authPost, authNone)
	}
	if seconds, _ := strconv.ParseUint(scalarOf(document, "client_secret_expires_at"), 10, 36); seconds > 0 && seconds < 1<<36-1 {
		client.SecretExpires = time.Unix(int64(seconds), 0).UTC()
	}
	return client, nil
}

// forget drops a registration, unless a newer one has taken its place. If that fails, the next refusal tries again.
func (s *Server) forget(ctx context.Context, issuer string, t terms) {
	if !t.Client.Registered {
		return
	}
	if known, _ := s.Memory.Registration(ctx, issuer, t.RedirectURI); known != nil && known.ID == t.Client.ID {
		_ = s.Memory.Remember(ctx, issuer, t.RedirectURI, nil)
	}
}

// secretFor returns the client's secret. The configured one is only for the client and the provider that are
// configured now, which those of an old grant may not be.
func (s *Server) secretFor(issuer string, t terms) (string, error) {
	switch {
	case t.Client.Registered || t.Client.Method == authNone:
		return t.Client.Secret, nil
	case s.Secret == nil, s.OAuth == nil, s.OAuth.ClientID != t.Client.ID,
		!sameIssuer(cmp.Or(s.OAuth.Issuer, issuer), issuer), cmp.Or(s.OAuth.TokenURL, t.TokenURL) != t.TokenURL:
		return "", nil
	}
	secret, err := s.Secret()
	return secret, s.ownFailure("Reading the client_secret", err)
}
