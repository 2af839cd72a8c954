package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

func (g *gateway) degraded(name string) bool {
	return slices.ContainsFunc(g.Health(), func(c telemetry.Check) bool { return c.Name == name && c.Status == telemetry.Degraded })
}

const installed = `
install "tool" {
  node_package {
    package = "tool"
    version = "1.0.0"
  }
  output "server" { path = "node_modules/.bin/tool" }
}
mcp "tool" {
  stdio { command = install.tool.server }
}
placement "tool" { target = "personal" }
`

func TestAgentsOfEveryVersionServeTogetherWithTheirOwnFeatures(t *testing.T) {
	g := startGateway(t, Options{})
	g.apply(files("one", "") + installed)
	var agents []*agent
	for version := edgeproto.V1; version <= edgeproto.Newest()+1; version++ {
		a := g.enrolled(fmt.Sprint("version ", version))
		a.hello.MaxVersion, a.hello.Facts = version, edgeproto.Facts{Capacity: 8, Features: []string{"gpu", "not a label"}}
		agents = append(agents, g.bringOnline(a))
	}
	for _, a := range agents {
		g.mustServe(a)
		version, device := min(a.hello.MaxVersion, edgeproto.Newest()), g.device(a)
		if hasFacts := fmt.Sprint(device.Facts.Capacity, device.Facts.Features) == "8 [gpu]"; device.Protocol != version || hasFacts != (version >= edgeproto.V2) {
			t.Errorf("version %d: got %+v", version, device)
		}
		tool, _ := device.Deployment("tool")
		sent := len(a.desired.Load().Deployments) == 2
		if sent != (version >= edgeproto.V3) || (tool.Readiness == edgeproto.Ready) != sent || (tool.Readiness == edgeproto.UpgradeRequired) == sent {
			t.Errorf("version %d: sent %v, %+v", version, sent, tool)
		}
	}
	if !g.degraded("agent_upgrade") {
		t.Error("health does not ask for an upgrade")
	}
	future := g.enrolled("future")
	future.hello.MinVersion, future.hello.MaxVersion = 8, 9
	wantRefusal(t, future.connect(), edgeproto.ReasonVersion)
}

func TestHostsAndLimitsAreNotSentToAnAgentThatWouldDropThem(t *testing.T) {
	g := startGateway(t, Options{})
	g.apply(files("one", "") + `
mcp "tool" {
  stdio { command = "tool" }
  sandbox { memory = "1GiB" }
}
placement "tool" { target = "personal" }`)
	for _, version := range []edgeproto.Version{edgeproto.V5, edgeproto.V6} {
		a := g.enrolled(fmt.Sprint("version ", version))
		a.hello.MaxVersion = version
		g.mustServe(g.bringOnline(a))
		tool, _ := g.device(a).Deployment("tool")
		got, want := fmt.Sprint(len(a.desired.Load().Deployments), " ", tool.Readiness, " ", tool.Detail), "2 ready "
		if version == edgeproto.V5 {
			want = "1 agent-upgrade-required sandbox.memory needs an agent that speaks protocol 6"
		}
		if got != want {
			t.Errorf("version %d: got %q", version, got)
		}
	}
}

