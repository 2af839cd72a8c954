// Package login signs a person in to a gateway through their browser, and keeps the credential fresh.
package login

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-json-experiment/json"
	"golang.org/x/oauth2"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

const (
	browserWait  = 5 * time.Minute
	requestLimit = 30 * time.Second
	maxMetadata  = 1 << 20
)

// Request says where and how to sign in.
type Request struct {
	// Gateway is a client that sends no credential.
	Gateway *adminapi.Client
	// Issuer chooses among several identity providers.
	Issuer string
	// Port is the loopback port that the browser returns to, or 0 for any.
	Port int
	// Open shows an address to the person.
	Open func(url string)
}

// SignIn runs the authorization code flow with PKCE, as a public client.
func SignIn(ctx context.Context, request Request) (*Credential, error) {
	ctx, cancel := context.WithTimeout(withClient(ctx), browserWait)
	defer cancel()
	metadata, err := Metadata(ctx, request.Gateway)
	if err != nil {
		return nil, err
	}
	// A gateway that named another's resource would be handed a token that is good there (RFC 9728, section 3.3).
	if !strings.EqualFold(metadata.Resource, request.Gateway.URL()+"/mcp") {
		return nil, fmt.Errorf("%s asks for a token for %.200q: sign in at that address if you trust it, or correct the gateway's public_origin",
			request.Gateway.URL(), metadata.Resource)
	}
	issuer, err := chooseIssuer(metadata, request.Issuer)
	if err != nil {
		return nil, err
	}
	provider, err := oidc.NewProvider(ctx, issuer)
	if err != nil {
		return nil, fmt.Errorf("reach the identity provider: %w", err)
	}
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", fmt.Sprintf("127.0.0.1:%d", request.Port))
	if err != nil {
		return nil, fmt.Errorf("%w: choose another --port", err)
	}
	defer listener.Close()

	credential := &Credential{URL: request.Gateway.URL(), ClientID: metadata.ClientIDs[issuer], TokenURL: provider.Endpoint().TokenURL}
	config := credential.config()
	config.Endpoint.AuthURL, config.Scopes = provider.Endpoint().AuthURL, metadata.Scopes
	config.RedirectURL = "http://" + listener.Addr().String() + "/callback"
	state, verifier, resource := rand.Text(), oauth2.GenerateVerifier(), oauth2.SetAuthURLParam("resource", metadata.Resource)

	request.Open(config.AuthCodeURL(state, oauth2.S256ChallengeOption(verifier), resource))
	code, err := awaitCode(ctx, listener, state, issuer)
	if err != nil {
		return nil, err
	}
	token, err := config.Exchange(ctx, code, oauth2.VerifierOption(verifier), resource)
	if err != nil {
		return nil, fmt.Errorf("the identity provider gave no token (is %q a public client there?): %w", credential.ClientID, err)
	}
	credential.keep(token)
	return credential, nil
}

// Metadata asks a gateway where its users sign in.
func Metadata(ctx context.Context, gateway *adminapi.Client) (adminapi.ResourceMetadata, error) {
	var metadata adminapi.ResourceMetadata
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, gateway.URL()+adminapi.ResourceMetadataPath+"/mcp", nil)
	if err != nil {
		return metadata, err
	}
	response, err := gateway.HTTPClient().Do(request)
	if err != nil {
		return metadata, fmt.Errorf("cannot reach the gateway: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusInternalServerError {
		return metadata, fmt.Errorf("%s answers %s: try again shortly", gateway.URL(), response.Status)
	}
	if response.StatusCode != http.StatusOK || json.UnmarshalRead(io.LimitReader(response.Body, maxMetadata), &metadata) != nil {
		return metadata, fmt.Errorf("%s offers no sign-in: its configuration needs an oidc block, or use a key in FENTARIS_TOKEN", gateway.URL())
	}
	return metadata, nil
}

func chooseIssuer(metadata adminapi.ResourceMetadata, wanted string) (string, error) {
	usable := slices.DeleteFunc(slices.Clone(metadata.AuthorizationServers), func(issuer string) bool { return metadata.ClientIDs[issuer] == "" })
	switch {
	case len(usable) == 0:
		return "", errors.New("the gateway names no client to sign in with: its oidc block needs a login_client_id")
	case wanted == "" && len(usable) == 1:
		return usable[0], nil
	case slices.Contains(usable, wanted):
		return wanted, nil
	}
	return "", fmt.Errorf("choose an identity provider with --issuer, one of %q", usable)
}

// awaitCode serves the address that the browser returns to, until it has.
func awaitCode(ctx context.Context, listener net.Listener, state, issuer string) (string, error) {
	returned := make(chan url.Values, 1)
	server := &http.Server{ReadHeaderTimeout: requestLimit, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if query.Get("state") != state {
			http.Error(w, "This is not the sign-in that Fentaris is waiting for.", http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		fmt.Fprintln(w, "You can close this tab and return to the terminal.")
		select {
		case returned <- query:
		default:
		}
	})}
	go func() { _ = server.Serve(listener) }() // It ends when the server is shut down.
	defer func() {
		finish, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = server.Shutdown(finish) // Only so that the browser gets its page.
	}()
	select {
	case query := <-returned:
		if query.Get("code") == "" {
			return "", fmt.Errorf("the identity provider refused: %s %s", query.Get("error"), query.Get("error_description"))
		}
		if query.Has("iss") && query.Get("iss") != issuer {
			return "", fmt.Errorf("the answer came from %q, not from %q", query.Get("iss"), issuer)
		}
		return query.Get("code"), nil
	case <-ctx.Done():
		return "", errors.New("the browser did not return: run `fentaris login` again")
	}
}

func withClient(ctx context.Context) context.Context {
	return oidc.ClientContext(ctx, &http.Client{Timeout: requestLimit})
}

// OpenBrowser tries to show a web address. If it cannot, the person still has the printed one.
func OpenBrowser(url string) {
	if !strings.HasPrefix(url, "https://") && !strings.HasPrefix(url, "http://") {
		return
	}
	opener := []string{"xdg-open"}
	switch browser := os.Getenv("BROWSER"); {
	case browser != "":
		opener = []string{browser}
	case runtime.GOOS == "darwin":
		opener = []string{"open"}
	case runtime.GOOS == "windows":
		opener = []string{"rundll32", "url.dll,FileProtocolHandler"}
	}
	go func() { _ = exec.CommandContext(context.Background(), opener[0], append(opener[1:], url)...).Run() }()
}
