package gateway

import (
	"context"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fentaris/fentaris-go/engine/oauthclient/oauthtest"
	"github.com/fentaris/fentaris-go/gateway/store"
	"github.com/fentaris/fentaris-go/gateway/store/sqlite"
)

// watchedStore counts the records that are read.
type watchedStore struct {
	store.Store
	reads atomic.Int64
}

func (s *watchedStore) Get(ctx context.Context, kind, key string) (store.Record, error) {
	s.reads.Add(1)
	return s.Store.Get(ctx, kind, key)
}

func (s *watchedStore) List(ctx context.Context, kind, prefix string) ([]store.Record, error) {
	s.reads.Add(1)
	return s.Store.List(ctx, kind, prefix)
}

func TestACallWithAValidTokenReadsNothingFromTheStore(t *testing.T) {
	provider, dir := oauthtest.Start(t, oauthtest.Options{}), t.TempDir()
	hcl := "mcp \"web\" {\n http {\n url = \"" + provider.Serve() + "\"\n oauth {}\n}\n}\npolicy \"all\" {\n allow \"*\" {}\n}"
	must(0, os.WriteFile(filepath.Join(dir, "main.hcl"), []byte(hcl), 0o600))
	stored := &watchedStore{Store: must(sqlite.Open(t.Context(), t.TempDir(), "default"))}
	defer stored.Close()
	g := must(New(t.Context(), Options{StateDir: t.TempDir(), Dir: dir, Listen: "127.0.0.1:0", DevelopAs: "alice", Store: stored}))
	running, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- g.Run(running) }()
	defer func() { stop(); must(0, <-stopped) }()

	browser, page := &http.Client{Jar: must(cookiejar.New(nil))}, g.URL()+"/_fentaris/console/accounts/web"
	defer browser.CloseIdleConnections()
	asked := must(browser.Get(page)) //nolint:bodyclose // It is, on the next line.
	defer asked.Body.Close()
	_, token, _ := strings.Cut(string(must(io.ReadAll(asked.Body))), `name="token" value="`)
	token, _, _ = strings.Cut(token, `"`)
	must(0, must(browser.PostForm(page, url.Values{"token": {token}})).Body.Close()) //nolint:bodyclose // It is.

	client := must(mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: g.URL() + "/mcp"}, nil))
	defer client.Close()
	whoami := func() string {
		return must(client.CallTool(t.Context(), &mcp.CallToolParams{Name: "web__whoami"})).Content[0].(*mcp.TextContent).Text
	}
	before := stored.reads.Load()
	for range 20 {
		if got := whoami(); got != "alice" {
			t.Fatal(got)
		}
	}
	if reads := stored.reads.Load() - before; reads > 0 {
		t.Errorf("20 calls, the first among them, read %d times", reads)
	}
	if provider.ExpireTokens(); whoami() != "alice" || stored.reads.Load() == before {
		t.Error("the reads of a refresh were not counted")
	}
}
