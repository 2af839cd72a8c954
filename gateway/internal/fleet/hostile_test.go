package fleet

import (
	"crypto/ed25519"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet/enrol"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/store"
)

// forwarder adds what a load balancer would.
type forwarder string

func (f forwarder) RoundTrip(r *http.Request) (*http.Response, error) {
	r.Header.Set("X-Forwarded-For", string(f))
	return http.DefaultTransport.RoundTrip(r)
}

func (g *gateway) askFrom(chain string) (edgeproto.Authorization, error) {
	a := g.newAgent()
	a.HTTP = &http.Client{Transport: forwarder(chain)}
	return a.Authorize(g.t.Context(), edgeproto.Profile{Name: "laptop"})
}

func TestOneStrangerBehindAProxyDoesNotStopEnrolment(t *testing.T) {
	t.Parallel()
	shared := newBackend(t, true)
	g := shared.start(t, Options{})
	g.apply(files("one", "") + `gateway { trusted_proxies = ["127.0.0.1"] }`)
	for i := range 200 {
		must(g.askFrom(fmt.Sprintf("192.0.2.%d, 2001:db8:1:%x::1", i, i)))
	}
	for _, at := range []*gateway{g, shared.start(t, Options{})} {
		wantRefusal(t, errOf(at.askFrom("2001:db8:1:ffff::2")), edgeproto.ReasonBusy)
		if seen := must(at.Enrolment.Pending(t.Context(), alice, must(at.askFrom("198.51.100.7")).UserCode)); seen.Address != "198.51.100.7" {
			t.Errorf("the approver sees %s", seen.Address)
		}
	}
	g.spend(store.Quota{Key: "device_applicants", Limit: 2000, Per: time.Hour}, 2000)
	wantRefusal(t, errOf(g.askFrom("198.51.100.8")), edgeproto.ReasonBusy)
}

func TestAnUntrustedProxysWordOpensNoNewShare(t *testing.T) {
	g := startGateway(t, Options{})
	if seen := must(g.Enrolment.Pending(t.Context(), alice, must(g.askFrom("192.0.2.1")).UserCode)); seen.Address != "127.0.0.1 (says it forwards for 192.0.2.1)" {
		t.Errorf("the approver sees %s", seen.Address)
	}
	g.spend(store.Quota{Key: "device_applicants/127.0.0.1/32", Limit: 200, Per: time.Hour}, 200)
	if _, err := g.askFrom("192.0.2.2"); !edgeproto.Refused(err, edgeproto.ReasonBusy) || !strings.Contains(err.Error(), "trusted_proxies") {
		t.Errorf("got %v", err)
	}
}

func TestARevokedKeyStaysOutAfterItsEntryHasGone(t *testing.T) {
	g, ctx := startGateway(t, Options{}), t.Context()
	a := g.enrolled("laptop")
	must(g.Revoke(ctx, alice, "laptop"))
	if err := g.devices().Delete(ctx, a.id); err != nil { // As the sweep does after 90 days.
		t.Fatal(err)
	}
	g.stop()
	g = g.backend.start(t, Options{})
	a.moveTo(g)
	wantRefusal(t, a.join("again", g.token("alice", 1)), edgeproto.ReasonRevoked)
	wantRefusal(t, errOf(a.Authorize(ctx, edgeproto.Profile{Name: "again"})), edgeproto.ReasonRevoked)
}

func TestADeviceWhoseRecordCannotBeReadIsNotToldThatItIsRevoked(t *testing.T) {
	g, ctx := startGateway(t, Options{}), t.Context()
	a := g.bringOnline(g.enrolled("laptop"))
	whole := must(g.devices().Get(ctx, a.id))
	if err := records.NewTable[int](g.options.DB, "device").Put(ctx, a.id, 1); err != nil {
		t.Fatal(err)
	}
	wantRefusal(t, errOf(a.Refresh(ctx, a.tokens.Refresh)), edgeproto.ReasonUnavailable)
	if err := g.devices().Put(ctx, a.id, whole); err != nil {
		t.Fatal(err)
	}
	g.mustServe(a)
}

func TestACopyThatKeepsChangingItsInstanceIsStillReported(t *testing.T) {
	holder, other, original := startTwo(t)
	clone := other.newAgent()
	clone.Key, clone.id, clone.tokens = original.Key, original.id, original.tokens
	for i := range maxDisplaced + 1 {
		clone.hello.Instance = fmt.Sprint("copy ", i)
		other.bringOnline(clone)
	}
	eventually(t, "both know that the copy is online", func() bool {
		device := holder.device(clone)
		return device.Status == Online && device.Generation == clone.hello.Generation
	})
	if strings.Contains(holder.audited()+other.audited(), "device.clone") {
		t.Fatal("an agent that restarts often was taken for a clone")
	}
	if holder.bringOnline(original); !strings.Contains(holder.audited(), "device.clone") || !holder.degraded("clones") {
		t.Errorf("audited %q", holder.audited())
	}
}

