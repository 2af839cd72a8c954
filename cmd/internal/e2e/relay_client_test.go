package e2e

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// bareClient speaks Streamable HTTP by hand, to see the very bytes that the gateway sends.
type bareClient struct {
	t         testing.TB
	http      *http.Client
	url       string
	stateless bool
	header    http.Header
	// meta is added to the _meta of a stateless request.
	meta []mcpwire.Member
	// greeting is the result of the handshake.
	greeting jsontext.Value
}

// bare connects a client that can answer elicitations. Headers are names and values in turn.
func (g *daemon) bare(token, era, path string, headers ...string) *bareClient {
	g.t.Helper()
	c := g.unconnected(token, path, headers...)
	if c.stateless = era == statelessEra; c.stateless {
		c.header.Set(mcpwire.HeaderVersion, era)
		c.greeting = c.result(mcpwire.MethodDiscover, "{}")
		return c
	}
	response := c.post(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25",` +
		`"capabilities":{"elicitation":{}},"clientInfo":{"name":"bare","version":"1"}}}`)
	if c.greeting = response.last().Result; c.greeting == nil {
		g.t.Fatalf("initialize: status %d", response.StatusCode)
	}
	c.header.Set(mcpwire.HeaderSession, response.Header.Get(mcpwire.HeaderSession))
	return c
}

func (g *daemon) unconnected(token, path string, headers ...string) *bareClient {
	c := &bareClient{t: g.t, http: &http.Client{Transport: &http.Transport{}, Timeout: patience}, url: g.url + path, header: http.Header{}}
	g.t.Cleanup(c.http.CloseIdleConnections)
	c.header.Set("Content-Type", "application/json")
	c.header.Set("Accept", "application/json, text/event-stream")
	if token != "" {
		c.header.Set("Authorization", "Bearer "+token)
	}
	return c.with(headers...)
}

// with returns a client of the same session that sends more headers.
func (c *bareClient) with(headers ...string) *bareClient {
	other := *c
	other.header = c.header.Clone()
	for pair := range slices.Chunk(headers, 2) {
		other.header.Set(pair[0], pair[1])
	}
	return &other
}

// bareResponse is an answer that is read one message at a time.
type bareResponse struct {
	*http.Response
	t     testing.TB
	lines *bufio.Reader
}

func (c *bareClient) do(method, body string) *bareResponse {
	c.t.Helper()
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.url, strings.NewReader(body))
	if err != nil {
		c.t.Fatal(err)
	}
	request.Header = c.header.Clone()
	response, err := c.http.Do(request)
	if err != nil {
		c.t.Fatalf("%s %.100s: %v", method, body, err)
	}
	c.t.Cleanup(func() { response.Body.Close() })
	return &bareResponse{response, c.t, bufio.NewReader(response.Body)}
}

func (c *bareClient) post(body string) *bareResponse {
	c.t.Helper()
	return c.do(http.MethodPost, body)
}

// start sends a request, with what its era requires, and returns once its answer has begun.
func (c *bareClient) start(id, method, params string) *bareResponse {
	c.t.Helper()
	message := mcpwire.Message{ID: []byte(id), Method: method, Params: []byte(params)}
	if c.stateless {
		message.Params = mcpwire.EditMeta(message.Params, append([]mcpwire.Member{
			{Name: mcpwire.MetaVersion, Value: mcpwire.Quote(statelessEra)},
			{Name: mcpwire.MetaCapabilities, Value: []byte(`{"elicitation":{}}`)}}, c.meta...)...)
		c = c.with(mcpwire.HeaderMethod, method)
		if name, named := mcpwire.NameOf(method, message.Params); named {
			c.header.Set(mcpwire.HeaderName, mcpwire.EncodeHeader(name))
		}
	}
	return c.post(string(message.Append(nil)))
}

// result sends a request, which must succeed.
func (c *bareClient) result(method, params string) jsontext.Value {
	c.t.Helper()
	response := c.start("1", method, params).last()
	if response.Result == nil {
		c.t.Fatalf("%s %s: %v", method, params, response.Error)
	}
	return response.Result
}

// refused sends a request, which must get this JSON-RPC error.
func (c *bareClient) refused(code int, method, params string) mcpwire.Error {
	c.t.Helper()
	response := c.start("1", method, params).last()
	if response.Error == nil || response.Error.Code != code {
		c.t.Fatalf("%s %s: want error %d, got %v %s", method, params, code, response.Error, response.Result)
	}
	return *response.Error
}

// text calls a tool with no arguments and returns its text, whether it failed or not.
func (c *bareClient) text(tool string) string {
	c.t.Helper()
	return textOf(c.result(mcpwire.MethodCallTool, fmt.Sprintf(`{"name":%q}`, tool)))
}

func textOf(result jsontext.Value) string { return strings.Join(column(result, "content", "text"), "") }

// column returns one member of each element of a result's list.
func column(result jsontext.Value, list string, path ...string) (texts []string) {
	for element := range mcpwire.Elements(mcpwire.Get(result, list)) {
		texts = append(texts, mcpwire.GetString(element, path...))
	}
	return texts
}

// listen opens the stream of notifications. A stateless client asks for those in the filter.
func (c *bareClient) listen(filter string) *bareResponse {
	c.t.Helper()
	if !c.stateless {
		return c.do(http.MethodGet, "")
	}
	stream := c.start(`"watch"`, mcpwire.MethodListen, `{"notifications":`+filter+"}")
	stream.expect(mcpwire.NotifyAcknowledged)
	return stream
}

// next returns the next message, or false at the end of the answer.
func (r *bareResponse) next() (mcpwire.Message, bool) {
	r.t.Helper()
	for {
		line, err := r.lines.ReadBytes('\n')
		if line = bytes.TrimPrefix(line, []byte("data: ")); bytes.HasPrefix(line, []byte("{")) && !errors.Is(err, io.ErrUnexpectedEOF) {
			message, err := mcpwire.Parse(line)
			if err != nil {
				r.t.Fatalf("%v in %.200s", err, line)
			}
			return message, true
		}
		if os.IsTimeout(err) {
			r.t.Fatal("the answer did not end")
		}
		if err != nil {
			return mcpwire.Message{}, false
		}
	}
}

// expect returns the next message, which must have this method.
func (r *bareResponse) expect(method string) mcpwire.Message {
	r.t.Helper()
	message, _ := r.next()
	if message.Method != method {
		r.t.Fatalf("want %s, got %s", method, message.Append(nil))
	}
	return message
}

// last reads to the end, and returns the last message.
func (r *bareResponse) last() (last mcpwire.Message) {
	r.t.Helper()
	for message, more := r.next(); more; message, more = r.next() {
		last = message
	}
	return last
}

func wantSame[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantWithin[Text ~string | ~[]byte](t testing.TB, text Text, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(string(text), part) {
			t.Errorf("%s is missing from %.2000s", part, string(text))
		}
	}
}
