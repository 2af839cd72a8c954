package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// commons is a gateway whose users share all that they can: one process in the cloud, and one device with its link.
type commons struct {
	*daemon
	journal journal
}

// sharedServers are the MCPs of commons.
var sharedServers = []string{"cloud", "pooled"}

func newCommons(t *testing.T) commons {
	j := newJournal(t)
	return commons{newGateway(t, j.mcp("cloud", "legacy", `isolation = "shared"`)+j.mcp("pooled", "legacy")+allowEverything+`
pool "build" {}
target "builders" {
  device   = pool("build")
  strategy = "round-robin"
}
placement "pooled" { target = "builders" }
`), j}
}

func (c commons) open() commons {
	c.start()
	c.startDevice("builder", "--pool", "build").setup("pooled", "dir="+c.journal.dir)
	return c
}

// bystander is a user who has a session open from before the trouble, and opens new ones during it.
type bystander struct {
	gateway *daemon
	key     string
	earlier *bareClient
	visits  int
}

func (c commons) newBystander() *bystander {
	key := c.key("bob")
	b := &bystander{gateway: c.daemon, key: key, earlier: c.bare(key, legacyEra, "/mcp")}
	b.callsBoth(b.earlier)
	return b
}

func (b *bystander) isServed() {
	b.gateway.t.Helper()
	b.visits++
	b.callsBoth(b.earlier)
	for _, era := range []string{legacyEra, statelessEra} {
		b.callsBoth(b.gateway.bare(b.key, era, "/mcp", "Fentaris-Session", strconv.Itoa(b.visits)))
	}
}

// callsBoth asks for answers that are larger than a link's window, so they need flow control to be working.
func (b *bystander) callsBoth(c *bareClient) {
	c.t.Helper()
	const size = 512 << 10
	for _, server := range sharedServers {
		if text := textOf(c.result(mcpwire.MethodCallTool, bigCall(server, size))); len(text) != size {
			c.t.Fatalf("another user's call to %s gave %.300s", server, text)
		}
	}
}

func bigCall(server string, size int) string {
	return fmt.Sprintf(`{"name":"%s__big","arguments":{"bytes":%d}}`, server, size)
}

func TestOneUsersFloodOfCallsDoesNotStopAnother(t *testing.T) {
	// Not parallel: the first call is open until the whole flood has been served.
	const limit, flood = 1024, 1200
	for _, server := range sharedServers {
		t.Run(server, func(t *testing.T) {
			c := newCommons(t).open()
			bob, alice := c.newBystander(), c.bare(c.key("alice"), legacyEra, "/mcp")
			answers := make([]*bareResponse, flood)
			inParallel(flood, func(i int) {
				answers[i] = alice.start(strconv.Itoa(i), mcpwire.MethodCallTool, fmt.Sprintf(`{"name":"%s__hold","_meta":{"progressToken":%d}}`, server, i))
			})
			wantSame(t, "calls that reached the server", c.journal.count(server, "call hold"), limit)
			bob.isServed()

			c.journal.release()
			outcomes := map[string]int{}
			for _, answer := range answers {
				outcome, _, _ := strings.Cut(textOf(answer.last().Result), " ")
				outcomes[outcome]++
			}
			wantSame(t, "outcomes", fmt.Sprint(outcomes), fmt.Sprint(map[string]int{"released": limit, "RATE_LIMITED:": flood - limit}))
			wantSame(t, "a call after the flood", alice.text(server+"__regional"), "regional")
		})
	}
}

