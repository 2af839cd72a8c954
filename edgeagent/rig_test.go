package edgeagent

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

const secret = "s3cr3t-value"

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// machine is this machine, without its owner's home and its machine-wide policy.
type machine adapter.Machine

func (m machine) Machine() adapter.Machine { return adapter.Machine(m) }

// rig is an agent, its gateway, and a folder to grant.
type rig struct {
	*Agent
	t       testing.TB
	gateway *puppet
	folder  string
	// stop ends Run and waits for it. Ended yields its result.
	stop  func()
	ended chan error
}

func newRig(t testing.TB, adjust ...func(*Options)) *rig {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	here := host{}.Machine()
	here.Home, here.PolicyFile = root, filepath.Join(root, "machine.hcl")
	options := Options{StateDir: filepath.Join(root, "state"), Platform: machine(here), Setup: TerminalSetup(nil, io.Discard)}
	options.Credentials = FileCredentials(options.StateDir)
	for _, change := range adjust {
		change(&options)
	}
	agent, err := New(options)
	must(t, err)
	agent.backoff, agent.recheck = 5*time.Millisecond, 50*time.Millisecond
	r := &rig{Agent: agent, t: t, gateway: newPuppet(t), folder: filepath.Join(root, "my café")}
	must(t, os.Mkdir(r.folder, 0o755))
	return r
}

// startRig returns a rig whose agent has joined and is online.
func startRig(t testing.TB, adjust ...func(*Options)) *rig {
	t.Helper()
	r := newRig(t, adjust...)
	r.join()
	r.start()
	return r
}

func (r *rig) join() Enrolment {
	r.t.Helper()
	joined, err := r.Join(r.t.Context(), JoinRequest{URL: r.gateway.URL, Name: "laptop", Token: "good"})
	must(r.t, err)
	return joined
}

// launch starts Run, and start also waits for the link.
func (r *rig) launch() {
	ctx, cancel := context.WithCancel(context.Background())
	ended, done := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(done)
		ended <- r.Run(ctx)
	}()
	r.ended, r.stop = ended, func() { cancel(); <-done }
	r.t.Cleanup(r.stop)
}

func (r *rig) start() {
	r.t.Helper()
	r.reconnects(r.launch)
}

// reconnects waits for the new link that cause leads to.
func (r *rig) reconnects(cause func()) {
	r.t.Helper()
	before := r.gateway.state().link
	cause()
	eventually(r.t, "the agent connects", func() bool { return r.gateway.state().link != before })
}

func (r *rig) status() Status {
	r.t.Helper()
	status, err := r.Status(r.t.Context())
	must(r.t, err)
	return status
}

// recipe starts the test's server with a folder, a secret and these arguments.
func recipe(args ...string) catalog.Recipe {
	stdio := &catalog.Stdio{Command: catalog.Text("fentaris"), Env: map[string]catalog.Template{
		serverVariable: catalog.Text("on"), "FOLDER": {{Setup: "workspace"}}, "TOKEN": {{Setup: "token"}}, "GORACE": catalog.Text("atexit_sleep_ms=0"),
	}}
	for _, arg := range args {
		stdio.Args = append(stdio.Args, catalog.Text(arg))
	}
	return catalog.Recipe{Stdio: stdio, Setup: map[string]catalog.Field{
		"workspace": {Kind: catalog.FieldFolder, Access: catalog.Read}, "token": {Kind: catalog.FieldSecret},
	}}
}

func (r *rig) trySetup(mcp string) error {
	_, err := r.Setup(r.t.Context(), SetupRequest{MCP: mcp, Agreed: true, Values: map[string][]string{"workspace": {r.folder}, "token": {secret}}})
	return err
}

// serve deploys one MCP called "files", sets it up and opens a session.
func (r *rig) serve(recipe catalog.Recipe) session {
	r.t.Helper()
	r.gateway.desire(deploy("files", recipe))
	must(r.t, r.trySetup("files"))
	r.gateway.await("files", edgeproto.Ready)
	return r.gateway.session("files", recipe)
}

func (r *rig) writePolicy(path, text string) { must(r.t, os.WriteFile(path, []byte(text), 0o600)) }

var legacyClient = &upstream.Client{Version: mcpwire.LegacyVersion, Capabilities: jsontext.Value(`{"roots":{},"elicitation":{}}`)}

func (s session) try(tool, text string) (upstream.Reply, error) {
	params := `{"name":"` + tool + `","arguments":{"text":` + string(mcpwire.Quote(text)) + `}}`
	return s.Call(context.Background(), upstream.Request{Method: mcpwire.MethodCallTool, Params: jsontext.Value(params), Client: legacyClient, Peer: s.peer})
}

func textOf(reply upstream.Reply) string {
	for content := range mcpwire.Elements(mcpwire.Get(reply.Result, "content")) {
		return mcpwire.GetString(content, "text")
	}
	return ""
}

func (s session) call(tool, text string) string {
	s.t.Helper()
	reply, err := s.try(tool, text)
	if err != nil || reply.Error != nil {
		s.t.Fatalf("%s: %v %v", tool, err, reply.Error)
	}
	return textOf(reply)
}

func (s session) refused(code fault.Code, saying string) {
	s.t.Helper()
	if _, err := s.try("pid", ""); !fault.Is(err, code) || !strings.Contains(err.Error(), saying) {
		s.t.Fatalf("got %v, want %s with %q", err, code, saying)
	}
}

func alive(pid string) bool {
	number, _ := strconv.Atoi(pid)
	process, err := os.FindProcess(number)
	if err != nil {
		return false
	}
	defer func() { _ = process.Release() }()
	return process.Signal(syscall.Signal(0)) == nil
}

// person is a client's user, who answers each question with what the test passes.
type person struct {
	asked  chan struct{}
	answer chan string
}

func newPerson() person { return person{make(chan struct{}, 1), make(chan string, 1)} }

func (person) Notify(string, jsontext.Value) {}

func (p person) Ask(ctx context.Context, _ string, _ jsontext.Value) (upstream.Reply, error) {
	select {
	case p.asked <- struct{}{}:
	default:
	}
	select {
	case answer := <-p.answer:
		return upstream.Reply{Result: jsontext.Value(answer)}, nil
	case <-ctx.Done():
		return upstream.Reply{}, ctx.Err()
	}
}

// hold starts a call that stays in flight until finish lets it go on, and returns how it ended.
func (s session) hold() (finish func() (string, error)) {
	user := newPerson()
	s.peer = user
	var reply upstream.Reply
	done := make(chan error, 1)
	go func() {
		var err error
		reply, err = s.try("confirm", "")
		done <- err
	}()
	select {
	case <-user.asked:
	case err := <-done:
		s.t.Fatalf("the call ended before it asked: %v %v %s", err, reply.Error, reply.Result)
	}
	return func() (string, error) {
		user.answer <- `{"action":"decline"}`
		err := <-done
		return textOf(reply), err
	}
}
