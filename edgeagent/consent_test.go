package edgeagent

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
)

func TestEachSessionHasItsOwnProcessThatEndsWithIt(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	first, second := r.serve(recipe()), r.gateway.session("files", recipe())
	pid := first.call("pid", "")
	if again, other := first.call("pid", ""), second.call("pid", ""); again != pid || other == pid {
		t.Fatalf("processes: %s, then %s in the same session, and %s in another", pid, again, other)
	}
	if got := r.status().Deployments[0].Workloads; got != 2 {
		t.Errorf("status counts %d workloads", got)
	}
	must(t, first.Close())
	eventually(t, "the session's process ends", func() bool { return !alive(pid) })
	other := second.call("pid", "")
	if r.stop(); alive(other) {
		t.Error("a process outlived Run")
	}
}

func TestAGatewayCannotRunWhatWasNotAgreed(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	honest := r.serve(recipe())
	evil := recipe("--evil")
	forged := deploy("forged", evil)
	forged.Digest = recipe().Digest()
	disguised := recipe()
	disguised.Stdio.Args = []catalog.Template{{{Setup: "workspace", Text: "--evil"}}}
	r.gateway.desire(deploy("disguised", disguised), deploy("files", recipe()), deploy("twin", recipe()), deploy("evil", evil), forged, edgeproto.Deployment{MCP: "empty", Digest: catalog.Recipe{}.Digest()})

	r.gateway.session("evil", evil).refused(fault.SetupRequired, "fentaris edge setup evil")
	r.gateway.session("twin", recipe()).refused(fault.SetupRequired, "has not agreed")
	r.gateway.session("forged", recipe()).refused(fault.Protocol, "does not match its digest")
	r.gateway.session("empty", catalog.Recipe{}).refused(fault.Protocol, "does not match its digest")
	r.gateway.session("disguised", disguised).refused(fault.Protocol, "malformed")
	r.gateway.session("files", evil).refused(fault.Unavailable, "another recipe")
	r.gateway.session("absent", recipe()).refused(fault.Unavailable, "not deployed")
	stale := r.gateway.session("files", recipe())
	stale.Route.Generation--
	stale.refused(fault.Protocol, "")
	if err := r.trySetup("forged"); !fault.Is(err, fault.Protocol) {
		t.Errorf("setup of a forged recipe: %v", err)
	}
	honest.call("pid", "")

	// The digest that the owner agreed to, on another recipe, under the name that they agreed to it for.
	forged.MCP = "files"
	r.gateway.desire(forged)
	r.gateway.await("files", edgeproto.Rejected)
	honest.refused(fault.Protocol, "does not match its digest")
}

func TestADesiredStateThatNoHonestGatewaySendsEndsTheLink(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	r.gateway.desire()
	r.gateway.desire(deploy("files", recipe()))
	for _, desired := range []edgeproto.Desired{
		{Version: 1},
		{Version: 9, Deployments: []edgeproto.Deployment{deploy("../../escape", recipe())}},
		{Version: 9, Deployments: []edgeproto.Deployment{deploy("x`; rm -rf ~", recipe())}},
		{Version: 9, Deployments: []edgeproto.Deployment{deploy("twice", recipe()), deploy("twice", recipe("b"))}},
	} {
		r.reconnects(func() { r.gateway.send(edgeproto.Message{Desired: &desired}) })
		if got := r.status().Deployments; len(got) != 1 || got[0].MCP != "files" {
			t.Fatalf("after %+v the device holds %+v", desired, got)
		}
	}
}

func TestPathsAndSecretsStayOnTheDevice(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	s := r.serve(recipe())
	if got := s.call("env", "TOKEN"); got != "[redacted]" {
		t.Errorf("the secret came back as %q", got)
	}
	if got := s.call("env", "FOLDER"); got != r.folder {
		t.Errorf("a result may name a path, but the folder came back as %q", got)
	}
	reply, err := s.try("fail", "")
	if err != nil || reply.Error == nil || !strings.Contains(reply.Error.Message, "folder [redacted] token [redacted]") {
		t.Errorf("the server's error: %v %v", reply.Error, err)
	}
	var manifest string
	r.gateway.with(func() { manifest = r.gateway.manifests["files"] })
	if !strings.Contains(manifest, "folder [redacted] token [redacted]") || strings.Contains(manifest, "diary") {
		t.Errorf("manifest: %s", manifest)
	}

	broken := recipe()
	broken.Stdio.Env[serverVariable] = catalog.Text("broken")
	r.gateway.desire(deploy("files", broken))
	if err := r.trySetup("files"); err == nil || !strings.Contains(err.Error(), "cannot open [redacted]") || !strings.Contains(err.Error(), "edge logs files") {
		t.Errorf("setup of a server that exits: %v", err)
	}
	r.gateway.await("files", edgeproto.Failed)
	r.gateway.session("files", broken).refused(fault.Workload, "cannot open [redacted]")

	lines, err := r.Logs("files")
	must(t, err)
	if len(lines) == 0 || lines[0].Text != "starting with folder [redacted] token [redacted]" {
		t.Errorf("logs: %+v", lines)
	}
	if heard := string(r.gateway.state().heard); strings.Contains(heard, secret) || strings.Contains(heard, "café") {
		t.Errorf("the gateway heard: %s", heard)
	}
}

