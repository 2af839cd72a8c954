package adminapi

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/gateway/internal/operator"
)

// AsHeader names the user that an administrator's MCP request acts as.
const AsHeader = "Fentaris-As"

const callTimeout = time.Hour

// Client reaches one gateway with one credential.
type Client struct {
	url      string
	http     *http.Client
	stateDir string
}

// Remote returns a client for the gateway at origin. It asks token for the credential of each request.
func Remote(origin string, token func(context.Context) (string, error)) (*Client, error) {
	parsed, err := url.Parse(origin)
	if err != nil || parsed.Host == "" || parsed.User != nil || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, errors.New("the gateway's address must look like https://mcp.example, with no password in it")
	}
	if host := parsed.Hostname(); parsed.Scheme == "http" && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return nil, fmt.Errorf("%s would carry your credential in the clear: use https", origin)
	}
	base := strings.TrimSuffix(strings.TrimRight(origin, "/"), "/mcp")
	return newClient(base, http.DefaultTransport, token), nil
}

// Local returns a client, with an administrator's rights, for the daemon that runs on stateDir.
func Local(stateDir string) (*Client, error) {
	channel, err := operator.Find(stateDir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, notRunning(stateDir)
	} else if err != nil {
		return nil, err
	}
	transport := &http.Transport{IdleConnTimeout: time.Second, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, "unix", channel.Socket)
	}}
	client := newClient("http://localhost", transport, func(context.Context) (string, error) { return channel.Token, nil })
	client.stateDir = stateDir
	return client, nil
}

func newClient(base string, next http.RoundTripper, token func(context.Context) (string, error)) *Client {
	return &Client{url: base, http: &http.Client{
		Transport: bearer{next: next, token: token},
		// A redirect would carry the credential to an address that the user did not name.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// URL is the origin that HTTPClient reaches. For a local daemon it means nothing to any other client.
func (c *Client) URL() string { return c.url }

// HTTPClient sends requests to the gateway with the client's credential. It also reaches /mcp.
func (c *Client) HTTPClient() *http.Client { return c.http }

func (c *Client) unreachable(err error) error {
	if failed, ok := errors.AsType[explained](err); ok {
		return failed.error
	}
	if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" && c.stateDir != "" {
		return notRunning(c.stateDir)
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if c.stateDir != "" {
		return fmt.Errorf("the daemon did not answer: %w", err)
	}
	return fmt.Errorf("cannot reach the gateway at %s: %w", c.url, err)
}

func notRunning(stateDir string) error {
	return fmt.Errorf("no daemon is running on %s: start one with `fentaris serve`, or name a remote gateway with FENTARIS_URL and FENTARIS_TOKEN, or with `fentaris login URL`", stateDir)
}

// explained marks a failure that says its own next step, such as that to get a credential.
type explained struct{ error }

func (n explained) Unwrap() error { return n.error }

type bearer struct {
	next  http.RoundTripper
	token func(context.Context) (string, error)
}

func (b bearer) RoundTrip(request *http.Request) (*http.Response, error) {
	token, err := b.token(request.Context())
	if err != nil {
		return nil, explained{err}
	}
	if token != "" {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := b.next.RoundTrip(request)
	// Only a server that expected TLS answers in so old a version.
	if err == nil && request.URL.Scheme == "http" && response.StatusCode == http.StatusBadRequest && !response.ProtoAtLeast(1, 1) {
		_ = response.Body.Close()
		return nil, explained{fmt.Errorf("%s speaks TLS: write https:// in the gateway's address", request.URL.Host)}
	}
	return response, err
}
