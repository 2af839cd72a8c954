package edgeproto

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/coder/websocket"
	"github.com/go-json-experiment/json"
)

// MaxBody bounds the request and the answer of an enrolment route.
const MaxBody = 64 << 10

const requestTimeout = 30 * time.Second

// Client is a device's side of the enrolment routes. A refusal by the gateway is a *Refusal; any other error may pass.
type Client struct {
	// HTTP makes every connection, the WebSocket too. Nil means the default transport.
	HTTP *http.Client
	// BaseURL is what Discover finds.
	BaseURL string
	Key     ed25519.PrivateKey
}

// CheckURL refuses an address over which a token would travel in the clear.
func CheckURL(address string) error {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.User != nil || (u.Scheme != "https" && u.Scheme != "http") {
		return fmt.Errorf("%.200q is not a gateway's address: write one such as https://mcp.example", address)
	}
	if ip, _ := netip.ParseAddr(u.Hostname()); u.Scheme == "http" && !ip.IsLoopback() && !strings.EqualFold(u.Hostname(), "localhost") {
		return fmt.Errorf("%.200q is neither https nor on this machine: use the gateway's https address", address)
	}
	return nil
}

// Discover sets BaseURL to that of the gateway at address. A path in address is ignored.
func (c *Client) Discover(ctx context.Context, address string) error {
	if err := CheckURL(address); err != nil {
		return err
	}
	u, _ := url.Parse(address)
	found, err := fetch[Discovery](ctx, c, http.MethodGet, u.Scheme+"://"+u.Host+DiscoveryPath, nil)
	if err != nil {
		return err
	}
	if err := CheckURL(found.BaseURL); err != nil {
		return fmt.Errorf("the gateway's public_origin cannot be used: %w", err)
	}
	c.BaseURL = found.BaseURL
	return nil
}

// Authorize starts an enrolment that a person must approve.
func (c *Client) Authorize(ctx context.Context, profile Profile) (Authorization, error) {
	return postSigned[Authorization](ctx, c, PathAuthorize, func(proof Proof) AuthorizeRequest {
		return AuthorizeRequest{Proof: proof, Profile: profile}
	})
}

// Poll asks once whether the enrolment has been approved.
func (c *Client) Poll(ctx context.Context, deviceCode string) (approved bool, err error) {
	result, err := post[PollResult](ctx, c, PathPoll, PollRequest{DeviceCode: deviceCode})
	return result.Approved, err
}

// Enrol fills in the request's proof and sends it.
func (c *Client) Enrol(ctx context.Context, enrol EnrolRequest) (Enrolment, error) {
	return postSigned[Enrolment](ctx, c, PathEnrol, func(proof Proof) EnrolRequest {
		enrol.Proof = proof
		return enrol
	})
}

// Refresh gets new tokens. If the refresh token is empty, spent or expired, the key alone gets them.
func (c *Client) Refresh(ctx context.Context, refreshToken string) (Tokens, error) {
	tokens, err := postSigned[Tokens](ctx, c, PathRefresh, func(proof Proof) RefreshRequest {
		return RefreshRequest{Proof: proof, RefreshToken: refreshToken}
	})
	if refreshToken != "" && Refused(err, ReasonBadToken) {
		return c.Refresh(ctx, "")
	}
	return tokens, err
}

// Revoke ends this device's enrolment.
func (c *Client) Revoke(ctx context.Context) error {
	_, err := postSigned[struct{}](ctx, c, PathRevoke, func(proof Proof) RevokeRequest { return RevokeRequest{Proof: proof} })
	return err
}

// Dial opens the WebSocket, for Greet. ReasonBadToken calls for a Refresh.
func (c *Client) Dial(ctx context.Context, accessToken string) (Conn, error) {
	if err := CheckURL(c.BaseURL); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	client := c.httpClient()
	corked := &cork{next: cmp.Or(client.Transport, http.DefaultTransport)}
	client.Transport = corked
	//nolint:bodyclose // The library closes the body, or makes it the connection.
	conn, response, err := websocket.Dial(ctx, c.BaseURL+PathLink, &websocket.DialOptions{
		HTTPClient: client, HTTPHeader: http.Header{"Authorization": {"Bearer " + accessToken}},
	})
	if err == nil {
		return newSocket(conn, corked), nil
	}
	if response != nil && response.StatusCode != http.StatusSwitchingProtocols {
		return nil, refusalOf(c.BaseURL+PathLink, response)
	}
	return nil, err
}

// Refused reports whether err's chain holds a Refusal for this reason.
func Refused(err error, reason Reason) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Reason == reason
}

// httpClient follows no redirect, which could take a token elsewhere.
func (c *Client) httpClient() *http.Client {
	client := *cmp.Or(c.HTTP, http.DefaultClient)
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &client
}

func postSigned[Out, In any](ctx context.Context, c *Client, path string, build func(Proof) In) (out Out, err error) {
	challenge, err := post[Challenge](ctx, c, PathChallenge, struct{}{})
	if err != nil {
		return out, err
	}
	return post[Out](ctx, c, path, build(Prove(c.Key, path, challenge.Nonce)))
}

func post[Out, In any](ctx context.Context, c *Client, path string, in In) (out Out, err error) {
	body, err := json.Marshal(in)
	if err = cmp.Or(err, CheckURL(c.BaseURL)); err != nil {
		return out, err
	}
	return fetch[Out](ctx, c, http.MethodPost, c.BaseURL+path, body)
}

func fetch[Out any](ctx context.Context, c *Client, method, address string, body []byte) (out Out, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	r, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return out, err
	}
	r.Header.Set("Content-Type", "application/json")
	response, err := c.httpClient().Do(r)
	if err != nil {
		return out, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return out, refusalOf(address, response)
	}
	if err := json.UnmarshalRead(io.LimitReader(response.Body, MaxBody), &out); err != nil {
		return out, fmt.Errorf("the answer from %s is not a Fentaris gateway's: check the address", address)
	}
	return out, nil
}

func refusalOf(address string, response *http.Response) error {
	var refusal Refusal
	if json.UnmarshalRead(io.LimitReader(response.Body, MaxBody), &refusal) != nil || refusal.Reason == "" || refusal.Message == "" {
		return fmt.Errorf("%s answered with status %d: check that it is the address of a Fentaris gateway", address, response.StatusCode)
	}
	refusal.Message = Detail(refusal.Message, MaxDetail)
	return &refusal
}
