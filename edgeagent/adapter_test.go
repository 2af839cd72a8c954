package edgeagent

import (
	"context"
	"errors"
	"net/http"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

func TestThePlatformCanBeReplaced(t *testing.T) {
	t.Parallel()
	r := startRig(t, func(o *Options) { o.Platform = machine{OS: "plan9", Arch: "mips", Unconfined: true} })
	if facts := r.gateway.state().hello.Facts; facts.Platform != "plan9/mips" || facts.Sandbox != "not enforced" {
		t.Errorf("facts: %+v", facts)
	}
	r.serve(recipe())
	reviews, err := r.Reviews(t.Context())
	if err != nil || len(reviews[0].Warnings) != 1 || !strings.Contains(reviews[0].Warnings[0], "not enforced") {
		t.Errorf("reviews: %+v, %v", reviews, err)
	}
	r.writePolicy(r.path("policy.hcl"), "require_sandbox = true")
	r.gateway.await("files", edgeproto.Blocked)
	r.gateway.session("files", recipe()).refused(fault.Workload, "require_sandbox")
}

type memoryCredentials struct{ values sync.Map }

func (m *memoryCredentials) Get(name string) ([]byte, error) {
	if value, ok := m.values.Load(name); ok {
		return value.([]byte), nil
	}
	return nil, adapter.ErrNoCredential
}
func (m *memoryCredentials) Set(name string, value []byte) error {
	m.values.Store(name, value)
	return nil
}
func (m *memoryCredentials) Delete(name string) error { m.values.Delete(name); return nil }
func (m *memoryCredentials) Kind() string             { return "memory" }

func TestCredentialsCanBeReplaced(t *testing.T) {
	t.Parallel()
	store := &memoryCredentials{}
	r := startRig(t, func(o *Options) { o.Credentials = store })
	r.serve(recipe())
	must(t, r.trySetup("files"))
	held := 0
	store.values.Range(func(_, _ any) bool { held++; return true })
	if onDisk := append(r.holds(secret), r.holds("seed")...); held != 3 || onDisk != nil || r.status().Credentials != "memory" {
		t.Errorf("the store holds %d values, not a key, a token and one secret; on disk: %v", held, onDisk)
	}
}

// markedProcesses adds a variable to every launch.
type markedProcesses struct{}

func (markedProcesses) Open(config upstream.Config) upstream.Server {
	checked := config.Launch
	config.Launch = func(ctx context.Context) (upstream.Launch, error) {
		launch, err := checked(ctx)
		if err == nil {
			launch.Env["MARK"] = "from the adapter"
		}
		return launch, err
	}
	return upstream.Open(config)
}

func TestProcessesCanBeReplaced(t *testing.T) {
	t.Parallel()
	r := startRig(t, func(o *Options) { o.Processes = markedProcesses{} })
	if got := r.serve(recipe()).call("env", "MARK"); got != "from the adapter" {
		t.Errorf("got %q", got)
	}
}

type recordingConnection struct {
	http.Transport
	paths sync.Map
}

func (c *recordingConnection) RoundTrip(r *http.Request) (*http.Response, error) {
	c.paths.Store(r.URL.Path, true)
	return c.Transport.RoundTrip(r)
}

func TestTheConnectionCanBeReplacedAndCarriesEverything(t *testing.T) {
	t.Parallel()
	connection := &recordingConnection{}
	r := startRig(t, func(o *Options) { o.Connection = connection })
	r.gateway.desire(deploy("web", catalog.Recipe{HTTP: &catalog.HTTP{URL: catalog.Text(r.gateway.URL + "/not-mcp")}}))
	if _, err := r.Setup(t.Context(), SetupRequest{MCP: "web", Agreed: true}); err == nil {
		t.Error("an address that is no MCP server became ready")
	}
	for _, path := range []string{edgeproto.PathEnrol, edgeproto.PathRefresh, edgeproto.PathLink, "/not-mcp"} {
		if _, carried := connection.paths.Load(path); !carried {
			t.Errorf("%s went another way", path)
		}
	}
}

type curfew struct{ on atomic.Bool }

func (c *curfew) Allow(_ string, launch catalog.Launch) error {
	if c.on.Load() && filepath.IsAbs(launch.Command) {
		return errors.New("not now, " + launch.Env["TOKEN"])
	}
	return nil
}

func TestTheExecutablePolicyCanBeReplacedAndIsAskedAtEachStart(t *testing.T) {
	t.Parallel()
	policy := &curfew{}
	s := startRig(t, func(o *Options) { o.Executables = policy }).serve(recipe())
	policy.on.Store(true)
	s.refused(fault.Workload, "not now, [redacted]")
}

type scriptedOwner struct {
	agrees  bool
	answers map[string][]string
	steps   []string
}

func (s *scriptedOwner) Show(review adapter.Review) { s.steps = append(s.steps, "show "+review.MCP) }

func (s *scriptedOwner) Confirm(context.Context, adapter.Review) (bool, error) {
	s.steps = append(s.steps, "confirm")
	return s.agrees, nil
}

func (s *scriptedOwner) Ask(_ context.Context, question adapter.Question) ([]string, error) {
	s.steps = append(s.steps, question.Name)
	return s.answers[question.Name], nil
}

func TestTheSetupProviderCanBeReplacedAndIsNotTrusted(t *testing.T) {
	t.Parallel()
	owner := &scriptedOwner{}
	r := startRig(t, func(o *Options) { o.Setup = owner })
	r.gateway.desire(deploy("files", recipe()))
	setup := func(request SetupRequest) error {
		owner.steps, request.MCP = nil, "files"
		_, err := r.Setup(t.Context(), request)
		return err
	}
	if err := setup(SetupRequest{}); !errors.Is(err, ErrDeclined) {
		t.Errorf("declining: %v", err)
	}
	owner.agrees, owner.answers = true, map[string][]string{"workspace": {r.folder}, "token": {"one", "two"}}
	if err := setup(SetupRequest{}); !fault.Is(err, fault.InputInvalid) || r.status().Deployments[0].Readiness != "setup-required" {
		t.Errorf("a wrong answer: %v", err)
	}
	owner.answers["token"] = []string{secret}
	if err := setup(SetupRequest{Digest: recipe("as reviewed").Digest()}); err == nil || owner.steps != nil {
		t.Errorf("a recipe that changed after its review: %v", err)
	}
	if must(t, setup(SetupRequest{})); !slices.Equal(owner.steps, []string{"show files", "confirm", "workspace", "token"}) {
		t.Errorf("steps: %v", owner.steps)
	}
}

// outlineWatcher counts the requests that come with an outline, which would be wrong once it had rewritten them in place.
type outlineWatcher struct {
	upstream.Server
	outlined *atomic.Int32
}

func (w outlineWatcher) Open(config upstream.Config) upstream.Server {
	return outlineWatcher{upstream.Open(config), w.outlined}
}

func (w outlineWatcher) Call(ctx context.Context, request upstream.Request) (upstream.Reply, error) {
	if !reflect.ValueOf(request.Outline).IsZero() {
		w.outlined.Add(1)
	}
	return w.Server.Call(ctx, request)
}

func TestReplacedProcessesAreGivenNoOutline(t *testing.T) {
	t.Parallel()
	var outlined atomic.Int32
	r := startRig(t, func(o *Options) { o.Processes = outlineWatcher{outlined: &outlined} })
	if r.serve(recipe()).call("env", strings.Repeat("X", 4<<10)); outlined.Load() != 0 {
		t.Error("a request had one")
	}
}
