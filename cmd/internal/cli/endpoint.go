package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// endpoint is the gateway's MCP route as the flags of a command choose it.
type endpoint struct{ as, mcp, target, device string }

func (e *endpoint) addFlags(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&e.as, "as", "", "act as `user:NAME` (operators only)")
	cmd.Flags().StringVar(&e.mcp, "mcp", "", "use only the server of this `name`, with its own tool names")
	cmd.Flags().StringVar(&e.target, "target", "", "choose where servers run, as `MCP=TARGET,...`")
	cmd.Flags().StringVar(&e.device, "device", "", "the device that session_device() means, by `name`")
	return cmd
}

func (e *endpoint) path() string {
	if e.mcp == "" {
		return "/mcp"
	}
	return "/mcp/" + url.PathEscape(e.mcp)
}

// routing returns the headers that choose a target and a device.
func (e *endpoint) routing() map[string]string {
	headers := map[string]string{}
	if e.target != "" {
		headers["Fentaris-Target"] = e.target
	}
	if e.device != "" {
		// Clients built on JavaScript send an accent as Latin-1, and refuse the apostrophe in "Zoë’s Mac".
		headers["Fentaris-Device"] = mcpwire.EncodeHeader(e.device)
	}
	return headers
}

// open prepares a session of its own on the route, with the user's credential.
func (e *endpoint) open(cmd *cobra.Command) (*mcpSession, error) {
	user, err := parseAs(e.as)
	if err != nil {
		return nil, err
	}
	gateway, err := daemon(cmd)
	if err != nil {
		return nil, err
	}
	return e.connect(gateway, user), nil
}

// connect prepares a session on the route of a gateway. An operator's session may act as a user.
func (e *endpoint) connect(gateway *adminapi.Client, user string) *mcpSession {
	// The gateway narrows roots for each of its servers.
	launch := upstream.Launch{Launch: catalog.Launch{URL: gateway.URL() + e.path(), Headers: e.routing()}, AnyRoot: true}
	launch.Headers["Fentaris-Session"] = rand.Text()
	if user != "" {
		launch.Headers[adminapi.AsHeader] = user
	}
	s := &mcpSession{mcp: e.mcp, next: gateway.HTTPClient().Transport}
	// The gateway has each server's own timeout, and a call may wait there for an approval.
	s.config = upstream.Config{
		Name: "fentaris", HTTPClient: &http.Client{Transport: s}, CallTimeout: time.Hour, StartTimeout: time.Minute,
		Launch: func(context.Context) (upstream.Launch, error) { return launch, nil },
	}
	s.server = upstream.Open(s.config)
	return s
}

// mcpSession is a client of the gateway. It relays JSON as it is, so large numbers and unknown fields reach the user.
type mcpSession struct {
	mcp    string
	config upstream.Config
	server upstream.Server
	next   http.RoundTripper
	// refusal is why the last request did not get as far as MCP, in words for a person at a terminal.
	refusal atomic.Pointer[error]
}

func (s *mcpSession) close() { _ = s.server.Close() }

func (s *mcpSession) request(ctx context.Context, method string, peer upstream.Peer, params jsontext.Value) (jsontext.Value, error) {
	reply, err := s.server.Call(ctx, upstream.Request{Method: method, Params: params, Client: terminalClient, Peer: peer})
	if refusal := s.refusal.Load(); err != nil && refusal != nil && !fault.From(err, "").Details.Indeterminate {
		return nil, *refusal
	}
	if err == nil && reply.Error != nil {
		return nil, reply.Error
	}
	return reply.Result, err
}

// listTools reads every page. The tools of all servers together may be more than one manifest holds.
func (s *mcpSession) listTools(ctx context.Context) ([]jsontext.Value, error) {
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

var errUnknownMCP = errors.New("is no MCP of this gateway, or no policy allows you to use it")

// opensSession reports whether a request is a greeting, to which 404 can mean neither a lost session nor an unknown method.
func opensSession(request *http.Request) bool {
	return request.Header.Get(mcpwire.HeaderMethod) == mcpwire.MethodDiscover
}

// RoundTrip turns a refused credential or an unknown MCP into an error that says what to do.
func (s *mcpSession) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := s.next.RoundTrip(request)
	switch {
	case err != nil:
		unreachable := fmt.Errorf("cannot reach the gateway: %w: start it with `fentaris serve`, or check FENTARIS_URL", err)
		s.refusal.Store(&unreachable)
		return nil, err
	case response.StatusCode == http.StatusNotFound && s.mcp != "" && opensSession(request):
		_ = response.Body.Close()
		err = fmt.Errorf("%q %w: see `fentaris tools`", s.mcp, errUnknownMCP)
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
