package fleet

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet/enrol"
)

const oneTool = `{"tools":[{"name":"read","definition":{"name":"read"}}],"resources":[{"name":"file:///private","definition":{"uri":"file:///private"}}]}`

// agent speaks the real protocol, and does what a test tells it to.
type agent struct {
	edgeproto.Client
	t      *testing.T
	id     string
	tokens edgeproto.Tokens
	hello  edgeproto.Hello
	// statusOf decides each deployment's state. By default it is ready.
	statusOf func(edgeproto.Deployment) edgeproto.DeploymentStatus
	// wrap, if set, stands between the agent and its socket.
	wrap func(edgeproto.Conn) edgeproto.Conn

	link    *edgeproto.Link
	ended   chan error
	desired atomic.Pointer[edgeproto.Desired]
	command atomic.Pointer[edgeproto.InstallationCommand]
	// hanging gets a value for each call that asks to hang, which lasts until it is cancelled or released.
	hanging, release chan struct{}
	workloads        atomic.Int64
	route            atomic.Pointer[edgeproto.Route]
}

func ready(d edgeproto.Deployment) edgeproto.DeploymentStatus {
	return edgeproto.DeploymentStatus{MCP: d.MCP, Digest: d.Digest, Readiness: edgeproto.Ready, LaunchDigest: edgeproto.LaunchDigest(d.Recipe)}
}

func (g *gateway) newAgent() *agent {
	public, key, _ := ed25519.GenerateKey(nil)
	a := &agent{
		Client: edgeproto.Client{Key: key}, t: g.t, id: edgeproto.DeviceID(public), statusOf: ready,
		hello: edgeproto.Hello{Instance: rand.Text()}, hanging: make(chan struct{}, 8), release: make(chan struct{}),
	}
	a.moveTo(g)
	return a
}

func (a *agent) moveTo(g *gateway) {
	if err := a.Discover(a.t.Context(), g.url); err != nil {
		a.t.Fatal(err)
	}
}

func (a *agent) join(name, token string) error {
	enrolled, err := a.Enrol(a.t.Context(), edgeproto.EnrolRequest{JoinToken: token, Profile: edgeproto.Profile{Name: name}})
	a.tokens = enrolled.Tokens
	return err
}

func (g *gateway) token(owner string, uses int) string {
	return must(g.Enrolment.CreateJoinToken(g.t.Context(), operator, enrol.Grant{Owner: owner}, uses, time.Hour))
}

// enrolled returns a device of alice's that has not connected.
func (g *gateway) enrolled(name string) *agent {
	g.t.Helper()
	a := g.newAgent()
	if err := a.join(name, g.token("alice", 1)); err != nil {
		g.t.Fatal(err)
	}
	return a
}

// bringOnline connects an agent, and waits until the gateway has it online on that connection.
func (g *gateway) bringOnline(a *agent) *agent {
	g.t.Helper()
	if err := a.connect(); err != nil {
		g.t.Fatal(err)
	}
	eventually(g.t, "the device is online", func() bool {
		device := g.device(a)
		return device.Status == Online && device.Generation == a.link.Welcome.Generation
	})
	return a
}

func (a *agent) connect() error {
	ctx := a.t.Context()
	conn, err := a.Dial(ctx, a.tokens.Access)
	if err != nil {
		return err
	}
	if a.wrap != nil {
		conn = a.wrap(conn)
	}
	link, err := edgeproto.Greet(ctx, conn, a.Key, a.hello, func(welcome edgeproto.Welcome) func(*edgeproto.Stream) {
		return edgeproto.ServeCalls(welcome, func(_ context.Context, route edgeproto.Route, _ upstream.Peer) (upstream.Server, error) {
			a.workloads.Add(1)
			a.route.Store(&route)
			return echoServer{a}, nil
		})
	})
	if err != nil {
		return err
	}
	ended, statusOf := make(chan error, 1), a.statusOf
	a.link, a.ended, a.hello.Generation = link, ended, link.Welcome.Generation
	go func() {
		defer link.Close()
		for {
			message, err := link.Recv(ctx)
			switch {
			case err != nil:
				ended <- err
				return
			case message.Installation != nil:
				a.command.Store(message.Installation)
			case message.Desired != nil:
				a.desired.Store(message.Desired)
				acknowledge(ctx, link, *message.Desired, statusOf)
			}
		}
	}()
	return nil
}

func acknowledge(ctx context.Context, link *edgeproto.Link, wanted edgeproto.Desired, statusOf func(edgeproto.Deployment) edgeproto.DeploymentStatus) {
	status := &edgeproto.Status{DesiredVersion: wanted.Version}
	for _, deployment := range wanted.Deployments {
		state := statusOf(deployment)
		if status.Deployments = append(status.Deployments, state); state.Readiness == edgeproto.Ready {
			_ = link.Send(ctx, edgeproto.Message{Manifest: &edgeproto.Manifest{MCP: state.MCP, Digest: state.Digest, Content: jsontext.Value(oneTool)}})
		}
	}
	_ = link.Send(ctx, edgeproto.Message{Status: status})
}

func (a *agent) send(message edgeproto.Message) {
	a.t.Helper()
	if err := a.link.Send(a.t.Context(), message); err != nil {
		a.t.Fatal(err)
	}
}

// echoServer answers a call with its params.
type echoServer struct{ *agent }

const hang = `{"hang":true}`

func (s echoServer) Call(ctx context.Context, request upstream.Request) (upstream.Reply, error) {
	if string(request.Params) == hang {
		s.hanging <- struct{}{}
		select {
		case <-ctx.Done():
		case <-s.release:
		}
	}
	return upstream.Reply{Result: request.Params}, ctx.Err()
}

func (echoServer) Notify(string, jsontext.Value) {}

func (s echoServer) Close() error {
	s.workloads.Add(-1)
	return nil
}

// startHanging returns the outcome of a call that has reached the device.
func (g *gateway) startHanging(a *agent) <-chan error {
	g.t.Helper()
	outcome := make(chan error, 1)
	go func() { outcome <- errOf(g.call(a, hang)) }()
	select {
	case <-a.hanging:
	case err := <-outcome:
		g.t.Fatalf("the call ended with %v", err)
	}
	return outcome
}

// decide approves the device that waits with a code for some pools, or denies it if there are none.
func (g *gateway) decide(code string, pools ...string) {
	if len(pools) == 0 {
		must(g.Enrolment.Deny(g.t.Context(), operator, code))
		return
	}
	must(g.Enrolment.Approve(g.t.Context(), operator, code, enrol.Grant{Owner: "alice", Pools: pools}))
}

// tokenBy returns a join token for a user's own devices.
func (g *gateway) tokenBy(who auth.Principal, uses int) string {
	return must(g.Enrolment.CreateJoinToken(g.t.Context(), who, enrol.Grant{}, uses, time.Hour))
}