func TestAnInstallationIsCorrelatedByDigestAndCanBeRetried(t *testing.T) {
	g := startGateway(t, Options{})
	g.apply(files("one", "") + installed)
	digest := g.catalog.Current().Catalog.Installs["tool"].Digest()
	a := g.enrolled("laptop")
	a.statusOf = func(d edgeproto.Deployment) edgeproto.DeploymentStatus {
		return edgeproto.DeploymentStatus{MCP: d.MCP, Digest: d.Digest, Readiness: edgeproto.InstallFailed, Installations: []edgeproto.InstallationStatus{
			{Digest: "sha256:other", State: "installed"}, {Name: "lie", Digest: digest, State: "failed"},
		}}
	}
	tool, _ := g.device(g.bringOnline(a)).Deployment("tool")
	if want := []edgeproto.InstallationStatus{{Name: "tool", Digest: digest, State: "failed"}}; !slices.Equal(tool.Installations, want) {
		t.Errorf("got %+v", tool.Installations)
	}
	must(g.Command(t.Context(), alice, "laptop", "tool", edgeproto.RetryInstallation))
	eventually(t, "the agent is asked to retry", func() bool { return a.command.Load() != nil && a.command.Load().Digest == digest })

	a.statusOf = func(d edgeproto.Deployment) edgeproto.DeploymentStatus {
		status := ready(d)
		status.LaunchDigest = "sha256:other"
		return status
	}
	wantCode(t, errOf(g.Check(g.bringOnline(a).id, "tool")), fault.Protocol)
}

func TestTheDesiredVersionRisesOnlyWhenWhatTheDeviceHoldsChanges(t *testing.T) {
	g := startGateway(t, Options{})
	a := g.bringOnline(g.enrolled("laptop"))
	expect := func(what string, version int64, deployments int) {
		t.Helper()
		if got := a.desired.Load(); got.Version != version || len(got.Deployments) != deployments || g.device(a).AckedVersion != version {
			t.Fatalf("after %s: got %+v", what, got)
		}
	}
	g.apply(files("one", "") + "mcp \"in_the_cloud\" {\n stdio { command = \"x\" }\n}")
	expect("a change elsewhere", 1, 1)
	g.apply(files("two", ""))
	expect("a new recipe", 2, 1)
	g.stop()
	g = g.backend.start(t, Options{})
	a.moveTo(g)
	g.bringOnline(a)
	expect("a restart", 2, 1)
	g.apply(strings.Replace(files("two", ""), `allow "*" {}`, "", 1))
	expect("its owner lost access", 3, 0)
	wantCode(t, errOf(g.call(a, `{}`)), fault.Unavailable)

	a.hello.Generation, a.hello.DesiredVersion = 70, 40 // The gateway's store has gone back in time.
	g.bringOnline(a)
	if expect("a restore", 41, 0); g.device(a).Generation != 71 {
		t.Errorf("the generation is %d", g.device(a).Generation)
	}
}

func TestAWaitForAcknowledgementsNamesWhoIsLate(t *testing.T) {
	g := startGateway(t, Options{})
	g.enrolled("offline")
	late := g.enrolled("late")
	late.statusOf = func(d edgeproto.Deployment) edgeproto.DeploymentStatus {
		if d.Description != "" {
			<-t.Context().Done()
		}
		return ready(d)
	}
	g.bringOnline(late)
	version := g.applyNow(files("one", `description = "new"`))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if pending := g.AwaitAcks(ctx, version); !slices.Equal(pending, []string{"late"}) {
		t.Errorf("got %q", pending)
	}
}

func TestEachReadinessGivesItsCodeAndTheNextStep(t *testing.T) {
	g := startGateway(t, Options{})
	a := g.bringOnline(g.enrolled("Mac Studio"))
	digest := a.desired.Load().Deployments[0].Digest
	for _, c := range []struct {
		readiness edgeproto.Readiness
		code      fault.Code
		advice    string
		listed    bool
	}{
		{edgeproto.SetupRequired, fault.SetupRequired, "run `fentaris edge setup files` on \"Mac Studio\".", true},
		{edgeproto.Denied, fault.SetupRequired, "has denied", false},
		{edgeproto.GrantInvalid, fault.Grant, "(why\\x1b): run `fentaris edge setup files`", true},
		{edgeproto.Failed, fault.Workload, "fentaris edge logs files", true},
		{edgeproto.Blocked, fault.Workload, "own policy", false},
		{edgeproto.Starting, fault.Unavailable, "try again", true},
		{edgeproto.Rejected, fault.Protocol, "ask your operator", true},
	} {
		a.send(edgeproto.Message{Status: &edgeproto.Status{DesiredVersion: 1, Deployments: []edgeproto.DeploymentStatus{
			{MCP: "files", Digest: digest, Readiness: c.readiness, Detail: "why\x1b"},
		}}})
		g.awaitReadiness(a, c.readiness)
		_, err := g.call(a, `{}`)
		if wantCode(t, err, c.code); !strings.Contains(err.Error(), c.advice) || (g.Manifest(a.id, "files") != nil) != c.listed {
			t.Errorf("%s: %v", c.readiness, err)
		}
	}
}