type eventCount struct{ failures, dropped atomic.Int64 }

func (c *eventCount) Emit(event telemetry.Event) {
	if event.Name == string(edgeproto.WorkloadFailed) {
		c.failures.Add(1)
	}
	for _, attr := range event.Attrs {
		if attr.Key == "dropped" {
			c.dropped.Add(attr.Value.Int64())
		}
	}
}

func TestADeviceCannotFillTheLog(t *testing.T) {
	count := &eventCount{}
	g := startGateway(t, Options{Observer: observe.New(nil, count, nil)})
	a, began := g.enrolled("laptop"), time.Now()
	for round := 1; round <= 3; round++ {
		g.bringOnline(a)
		for range 2 * eventBurst {
			a.send(edgeproto.Message{Lifecycle: &edgeproto.Lifecycle{Event: edgeproto.WorkloadFailed, MCP: "files"}})
		}
		a.send(edgeproto.Message{Heartbeat: &edgeproto.Heartbeat{Workloads: round}})
		eventually(t, "all is taken in", func() bool { return g.device(a).Workloads == round })
	}
	if got := count.failures.Load(); got < eventBurst/2 || float64(got) > eventBurst+eventRate*time.Since(began).Seconds() {
		t.Errorf("%d failures were reported", got)
	}
	e := g.roster.get(a.id)
	e.events.SetLimit(1e9)
	e.emit(g.options.Observer.Event, "next")
	if reported, dropped := count.failures.Load(), count.dropped.Load(); reported+dropped < 3*2*eventBurst {
		t.Errorf("%d failures were reported and %d events counted as dropped, so some are lost", reported, dropped)
	}
}

func TestAnAgentThatTakesNoMessagesLosesItsLink(t *testing.T) {
	g := startGateway(t, Options{Timings: Timings{Heartbeat: 20 * time.Millisecond, StaleAfter: 500 * time.Millisecond}})
	a, ctx := g.enrolled("laptop"), t.Context()
	link := must(edgeproto.Greet(ctx, must(a.Dial(ctx, a.tokens.Access)), a.Key, a.hello, func(edgeproto.Welcome) func(*edgeproto.Stream) {
		return func(*edgeproto.Stream) {}
	}))
	defer link.Close()
	e := g.roster.get(a.id)
	eventually(t, "it is attached", func() bool { return e.connection() != nil })
	c := e.connection()
	go c.command([]edgeproto.InstallationCommand{{Digest: strings.Repeat("x", 16<<20)}, {Digest: strings.Repeat("x", 16<<20)}})
	eventually(t, "the link ends", func() bool { return c.link.Err() != nil })
}

func TestAPublicKeyAndItsTokensOpenNothing(t *testing.T) {
	holder, other, victim := startTwo(t)
	for _, g := range []*gateway{holder, other} {
		thief, ctx := g.newAgent(), t.Context()
		// The second half of a private key is the public one, which the thief then presents with a signature of its own.
		thief.Key, thief.tokens = slices.Concat(thief.Key[:ed25519.SeedSize], victim.Key[ed25519.SeedSize:]), victim.tokens
		for _, err := range []error{
			thief.connect(), errOf(thief.Refresh(ctx, victim.tokens.Refresh)), errOf(thief.Enrol(ctx, edgeproto.EnrolRequest{})),
			errOf(thief.Authorize(ctx, edgeproto.Profile{Name: "laptop"})), thief.Revoke(ctx),
		} {
			wantRefusal(t, err, edgeproto.ReasonBadProof)
		}
		g.mustServe(victim)
	}
}

func TestADeviceIsSentNoSecretAndNoCloudValue(t *testing.T) {
	g := startGateway(t, Options{})
	a := g.bringOnline(g.enrolled("laptop"))
	g.apply(files("two", "setup {\nsecret \"token\" {}\n}\ncloud_values = { token = secret.withheld }") + `
secret "withheld" { env = "WITHHELD" }
mcp "hosted" {
  stdio {
    command = "hosted"
    env     = { TOKEN = secret.withheld }
  }
}`)
	if sent := string(must(json.Marshal(a.desired.Load()))); !strings.Contains(sent, `"token"`) || strings.Contains(strings.ToLower(sent), "withheld") {
		t.Errorf("it was sent %s", sent)
	}
}

func (g *gateway) devices() *records.Table[enrol.Device] {
	return records.NewTable[enrol.Device](g.options.DB, "device")
}

// spend uses up some of a quota. The uses are made at once, so that they share commits.
func (g *gateway) spend(quota store.Quota, uses int) {
	var spending sync.WaitGroup
	for range uses {
		spending.Go(func() { must(g.backend.Admit(g.t.Context(), quota)) })
	}
	spending.Wait()
}
