//go:build unix

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fentaris/fentaris-go/engine/oauthclient/oauthtest"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// Two keys for FENTARIS_ENCRYPTION_KEY.
const (
	oldKey = "b2xkLWtleS1vZi10aGUtZW5kLXRvLWVuZC10ZXN0cy4="
	newKey = "bmV3LWtleS1vZi10aGUtZW5kLXRvLWVuZC10ZXN0cy4="
)

func withKeys(keys ...string) string { return "FENTARIS_ENCRYPTION_KEY=" + strings.Join(keys, ",") }

// tracker is the Go SDK's server behind a provider. It keeps sessions, and lists one tool that is named after its caller.
type tracker struct {
	*oauthtest.Provider
	url string
	// writes counts the calls to "write" that have run, and refusals the messages that came with no valid token.
	writes, refusals atomic.Int64
}

func startTracker(t *testing.T, options oauthtest.Options) *tracker {
	k := &tracker{Provider: oauthtest.Start(t, options)}
	guarded := k.Guard(mcp.NewStreamableHTTPHandler(k.serverFor, nil))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && k.User(oauthtest.Token(r)) == "" {
			k.refusals.Add(1)
		}
		guarded.ServeHTTP(w, r)
	}))
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	k.url = server.URL + "/mcp"
	return k
}

func (k *tracker) serverFor(r *http.Request) *mcp.Server {
	server, opener := mcp.NewServer(&mcp.Implementation{Name: "tracker", Version: "1"}, nil), k.User(oauthtest.Token(r))
	add := func(name string, answer func(token string) (string, error)) {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(_ context.Context, call *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
			text, err := answer(strings.TrimPrefix(call.Extra.Header.Get("Authorization"), "Bearer "))
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil, err
		})
	}
	add("whoami", func(token string) (string, error) {
		if caller := k.User(token); caller != opener && caller != "" {
			return "", fmt.Errorf("%s is in the session of %s", caller, opener)
		}
		return opener, nil
	})
	add("write", func(string) (string, error) { return fmt.Sprint(k.writes.Add(1)), nil })
	add("blurt", func(token string) (string, error) { return "", errors.New("I was sent " + token) })
	add("for_"+opener, func(string) (string, error) { return "", nil })
	return server
}

func (k *tracker) block(attributes ...string) string {
	return fmt.Sprintf("mcp \"tracker\" {\n http {\n url = %q\n oauth {\n%s\n}\n}\n}\n", k.url, strings.Join(attributes, "\n"))
}

// member is a user with a key, and a browser that they sign in to the gateway with.
type member struct {
	*person
	name, key string
	at        *daemon
}

func (g *daemon) newMember(name string, flags ...string) *member {
	key := g.key(name, flags...)
	return &member{g.withKey(key), name, key, g}
}

// reach opens a page of the gateway, and signs in if it asks.
func (m *member) reach(address string) webPage {
	m.t.Helper()
	page := m.open(address)
	if form := page.form(func(form webForm) bool { return form.fields.Has("key") }); form != nil {
		form.fields.Set("key", m.key)
		return m.submit(*form)
	}
	return page
}

// press fills a page's fields, which are names and values in turn, and presses the button that goes on.
func (m *member) press(page webPage, fields ...string) webPage {
	m.t.Helper()
	form := page.form(func(form webForm) bool { return form.primary })
	if form == nil {
		m.t.Fatalf("nothing goes on from %d: %s", page.status, page.text)
	}
	for i := 0; i < len(fields); i += 2 {
		form.fields.Set(fields[i], fields[i+1])
	}
	return m.submit(*form)
}

// begin follows a link as far as the provider's address.
func (m *member) begin(link string) string {
	m.t.Helper()
	page := m.press(m.reach(link))
	if page.leftFor == nil {
		m.t.Fatalf("the page gave %d: %s", page.status, page.text)
	}
	return page.leftFor.String()
}

// connectAt follows a link, and signs in at the provider under their own name.
func (m *member) connectAt(provider *oauthtest.Provider, link string) {
	m.t.Helper()
	wantWithin(m.t, m.open(provider.Approve(m.begin(link), m.name).String()).text, "is connected")
}

// account returns how one of theirs stands.
func (m *member) account(mcp string) adminapi.Account {
	m.t.Helper()
	for _, account := range ask(m.at.remote(m.key), adminapi.ListAccounts, adminapi.UserRef{User: m.name}) {
		if account.MCP == mcp {
			return account
		}
	}
	m.t.Fatalf("%s has no account at %s", m.name, mcp)
	return adminapi.Account{}
}

// linkFrom calls a tool, which must fail for want of an account, and returns the link.
func (c *client) linkFrom(tool string) string {
	c.t.Helper()
	a := c.callFails("ACCOUNT_REQUIRED", tool, "")
	if link := a.failure.Details.URL; link == "" || !strings.Contains(a.text, link+" ") {
		c.t.Fatalf("the link %q is not in %q", link, a.text)
	}
	return a.failure.Details.URL
}

func (c *client) wantTools(want string) {
	c.t.Helper()
	wantSame(c.t, "tools", strings.Join(c.tools(), " "), want)
}
