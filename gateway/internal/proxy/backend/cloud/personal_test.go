package cloud_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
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
