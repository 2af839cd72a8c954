package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// The newest protocol version of each era.
const (
	legacyEra    = "2025-11-25"
	statelessEra = "2026-07-28"
)

// inBothEras runs a test once for each era.
func inBothEras(t *testing.T, test func(t *testing.T, era string)) {
	for _, era := range []string{legacyEra, statelessEra} {
		t.Run(era, func(t *testing.T) { test(t, era) })
	}
}

// dial says how a client connects. The zero value is a legacy client of /mcp.
type dial struct {
	era     string
	path    string
	headers map[string]string
	options *mcp.ClientOptions
	roots   []string
}

// client is the official Go SDK's client, connected.
type client struct {
	*mcp.ClientSession
	t testing.TB
}

// connect opens a session with a token, which is empty for an anonymous user. It is closed when the test ends.
func (g *daemon) connect(token string, how dial) *client {
	g.t.Helper()
	transport := &http.Transport{}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	dialer := mcp.NewClient(&mcp.Implementation{Name: "e2e", Version: "1"}, how.options)
	for _, uri := range how.roots {
		dialer.AddRoots(&mcp.Root{URI: uri}) //nolint:staticcheck // Clients in the field still offer roots.
	}
	session, err := dialer.Connect(ctx,
		&mcp.StreamableClientTransport{
			Endpoint:   g.url + cmp.Or(how.path, "/mcp"),
			HTTPClient: &http.Client{Transport: withHeaders{transport, token, how.headers}},
		}, &mcp.ClientSessionOptions{ProtocolVersion: cmp.Or(how.era, legacyEra)})
	if err != nil {
		g.t.Fatalf("connect: %v", err)
	}
	g.t.Cleanup(func() {
		_ = session.Close() // The gateway may be gone.
		transport.CloseIdleConnections()
	})
	return &client{session, g.t}
}

type withHeaders struct {
	next    http.RoundTripper
	token   string
	headers map[string]string
}

func (w withHeaders) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	if w.token != "" {
		request.Header.Set("Authorization", "Bearer "+w.token)
	}
	for name, value := range w.headers {
		request.Header.Set(name, value)
	}
	return w.next.RoundTrip(request)
}

// tools returns the names of the listed tools.
func (c *client) tools() []string {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var names []string
	for tool, err := range c.Tools(ctx, nil) {
		if err != nil {
			c.t.Fatalf("list tools: %v", err)
		}
		names = append(names, tool.Name)
	}
	return names
}

// answer is how a tool call ended.
type answer struct {
	*mcp.CallToolResult
	// err is a protocol or transport error, with which there is no result.
	err error
	// text is the result's text content.
	text string
	// failure is what Fentaris says of a call that it failed itself.
	failure struct {
		Code    string
		Details struct {
			Indeterminate bool
			Reason, URL   string
			RetryAfterMs  int64
		}
	}
}

// attempt calls a tool with JSON arguments. It never fails the test, so any goroutine may use it.
func (c *client) attempt(tool, arguments string) answer {
	return c.attemptFor(patience, tool, arguments)
}

func (c *client) attemptFor(limit time.Duration, tool, arguments string) answer {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	var a answer
	a.CallToolResult, a.err = c.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(cmp.Or(arguments, "{}"))})
	if a.err != nil {
		return a
	}
	for _, content := range a.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			a.text += text.Text
		}
	}
	failure, err := json.Marshal(a.Meta["fentaris/error"])
	a.err = cmp.Or(err, json.Unmarshal(failure, &a.failure))
	return a
}

func (a answer) succeeded() bool { return a.err == nil && !a.IsError }

// call calls a tool, which must succeed, and returns its text.
func (c *client) call(tool, arguments string) string {
	c.t.Helper()
	a := c.attempt(tool, arguments)
	if !a.succeeded() {
		c.t.Fatalf("%s: error %v, text %q", tool, a.err, a.text)
	}
	return a.text
}

// callFails calls a tool, which Fentaris must fail with this code.
func (c *client) callFails(code, tool, arguments string) answer {
	c.t.Helper()
	a := c.attempt(tool, arguments)
	if a.err != nil || !a.IsError || a.failure.Code != code || !strings.HasPrefix(a.text, code) {
		c.t.Fatalf("%s: want %s, got error %v, text %q", tool, code, a.err, a.text)
	}
	return a
}
