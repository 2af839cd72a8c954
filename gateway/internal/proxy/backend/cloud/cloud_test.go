package cloud_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/syncs"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend/cloud"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/proxytest"
)

// sources counts the manifests that have their tools.
func sources(t *testing.T, g *proxytest.Gateway, effort backend.Effort, mcps ...string) int {
	return len(slices.DeleteFunc(g.Router.Cloud.Sources(t.Context(), g.Router.View("alice"), catalog.Cloud, mcps, effort),
		func(s backend.Source) bool { return s.Index.Tables[manifest.Tools].Unread }))
}

func wantProbes(t *testing.T, g *proxytest.Gateway, want int) {
	t.Helper()
	synctest.Wait()
	if got := len(g.Web.Got[mcpwire.MethodListTools]); got != want {
		t.Fatalf("the tools were asked for %d times, not %d", got, want)
	}
}

func listAfter(g *proxytest.Gateway, delay time.Duration) {
	g.Web.Handle[mcpwire.MethodListTools] = func(ctx context.Context, _ upstream.Request) (upstream.Reply, error) {
		select {
		case <-time.After(delay):
			return upstream.Reply{Result: []byte(`{"tools":[]}`)}, nil
		case <-ctx.Done():
			return upstream.Reply{}, ctx.Err()
		}
	}
}

func refuse(context.Context, upstream.Request) (upstream.Reply, error) {
	return upstream.Reply{Error: mcpwire.Errorf(mcpwire.CodeInternal, "not today")}, nil
}

func raised(signal syncs.Signal) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func other(path string) string {
	return fmt.Sprintf("mcp \"other\" {\n http { url = \"https://other.example/%s\" }\n}", path)
}

func TestAServerIsProbedWhenWantedAndAgainWhenItsManifestIsOld(t *testing.T) {
	proxytest.Run(t, "", func(t *testing.T, g *proxytest.Gateway) {
		sources(t, g, backend.Cached, "web")
		wantProbes(t, g, 0)
		sources(t, g, backend.Probed, "web")
		wantProbes(t, g, 1)
		if !raised(g.Router.Cloud.Changed) {
			t.Error("no one was told of the manifest")
		}
		time.Sleep(g.Router.Cloud.MaxAge - time.Second)
		sources(t, g, backend.Awaited, "web")
		time.Sleep(time.Second)
		sources(t, g, backend.Probed, "web")
		wantProbes(t, g, 1)

		listAfter(g, time.Second)
		if began := time.Now(); sources(t, g, backend.Awaited, "web") != 1 || time.Since(began) > 0 {
			t.Error("the old manifest did not serve while the new one was read")
		}
		time.Sleep(time.Second)
		wantProbes(t, g, 2)
		g.Router.Cloud.Reread(t.Context(), g.CloudRoute("web"), (*manifest.Index).Reviewable)
		wantProbes(t, g, 3)
	})
}

func TestListsWaitOnceForAllSlowServersAndACallWaitsForItsOwn(t *testing.T) {
	proxytest.Run(t, other(""), func(t *testing.T, g *proxytest.Gateway) {
		listAfter(g, 20*time.Second)
		began := time.Now()
		for range 2 {
			if found := sources(t, g, backend.Awaited, "web", "other"); found != 0 || time.Since(began) != g.Router.Cloud.ListWait {
				t.Fatalf("%d manifests after %s", found, time.Since(began))
			}
		}
		if _, err := g.Router.Cloud.Manifest(t.Context(), g.CloudRoute("other"), manifest.Tools); err != nil || time.Since(began) != 20*time.Second {
			t.Fatalf("%v after %s", err, time.Since(began))
		}
		wantProbes(t, g, 2)
	})
}

