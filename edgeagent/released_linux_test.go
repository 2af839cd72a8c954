package edgeagent

import (
	"crypto/ed25519"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/edgeagent/internal/supervisor"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
)

// releasedState is a state folder that the first release wrote, for a gateway that lived for a few seconds. Its device
// agreed to two recipes of "kept", with a folder, a secret, a number and an installation, and denied "refused".
var releasedState = filepath.Join("testdata", "released")

// rerouted takes every request to a test's own gateway, whatever address the state folder remembers.
type rerouted struct{ host *string }

func (r rerouted) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.URL.Host, request.URL.Path = *r.host, strings.TrimPrefix(request.URL.Path, "/_fentaris/edge")
	return http.DefaultTransport.RoundTrip(request)
}

func newReleasedRig(t testing.TB) *rig {
	var host string
	r := newRig(t, func(o *Options) {
		must(t, os.CopyFS(o.StateDir, os.DirFS(releasedState)))
		o.Connection = rerouted{&host}
	})
	host = r.gateway.Listener.Addr().String()
	return r
}

func TestAReleasedStateFolderOpensWhole(t *testing.T) {
	t.Parallel()
	r := newReleasedRig(t)
	status := r.status()
	if d := status.Deployments; status.Name != "laptop" || status.Owner != "alice" || len(d) != 2 || d[0].Readiness != "ready" || d[1].Readiness != "denied" {
		t.Fatalf("status: %+v", status)
	}
	if lines, err := r.Logs("kept"); err != nil || len(lines) != 2 || lines[0].Text != "started" {
		t.Errorf("logs: %+v, %v", lines, err)
	}
	device, err := r.device()
	must(t, err)
	public := device.Client.Key.Public().(ed25519.PublicKey)
	if edgeproto.Fingerprint(public) != status.Fingerprint {
		t.Errorf("the key is %s, and the enrolment's %s", edgeproto.Fingerprint(public), status.Fingerprint)
	}

	desired := supervisor.LoadDesired(r.options.StateDir).Desired
	r.gateway.with(func() {
		r.gateway.enrolled[edgeproto.DeviceID(public)], r.gateway.desired, r.gateway.generation = "laptop", desired, 10
	})
	r.start()
	r.gateway.await("kept", edgeproto.Ready)
	r.gateway.await("refused", edgeproto.Denied)
	kept := desired.Deployments[0].Recipe
	if got := r.gateway.session("kept", kept).call("values", ""); got != "two /usr/share 3 TEST-ONLY-VALUE" {
		t.Errorf("the server has %q", got)
	}

	earlier := *kept.Stdio
	earlier.Args = append(slices.Clone(earlier.Args[:1]), catalog.Text("one"))
	kept.Stdio = &earlier
	r.gateway.desire(deploy("kept", kept))
	r.gateway.await("kept", edgeproto.Ready)
	if got := r.gateway.session("kept", kept).call("values", ""); !strings.HasPrefix(got, "one ") {
		t.Errorf("after a rollback the server has %q", got)
	}
	installations, err := r.Installations(t.Context(), "tool")
	if err != nil || len(installations) != 1 || installations[0].State != adapter.InstallInstalled || installations[0].Attempts != 1 {
		t.Errorf("it must not be installed again: %+v, %v", installations, err)
	}
}

// Whatever one state file holds, the owner's commands answer, and what was never agreed to is not ready.
func FuzzStateFiles(f *testing.F) {
	var names []string
	for _, pattern := range []string{"*.json", "consent/*", "install/records/*", "logs/*", "secrets/*"} {
		found, err := filepath.Glob(filepath.Join(releasedState, pattern))
		must(f, err)
		for _, path := range found {
			content, err := os.ReadFile(path)
			must(f, err)
			f.Add(uint8(len(names)), content)
			names = append(names, strings.TrimPrefix(path, releasedState))
		}
	}
	f.Add(uint8(slices.IndexFunc(names, func(name string) bool { return strings.Contains(name, "records") })), []byte(`{"format":1,"versions":[null]}`))
	r := newReleasedRig(f)
	f.Fuzz(func(t *testing.T, which uint8, content []byte) {
		path := r.path(names[int(which)%len(names)])
		before, err := os.ReadFile(path)
		must(t, err)
		must(t, os.WriteFile(path, content, 0o600))
		defer func() { must(t, os.WriteFile(path, before, 0o600)) }()

		_, _ = r.Logs("")
		_, _ = r.device()
		_, _ = r.admitter.Installs.All()
		r.InstallationHealth()
		for _, deployment := range supervisor.LoadDesired(r.options.StateDir).Deployments {
			if record, err := r.admitter.Store.Get(deployment.MCP); err == nil && deployment.Verify() == nil {
				r.review(deployment, record, nil)
			}
		}
		status, _ := r.Status(t.Context())
		for _, deployment := range status.Deployments {
			if deployment.Readiness == "ready" && deployment.MCP != "kept" {
				t.Errorf("%s is ready", deployment.MCP)
			}
		}
	})
}