func TestOneUsersFloodOfSessionsDoesNotStopAnother(t *testing.T) {
	t.Parallel()
	const limit, flood = 2000, 2200
	c := newCommons(t).open()
	bob, alice := c.newBystander(), c.unconnected(c.key("alice"), "/mcp", mcpwire.HeaderVersion, statelessEra)
	alice.stateless, alice.http.Transport.(*http.Transport).MaxIdleConnsPerHost = true, floodWorkers
	var refused atomic.Int64
	var flooding sync.WaitGroup
	defer flooding.Wait()
	flooding.Go(func() {
		inParallel(flood, func(i int) {
			answer := alice.with("Fentaris-Session", strconv.Itoa(i)).start("1", mcpwire.MethodCallTool, `{"name":"cloud__regional"}`)
			if answer.last(); answer.StatusCode == http.StatusTooManyRequests {
				refused.Add(1)
			}
		})
	})
	c.journal.await("cloud", "call regional", 1)
	bob.isServed()
	flooding.Wait()
	wantSame(t, "sessions that were refused", refused.Load(), flood-limit)
	bob.isServed()
}

const floodWorkers = 32

func inParallel(count int, work func(i int)) {
	var workers sync.WaitGroup
	for worker := range floodWorkers {
		workers.Go(func() {
			for i := worker; i < count; i += floodWorkers {
				work(i)
			}
		})
	}
	workers.Wait()
}

func TestAClientThatNeverReadsDoesNotStopAnother(t *testing.T) {
	// Not parallel: its large answers must come before the gateway gives up on the first.
	c := newCommons(t).open()
	bob, alice := c.newBystander(), c.bare(c.key("alice"), legacyEra, "/mcp")

	// Each answer is more than the sockets between the two will hold, and together they pass what is kept for one user.
	const size = 17 << 20
	alice.http = &http.Client{Transport: &http.Transport{DialContext: dialWithSmallBuffer}}
	var unread []*bareResponse
	// An answer waits 30 s for her. So the device's, which is slow to come, is first, and she reads a little between calls.
	for i, server := range []string{"pooled", "cloud", "cloud", "cloud"} {
		for _, answer := range unread {
			if _, err := io.CopyN(io.Discard, answer.Body, 3<<20); err != nil {
				t.Fatalf("an answer within the bound: %v", err)
			}
		}
		unread = append(unread, alice.start(strconv.Itoa(i), mcpwire.MethodCallTool, bigCall(server, size)))
	}
	bob.isServed()
	c.await("msg=client.disconnected user=alice read_limit=2s")
	if !slices.ContainsFunc(unread, func(answer *bareResponse) bool {
		_, err := io.Copy(io.Discard, answer.Body)
		return errors.Is(err, io.ErrUnexpectedEOF)
	}) {
		t.Error("every answer was kept, beyond the user's bound")
	}
	bob.isServed()
}

// dialWithSmallBuffer keeps the kernel from reading on a client's behalf: it may grow a socket's buffer to 32 MiB.
func dialWithSmallBuffer(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{}).DialContext(ctx, network, address)
	if err == nil {
		err = conn.(*net.TCPConn).SetReadBuffer(1 << 20)
	}
	return conn, err
}

func TestOneUserCannotFillASharedDevice(t *testing.T) {
	t.Parallel()
	c := newCommons(t)
	c.start()
	builder := c.newDevice("builder")
	builder.join("--pool", "build")
	writeFile(t, filepath.Join(builder.state, "policy.hcl"), "max_workloads = 4\n")
	builder.start()
	builder.setup("pooled", "dir="+c.journal.dir)

	alice := c.key("alice")
	var sessions []*bareClient
	for range 4 {
		sessions = append(sessions, c.bare(alice, legacyEra, "/mcp"))
	}
	for _, session := range sessions[:3] {
		wantSame(t, "within her share", session.text("pooled__touch"), "touch")
	}
	wantWithin(t, sessions[3].text("pooled__touch"), "EDGE_CAPACITY", "kept for other users")
	wantSame(t, "another user", c.bare(c.key("bob"), legacyEra, "/mcp").text("pooled__touch"), "touch")
	sessions[0].do(http.MethodDelete, "")
	eventually(t, "she has room again", func() bool { return sessions[3].text("pooled__touch") == "touch" })
}