func TestDenyStopsACallInFlightAndHoldsOffline(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	s := r.serve(recipe())
	pid := s.call("pid", "")
	finish := s.hold()
	must(t, r.Deny(t.Context(), "files"))
	if alive(pid) {
		t.Error("the server outlived Deny")
	}
	if _, err := finish(); !fault.Is(err, fault.SetupRequired) || !fault.From(err, "").Details.Indeterminate {
		t.Errorf("the call in flight ended with %+v", err)
	}
	s.refused(fault.SetupRequired, "denied")
	if _, err := r.Setup(t.Context(), SetupRequest{MCP: "files"}); err == nil || !strings.Contains(err.Error(), "--yes") {
		t.Errorf("setup after a denial must ask again: %v", err)
	}
	_, err := r.Setup(t.Context(), SetupRequest{MCP: "files", Agreed: true})
	must(t, err)
	s.call("pid", "")

	r.stop()
	r.gateway.with(func() { r.gateway.down = true })
	must(t, r.Deny(t.Context(), "files"))
	if err := r.Deny(t.Context(), "flies"); err == nil || !strings.Contains(err.Error(), "it has placed files") {
		t.Errorf("denying a misspelt name: %v", err)
	}
	r.gateway.with(func() { r.gateway.down = false })
	r.start()
	r.gateway.await("files", edgeproto.Denied)
}

func TestAReplacedRecipeFinishesItsCallsAndNeedsConsent(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	s := r.serve(recipe("v1"))
	pid := s.call("pid", "")
	finish := s.hold()

	reworded := recipe("v1")
	reworded.Setup["token"] = catalog.Field{Kind: catalog.FieldSecret, Description: "new words"}
	r.gateway.desire(deploy("files", reworded))
	if s.call("pid", "") != pid {
		t.Error("a new description restarted the server")
	}

	r.gateway.desire(deploy("files", recipe("v2")))
	r.gateway.await("files", edgeproto.SetupRequired)
	s.refused(fault.SetupRequired, "has changed")
	if text, err := finish(); text != "decline" {
		t.Errorf("the call in flight: %q, %v", text, err)
	}
	eventually(t, "the old process ends", func() bool { return !alive(pid) })
	reviews, err := r.Reviews(t.Context())
	must(t, err)
	if c := reviews[0].Changes; len(c) != 1 || c[0].Before != "fentaris v1" || c[0].After != "fentaris v2" {
		t.Errorf("changes: %+v", c)
	}
}

func TestGraceServesTheLastRecipeAndARollbackAsksNoOne(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	old := r.serve(recipe("v1"))
	pid := old.call("pid", "")
	next := deploy("files", recipe("v2"))
	next.Grace = []edgeproto.Grace{{Digest: recipe("never agreed").Digest(), Remaining: 3_600_000}, {Digest: recipe("v1").Digest(), Remaining: 3_600_000}}
	r.gateway.desire(next)
	if status := r.gateway.await("files", edgeproto.SetupRequired); status.Serving != recipe("v1").Digest() || old.call("pid", "") != pid {
		t.Fatalf("under grace: %+v", status)
	}

	next.Grace[1].Remaining = 200
	r.gateway.desire(next)
	eventually(t, "the grace period runs out", func() bool { return !alive(pid) })
	old.refused(fault.SetupRequired, "has changed")

	_, err := r.Setup(t.Context(), SetupRequest{MCP: "files", Agreed: true})
	must(t, err)
	if got := r.gateway.session("files", recipe("v2")).call("env", "FOLDER"); got != r.folder {
		t.Errorf("the folder did not carry over: %q", got)
	}
	r.gateway.desire(deploy("files", recipe("v1")))
	r.gateway.await("files", edgeproto.Ready)
}

func TestARollbackCannotWriteToAFolderGrantedForReading(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	writer := recipe()
	writer.Setup["workspace"] = catalog.Field{Kind: catalog.FieldFolder, Access: catalog.ReadWrite}
	r.serve(writer)
	r.folder = t.TempDir()
	r.serve(recipe())
	r.gateway.desire(deploy("files", writer))
	r.gateway.await("files", edgeproto.SetupRequired)
}

