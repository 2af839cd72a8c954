package edgeagent

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
)

func TestRepeatingAJoinChangesNothingEvenAfterALostReply(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.gateway.with(func() { r.gateway.loseReply = edgeproto.PathEnrol })
	if _, err := r.Join(t.Context(), JoinRequest{URL: r.gateway.URL, Name: "laptop", Token: "good"}); err == nil {
		t.Fatal("a join whose reply was lost succeeded")
	}
	first, again := r.join(), r.join()
	if first.Unchanged || !again.Unchanged || first.Fingerprint != again.Fingerprint || len(r.gateway.state().enrolled) != 1 {
		t.Errorf("joins: %+v, %+v; the gateway has %v", first, again, r.gateway.state().enrolled)
	}
	for address, want := range map[string]string{newPuppet(t).URL: "edge leave", "mcp.example": "not a gateway's address"} {
		if _, err := r.Join(t.Context(), JoinRequest{URL: address, Name: "laptop", Token: "good"}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("joining %s: %v", address, err)
		}
	}
}

func TestCallersShareOneRefresh(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.join()
	device, err := r.device()
	must(t, err)
	defer device.Client.HTTP.CloseIdleConnections()
	expired, err := device.Access(t.Context(), "")
	must(t, err)
	var callers sync.WaitGroup
	for range 5 {
		callers.Go(func() {
			if token, err := device.Access(t.Context(), expired); err != nil || token != r.gateway.state().tokens.Access {
				t.Errorf("a caller got a dead token: %v", err)
			}
		})
	}
	callers.Wait()
	saved, err := r.options.Credentials.Get("refresh-token")
	if state := r.gateway.state(); err != nil || state.refreshes != 2 || string(saved) != state.tokens.Refresh {
		t.Errorf("%d refreshes; the saved token is current: %t, %v", state.refreshes, string(saved) == state.tokens.Refresh, err)
	}
}

func TestALostRotationStrandsNoOne(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.join()
	r.gateway.with(func() { r.gateway.loseReply = edgeproto.PathRefresh })
	r.start()
	r.reconnects(func() {
		r.gateway.with(func() { r.gateway.tokens = edgeproto.Tokens{Access: "other", Refresh: "other"} })
		must(t, r.gateway.state().link.Close())
	})
}

func TestAnAgentOutwaitsAGatewayThatIsDown(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.join()
	r.gateway.with(func() { r.gateway.down = true })
	r.launch()
	eventually(t, "status says why", func() bool { status := r.status(); return status.Connection == Connecting && status.Problem != "" })
	r.reconnects(func() { r.gateway.with(func() { r.gateway.down = false }) })
	eventually(t, "heartbeats arrive", func() bool { return r.gateway.state().heartbeats >= 2 })
	if err := r.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "already running") {
		t.Errorf("a second agent: %v", err)
	}
}

func TestALostLinkEndsWorkloadsAndARestartKeepsConsent(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	pid := r.serve(recipe()).call("pid", "")
	r.reconnects(func() { must(t, r.gateway.state().link.Close()) })
	eventually(t, "the workload of the lost link ends", func() bool { return !alive(pid) })
	before := r.gateway.state().hello
	r.gateway.session("files", recipe()).call("pid", "") // Now the agent too has the new link.

	r.stop()
	r.start()
	r.gateway.await("files", edgeproto.Ready)
	r.gateway.session("files", recipe()).call("pid", "")
	if after := r.gateway.state().hello; after.Generation != 2 || after.DesiredVersion != 1 || after.Instance == before.Instance {
		t.Errorf("the hello after a restart: %+v", after)
	}
}

func TestASilentGatewayIsNoticedAndTheLinkHeals(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.join()
	r.gateway.with(func() { r.gateway.staleAfter = 600 })
	r.start()
	r.reconnects(func() { r.gateway.with(func() { r.gateway.staleAfter = 0; r.gateway.frozen.Store(true) }) })
	r.serve(recipe()).call("pid", "")
}

func TestACloneSaysSoAndStandsBack(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.join()
	r.gateway.with(func() {
		r.gateway.refusal = &edgeproto.Refusal{Reason: edgeproto.ReasonClone, Message: "clone", RetryAfter: 600_000}
	})
	r.launch()
	eventually(t, "status reports the clone", func() bool { return strings.Contains(r.status().Problem, "cloned") })
	if dials := r.gateway.state().dials; dials != 1 {
		t.Errorf("%d dials", dials)
	}
}

