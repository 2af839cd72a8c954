// Package login signs a person in to a gateway through their browser, and keeps the credential fresh.
package login

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

const (
	browserWait  = 5 * time.Minute
	requestLimit = 30 * time.Second

	needsPublicClient = "have an operator add an oauth_server block, or register a public client and set it as login_client_id"
)

// Request says where and how to sign in.
type Request struct {
	// Gateway is a client that sends no credential.
	Gateway *adminapi.Client
	// Issuer chooses an identity provider to sign in at directly.
	Issuer string
	// Port is the loopback port that the browser returns to, or 0 for any.
	Port int
	// Open shows an address to the person, and Warn what may go wrong there.
	Open func(url string)
	Warn func(text string)
}

// SignIn runs the authorization code flow with PKCE, as a public client.
func SignIn(ctx context.Context, request Request) (*Credential, error) {
	ctx, cancel := context.WithTimeout(withClient(ctx), browserWait)
	defer cancel()
	at, err := findServer(ctx, request.Gateway, request.Issuer)
	if err != nil {
		return nil, err
	}
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", fmt.Sprintf("127.0.0.1:%d", request.Port))
	if err != nil {
		return nil, fmt.Errorf("%w: choose another --port", err)
	}
	defer listener.Close()

	credential := &Credential{URL: request.Gateway.URL(), ClientID: at.clientID, TokenURL: at.TokenURL, RevocationURL: at.RevocationURL, Resource: at.resource}
	config := oauth2.Config{
		ClientID: at.clientID, Scopes: at.Scopes, RedirectURL: "http://" + listener.Addr().String() + "/callback",
		Endpoint: oauth2.Endpoint{AuthURL: at.AuthorizeURL, TokenURL: at.TokenURL, AuthStyle: oauth2.AuthStyleInParams},
	}
	state, verifier, resource := rand.Text(), oauth2.GenerateVerifier(), oauth2.SetAuthURLParam("resource", at.resource)
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(verifier), resource}
	if at.Consent {
		options = append(options, oauth2.ApprovalForce)
	}
	if at.HasSecret { // A provider that does not know the redirect address shows its own page, and never comes back here.
		request.Warn(fmt.Sprintf("%.200q is the gateway's own client, whose secret this command lacks. If the identity provider refuses, %s.", at.clientID, needsPublicClient))
	}
	request.Open(config.AuthCodeURL(state, options...))
	answer, err := awaitAnswer(ctx, listener, state)
	if err != nil {
		return nil, err
	}
	if err := at.checkIssuer(answer); err != nil {
		return nil, err
	}
	if answer.Get("code") == "" {
		return nil, credential.refusal(answer.Get("error"), answer.Get("error_description"))
	}
	token, err := config.Exchange(ctx, answer.Get("code"), oauth2.VerifierOption(verifier), resource)
	if refusal, refused := refusalIn(err); refused {
		return nil, credential.refusal(refusal.ErrorCode, refusal.ErrorDescription)
	} else if err != nil {
		return nil, fmt.Errorf("%s is not answering with tokens, so try again shortly: %s", credential.issuer(), brief(err.Error()))
	}
	credential.keep(token)
	return credential, nil
}

// checkIssuer follows RFC 9207. It goes for an error too, whose words may be a stranger's.
func (s server) checkIssuer(answer url.Values) error {
	switch named := answer.Get("iss"); {
	case !answer.Has("iss") && s.NamesIssuer:
		return fmt.Errorf("the answer does not say who sent it, and those of %s do: run `fentaris login` again", s.Issuer)
	case answer.Has("iss") && named != s.Issuer:
		return fmt.Errorf("the answer came from %.200q, not from %q", named, s.Issuer)
	}
	return nil
}

// refusalIn tells a server's refusal from its outage.
func refusalIn(err error) (*oauth2.RetrieveError, bool) {
	answer, answered := errors.AsType[*oauth2.RetrieveError](err)
	return answer, answered && answer.Response.StatusCode < http.StatusTooManyRequests && answer.ErrorCode != "temporarily_unavailable"
}

// refusal words an OAuth error of a sign-in, with the next step where its code tells.
func (c *Credential) refusal(code, description string) error {
	err := fmt.Errorf("%s refused: %s", c.issuer(), brief(code+" "+description))
	if c.fromGateway() {
		return err
	}
	switch code {
	case "invalid_client", "unauthorized_client", "": // A bare 401 is about the client too.
		return fmt.Errorf("%w\nIt may not take %.200q as a public client: %s", err, c.ClientID, needsPublicClient)
	case "invalid_target", "invalid_resource":
		return fmt.Errorf("%w\nIt must know the resource %s (in Entra ID, as the Application ID URI of the API in `scopes`): have an operator register that, or sign in through the gateway, with an oauth_server block and no --issuer", err, c.Resource)
	case "invalid_scope":
		return fmt.Errorf("%w\nHave an operator correct `scopes` in the oidc block", err)
	}
	return err
}

// brief makes one short line of what a server said, which may be a whole page.
func brief(text string) string { return redact.Line(redact.Clip(strings.TrimSpace(text), 400)) }

func withClient(ctx context.Context) context.Context {
	return oidc.ClientContext(ctx, &http.Client{Timeout: requestLimit})
}