func TestAFailedProbeIsRetriedWithBackOff(t *testing.T) {
	proxytest.Run(t, "", func(t *testing.T, g *proxytest.Gateway) {
		b := g.Router.Cloud
		route := g.CloudRoute("web")
		g.Web.Handle[mcpwire.MethodListTools] = refuse
		g.Web.Results[mcpwire.MethodDiscover] = `{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}` // Another list would be served, and announced.
		for i, seconds := range []int{1, 2, 4, 8, 16, 32, 60, 60} {
			for _, pause := range []time.Duration{time.Duration(seconds)*time.Second - time.Millisecond, 2 * time.Millisecond} {
				_, err := b.Manifest(t.Context(), route, manifest.Tools)
				proxytest.Want(t, err, "UPSTREAM_UNAVAILABLE", "not today")
				wantProbes(t, g, i+1)
				if b.Sweep(time.Now()); raised(b.Changed) {
					t.Fatal("a retry was due too soon")
				}
				time.Sleep(pause)
			}
			for _, want := range []bool{true, false} {
				if b.Sweep(time.Now()); raised(b.Changed) != want {
					t.Fatal("a retry that is due must be reported once")
				}
			}
		}
		if got := fault.From(b.Failure(route), "").Details; got.Indeterminate || got.MCP != "web" || got.Target != catalog.Cloud {
			t.Errorf("the failure has %+v", got)
		}

		listAfter(g, time.Second)
		if began := time.Now(); sources(t, g, backend.Awaited, "web") != 0 || time.Since(began) > 0 {
			t.Error("a list waited for a retry")
		}
		if _, err := b.Manifest(t.Context(), route, manifest.Tools); err != nil || b.Failure(route) != nil {
			t.Errorf("once it is back: %v, %v", err, b.Failure(route))
		}
	})
}

func TestACallThatWaitsForAManifestFollowsTheCatalog(t *testing.T) {
	for next, want := range map[string]string{other("new"): "<nil>", "": "stopped before it had started"} {
		proxytest.Run(t, other("old"), func(t *testing.T, g *proxytest.Gateway) {
			listAfter(g, time.Second)
			b, outcome := g.Router.Cloud, make(chan error)
			old := g.CloudRoute("other")
			go func() {
				_, err := b.Manifest(t.Context(), old, manifest.Tools)
				outcome <- err
			}()
			synctest.Wait()
			g.Apply(next)
			b.Prune(g.Snapshot)
			proxytest.Want(t, <-outcome, want)
		})
	}
}

func TestASupersededRecipeIsNeverProbedAgain(t *testing.T) {
	proxytest.Run(t, other("old"), func(t *testing.T, g *proxytest.Gateway) {
		b, before := g.Router.Cloud, g.Router.View("alice")
		g.Apply(other("new"))
		if b.Status(proxytest.Must(b.Route(before, "other"))) != backend.Superseded || b.Status(proxytest.Must(b.Route(before, "web"))) != backend.Current {
			t.Error("a change must supersede its own server and no other")
		}
		sources(t, g, backend.Awaited, "other")
		b.Prune(before.Snapshot)
		time.Sleep(b.MaxAge)
		b.Sources(t.Context(), before, catalog.Cloud, []string{"other"}, backend.Awaited)
		wantProbes(t, g, 1)
		if sources(t, g, backend.Cached, "other") != 1 {
			t.Error("a reader of the older catalog dropped the newer manifest")
		}
	})
}

func TestASecretIsMaskedInAToolsFailureAndInAnError(t *testing.T) {
	const hcl, secret = `
secret "token" { env = "NEVER_READ" }
mcp "tracker" {
  http {
    url     = "https://tracker.example"
    headers = { Authorization = "Bearer ${secret.token}" }
  }
}`, "correct-horse-battery"
	proxytest.Run(t, hcl, func(t *testing.T, g *proxytest.Gateway) {
		b, unreadable := g.Router.Cloud, errors.New("it is not set")
		b.Secret = func(*catalog.Catalog, string) (string, error) { return secret, unreadable }
		server := b.Open(g.CloudRoute("tracker"), backend.Owner{}, nil)
		defer server.Close()
		request := upstream.Request{Method: mcpwire.MethodCallTool, Params: []byte(`{"name":"read"}`), Client: &upstream.Client{}}
		_, err := server.Call(t.Context(), request)
		proxytest.Want(t, err, string(fault.UnresolvedRuntimeInput), "it is not set")

		unreadable = nil
		time.Sleep(time.Minute)
		g.Web.Results[request.Method] = `{"isError":true,"content":[{"type":"text","text":"it is ` + secret + `"}]}`
		proxytest.Want(t, proxytest.Must(server.Call(t.Context(), request)).Result, "it is", "!"+secret)
		g.Web.Handle[request.Method] = func(context.Context, upstream.Request) (upstream.Reply, error) {
			return upstream.Reply{Error: mcpwire.Errorf(1, "it is not %s", secret)}, nil
		}
		proxytest.Want(t, proxytest.Must(server.Call(t.Context(), request)).Error, "it is not", "!"+secret)
	})
}

