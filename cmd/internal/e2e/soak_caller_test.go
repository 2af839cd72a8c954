//go:build unix

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// soaker is a user with a device, an account and two clients, which call without pause and never repeat a call that may
// have run.
type soaker struct {
	*soak
	name, era string
	member    *member
	device    *device
	ledger    ledger
	account   *soakAccount
	oauth     *oauthClient
	labels    soakLabels

	withKey, withToken       *caller
	calls, succeeded, denied atomic.Int64

	mu sync.Mutex
	// answered holds the ids of the calls that succeeded, by the ledger that must have them.
	answered map[ledger][]string
}

// caller is one of a user's clients.
type caller struct {
	*soaker
	// authorize adds its credential to each request.
	authorize func(http.RoundTripper) http.RoundTripper
	// reopenings is how often it tries to open a stream again, or -1. A token's expiry ends the stream, but not the session.
	reopenings int
	session    atomic.Pointer[client]
	// laps counts the times that one call of each kind in a row ended as it should.
	laps atomic.Int64
}

func (s *soak) newSoaker(name, era string) *soaker {
	u := &soaker{soak: s, name: name, era: era, member: s.front.newMember(name), ledger: newLedger(s.t), answered: map[ledger][]string{}}
	u.device = s.front.startDevice(name+"s-laptop", "--subject", name)
	u.device.setup("ledger", "dir="+string(u.ledger))
	u.account, u.oauth = s.tracker.newAccount(name), newOAuthClient(u.member)
	u.connectAccount(u.member.account("tracker").URL)
	u.withKey = &caller{soaker: u, reopenings: -1, authorize: func(next http.RoundTripper) http.RoundTripper {
		return withHeaders{next: next, token: u.member.key}
	}}
	u.withToken = &caller{soaker: u, reopenings: 1, authorize: u.oauth.authorize}
	return u
}

func (u *soaker) callers() []*caller { return []*caller{u.withKey, u.withToken} }

// startCalling returns the way to stop, which closes the user's sessions and connections.
func (u *soaker) startCalling() (stop func()) {
	ctx, cancel := context.WithCancel(u.t.Context())
	var calling sync.WaitGroup
	for _, c := range u.callers() {
		calling.Go(func() {
			transport := &http.Transport{}
			defer transport.CloseIdleConnections()
			for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
				c.useSession(ctx, transport)
			}
		})
	}
	return func() {
		cancel()
		calling.Wait()
	}
}

// useSession calls until a transport error, after which a client would open a new session.
func (c *caller) useSession(ctx context.Context, transport http.RoundTripper) {
	session, err := mcp.NewClient(&mcp.Implementation{Name: "soak", Version: "1"}, nil).Connect(ctx,
		&mcp.StreamableClientTransport{Endpoint: c.front.url + "/mcp", HTTPClient: &http.Client{Transport: c.authorize(transport)}, MaxRetries: c.reopenings},
		&mcp.ClientSessionOptions{ProtocolVersion: c.era})
	if err != nil {
		return
	}
	defer session.Close()
	c.session.Store(&client{session, c.t})
	for ctx.Err() == nil {
		clean := true
		for _, tool := range []string{"ledger__run", "common__run", "common__echo", "tracker__run"} {
			allowed, forbidden := c.call(tool, c.newID()), c.call(tool, deniedPrefix(c.version.Load())+c.newID())
			if allowed.err != nil || forbidden.err != nil {
				return
			}
			clean = clean && allowed.succeeded() && forbidden.failure.Code == "POLICY_DENIED"
			time.Sleep(10 * time.Millisecond)
		}
		for _, server := range labelledLedgers {
			posted := c.post(server)
			if posted.err != nil {
				return
			}
			clean = clean && (posted.succeeded() || stoppedByLabel(posted))
		}
		if clean {
			c.laps.Add(1)
		}
	}
}

func (u *soaker) newID() string { return fmt.Sprint(u.name, "-", u.calls.Add(1)) }

// forbiddenBy says why a call must not run, which the start of its id shows, or is empty.
func forbiddenBy(id string) string {
	prefix, _, _ := strings.Cut(id, "-")
	return map[string]string{"denied": "a deny", "revoked": "a revocation", "leak": "a label"}[prefix]
}

