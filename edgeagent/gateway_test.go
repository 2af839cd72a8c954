package edgeagent

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// puppet is a gateway that speaks the real protocol on real sockets, and says whatever a test wants it to.
type puppet struct {
	*httptest.Server
	t testing.TB

	sync.Mutex
	puppetState
}

type puppetState struct {
	enrolled map[string]string
	tokens   edgeproto.Tokens
	// refreshes counts the token pairs that a refresh gave out, and dials the WebSockets that were asked for.
	refreshes, dials int
	// loseReply names a route whose next reply is lost after it has taken effect.
	loseReply string
	// refusal, if set, is the answer to every hello.
	refusal *edgeproto.Refusal
	// down makes every request fail without an answer.
	down bool
	// staleAfter is the silence that ends a link, if not a minute.
	staleAfter edgeproto.Millis
	// frozen is the present link's switch: once set, nothing that the gateway writes arrives.
	frozen *atomic.Bool

	desired    edgeproto.Desired
	link       *edgeproto.Link
	hello      edgeproto.Hello
	generation int64
	status     edgeproto.Status
	manifests  map[string]string
	heartbeats int
	// heard is every control message of the agent's.
	heard []byte
}

func newPuppet(t testing.TB) *puppet {
	p := &puppet{t: t, puppetState: puppetState{enrolled: map[string]string{}, manifests: map[string]string{}}}
	p.Server = httptest.NewServer(p)
	t.Cleanup(p.Close)
	return p
}

// with runs f under the puppet's lock.
func (p *puppet) with(f func()) {
	p.Lock()
	defer p.Unlock()
	f()
}

func (p *puppet) state() (state puppetState) {
	p.with(func() { state = p.puppetState })
	return state
}

func (p *puppet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if p.state().down {
		panic(http.ErrAbortHandler)
	}
	if r.URL.Path == edgeproto.PathLink {
		p.serveLink(w, r)
		return
	}
	p.Lock()
	defer p.Unlock()
	reply := p.answer(r)
	if p.loseReply == r.URL.Path {
		p.loseReply = ""
		panic(http.ErrAbortHandler)
	}
	if _, refused := reply.(*edgeproto.Refusal); refused {
		w.WriteHeader(http.StatusForbidden)
	}
	_ = json.MarshalWrite(w, reply)
}

func (p *puppet) answer(r *http.Request) any {
	var request struct {
		edgeproto.EnrolRequest
		RefreshToken string `json:"refresh_token"`
	}
	_ = json.UnmarshalRead(r.Body, &request)
	id := edgeproto.DeviceID(request.Proof.PublicKey)
	rotate := func() edgeproto.Tokens {
		p.tokens = edgeproto.Tokens{Access: rand.Text(), Refresh: rand.Text(), AccessExpiresIn: 900_000}
		return p.tokens
	}
	switch path := r.URL.Path; {
	case path == edgeproto.DiscoveryPath:
		return edgeproto.Discovery{BaseURL: p.URL}
	case path == edgeproto.PathChallenge:
		return edgeproto.Challenge{Nonce: rand.Text()}
	case !request.Proof.Verify(path):
		return edgeproto.Refuse(edgeproto.ReasonBadProof, "bad proof")
	case path == edgeproto.PathEnrol && request.JoinToken == "good":
		p.enrolled[id] = request.Profile.Name
		fallthrough
	case path == edgeproto.PathEnrol && p.enrolled[id] != "":
		return edgeproto.Enrolment{DeviceID: id, Name: p.enrolled[id], Owner: "alice", Tokens: rotate()}
	case p.enrolled[id] == "":
		return edgeproto.Refuse(edgeproto.ReasonUnknownDevice, "unknown device")
	case path == edgeproto.PathRevoke:
		delete(p.enrolled, id)
		return struct{}{}
	case request.RefreshToken != "" && request.RefreshToken != p.tokens.Refresh:
		return edgeproto.Refuse(edgeproto.ReasonBadToken, "spent")
	}
	p.refreshes++
	return rotate()
}

