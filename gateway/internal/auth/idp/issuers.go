package idp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/oauth2"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
)

const (
	issuerTimeout   = 10 * time.Second
	maxIssuerAnswer = 1 << 20
	// RetryAfter is how long a provider that has failed is left alone.
	RetryAfter = 2 * time.Second
	// refetchAfter bounds how long a signing key that its issuer has withdrawn is still trusted.
	refetchAfter = time.Hour
)

// signingAlgorithms are the asymmetric ones. A key need not name its own, and Entra ID's do not.
var signingAlgorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.ES256, jose.ES384, jose.ES512, jose.PS256, jose.PS384, jose.PS512, jose.EdDSA,
}

// issuer is one identity provider. It keeps its own keys, because the library's set reports an outage as a bad signature.
type issuer struct {
	url      string
	client   *http.Client
	observer *observe.Observer

	state atomic.Pointer[issuerState]
	// Anyone can cause a fetch with an unknown key id. All who wait share the next one, so none can use up another's turn.
	fetching singleflight.Group
	pace     *rate.Limiter

	seen observations
}

// issuerState is the last that a provider told us, and how the last attempt to ask went.
type issuerState struct {
	endpoint             oauth2.Endpoint
	keysURL, userinfoURL string
	keys                 []jose.JSONWebKey

	discovered, fetched, tried time.Time
	err                        error
}

func (p *Providers) issuer(url string) *issuer {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.issuers[url] == nil {
		i := &issuer{url: url, client: &http.Client{Timeout: issuerTimeout, Transport: limitedTransport{}}, observer: p.Observer, pace: rate.NewLimiter(2, 10)}
		i.state.Store(&issuerState{})
		p.issuers[url] = i
	}
	return p.issuers[url]
}

// checkSignature verifies that the issuer signed the token. It does not look at the claims.
func (i *issuer) checkSignature(ctx context.Context, token string) error {
	signed, err := jose.ParseSignedCompact(token, signingAlgorithms)
	if err != nil {
		return Refuse("signature", "the token is not signed by %s: sign in again (%s)", i.url, redact.Clip(err.Error(), 200))
	}
	state, renewed := i.current(ctx)
	verified := state.verifies(signed)
	if !verified && !renewed {
		state = i.refresh(ctx)
		verified = state.verifies(signed)
	}
	id := signed.Signatures[0].Header.KeyID
	switch {
	case verified:
		return nil
	case state.err != nil && (id == "" || !slices.ContainsFunc(state.keys, func(key jose.JSONWebKey) bool { return key.KeyID == id })):
		return i.unavailable(state.err)
	}
	return Refuse("signature", "the token is not signed by %s: sign in again", i.url)
}

func (s *issuerState) verifies(signed *jose.JSONWebSignature) bool {
	id := signed.Signatures[0].Header.KeyID
	return slices.ContainsFunc(s.keys, func(key jose.JSONWebKey) bool {
		if id != "" && key.KeyID != id {
			return false
		}
		_, err := signed.Verify(key)
		return err == nil
	})
}

func (i *issuer) unavailable(cause error) error {
	if _, worded := errors.AsType[*Refusal](cause); worded {
		return cause
	}
	return fmt.Errorf("the gateway cannot reach the identity provider %s, so try again shortly: %w", i.url, cause)
}

// current returns the state, and whether it had to be renewed. No one waits for a provider that is known to be failing
// while its last keys are there to use.
func (i *issuer) current(ctx context.Context) (state *issuerState, renewed bool) {
	state = i.state.Load()
	switch {
	case state.err == nil && time.Since(state.fetched) < refetchAfter:
	case state.err == nil || len(state.keys) == 0:
		return i.refresh(ctx), true
	case time.Since(state.tried) > RetryAfter:
		i.startFetch(ctx)
	}
	return state, false
}

// refresh asks the provider again, unless it has only just failed.
func (i *issuer) refresh(ctx context.Context) *issuerState {
	state := i.state.Load()
	if state.err != nil && time.Since(state.tried) < RetryAfter {
		return state
	}
	select {
	case <-i.startFetch(ctx):
		return i.state.Load()
	case <-ctx.Done():
		return &issuerState{err: ctx.Err()}
	}
}

func (i *issuer) startFetch(ctx context.Context) <-chan singleflight.Result {
	return i.fetching.DoChan("", func() (any, error) {
		ctx, cancel := context.WithTimeout(oidc.ClientContext(context.WithoutCancel(ctx), i.client), issuerTimeout)
		defer cancel()
		time.Sleep(i.pace.Reserve().Delay())
		before := i.state.Load()
		next := *before
		next.err = i.fetch(ctx, &next)
		if other, mistyped := errors.AsType[*oidc.IssuerMismatchError](next.err); mistyped {
			next.err = PutOff("issuer", "the identity provider calls itself %.300q, not %q: have an operator correct `issuer`", other.Discovered, i.url)
		} else if next.err != nil {
			next.err = errors.New(redact.Line(redact.Clip(next.err.Error(), 300))) // It may hold a whole page.
		}
		next.tried = time.Now()
		i.state.Store(&next)
		if next.err != nil && before.err == nil {
			i.observer.Warn("auth.provider_failed", slog.String("issuer", i.url), slog.Any("error", next.err))
		}
		return nil, nil
	})
}

// fetch updates what it can of state. Keys are still fetched from their last address while discovery fails.
func (i *issuer) fetch(ctx context.Context, state *issuerState) error {
	if time.Since(state.discovered) >= refetchAfter || state.err != nil {
		if err := i.discover(ctx, state); err != nil && state.discovered.IsZero() {
			return err
		}
	}
	keys, err := i.fetchKeys(ctx, state.keysURL)
	if err != nil {
		return err
	}
	state.keys, state.fetched = keys, time.Now()
	if len(keys) == 0 {
		return errors.New("it lists no signing key that can be used")
	}
	return nil
}

func (i *issuer) discover(ctx context.Context, state *issuerState) error {
	ctx, cancel := context.WithTimeout(ctx, issuerTimeout/2)
	defer cancel()
	provider, err := oidc.NewProvider(ctx, i.url)
	if err != nil {
		return err
	}
	var document struct {
		KeysURL string `json:"jwks_uri"`
	}
	if err := provider.Claims(&document); err != nil {
		return err
	}
	state.endpoint, state.keysURL, state.discovered = provider.Endpoint(), document.KeysURL, time.Now()
	state.userinfoURL = provider.UserInfoEndpoint()
	return nil
}

func (i *issuer) fetchKeys(ctx context.Context, url string) ([]jose.JSONWebKey, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Cache-Control", "no-cache")
	response, err := i.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the address of its keys answers %s", response.Status)
	}
	return readKeys(response.Body)
}

// readKeys reads a key set. As RFC 7517 asks, it skips a key that it does not understand.
func readKeys(body io.Reader) (keys []jose.JSONWebKey, _ error) {
	var set struct {
		Keys []jsontext.Value `json:"keys"`
	}
	if err := json.UnmarshalRead(body, &set); err != nil || set.Keys == nil {
		return nil, errors.New("the address of its keys answers with no key set of at most 1 MiB")
	}
	for _, listed := range set.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(listed) == nil && key.IsPublic() {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

// limitedTransport limits the size of its answers.
type limitedTransport struct{}

func (limitedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := http.DefaultTransport.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxIssuerAnswer)
	}
	return response, err
}