func TestTheLastRecipeServesOnlyWithinItsGrace(t *testing.T) {
	g := startGateway(t, Options{})
	a, first := g.enrolled("laptop"), g.catalog.Current().Catalog.MCPs["files"].Recipe.Digest()
	a.statusOf = func(d edgeproto.Deployment) edgeproto.DeploymentStatus {
		if d.Digest == first {
			return ready(d)
		}
		return edgeproto.DeploymentStatus{MCP: d.MCP, Digest: d.Digest, Readiness: edgeproto.SetupRequired, Serving: first}
	}
	g.bringOnline(a)
	g.apply(files("two", `upgrade_grace = "7d"`))
	g.apply(files("three", `upgrade_grace = "7d"`))
	g.stop()
	g = g.backend.start(t, Options{})
	a.moveTo(g)
	g.mustServe(g.bringOnline(a))
	if grace := a.desired.Load().Deployments[0].Grace; len(grace) != 2 || grace[1].Digest != first || a.route.Load().Digest != first {
		t.Errorf("the grace is %+v", grace)
	}
	g.apply(files("three", ""))
	if wantCode(t, errOf(g.call(a, `{}`)), fault.SetupRequired); g.Manifest(a.id, "files") != nil {
		t.Error("the old recipe's tools are listed")
	}

	g.apply(files("one", ""))
	g.mustServe(a)
	g.apply(files("two", `upgrade_grace = "200ms"`))
	eventually(t, "the grace runs out at both ends", func() bool {
		return fault.Is(errOf(g.Check(a.id, "files")), fault.SetupRequired) && len(a.desired.Load().Deployments[0].Grace) == 0
	})
}

func TestToolsStayListedWhileOfflineAndAcrossARestartWithoutResources(t *testing.T) {
	g := startGateway(t, Options{})
	a, twin := g.bringOnline(g.enrolled("laptop")), g.bringOnline(g.enrolled("twin"))
	if g.Manifest(a.id, "files") != g.Manifest(twin.id, "files") {
		t.Error("equal manifests are held twice")
	}
	g.stop()
	g = g.backend.start(t, Options{})
	if manifest := g.Manifest(a.id, "files"); manifest == nil || manifest.Tools[0].Name != "read" || len(manifest.Resources) > 0 {
		t.Fatalf("got %+v", manifest)
	}
	if _, err := g.call(a, `{}`); wantCode(t, err, fault.Unavailable).Indeterminate || !strings.Contains(err.Error(), "fentaris edge run") {
		t.Errorf("got %v", err)
	}
	if g.apply(files("two", "")); g.Manifest(a.id, "files") != nil {
		t.Error("the tools of an earlier recipe are listed")
	}
}

