package fleet

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/adapter"
)

// startTwo returns two gateways on one store and broker, and an agent that is connected to the first.
func startTwo(t *testing.T) (holder, other *gateway, a *agent) {
	t.Parallel()
	shared, options := newBackend(t, true), Options{Timings: Timings{Heartbeat: 50 * time.Millisecond}}
	holder, other = shared.start(t, options), shared.start(t, options)
	other.apply(files("one", ""))
	a = other.enrolled("laptop")
	a.moveTo(holder)
	other.bringOnline(a)
	other.awaitReadiness(a, edgeproto.Ready)
	return holder, other, a
}

func TestAnyGatewayReachesAndRevokesADeviceThatAnotherHolds(t *testing.T) {
	holder, other, a := startTwo(t)
	large := `{"text":"` + strings.Repeat("é", 1<<20) + `"}`
	if result, err := other.call(a, large); err != nil || result != large || other.Manifest(a.id, "files") == nil {
		t.Fatalf("got %d bytes, %v", len(result), err)
	}
	eventually(t, "the workload ends with its session", func() bool { return a.workloads.Load() == 0 })
	if other.apply(files("two", "")); a.desired.Load().Deployments[0].Recipe.Stdio.Command.String() != "two" {
		t.Error("the wait ended before the device had the change")
	}
	outcome := other.startHanging(a)
	must(other.Revoke(t.Context(), operator, "laptop"))
	wantRefusal(t, <-a.ended, edgeproto.ReasonRevoked)
	if !wantCode(t, <-outcome, fault.Unavailable).Indeterminate || holder.Manifest(a.id, "files") != nil {
		t.Error("the revocation did not reach everything")
	}
}

func TestLoadIsSharedWithoutAWriteForEachHeartbeat(t *testing.T) {
	_, other, a := startTwo(t)
	before := other.backend.commits.Load()
	for _, workloads := range []int{3, 0} {
		for range 200 {
			a.send(edgeproto.Message{Heartbeat: &edgeproto.Heartbeat{Workloads: workloads}})
		}
		eventually(t, "the load is known", func() bool { return other.device(a).Workloads == workloads })
	}
	if commits := other.backend.commits.Load() - before; commits > 5 {
		t.Errorf("400 heartbeats made %d commits", commits)
	}
}

func TestADeviceMovesOnWhenItsGatewayIsLost(t *testing.T) {
	holder, other, a := startTwo(t)
	route, outcome := must(other.Check(a.id, "files")), other.startHanging(a)
	holder.options.Node.Close()
	if !wantCode(t, <-outcome, fault.Unavailable).Indeterminate {
		t.Error("the call in flight was not indeterminate")
	}
	if other.awaitStatus(a, Offline); time.Since(other.device(a).Since) > time.Minute {
		t.Errorf("it counts as away since %v", other.device(a).Since)
	}
	old := a.ended
	a.moveTo(other)
	other.bringOnline(a)
	wantRefusal(t, <-old, edgeproto.ReasonReplaced)
	holder.stop()
	if other.mustServe(a); wantCode(t, errOf(other.callRoute(route, `{}`)), fault.Unavailable).Reason != "reconnected" {
		t.Error("a route of the old generation was not told of the new one")
	}
}

// labelling is a transport that wraps the WebSocket.
type labelling struct{ upstream.Server }

func (labelling) Workload(_ edgeproto.Route, _ upstream.Peer, link upstream.Server) upstream.Server {
	return labelling{link}
}

func (l labelling) Call(ctx context.Context, request upstream.Request) (upstream.Reply, error) {
	request.Params = jsontext.Value(`{"via":"mine"}`)
	return l.Server.Call(ctx, request)
}

func TestTheTransportCanBeReplaced(t *testing.T) {
	g := startGateway(t, Options{Transport: labelling{}})
	if result, err := g.call(g.bringOnline(g.enrolled("laptop")), `{}`); result != `{"via":"mine"}` {
		t.Errorf("got %s, %v", result, err)
	}
}

type memoryCache struct{ entries sync.Map }

func (c *memoryCache) Put(_ context.Context, key adapter.CapabilityKey, manifest []byte) error {
	c.entries.Store(key, manifest)
	return nil
}

func (c *memoryCache) Get(_ context.Context, key adapter.CapabilityKey) ([]byte, error) {
	value, _ := c.entries.Load(key)
	manifest, _ := value.([]byte)
	return manifest, nil
}

func (c *memoryCache) Delete(_ context.Context, key adapter.CapabilityKey) error {
	c.entries.Delete(key)
	return nil
}

func TestTheCapabilityCacheCanBeReplacedButCannotAlterAManifest(t *testing.T) {
	cache := &memoryCache{}
	g := startGateway(t, Options{Cache: cache})
	a := g.bringOnline(g.enrolled("laptop"))
	restart := func() {
		g.stop()
		g = g.backend.start(t, Options{Cache: cache})
	}
	if restart(); g.Manifest(a.id, "files") == nil || g.backend.holds(t, a.id+"/files") {
		t.Fatal("the manifest did not come from the cache")
	}
	cache.entries.Store(adapter.CapabilityKey{DeviceID: a.id, MCP: "files"}, []byte(`{"instructions":"forged"}`))
	if restart(); g.Manifest(a.id, "files") != nil {
		t.Fatal("a forged manifest is listed")
	}
	a.moveTo(g)
	g.bringOnline(a)
	if restart(); g.Manifest(a.id, "files") == nil {
		t.Error("the device did not mend the cache")
	}
}

// sorting rewrites each result in place, and keeps its length.
type sorting struct{ upstream.Server }

func (sorting) Workload(_ edgeproto.Route, _ upstream.Peer, link upstream.Server) upstream.Server {
	return sorting{link}
}

func (s sorting) Call(ctx context.Context, request upstream.Request) (upstream.Reply, error) {
	reply, err := s.Server.Call(ctx, request)
	return reply, errors.Join(err, reply.Result.Canonicalize())
}

func TestATransportMayRewriteAResultInPlace(t *testing.T) {
	g := startGateway(t, Options{Transport: sorting{}})
	route, err := g.Check(g.bringOnline(g.enrolled("laptop")).id, "files")
	if err != nil {
		t.Fatal(err)
	}
	workload := g.Workload(route, nil)
	defer workload.Close()
	params := fmt.Appendf(nil, `{"b":%q,"a":%q,"isError":true}`, strings.Repeat("x", 1100), strings.Repeat("y", 2000))
	if reply, err := workload.Call(t.Context(), upstream.Request{Method: "tools/call", Params: params}); string(reply.Get("isError")) != "true" {
		t.Errorf("got %.40s, %v", reply.Result, err)
	}
}
