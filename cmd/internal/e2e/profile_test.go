//go:build unix

package e2e

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

const profiled = `
mcp "files" {
  stdio {
    command = "fentaris"
    args    = ["mcp", "files", "."]
  }
}
policy "everyone" {
  allow "*" {}
}`

type savedProfile struct {
	adminapi.Profile
	File string `json:"file"`
}

func (s shell) profile(args ...string) savedProfile {
	s.t.Helper()
	return decode[savedProfile](s.t, s.run(append([]string{"profile", "--json"}, args...)...))
}

func (s shell) readProfile(file string) string {
	s.t.Helper()
	text, err := profileText(filepath.Join(s.cwd, file))
	if err != nil {
		s.t.Fatal(err)
	}
	return text
}

// profileAtLength starts a CPU profile that no test outlasts, and returns once it runs on the gateway.
func (s shell) profileAtLength(on *daemon, args ...string) *process {
	s.t.Helper()
	before := strings.Count(on.log(), "msg=profile.started")
	p := s.background(append([]string{"profile", "--duration", "5m"}, args...)...)
	eventually(s.t, "the profile runs", func() bool { return strings.Count(on.log(), "msg=profile.started") > before })
	return p
}

func (g *daemon) awaitNoProfile() {
	g.t.Helper()
	eventually(g.t, "no profile runs", func() bool {
		log := g.log()
		return strings.Count(log, "msg=profile.started") == strings.Count(log, "msg=profile.ended")
	})
}

func TestProfilesAreForAdminsAndAreAudited(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) func(string) *daemon{"one gateway": localGateway, "three gateways": threeGateways} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			folder := filepath.Join(t.TempDir(), "MARKER-folder")
			if err := os.MkdirAll(filepath.Join(folder, "MARKER-argument"), 0o700); err != nil {
				t.Fatal(err)
			}
			g := start(t)(strings.Replace(profiled, `"."`, strconv.Quote(folder), 1))
			g.remote(g.key("alice")).refuse("needs the admin role", "profile")
			g.remote(g.key("ci", "--role", "plan")).refuse("needs the admin role", "profile")
			g.remote(g.key("root", "--mcp", "files")).refuse("the key is only for", "profile")
			status, _, _ := g.fetch(http.MethodPost, adminapi.Prefix+string(adminapi.TakeProfile), "{}")
			wantSame(t, "the status with no credential", status, http.StatusUnauthorized)
			status, _, _ = g.fetch(http.MethodGet, "/debug/pprof/heap", "")
			wantSame(t, "the status of Go's own route", status, http.StatusNotFound)
			wantWithout(t, g.logs(), "profile.started")

			key := g.key("MARKER-root", "--role", "admin")
			g.connect(key, dial{}).call("files__list_files", `{"path":"MARKER-argument"}`)
			root := g.remote(key)
			for _, kind := range []string{"goroutine", "heap", "allocs"} {
				saved := root.profile(kind)
				wantWithout(t, root.readProfile(saved.File), "MARKER", key, g.state)
				eventually(t, "the audit log has the profile", func() bool {
					return slices.ContainsFunc(strings.Split(g.run("audit", "--action", "profile"), "\n"), func(line string) bool {
						return strings.Contains(line, "MARKER-root") && strings.Contains(line, saved.Gateway) && strings.Contains(line, kind)
					})
				})
			}
			g.remote(g.key("brief", "--role", "admin", "--expires", "4m")).refuse("before the profile would end", "profile", "--duration", "5m")
		})
	}
}

func TestAProfileOfCPUShowsTheGatewayAtWorkThroughAnImpatientProxy(t *testing.T) {
	t.Parallel()
	g := startGateway(t, profiled)
	target, _ := url.Parse(g.url)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = &http.Transport{ResponseHeaderTimeout: 4 * time.Second, DisableKeepAlives: true}
	front := httptest.NewServer(proxy)
	defer front.Close()
	root := g.remote(g.key("root", "--role", "admin")).with("FENTARIS_URL=" + front.URL)
	// On a crowded machine the gateway may get too few samples in one profile.
	eventually(t, "a profile shows the operator API at work", func() bool {
		p := root.background("profile", "--duration", "4500ms", "--out", "cpu.pprof")
		for !p.exited() {
			ask(g.shell, adminapi.GetStatus, adminapi.None{})
		}
		wantSame(t, "the exit status", p.wait(), 0)
		wantWithin(t, p.log(), "Profiling for 4.5s")
		profile := root.readProfile("cpu.pprof")
		wantWithin(t, profile, "cpu/nanoseconds")
		return strings.Contains(profile, "fentaris-go/gateway/internal/admin.")
	})
}