func TestQuotas(t *testing.T) {
	b := cloud.New(cloud.Options{Servers: 5, Processes: 4})
	for _, test := range []struct {
		user    string
		process bool
		load    backend.Load
		want    string
	}{
		{"alice", false, backend.Load{Servers: 4}, "<nil>"},
		{"alice", false, backend.Load{Servers: 5}, "you have 5 servers"},
		{"", false, backend.Load{Servers: 5}, "<nil>"},
		{"alice", true, backend.Load{Processes: 3, AllProcesses: 3}, "no more room for you"},
		{"alice", true, backend.Load{AllProcesses: 3}, "<nil>"},
		{"", true, backend.Load{AllProcesses: 4}, "4 servers of the 4"},
		{"alice", false, backend.Load{AllProcesses: 4}, "<nil>"},
	} {
		proxytest.Want(t, b.Quota(backend.Route{Process: test.process}, test.user)(test.load), test.want)
	}
}

func TestEachListComesWhenItHasBeenReadAndFailsAlone(t *testing.T) {
	for slow := range manifest.ListCount {
		for _, fails := range []bool{false, true} {
			proxytest.Run(t, "", func(t *testing.T, g *proxytest.Gateway) {
				method := manifest.Lists[slow].Method
				g.Web.Results[mcpwire.MethodListTemplates] = `{"resourceTemplates":[{"uriTemplate":"doc://{a}"}]}`
				g.Web.Handle[method] = func(ctx context.Context, r upstream.Request) (upstream.Reply, error) {
					if time.Sleep(100 * time.Second); fails {
						return refuse(ctx, r)
					}
					return upstream.Reply{Result: []byte(g.Web.Results[method])}, nil
				}
				count := func(l manifest.List) int {
					return len(g.Router.Cloud.Sources(t.Context(), g.Router.View("alice"), catalog.Cloud, []string{"web"}, backend.Awaiting(l))[0].Index.Tables[l].Items)
				}
				began := time.Now()
				for l := range manifest.ListCount {
					if l != slow && (count(l) == 0 || time.Since(began) > 3*time.Second) {
						t.Fatalf("%s waited %s for %s", manifest.Lists[l].Method, time.Since(began), method)
					}
				}
				if count(slow) != 0 || time.Since(began) != g.Router.Cloud.ListWait {
					t.Fatalf("%s was waited for %s", method, time.Since(began))
				}
				time.Sleep(95 * time.Second)
				index := g.Router.Cloud.Sources(t.Context(), g.Router.View("alice"), catalog.Cloud, []string{"web"}, backend.Cached)[0].Index
				for l, table := range index.Tables {
					if want := !fails || manifest.List(l) != slow; (len(table.Items) > 0) != want {
						t.Errorf("after %s, %s has %d items", method, manifest.Lists[l].Method, len(table.Items))
					}
				}
				if fails {
					proxytest.Want(t, index.Findings(), method, "not today")
				}
			})
		}
	}
}

func TestToolsAreReadAgainWhileResourcesAreStillBeingRead(t *testing.T) {
	proxytest.Run(t, "", func(t *testing.T, g *proxytest.Gateway) {
		g.Web.Handle[mcpwire.MethodListResources] = func(ctx context.Context, _ upstream.Request) (upstream.Reply, error) {
			<-ctx.Done()
			return upstream.Reply{}, ctx.Err()
		}
		b, route := g.Router.Cloud, g.CloudRoute("web")
		sources(t, g, backend.Awaited, "web")
		g.Web.Results[mcpwire.MethodListTools] = `{"tools":[{"name":"new"}]}`
		began := time.Now()
		b.Reread(t.Context(), route, (*manifest.Index).Reviewable)
		if index := proxytest.Must(b.Manifest(t.Context(), route, manifest.Tools)); index.Tables[manifest.Tools].Find("new") == nil || time.Since(began) > 2*time.Second {
			t.Errorf("after %s the tools are the old ones", time.Since(began))
		}
	})
}

func TestRereadIsNotSatisfiedByAProbeThatHadAskedAlready(t *testing.T) {
	proxytest.Run(t, "", func(t *testing.T, g *proxytest.Gateway) {
		g.Web.Results[mcpwire.MethodDiscover] = `{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}`
		listAfter(g, time.Second)
		b, route := g.Router.Cloud, g.CloudRoute("web")
		sources(t, g, backend.Probed, "web")
		wantProbes(t, g, 1)
		clear(g.Web.Handle)
		b.Reread(t.Context(), route, (*manifest.Index).Reviewable)
		if index := proxytest.Must(b.Manifest(t.Context(), route, manifest.Tools)); index.Tables[manifest.Tools].Find("read") == nil {
			t.Error("the tools are those from before it was asked")
		}
	})
}