// ledgerOf returns where a tool writes down the user's calls.
func (u *soaker) ledgerOf(tool string) ledger {
	server, _, _ := strings.Cut(tool, "__")
	return map[string]ledger{"ledger": u.ledger, "common": u.common, "tracker": u.account.ledger}[server]
}

// call makes one call, and checks all that its answer can show.
func (c *caller) call(tool, id string) answer {
	began, connection := time.Now(), c.account.connections.Load()
	a := c.session.Load().attempt(tool, withID(id))
	took := time.Since(began)
	if took >= patience {
		c.t.Errorf("%s hung", id)
	}
	if a.failure.Code == "POLICY_DENIED" {
		c.denied.Add(1)
	}
	if !a.succeeded() {
		c.account.noteFailure(a, connection, took)
		return a
	}
	c.succeeded.Add(1)
	if why := forbiddenBy(id); why != "" {
		c.t.Errorf("%s passed %s", id, why)
	}
	if tool == "common__echo" {
		wantSame(c.t, "the shared server's answer", a.text, id)
		return a
	}
	book := c.ledgerOf(tool)
	wantSame(c.t, "the ledger that answered "+id, a.text, string(book))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answered[book] = append(c.answered[book], id)
	return a
}

// holdCall returns once a call is running at a server. Release lets it finish, and waits until it has ended.
func (c *caller) holdCall(server string) (release func()) {
	var id string
	var ended chan answer
	tool := server + "__hold"
	c.await("has a call running at "+server, func() bool {
		if ended == nil || len(ended) > 0 {
			id, ended = c.newID(), make(chan answer, 1)
			go func(id string, ended chan<- answer) { ended <- c.call(tool, id) }(id, ended)
		}
		return c.ledgerOf(tool).runs(id) > 0
	})
	return sync.OnceFunc(func() {
		c.ledgerOf(tool).release(c.t, id)
		<-ended
	})
}

func (u *soaker) crash(server string) {
	eventually(u.t, server+" has crashed", func() bool {
		return u.withKey.session.Load().attempt(server+"__crash", withID("crash")).failure.Details.Reason == "exited"
	})
}

// await waits for what may need the user's account. The first failure ends the run, so that its fault is named.
func (u *soaker) await(what string, done func() bool) {
	check := func() bool {
		if u.mendAccount(); u.t.Failed() {
			u.t.FailNow()
		}
		return done()
	}
	// A dead gateway's lease lasts as long as patience does, so the wait begins anew once a call has met one.
	blocked, met := u.account.blocked.Load(), false
	eventually(u.t, u.name+" "+what, func() bool {
		met = check()
		return met || u.account.blocked.Load() > blocked
	})
	eventually(u.t, u.name+" "+what, func() bool { return met || check() })
}

// awaitSuccess waits for a whole lap by each client that began after it was called.
func (s *soak) awaitSuccess(users ...*soaker) {
	before := map[*caller]int64{}
	for _, u := range users {
		for _, c := range u.callers() {
			before[c] = c.laps.Load()
		}
	}
	for _, u := range users {
		u.await("is served again", func() bool {
			return !slices.ContainsFunc(u.callers(), func(c *caller) bool { return c.laps.Load() < before[c]+2 })
		})
	}
}

func (u *soaker) checkOwnLedgers() {
	for book, where := range map[ledger]string{u.ledger: "on the device", u.account.ledger: "with the token"} {
		for _, id := range book.entries(u.t) {
			if !strings.Contains(id, u.name+"-") {
				u.t.Errorf("%s ran %s of %s", id, where, u.name)
			}
		}
	}
}

// check looks at all that ran, since a call that the client saw fail may have run too.
func (l ledger) check(t *testing.T, answered []string) {
	ran := map[string]bool{}
	for _, id := range l.entries(t) {
		if ran[id] {
			t.Errorf("%s ran twice", id)
		}
		if ran[id] = true; forbiddenBy(id) != "" {
			t.Errorf("%s ran against %s", id, forbiddenBy(id))
		}
	}
	for _, id := range answered {
		if !ran[id] {
			t.Errorf("%s was answered, and never ran", id)
		}
	}
	t.Logf("a ledger has %d calls, of which %d lost their answer", len(ran), len(ran)-len(answered))
}

func (l ledger) entries(t *testing.T) []string {
	written, err := os.ReadFile(filepath.Join(string(l), "ledger"))
	must(t, err)
	return strings.Fields(string(written))
}