// holds lists the files of the state folder that contain text.
func (r *rig) holds(text string) (files []string) {
	must(r.t, filepath.WalkDir(r.options.StateDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if data, _ := os.ReadFile(path); strings.Contains(string(data), text) {
				files = append(files, path)
			}
		}
		return nil
	}))
	return files
}

func TestRevocationEndsTheAgentAndErasesItsSecrets(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	pid := r.serve(recipe()).call("pid", "")
	files := r.holds(secret)
	if info, err := os.Stat(files[0]); len(files) != 1 || err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the secret is in %v, with mode %v", files, info.Mode())
	}
	r.gateway.send(edgeproto.Message{Goodbye: edgeproto.Refuse(edgeproto.ReasonRevoked, "revoked")})
	if err := <-r.ended; !errors.Is(err, ErrRevoked) || alive(pid) {
		t.Fatalf("Run returned %v; its server is alive: %t", err, alive(pid))
	}
	if left := append(r.holds(secret), r.holds("seed")...); left != nil || r.status().Connection != Revoked || !errors.Is(r.Run(t.Context()), ErrRevoked) {
		t.Errorf("after revocation: %v, %+v", left, r.status())
	}
	r.join()
	r.start()
	r.gateway.await("files", edgeproto.SetupRequired)
}

func TestAGatewayThatForgotTheDeviceErasesNothing(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	r.serve(recipe())
	r.gateway.send(edgeproto.Message{Goodbye: edgeproto.Refuse(edgeproto.ReasonUnknownDevice, "who?")})
	if err := <-r.ended; err == nil || r.holds(secret) == nil {
		t.Fatalf("Run returned %v, and the secret is in %v", err, r.holds(secret))
	}
}

func TestLeaveTellsTheGatewayOrChangesNothing(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	pid := r.serve(recipe()).call("pid", "")
	r.gateway.with(func() { r.gateway.down = true })
	if err := r.Leave(t.Context(), false); err == nil || !strings.Contains(err.Error(), "--force") || !alive(pid) {
		t.Fatalf("leaving an unreachable gateway: %v", err)
	}
	r.gateway.with(func() { r.gateway.down = false })
	must(t, r.Leave(t.Context(), false))
	if err := <-r.ended; !errors.Is(err, ErrNotEnrolled) || alive(pid) || r.holds(secret) != nil || len(r.gateway.state().enrolled) != 0 {
		t.Errorf("after leaving: Run returned %v, the secret is in %v", err, r.holds(secret))
	}
	r.join()
	r.gateway.with(func() { r.gateway.down = true })
	if must(t, r.Leave(t.Context(), true)); r.status().Connection != NotEnrolled {
		t.Errorf("after leaving by force: %+v", r.status())
	}
}

func TestSetupWorksBeforeTheAgentHasEverRun(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.join()
	r.gateway.with(func() {
		r.gateway.desired = edgeproto.Desired{Version: 1, Deployments: []edgeproto.Deployment{deploy("files", recipe())}}
	})
	must(t, r.trySetup("files"))
	if status := r.status(); status.Connection != Stopped || status.Deployments[0].Readiness != "ready" {
		t.Errorf("status: %+v", status)
	}
	r.start()
	r.gateway.await("files", edgeproto.Ready)
}

func TestAnOlderProtocolVersionServesCalls(t *testing.T) {
	t.Parallel()
	r := startRig(t, func(o *Options) { o.ProtocolVersion = 1 })
	r.serve(recipe()).call("pid", "")
	if heard := string(r.gateway.state().heard); r.status().ProtocolVersion != 1 || strings.Contains(heard, "capacity") {
		t.Errorf("version %d said %s", r.status().ProtocolVersion, heard)
	}
}

func TestTheControlSocketNeedsTheToken(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	var address struct {
		Socket string `json:"socket"`
	}
	published, err := os.ReadFile(r.path("control.json"))
	must(t, errors.Join(err, json.Unmarshal(published, &address)))
	conn, err := new(net.Dialer).DialContext(t.Context(), "unix", address.Socket)
	must(t, err)
	defer conn.Close()
	_, err = conn.Write([]byte(`{"token":"","request":{"verb":"stop"}}`))
	var answer struct {
		Error string `json:"error"`
	}
	must(t, errors.Join(err, json.UnmarshalRead(conn, &answer)))
	if !strings.Contains(answer.Error, "token") || r.status().Connection == Stopped {
		t.Errorf("the answer: %q", answer.Error)
	}
}