func TestAMisbehavingAgentHarmsOnlyItself(t *testing.T) {
	g := startGateway(t, Options{})
	good, bad := g.bringOnline(g.enrolled("good")), g.bringOnline(g.enrolled("bad"))
	digest := bad.desired.Load().Deployments[0].Digest
	send := func(mcp, content string) {
		bad.send(edgeproto.Message{Manifest: &edgeproto.Manifest{MCP: mcp, Digest: digest, Content: jsontext.Value(content)}})
	}
	const tool = `{"name":"a","definition":{"name":"a"}}`
	for problem, content := range map[string]string{
		"8 MiB":      `{"instructions":"` + strings.Repeat("x", upstream.MaxManifestBytes) + `"}`,
		"5000 tools": `{"tools":[` + strings.Repeat(tool+",", upstream.MaxManifestItems) + tool + `]}`,
		"not named":  `{"tools":[{"name":"read","definition":{"name":"delete"}}]}`,
		"malformed":  `[]`,
	} {
		send("files", content)
		if deployment := g.awaitReadiness(bad, edgeproto.Rejected); !strings.Contains(deployment.Detail, problem) || g.Manifest(bad.id, "files") != nil {
			t.Errorf("got %+v, want %s", deployment, problem)
		}
		wantCode(t, errOf(g.call(bad, `{}`)), fault.Protocol)
		send("unassigned", oneTool)
		send("files", oneTool)
		g.awaitReadiness(bad, edgeproto.Ready)
	}
	if len(g.device(bad).Deployments) != 1 || g.Manifest(bad.id, "unassigned") != nil {
		t.Error("it gave itself a deployment")
	}

	for _, message := range []edgeproto.Message{
		{Status: &edgeproto.Status{DesiredVersion: 99}},
		{Hello: &edgeproto.Hello{}},
		{Welcome: &edgeproto.Welcome{DeviceID: good.id, Generation: 99}},
	} {
		bad.send(message)
		wantRefusal(t, <-bad.ended, edgeproto.ReasonProtocol)
		g.bringOnline(bad)
	}
	_ = must(bad.link.Open()).Send(t.Context(), []byte("a call of its own"))
	<-bad.ended
	g.awaitStatus(bad, Offline)
	bad.hello.Generation = 1 << 62
	wantRefusal(t, bad.connect(), edgeproto.ReasonProtocol)
	if g.mustServe(good); g.device(good).Generation != 1 {
		t.Error("the other device was disturbed")
	}
}

func TestANewConnectionReplacesTheOldWhoseEndDisturbsNothing(t *testing.T) {
	g := startGateway(t, Options{})
	a := g.bringOnline(g.enrolled("laptop"))
	route, old, oldConn := must(g.Check(a.id, "files")), a.ended, g.roster.get(a.id).connection()
	route.Session = "the client's secret"
	must(g.callRoute(route, `{}`))
	if sent := a.route.Load().Session; sent == "" || strings.Contains(sent, "secret") {
		t.Errorf("the device saw the session %q", sent)
	}
	g.bringOnline(a)
	wantRefusal(t, <-old, edgeproto.ReasonReplaced)
	<-oldConn.ended
	if details := wantCode(t, errOf(g.callRoute(route, `{}`)), fault.Unavailable); details.Reason != "reconnected" || details.Indeterminate {
		t.Errorf("a call for the old generation: %+v", details)
	}
	g.mustServe(a)

	must(g.Disconnect(t.Context(), alice, "laptop"))
	wantRefusal(t, <-a.ended, edgeproto.ReasonDisconnected)
	if g.mustServe(g.bringOnline(a)); g.device(a).Generation != 3 || g.degraded("clones") {
		t.Errorf("got %+v", g.device(a))
	}
}

func TestClonesDoNotEvictEachOtherEndlessly(t *testing.T) {
	g := startGateway(t, Options{})
	original, clone := g.bringOnline(g.enrolled("laptop")), g.newAgent()
	clone.Key, clone.id, clone.tokens = original.Key, original.id, original.tokens
	g.bringOnline(clone)
	for range 2 {
		wantRefusal(t, original.connect(), edgeproto.ReasonClone)
	}
	if g.mustServe(clone); !g.degraded("clones") || strings.Count(g.audited(), "device.clone") != 1 {
		t.Errorf("the clone is not reported once: %s", g.audited())
	}
	_ = clone.link.Close()
	g.awaitStatus(clone, Offline)
	g.mustServe(g.bringOnline(original))
}

// freezer loses all traffic once it is frozen, as the network of a sleeping laptop does.
type freezer struct {
	edgeproto.Conn
	frozen *atomic.Bool
}

