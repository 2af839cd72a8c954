package oauthclient

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/netguard"
)

const (
	// requestTimeout leaves a refresh the time to be saved.
	requestTimeout = 20 * time.Second
	maxAnswerBytes = 256 << 10
	maxURLBytes    = 2 << 10
	maxRedirects   = 3
	maxRetryAfter  = 5 * time.Minute
)

// network says where a server may send us.
type network struct {
	// Private is set if the server is itself on a private network or loopback, and Plain if its url is also http.
	Private bool `json:"private,omitzero"`
	Plain   bool `json:"plain,omitzero"`
	// Named are the hosts of issuer, authorize_url and token_url.
	Named []string `json:"named,omitempty"`
}

func (n network) reach(address *url.URL) netguard.Reach {
	switch {
	case slices.Contains(n.Named, strings.ToLower(address.Hostname())):
		return netguard.Anywhere
	case n.Private:
		return netguard.Private
	}
	return netguard.Public
}

// endpoint parses an address that a request or a browser is to go to.
func (s *Server) endpoint(n network, text string) (*url.URL, error) {
	address, err := url.Parse(text)
	switch {
	case err != nil || len(text) > maxURLBytes || address.Hostname() == "" || address.User != nil || address.Scheme != "https" && address.Scheme != "http":
		return nil, s.unavailable("The sign-in to %q leads to \"%s\", which is not a plain web address. Tell the server's owner, or set authorize_url and token_url in its oauth block.", s.Name, s.quote(text))
	case isLoopback(address) && n.reach(address) == netguard.Public:
		return nil, s.outOfReach(address)
	case address.Scheme == "http" && !n.Plain && !isLoopback(address):
		return nil, s.unavailable("The sign-in to %q leads to %s, which is not https. Serve the provider over https.", s.Name, s.quote(origin(address)))
	}
	return address, nil
}

func (s *Server) outOfReach(address *url.URL) error {
	return s.unavailable("The sign-in to %q leads to %s, a private or special address to which that server may not send Fentaris. If the provider is yours, name it in issuer or token_url of the oauth block.",
		s.Name, s.quote(origin(address)))
}

func isLoopback(address *url.URL) bool {
	literal, _ := netip.ParseAddr(address.Hostname())
	return literal.IsLoopback() || strings.EqualFold(address.Hostname(), "localhost")
}

// origin is the same for all spellings of one scheme, host and port.
func origin(address *url.URL) string {
	usualPort := ":443"
	if address.Scheme == "http" {
		usualPort = ":80"
	}
	return address.Scheme + "://" + strings.TrimSuffix(strings.ToLower(address.Host), usualPort)
}

// request is one to a provider, or for a server's metadata. With a body it is a POST.
type request struct {
	address *url.URL
	reach   netguard.Reach
	header  http.Header
	body    string
	// secrets are those in the header and the body.
	secrets []string
}

type response struct {
	status int
	header http.Header
	body   []byte
}

// send follows no redirect. An answer that only says that the host is in trouble comes with an error.
func (s *Server) send(ctx context.Context, r request) (response, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	host := s.quote(origin(r.address))
	answer, err := s.roundTrip(ctx, r)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, netguard.ErrOutOfReach):
		return response{}, s.outOfReach(r.address)
	case untrusted:
		return response{}, s.unavailable("The provider of %q at %s could not be trusted: %s. Check its certificate, or name the authority that signed it in SSL_CERT_FILE.", s.Name, host, s.quote(err.Error()))
	case err != nil && ctx.Err() != nil:
		return response{}, s.unavailable("The provider of %q at %s did not answer in time. Try again later.", s.Name, host)
	case err != nil:
		return response{}, s.unavailable("The provider of %q at %s could not be reached: %s. Try again later.", s.Name, host, s.quote(err.Error(), r.secrets...))
	case answer.status >= http.StatusInternalServerError || answer.status == http.StatusTooManyRequests || answer.status == http.StatusRequestTimeout:
		seconds, _ := strconv.ParseUint(answer.header.Get("Retry-After"), 10, 32)
		return answer, retryIn(s.unavailable("The provider of %q at %s answered HTTP %d. Try again later.", s.Name, host, answer.status), min(time.Duration(seconds)*time.Second, maxRetryAfter))
	case len(answer.body) > maxAnswerBytes:
		answer.body = nil // As for any web page.
	}
	return answer, nil
}

func (s *Server) roundTrip(ctx context.Context, r request) (response, error) {
	method := http.MethodGet
	if r.body != "" {
		method = http.MethodPost
	}
	sent, err := http.NewRequestWithContext(ctx, method, r.address.String(), strings.NewReader(r.body))
	if err != nil {
		return response{}, errors.New("its address is not valid")
	}
	sent.Header.Set("User-Agent", "fentaris")
	maps.Copy(sent.Header, r.header)
	sent.Header.Set("Accept", "application/json")
	sent.Host = cmp.Or(r.header.Get("Host"), sent.Host)
	answer, _, err := s.guard.Send(sent, r.reach)
	if err != nil {
		return response{}, err
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(io.LimitReader(answer.Body, maxAnswerBytes+1))
	return response{status: answer.StatusCode, header: answer.Header, body: body}, err
}

// post sends a body that may hold secrets.
func (s *Server) post(ctx context.Context, n network, address string, r request) (_ response, err error) {
	if r.address, err = s.endpoint(n, address); err != nil {
		return response{}, err
	}
	r.reach = n.reach(r.address)
	return s.send(ctx, r)
}