func TestAProfileEndsWithItsCommandOrItsGateway(t *testing.T) {
	t.Parallel()
	g := startGateway(t, profiled)
	operator := g.shell
	operator.cwd = t.TempDir()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		p := operator.profileAtLength(g)
		g.refuse("already taking a CPU profile: try again in ", "profile")
		g.profile("heap")
		p.end(signal)
		g.awaitNoProfile()
		left, _ := os.ReadDir(operator.cwd)
		wantSame(t, "the files left behind", len(left), 0)
		wantSame(t, "whether it said why", strings.Contains(p.log(), "nothing was saved"), signal == syscall.SIGINT)
	}
	eventually(t, "the audit log has both", func() bool { return strings.Count(g.run("audit", "--action", "profile"), "cpu, abandoned") == 2 })

	p := operator.profileAtLength(g, "--out", "cpu")
	g.stop()
	wantSame(t, "the exit status", p.wait(), 0)
	wantWithin(t, p.log(), "ended early")
	wantWithin(t, operator.readProfile("cpu"), "cpu/nanoseconds")
}

func TestAProfileNeedsSamplesAndNoTerminal(t *testing.T) {
	t.Parallel()
	g := newGateway(t, profiled)
	g.shell = g.with("GODEBUG=memprofilerate=0")
	g.start()
	g.refuse("does not sample its memory", "profile", "heap")

	keyboard, screen, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer keyboard.Close()
	defer screen.Close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var said strings.Builder
	cmd := g.command(ctx, "fentaris", "profile", "goroutine", "--out", "-")
	cmd.Stdout, cmd.Stderr = screen, &said
	wantSame(t, "whether it failed", cmd.Run() != nil, true)
	wantWithin(t, said.String(), "this is a terminal")
}

func TestAProfileIsOfTheGatewayThatIsNamed(t *testing.T) {
	t.Parallel()
	_, m := onThreeGateways(t, profiled)
	entry, second, third := m.gateways[0], m.gateways[1], m.gateways[2]
	secondID, thirdID := second.profile("goroutine").Gateway, third.profile("goroutine").Gateway
	eventually(t, "the gateways have met", func() bool {
		return len(ask(entry.shell, adminapi.TakeProfile, adminapi.ProfileRequest{Kind: "goroutine"}).OtherGateways) == 2
	})
	wantWithin(t, entry.run("profile", "goroutine"), "Other gateways, for --gateway: ", secondID, thirdID)
	for range m.gateways { // The load balancer takes each in turn.
		saved := m.profile("goroutine", "--gateway", secondID)
		wantSame(t, "the gateway", saved.Gateway, secondID)
		wantWithin(t, saved.File, secondID)
		wantWithin(t, m.readProfile(saved.File), "gateway.(*Gateway).Run")
	}
	m.refuse(thirdID, "profile", "--gateway", "nonsense")

	p := entry.profileAtLength(second, "--gateway", secondID)
	client, _ := third.operator()
	_, err := adminapi.TakeProfile.Call(t.Context(), client, adminapi.ProfileRequest{Gateway: secondID, Duration: catalog.Duration(time.Millisecond)})
	if refusal, ok := errors.AsType[*adminapi.Error](err); !ok || refusal.Status != http.StatusConflict {
		t.Errorf("a second CPU profile of one gateway: %v", err)
	}
	entry.profile("--duration", "1ms")
	p.end(syscall.SIGINT)
	second.awaitNoProfile()

	// The gateway that is profiled gives what it has when it stops. One that only asked gives up.
	p = entry.profileAtLength(third, "--gateway", thirdID, "--out", "cpu")
	third.stop()
	wantSame(t, "the exit status", p.wait(), 0)
	wantWithin(t, entry.readProfile("cpu"), "cpu/nanoseconds")
	p = entry.profileAtLength(second, "--gateway", secondID)
	entry.stop()
	wantSame(t, "the exit status", p.wait(), 1)
	wantWithin(t, p.log(), "is stopping")
	second.awaitNoProfile()
}