func (p *puppet) serveLink(w http.ResponseWriter, r *http.Request) {
	p.with(func() { p.dials++ })
	if strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ") != p.state().tokens.Access {
		w.WriteHeader(http.StatusUnauthorized)
		_ = json.MarshalWrite(w, edgeproto.Refuse(edgeproto.ReasonBadToken, "expired"))
		return
	}
	conn, err := edgeproto.AcceptWebSocket(w, r)
	if err != nil {
		return
	}
	ctx := context.Background()
	frozen := new(atomic.Bool)
	link, err := edgeproto.Admit(ctx, freezable{conn, frozen}, func(hello edgeproto.Hello, version edgeproto.Version) (edgeproto.Welcome, error) {
		p.Lock()
		defer p.Unlock()
		if p.refusal != nil {
			return edgeproto.Welcome{}, p.refusal
		}
		p.hello, p.status = hello, edgeproto.Status{}
		p.generation++
		id := edgeproto.DeviceID(hello.Proof.PublicKey)
		return edgeproto.Welcome{Version: version, DeviceID: id, Name: p.enrolled[id], Generation: p.generation, Heartbeat: 200, StaleAfter: cmp.Or(p.staleAfter, 60_000)}, nil
	})
	if err != nil {
		return
	}
	defer link.Close()
	p.with(func() {
		p.link, p.frozen = link, frozen
		_ = link.Send(ctx, edgeproto.Message{Desired: &p.desired})
	})
	for {
		message, err := link.Recv(ctx)
		if err != nil {
			return
		}
		encoded, _ := json.Marshal(message)
		p.with(func() {
			switch p.heard = append(p.heard, encoded...); {
			case message.Status != nil:
				p.status = *message.Status
			case message.Manifest != nil:
				p.manifests[message.Manifest.MCP] = string(message.Manifest.Content)
			case message.Heartbeat != nil:
				p.heartbeats++
			}
		})
	}
}

type freezable struct {
	edgeproto.Conn
	frozen *atomic.Bool
}

func (f freezable) WriteFrame(frame []byte) error {
	if f.frozen.Load() {
		return nil
	}
	return f.Conn.WriteFrame(frame)
}

func deploy(mcp string, recipe catalog.Recipe) edgeproto.Deployment {
	return edgeproto.Deployment{MCP: mcp, Digest: recipe.Digest(), Recipe: recipe, CallTimeout: 60_000}
}

func (p *puppet) send(message edgeproto.Message) {
	p.t.Helper()
	if err := p.state().link.Send(context.Background(), message); err != nil {
		p.t.Fatal(err)
	}
}

// desire sends a new desired state, and waits until the agent has acknowledged it.
func (p *puppet) desire(deployments ...edgeproto.Deployment) {
	p.t.Helper()
	desired := edgeproto.Desired{Version: p.state().desired.Version + 1, Deployments: deployments}
	p.with(func() { p.desired = desired })
	p.send(edgeproto.Message{Desired: &desired})
	eventually(p.t, "the desired state is acknowledged", func() bool { return p.state().status.DesiredVersion == desired.Version })
}

// await returns an MCP's status once it has this readiness.
func (p *puppet) await(mcp string, readiness edgeproto.Readiness) (found edgeproto.DeploymentStatus) {
	p.t.Helper()
	defer func() {
		if found.Readiness != readiness {
			p.t.Logf("last status: %+v", found)
		}
	}()
	eventually(p.t, mcp+" is "+string(readiness), func() bool {
		for _, status := range p.state().status.Deployments {
			if status.MCP == mcp {
				found = status
			}
		}
		return found.Readiness == readiness
	})
	return found
}

// session opens a workload on the present link, whatever the device has said of it.
func (p *puppet) session(mcp string, recipe catalog.Recipe) session {
	link := p.state().link
	remote := &edgeproto.Remote{
		Route:   edgeproto.Route{DeviceID: link.Welcome.DeviceID, Generation: link.Welcome.Generation, MCP: mcp, Digest: recipe.Digest(), Session: rand.Text(), Subject: "alice"},
		Version: link.Welcome.Version, Open: func(context.Context, edgeproto.Purpose) (*edgeproto.Stream, error) { return link.Open() },
	}
	p.t.Cleanup(func() { _ = remote.Close() })
	return session{Remote: remote, t: p.t}
}

type session struct {
	*edgeproto.Remote
	t    testing.TB
	peer upstream.Peer
}