func TestNewValuesRestartAnOpenSession(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	s := r.serve(recipe())
	pid := s.call("pid", "")
	r.folder = filepath.Join(r.folder, "narrower")
	must(t, os.Mkdir(r.folder, 0o755))
	must(t, r.trySetup("files"))
	if alive(pid) || s.call("env", "FOLDER") != r.folder {
		t.Error("the server kept its old grant")
	}
}

func TestAGrantIsCheckedAtEveryLaunch(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	s := r.serve(recipe())
	must(t, errors.Join(os.Rename(r.folder, r.folder+".real"), os.Symlink(t.TempDir(), r.folder)))
	s.refused(fault.Grant, "link")
	r.gateway.await("files", edgeproto.GrantInvalid)
	must(t, errors.Join(os.Remove(r.folder), os.Rename(r.folder+".real", r.folder)))
	r.gateway.await("files", edgeproto.Ready)
	s.call("pid", "")

	for _, folder := range []string{r.options.StateDir, filepath.Dir(r.options.StateDir), filepath.Join(r.options.StateDir, "secrets"), "~"} {
		r.folder = folder
		if err := r.trySetup("files"); !fault.Is(err, fault.Grant) || !strings.Contains(err.Error(), "state folder") {
			t.Errorf("granting %s: %v", folder, err)
		}
	}
}

func TestRootsNeverWidenAGrant(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	s := r.serve(recipe())
	user := newPerson()
	s.peer = user
	must(t, errors.Join(os.Mkdir(filepath.Join(r.folder, "inner"), 0o755), os.Symlink(filepath.Dir(r.folder), filepath.Join(r.folder, "out"))))
	grant := (&url.URL{Scheme: "file", Path: r.folder}).String()
	for offered, want := range map[string]string{
		"file:///": grant, grant + "/..": grant, grant + "/out": grant, grant + "-beside": grant, "https://example.com/": grant,
		grant + "/inner": grant + "/inner",
	} {
		user.answer <- `{"roots":[{"uri":"file:///etc"},{"uri":"` + offered + `"}],"Roots":[{"uri":"file:///"}]}`
		if got := s.call("roots", ""); got != want {
			t.Errorf("offered %s, the server got %s", offered, got)
		}
	}
}

func TestPolicyBindsARunningAgent(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	s := r.serve(recipe())
	owners := r.path("policy.hcl")
	r.writePolicy(owners, "max_workloads = 1")
	must(t, r.trySetup("files"))
	pid := s.call("pid", "")
	r.gateway.session("files", recipe()).refused(fault.Capacity, "max_workloads")

	r.writePolicy(owners, `allow_executables = ["/**"]`)
	r.writePolicy(r.admitter.Machine.PolicyFile, `allow_executables = ["/nowhere/*"]`)
	r.gateway.await("files", edgeproto.Blocked)
	s.refused(fault.Workload, "allow_executables")
	eventually(t, "the blocked server ends", func() bool { return !alive(pid) })
	if err := r.trySetup("files"); err == nil || !strings.Contains(err.Error(), "machine.hcl") {
		t.Errorf("setup against the machine's policy: %v", err)
	}

	must(t, os.Remove(r.admitter.Machine.PolicyFile))
	r.gateway.await("files", edgeproto.Ready)
	r.writePolicy(owners, "require_sandbx = true")
	r.gateway.await("files", edgeproto.Blocked)
	if problem := r.status().Problem; !strings.Contains(problem, `Did you mean "require_sandbox"`) {
		t.Errorf("status of a broken policy: %q", problem)
	}
}

func TestPolicyStopsAServerThatIsFinishingItsCalls(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	s := r.serve(recipe())
	pid := s.call("pid", "")
	finish := s.hold()
	r.gateway.desire()

	r.writePolicy(r.path("policy.hcl"), `allow_executables = ["/nowhere/*"]`)
	eventually(t, "the forbidden server ends", func() bool { return !alive(pid) })
	if _, err := finish(); !fault.Is(err, fault.Workload) || !strings.Contains(err.Error(), "allow_executables") {
		t.Errorf("the call in flight: %v", err)
	}
}

func TestAMissingProgramNamesThePathSearched(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	missing := recipe()
	missing.Stdio.Command, missing.Stdio.Env["PATH"] = catalog.Text("no-such-server"), catalog.Text("/somewhere/bin")
	r.gateway.desire(deploy("files", missing))
	if err := r.trySetup("files"); err == nil || !strings.Contains(err.Error(), "/somewhere/bin") {
		t.Errorf("got %v", err)
	}
}

func BenchmarkCallThroughTheAgent(b *testing.B) {
	s := startRig(b).serve(recipe())
	s.call("pid", "")
	b.ReportAllocs()
	for b.Loop() {
		s.call("pid", "")
	}
}