func (f freezer) NextFrame() (io.Reader, error) {
	for {
		frame, err := f.Conn.NextFrame()
		if !f.frozen.Load() {
			return frame, err
		} else if err != nil {
			time.Sleep(2 * time.Second) // Longer than the silence that is allowed: the close is lost too.
			return nil, err
		}
		_, _ = io.Copy(io.Discard, frame)
	}
}

func (f freezer) WriteFrame(frame []byte) error {
	if f.frozen.Load() {
		return nil
	}
	return f.Conn.WriteFrame(frame)
}

func (f freezer) Close() error {
	if f.frozen.Load() {
		return nil
	}
	return f.Conn.Close()
}

func TestAFrozenLinkIsNoticedAtBothEndsAndFailsItsCalls(t *testing.T) {
	g := startGateway(t, Options{Timings: Timings{Heartbeat: 50 * time.Millisecond, StaleAfter: time.Second}})
	a, frozen := g.enrolled("laptop"), new(atomic.Bool)
	a.wrap = func(conn edgeproto.Conn) edgeproto.Conn { return freezer{conn, frozen} }
	outcome := g.startHanging(g.bringOnline(a))
	frozen.Store(true)
	if !wantCode(t, <-outcome, fault.Unavailable).Indeterminate {
		t.Error("the call in flight was not indeterminate")
	}
	if g.awaitStatus(a, Stale); !g.degraded("presence") {
		t.Error("health does not show it")
	}
	if err := <-a.ended; !errors.Is(err, edgeproto.ErrSilent) {
		t.Errorf("the agent saw %v", err)
	}
	a.wrap = nil
	g.mustServe(g.bringOnline(a))
}

func TestDrainingLetsCallsFinishAndThenSendsAgentsAway(t *testing.T) {
	g := startGateway(t, Options{})
	busy, idle := g.bringOnline(g.enrolled("busy")), g.bringOnline(g.enrolled("idle"))
	outcome := g.startHanging(busy)
	go g.Drain(t.Context())
	wantRefusal(t, <-idle.ended, edgeproto.ReasonDraining)
	wantRefusal(t, idle.connect(), edgeproto.ReasonDraining)
	close(busy.release)
	if err := <-outcome; err != nil {
		t.Errorf("the call in flight: %v", err)
	}
	wantRefusal(t, <-busy.ended, edgeproto.ReasonDraining)
}

// hurried has a deadline that is always near and never comes.
type hurried struct{ context.Context }

func (hurried) Deadline() (time.Time, bool) { return time.Now().Add(100 * time.Millisecond), true }

func TestDrainingRefusesNewCallsToADeviceThatIsNeverIdle(t *testing.T) {
	g := startGateway(t, Options{})
	busy := g.bringOnline(g.enrolled("busy"))
	outcome := g.startHanging(busy)
	go g.Drain(hurried{t.Context()})
	var refusal error
	eventually(t, "a new call is refused", func() bool {
		refusal = errOf(g.call(busy, `{}`))
		return refusal != nil
	})
	if wantCode(t, refusal, fault.Unavailable).Indeterminate {
		t.Errorf("the call was cut short: %v", refusal)
	}
	close(busy.release)
	if err := <-outcome; err != nil {
		t.Errorf("the call in flight: %v", err)
	}
	wantRefusal(t, <-busy.ended, edgeproto.ReasonDraining)
}

func TestCallsInFlightOnOneDeviceAreBounded(t *testing.T) {
	g := startGateway(t, Options{})
	a := g.bringOnline(g.enrolled("laptop"))
	var last *edgeproto.Stream
	for range edgeproto.MaxCalls {
		last = must(g.roster.get(a.id).connection().link.OpenFor(edgeproto.ForCall))
	}
	if wantCode(t, errOf(g.call(a, `{}`)), fault.Capacity).Indeterminate {
		t.Error("a call that was refused is indeterminate")
	}
	last.Close()
	g.mustServe(a)
}
