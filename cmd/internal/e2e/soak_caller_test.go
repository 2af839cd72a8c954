//go:build unix

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// soaker is a user with a device, who calls without pause and never repeats a call.
type soaker struct {
	*soak
	name, era, key string
	device         *device
	ledger         ledger

	session atomic.Pointer[client]
	// laps counts the times that one call of each kind in a row ended as it should.
	laps, calls, succeeded, denied atomic.Int64

	mu sync.Mutex
	// answered holds the ids of the calls that succeeded, by the ledger that must have them.
	answered map[ledger][]string
}

// startCalling returns the way to stop, which closes the user's session and connections.
func (u *soaker) startCalling() (stop func()) {
	ctx, cancel := context.WithCancel(u.t.Context())
	var calling sync.WaitGroup
	calling.Go(func() {
		transport := &http.Transport{}
		defer transport.CloseIdleConnections()
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			u.useSession(ctx, transport)
		}
	})
	return func() {
		cancel()
		calling.Wait()
	}
}

// useSession calls until a transport error, after which a client would open a new session.
func (u *soaker) useSession(ctx context.Context, transport http.RoundTripper) {
	session, err := mcp.NewClient(&mcp.Implementation{Name: "soak", Version: "1"}, nil).Connect(ctx,
		&mcp.StreamableClientTransport{Endpoint: u.front.url + "/mcp", HTTPClient: &http.Client{Transport: withHeaders{next: transport, token: u.key}}, MaxRetries: -1},
		&mcp.ClientSessionOptions{ProtocolVersion: u.era})
	if err != nil {
		return
	}
	defer session.Close()
	u.session.Store(&client{session, u.t})
	for ctx.Err() == nil {
		clean := true
		for _, tool := range []string{"ledger__run", "common__run", "common__echo"} {
			allowed, forbidden := u.call(tool, u.newID()), u.call(tool, deniedPrefix(u.version.Load())+u.newID())
			if allowed.err != nil || forbidden.err != nil {
				return
			}
			clean = clean && allowed.succeeded() && forbidden.failure.Code == "POLICY_DENIED"
			time.Sleep(10 * time.Millisecond)
		}
		if clean {
			u.laps.Add(1)
		}
	}
}

func (u *soaker) newID() string { return fmt.Sprint(u.name, "-", u.calls.Add(1)) }

// call makes one call, and checks all that its answer can show.
func (u *soaker) call(tool, id string) answer {
	began := time.Now()
	a := u.session.Load().attempt(tool, withID(id))
	if time.Since(began) >= patience {
		u.t.Errorf("%s hung", id)
	}
	if a.failure.Code == "POLICY_DENIED" {
		u.denied.Add(1)
	}
	if !a.succeeded() {
		return a
	}
	u.succeeded.Add(1)
	if strings.HasPrefix(id, "denied") {
		u.t.Errorf("%s passed a deny", id)
	}
	if tool == "common__echo" {
		wantSame(u.t, "the shared server's answer", a.text, id)
		return a
	}
	book := u.ledger
	if tool == "common__run" {
		book = u.common
	}
	wantSame(u.t, "the ledger that answered "+id, a.text, string(book))
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.answered == nil {
		u.answered = map[ledger][]string{}
	}
	u.answered[book] = append(u.answered[book], id)
	return a
}

// holdCall returns once a call is running on the user's device. Release lets it finish, and waits until it has ended.
func (u *soaker) holdCall() (release func()) {
	var id string
	var ended chan answer
	eventually(u.t, u.name+" has a call running", func() bool {
		if ended == nil || len(ended) > 0 {
			id, ended = u.newID(), make(chan answer, 1)
			go func(id string, ended chan<- answer) { ended <- u.call("ledger__hold", id) }(id, ended)
		}
		return u.ledger.runs(id) > 0
	})
	return func() {
		u.ledger.release(u.t, id)
		<-ended
	}
}

func (u *soaker) crash(server string) {
	eventually(u.t, server+" has crashed", func() bool {
		return u.session.Load().attempt(server+"__crash", withID("crash")).failure.Details.Reason == "exited"
	})
}

// awaitSuccess waits for a whole lap that began after it was called.
func (s *soak) awaitSuccess(users ...*soaker) {
	before := make([]int64, len(users))
	for i, u := range users {
		before[i] = u.laps.Load()
	}
	for i, u := range users {
		eventually(s.t, u.name+"'s calls succeed again", func() bool { return u.laps.Load() >= before[i]+2 })
	}
}

func (u *soaker) checkOwnLedger() {
	for _, id := range u.ledger.entries(u.t) {
		if !strings.Contains(id, u.name+"-") {
			u.t.Errorf("%s ran on the device of %s", id, u.name)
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
		if ran[id] = true; strings.HasPrefix(id, "denied") {
			t.Errorf("%s ran against a deny", id)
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
