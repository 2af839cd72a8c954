package cloud_test

import (
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/account"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/proxytest"
)

func TestEachPersonHasAManifestOfTheirOwnAndEqualOnesAreKeptOnce(t *testing.T) {
	const named = "mcp \"named\" {\n http {\n url = \"https://named.example\"\n headers = { X-User = user.id }\n}\n}"
	proxytest.Run(t, named, func(t *testing.T, g *proxytest.Gateway) {
		b := g.Router.Cloud
		listed := func(user string, effort backend.Effort) (index *manifest.Index) {
			b.Sources(t.Context(), g.Router.View(user), catalog.Cloud, []string{"named"}, effort)
			synctest.Wait()
			for _, source := range b.Sources(t.Context(), g.Router.View(user), catalog.Cloud, []string{"named"}, backend.Cached) {
				index = source.Index
			}
			return index
		}
		hers, his := listed("alice", backend.Awaited), listed("bob", backend.Awaited)
		if listed("carol", backend.Cached) != nil || listed("", backend.Awaited) != nil {
			t.Error("someone was shown a list that another person was given")
		}
		g.Web.Results["tools/list"] = `{"tools":[{"name":"audit"}]}`
		if carols := listed("carol", backend.Awaited); hers == nil || hers != his || carols == hers || len(b.Seen("named")) != 2 {
			t.Errorf("got %p, %p and %p", hers, his, carols)
		}

		time.Sleep(3 * time.Hour)
		b.ForgetIdle(time.Now(), map[string]bool{"alice": true})
		if listed("alice", backend.Cached) != hers || listed("bob", backend.Cached) != nil {
			t.Error("only the manifests of people with no session must go")
		}
	})
}

// A wrong password that is sent again and again can lock its owner out.
func TestARefusedAccountIsTriedAgainOnlyWhenItsOwnerAsks(t *testing.T) {
	for _, status := range []int{http.StatusUnauthorized, http.StatusForbidden} {
		triedAgainOnlyWhenAsked(t, &refusing{status: status})
	}
}

func triedAgainOnlyWhenAsked(t *testing.T, server *refusing) {
	const wiki = "mcp \"wiki\" {\n http {\n url = \"https://wiki.example\"\n headers = { X-Key = setup.key }\n}\n setup {\n secret \"key\" {}\n}\n user_values = [\"key\"]\n}"
	proxytest.Run(t, wiki, func(t *testing.T, g *proxytest.Gateway) {
		b, v := g.Router.Cloud, g.Router.View("alice")
		http.DefaultTransport = server
		proxytest.Must(0, b.Accounts.SetValues(t.Context(), auth.Principal{User: "alice"}, v.Snapshot, account.ID{User: "alice", MCP: "wiki"}, map[string]string{"key": "wrong"}))
		sentAfter := func(step func()) int64 {
			time.Sleep(time.Minute + time.Second)
			server.requests.Store(0)
			step()
			synctest.Wait()
			return server.requests.Load()
		}
		list := func(effort backend.Effort) func() {
			return func() { b.Sources(t.Context(), v, catalog.Cloud, []string{"wiki"}, effort) }
		}
		call := func() {
			_, err := b.Manifest(t.Context(), proxytest.Must(b.Route(v, "wiki")), manifest.Tools)
			proxytest.Want(t, err, "/accounts/wiki")
		}
		if first, idle, listed, called := sentAfter(list(backend.Probed)), sentAfter(list(backend.Probed)), sentAfter(list(backend.Awaited)), sentAfter(call); first == 0 || idle > 0 || listed == 0 || called == 0 {
			t.Errorf("requests: %d at first, %d while idle, %d for a list, %d for a call", first, idle, listed, called)
		}
	})
}

type refusing struct {
	status   int
	requests atomic.Int64
}

func (r *refusing) RoundTrip(*http.Request) (*http.Response, error) {
	r.requests.Add(1)
	return &http.Response{StatusCode: r.status, Body: http.NoBody}, nil
}
