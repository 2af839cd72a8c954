package oauth

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/oauth/clients"
	"github.com/fentaris/fentaris-go/gateway/internal/signin"
)

// Request is a client's request to be let in. Its redirect is one that the client has registered.
type Request struct {
	Client   clients.Client
	Redirect clients.Redirect
	Audience auth.Audience
	// Fault is what is wrong with the rest of it. It can then only be declined.
	Fault *clients.Error
	// Address asks for the same again, and leaves out what makes no difference.
	Address string

	state, challenge string
}

// requestParameters are all that a request is read for. A scope is not: no token does more or less for having one.
var requestParameters = []string{
	"client_id", "redirect_uri", "response_type", "response_mode", "state", "code_challenge", "code_challenge_method", "resource",
}

// Parse reads the query of an authorization request. After an error there is no address that may be told of it.
func (s *Server) Parse(r *http.Request, rawQuery string) (request Request, err error) {
	if s.settings() == nil {
		return request, errOff
	}
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return request, refuse("invalid_request", "the address is malformed: start the sign-in again from the client")
	}
	if err := checkOnce(query, "client_id", "redirect_uri"); err != nil {
		return request, err
	}
	if request.Client, err = s.clients.Find(r, query.Get("client_id")); err != nil {
		return request, err
	}
	if request.Redirect, err = s.clients.Redirect(request.Client, query.Get("redirect_uri")); err != nil {
		return request, err
	}
	read := url.Values{}
	for _, name := range requestParameters {
		read[name] = query[name]
	}
	request.Address = AuthorizePath + "?" + read.Encode()
	request.state, request.challenge = query.Get("state"), query.Get("code_challenge")
	request.Audience, err = audienceOf(query["resource"], s.Auth.Origin())
	request.Audience = cmp.Or(request.Audience, auth.AnyEndpoint)
	once := checkOnce(query, "response_type", "response_mode", "state", "code_challenge", "code_challenge_method")
	request.Fault, _ = errors.AsType[*clients.Error](cmp.Or(once, checkFlow(query), err, request.check()))
	return request, nil
}

func checkOnce(values url.Values, names ...string) error {
	for _, name := range names {
		if len(values[name]) > 1 {
			return refuse("invalid_request", "the request has "+name+" more than once")
		}
	}
	return nil
}

func checkFlow(query url.Values) error {
	digest, err := base64.RawURLEncoding.Strict().DecodeString(query.Get("code_challenge"))
	switch {
	case query.Get("response_type") == "":
		return refuse("invalid_request", "the request needs response_type=code")
	case query.Get("response_type") != "code":
		return refuse("unsupported_response_type", "the only response_type is code")
	case cmp.Or(query.Get("response_mode"), "query") != "query":
		return refuse("invalid_request", "the only response_mode is query")
	case query.Get("code_challenge_method") != "S256" || err != nil || len(digest) != 32:
		return refuse("invalid_request", "the request needs PKCE: a code_challenge of 43 characters, and code_challenge_method=S256")
	}
	return nil
}

func (q Request) check() error {
	switch {
	case q.Audience == auth.OperatorAPI && q.Client.Kind != clients.Login:
		return refuse("invalid_target", "only fentaris login may ask for the operator API")
	case len(q.Address) > signin.MaxNext:
		return refuse("invalid_request", fmt.Sprintf("the request is longer than %d bytes: send a shorter state", signin.MaxNext))
	}
	return nil
}

// Trusts reports whether a browser may be sent to a request's redirect with no one's say. Anyone can register an
// address or an application's scheme, and then use a faulty request to send people there by way of this gateway.
func (s *Server) Trusts(q Request) bool {
	settings := s.settings()
	onLoopback := q.Redirect.Local && (strings.HasPrefix(q.Redirect.URI, "http://") || strings.HasPrefix(q.Redirect.URI, "https://"))
	return onLoopback || q.Client.Kind == clients.Declared || settings != nil && settings.LimitRedirects
}

// Decline returns the address that tells the client of its request's fault, or else that the person said no.
func (s *Server) Decline(q Request) string {
	refusal := cmp.Or(q.Fault, refuse("access_denied", "the person did not let this client in"))
	return s.answer(q, url.Values{"error": {refusal.Code}, "error_description": {refusal.Description}})
}

// answer adds to the redirect's own query, and leaves that as it was registered.
func (s *Server) answer(q Request, parameters url.Values) string {
	if parameters.Set("iss", s.Auth.Origin()); q.state != "" {
		parameters.Set("state", q.state)
	}
	if strings.Contains(q.Redirect.URI, "?") {
		return q.Redirect.URI + "&" + parameters.Encode()
	}
	return q.Redirect.URI + "?" + parameters.Encode()
}
