package auth

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/time/rate"
)

const (
	issuerTimeout    = 10 * time.Second
	maxIssuerAnswer  = 1 << 20
	discoveryBackoff = 2 * time.Second
	// rediscoverAfter bounds how long a signing key that its issuer has withdrawn is still trusted.
	rediscoverAfter = time.Hour
)

// issuer is what is known of one identity provider.
type issuer struct {
	url    string
	client *http.Client

	mu       sync.Mutex
	provider *oidc.Provider
	err      error
	next     time.Time
}

func newIssuer(url string) *issuer {
	// Every token with an unknown key id causes a fetch, so strangers must not set the pace.
	return &issuer{url: url, client: &http.Client{Timeout: issuerTimeout, Transport: paced{rate.NewLimiter(2, 10)}}}
}

// discover returns the provider. While the issuer is down, the last one that was discovered keeps serving.
func (i *issuer) discover(ctx context.Context) (*oidc.Provider, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if time.Now().After(i.next) {
		provider, err := oidc.NewProvider(oidc.ClientContext(context.WithoutCancel(ctx), i.client), i.url)
		if i.err, i.next = err, time.Now().Add(discoveryBackoff); err == nil {
			i.provider, i.next = provider, time.Now().Add(rediscoverAfter)
		} else if i.provider != nil {
			i.next = time.Now().Add(time.Minute)
		}
	}
	if i.provider == nil {
		return nil, fmt.Errorf("the gateway cannot reach the identity provider %s, so try again shortly: %w", i.url, i.err)
	}
	return i.provider, nil
}

// paced is a transport that spaces out its requests and bounds their answers.
type paced struct{ limiter *rate.Limiter }

func (p paced) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := p.limiter.Wait(request.Context()); err != nil {
		return nil, err
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxIssuerAnswer)
	}
	return response, err
}
