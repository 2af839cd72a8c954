package login

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// revokeLimit is short, because a person waits for it who has what they asked for.
const revokeLimit = 5 * time.Second

// Credential is a sign-in to one gateway.
type Credential struct {
	URL      string `json:"url"`
	ClientID string `json:"client_id"`
	TokenURL string `json:"token_url"`
	// Earlier releases saved neither of these two. Their resource was always /mcp.
	Resource      string `json:"resource,omitzero"`
	RevocationURL string `json:"revocation_url,omitzero"`

	AccessToken  string    `json:"access_token"`
	RefreshToken string    `json:"refresh_token,omitzero"`
	Expires      time.Time `json:"expires,omitzero"`
	// RenewAt is halfway through the token's life. The gateway ends an answer with its token, so none starts on a dying one.
	RenewAt time.Time `json:"renew_at,omitzero"`
}

func (c *Credential) fromGateway() bool { return strings.HasSuffix(c.Resource, adminapi.Resource) }

// issuer names whoever gave the tokens, for a message.
func (c *Credential) issuer() string {
	if c.fromGateway() {
		return "the gateway"
	}
	return "the identity provider"
}

func (c *Credential) token() *oauth2.Token {
	return &oauth2.Token{AccessToken: c.AccessToken, RefreshToken: c.RefreshToken, Expiry: c.Expires}
}

func (c *Credential) keep(token *oauth2.Token) {
	c.AccessToken, c.RefreshToken, c.Expires = token.AccessToken, token.RefreshToken, token.Expiry
	if c.RenewAt = (time.Time{}); c.RefreshToken != "" && !c.Expires.IsZero() {
		c.RenewAt = time.Now().Add(time.Until(c.Expires) / 2)
	}
}

// Authorization names a sign-in at a gateway as that gateway's lists do, and is empty for one at a provider.
func (c *Credential) Authorization() string {
	if c == nil || !c.fromGateway() {
		return ""
	}
	_, rest, _ := strings.Cut(c.AccessToken, "_")
	id, _, _ := strings.Cut(rest, "_")
	return "authorization:" + id
}

func (c *Credential) isFresh() bool {
	return c.token().Valid() && (c.RenewAt.IsZero() || time.Now().Before(c.RenewAt))
}

// renew gets a new token. While the old one works, a failure only puts off the next try.
func (c *Credential) renew(ctx context.Context) error {
	if c.RefreshToken == "" {
		return fmt.Errorf("your sign-in has expired, and %s gave no refresh token: run `fentaris login %s`", c.issuer(), c.URL)
	}
	token, err := c.refresh(ctx)
	// The gateway may have spent the token. It repeats its answer for a few seconds, and later takes that for theft.
	if _, refused := refusalIn(err); err != nil && !refused && !os.IsTimeout(err) && c.fromGateway() {
		token, err = c.refresh(ctx)
	}
	switch _, refused := refusalIn(err); {
	case err == nil:
		c.keep(token)
	case c.token().Valid():
		c.RenewAt = time.Now().Add(time.Minute)
	case refused:
		return fmt.Errorf("your sign-in could not be renewed, so run `fentaris login %s`: %s", c.URL, causeOf(err))
	default:
		return fmt.Errorf("%s is not answering with tokens, so your sign-in could not be renewed; try again shortly: %s", c.issuer(), causeOf(err))
	}
	return nil
}

// causeOf gives a server's own words without the library's quoting.
func causeOf(err error) string {
	if answer, answered := errors.AsType[*oauth2.RetrieveError](err); answered && answer.ErrorCode != "" {
		return brief(answer.ErrorDescription + " (" + answer.ErrorCode + ")")
	}
	return brief(err.Error())
}

// refresh goes through the library's general grant, because its own refresh cannot name a resource.
func (c *Credential) refresh(ctx context.Context) (*oauth2.Token, error) {
	grant := clientcredentials.Config{ClientID: c.ClientID, TokenURL: c.TokenURL, AuthStyle: oauth2.AuthStyleInParams, EndpointParams: url.Values{
		"grant_type": {"refresh_token"}, "refresh_token": {c.RefreshToken}, "resource": {cmp.Or(c.Resource, c.URL+"/mcp")},
	}}
	return grant.Token(withClient(ctx))
}

// Revoke ends the sign-in where it was made, as RFC 7009 has it. It does nothing if that server offers no way, or if
// the successor, which may be nil, could end with it: a provider's sign-ins from one browser may share one grant.
func (c *Credential) Revoke(ctx context.Context, successor *Credential) error {
	if c == nil || c.RevocationURL == "" || successor != nil && !c.fromGateway() && successor.TokenURL == c.TokenURL {
		return nil
	}
	if !c.fromGateway() && c.RefreshToken == "" {
		return nil // Few providers can take a JWT back.
	}
	err := c.askToRevoke(ctx)
	switch {
	case err == nil:
		return nil
	case c.fromGateway():
		return fmt.Errorf("the sign-in to %s is forgotten here but was not revoked (%w): end it there with `fentaris authorizations revoke`, or in the console", c.URL, err)
	}
	return fmt.Errorf("the sign-in to %s is forgotten here but was not revoked (%w): end it at the identity provider", c.URL, err)
}

func (c *Credential) askToRevoke(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, revokeLimit)
	defer cancel()
	form := url.Values{"client_id": {c.ClientID}, "token": {cmp.Or(c.RefreshToken, c.AccessToken)}}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.RevocationURL, strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := http.DefaultTransport.RoundTrip(request) // No redirect takes the token elsewhere.
	if err != nil {
		return fmt.Errorf("%s does not answer: %w", c.issuer(), err)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s answers with status %d", c.issuer(), response.StatusCode)
	}
	return nil
}
