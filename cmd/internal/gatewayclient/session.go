package gatewayclient

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/aiclient"
)

// terminalClient is `fentaris tools` and `fentaris call` as an MCP client. It is of the legacy era because such a
// session can be ended, and its servers with it, when the command exits.
var terminalClient = &upstream.Client{Version: mcpwire.LegacyVersion, Info: jsontext.Value(`{"name":"fentaris","version":"1"}`)}

// Endpoint is an MCP route of a gateway. Its MCP may name a toolset. The zero value is all servers, placed as the catalog says.
type Endpoint aiclient.Endpoint

// Connect prepares a session on the route of a gateway. An operator's session may act as a user.
func (e Endpoint) Connect(gateway *adminapi.Client, user string) *Session {
	// The gateway narrows roots for each of its servers.
	launch := upstream.Launch{Launch: catalog.Launch{URL: gateway.URL() + aiclient.Endpoint(e).Path(), Headers: aiclient.Endpoint(e).Headers()}, AnyRoot: true}
	launch.Headers["Fentaris-Session"] = rand.Text()
	if user != "" {
		launch.Headers[adminapi.AsHeader] = user
	}
	s := &Session{mcp: e.MCP, next: gateway.HTTPClient().Transport}
	// The gateway has each server's own timeout, and a call may wait there for an approval.
	s.Config = upstream.Config{
		Name: "fentaris", HTTPClient: &http.Client{Transport: s}, CallTimeout: time.Hour, StartTimeout: time.Minute,
		Launch: func(context.Context) (upstream.Launch, error) { return launch, nil },
	}
	s.server = upstream.Open(s.Config)
	return s
}

// Session is a client of the gateway. It relays JSON as it is, so large numbers and unknown fields reach the user.
type Session struct {
	// Config opens further connections to the same session.
	Config upstream.Config
	mcp    string
	server upstream.Server
	next   http.RoundTripper
	// refusal is why the last request did not get as far as MCP, in words for a person at a terminal.
	refusal atomic.Pointer[error]
}

// Close ends the session, and its servers with it.
func (s *Session) Close() { _ = s.server.Close() }

func (s *Session) request(ctx context.Context, method string, peer upstream.Peer, params jsontext.Value) (jsontext.Value, error) {
	reply, err := s.server.Call(ctx, upstream.Request{Method: method, Params: params, Client: terminalClient, Peer: peer})
	if refusal := s.refusal.Load(); err != nil && refusal != nil && !fault.From(err, "").Details.Indeterminate {
		return nil, *refusal
	}
	if err == nil && reply.Error != nil {
		return nil, reply.Error
	}
	return reply.Result, err
}

// ListTools reads every page. The tools of all servers together may be more than one manifest holds.
func (s *Session) ListTools(ctx context.Context) ([]jsontext.Value, error) {
	const maxPages = 10_000
	var tools []jsontext.Value
	var params jsontext.Value
	for range maxPages {
		page, err := s.request(ctx, mcpwire.MethodListTools, nil, params)
		if err != nil {
			return nil, err
		}
		tools = slices.AppendSeq(tools, mcpwire.Elements(mcpwire.Get(page, "tools")))
		if mcpwire.GetString(page, "nextCursor") == "" {
			return tools, nil
		}
		params = mcpwire.Object(mcpwire.Member{Name: "cursor", Value: mcpwire.Get(page, "nextCursor")})
	}
	return nil, fmt.Errorf("the list of tools has more than %d pages", maxPages)
}

// CallTool returns a tool's result. Unless progress is nil, it hears what the call reports while it runs, such as that
// it waits for an approval.
func (s *Session) CallTool(ctx context.Context, name string, arguments jsontext.Value, progress func(message string)) (result jsontext.Value, failed bool, err error) {
	params := []mcpwire.Member{{Name: "name", Value: mcpwire.Quote(name)}, {Name: "arguments", Value: arguments}}
	if progress != nil {
		params = append(params, mcpwire.Member{Name: mcpwire.Meta, Value: jsontext.Value(`{"progressToken":1}`)})
	}
	result, err = s.request(ctx, mcpwire.MethodCallTool, progressPeer(progress), mcpwire.Object(params...))
	return result, mcpwire.Get(result, "isError").Kind() == 't', err
}

type progressPeer func(message string)

func (p progressPeer) Notify(method string, params jsontext.Value) {
	if message := mcpwire.GetString(params, "message"); p != nil && method == mcpwire.NotifyProgress && message != "" {
		p(message)
	}
}

func (progressPeer) Ask(context.Context, string, jsontext.Value) (upstream.Reply, error) {
	return upstream.Reply{}, errors.New("`fentaris call` answers no questions")
}

// ErrUnknownMCP means that the caller cannot use the endpoint's MCP or toolset.
var ErrUnknownMCP = errors.New("is no MCP or toolset of this gateway, or no policy allows you to use it")

// opensSession reports whether a request is a greeting, to which 404 can mean neither a lost session nor an unknown method.
func opensSession(request *http.Request) bool {
	return request.Header.Get(mcpwire.HeaderMethod) == mcpwire.MethodDiscover
}

// RoundTrip turns a refused credential or an unknown MCP into an error that says what to do.
func (s *Session) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := s.next.RoundTrip(request)
	switch {
	case err != nil:
		next := "start it with `fentaris serve`, or check FENTARIS_URL"
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			next = "use the name in its certificate, and have this machine trust its authority, as SSL_CERT_FILE does on Linux"
		}
		unreachable := fmt.Errorf("cannot reach the gateway: %w: %s", err, next)
		s.refusal.Store(&unreachable)
		return nil, err
	case response.StatusCode == http.StatusNotFound && s.mcp != "" && opensSession(request):
		_ = response.Body.Close()
		err = fmt.Errorf("%q %w: see `fentaris tools`", s.mcp, ErrUnknownMCP)
		s.refusal.Store(&err)
		return nil, err
	case response.StatusCode != http.StatusUnauthorized && response.StatusCode != http.StatusForbidden:
		s.refusal.Store(nil)
		return response, nil
	}
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 4096))
	reason := redact.Clip(cmp.Or(mcpwire.GetString(body, "error", "message"), strings.TrimSpace(string(body))), 160)
	if response.StatusCode == http.StatusUnauthorized {
		reason = strings.TrimSuffix(reason, ".") + ". This command takes a key from FENTARIS_TOKEN, or the credential of `fentaris login`"
	}
	err = fmt.Errorf("the gateway answered %s: %s", response.Status, reason)
	s.refusal.Store(&err)
	return nil, err
}
