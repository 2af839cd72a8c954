//go:build unix

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// soakConfig gives each user the ledger on their own device. The revision changes nothing that needs consent.
func soakConfig(revision int) string {
	return strings.Replace(ledgerConfig(""), `device   = pool("build")
  strategy = "round-robin"`, "device = user_default_device()", 1) + fmt.Sprintf(`
group "revision" { members = ["user%d"] }
policy "guard" {
  deny "ledger" { when = startswith(args.id, "denied") }
}`, revision)
}

// soaker is a user with a device, who calls without pause.
type soaker struct {
	name, key string
	device    *device
	ledger    ledger

	succeeded atomic.Int64
	// crashServer asks for the server of this user's own session to be crashed.
	crashServer atomic.Bool
	// answered holds the ids of the calls that succeeded.
	answered []string
}

// TestCallsStaySafeUnderRandomFaults runs FENTARIS_SOAK_FAULTS faults (default 12), chosen by FENTARIS_SOAK_SEED.
func TestCallsStaySafeUnderRandomFaults(t *testing.T) {
	t.Parallel()
	seed, _ := strconv.ParseUint(cmp.Or(os.Getenv("FENTARIS_SOAK_SEED"), "1"), 10, 64)
	count, _ := strconv.Atoi(cmp.Or(os.Getenv("FENTARIS_SOAK_FAULTS"), "12"))
	random := rand.New(rand.NewPCG(seed, 0))

	g := startGateway(t, soakConfig(0), "--watch=false")
	users := []*soaker{{name: "alice"}, {name: "bob"}}
	ctx, stop := context.WithCancel(t.Context())
	var calling sync.WaitGroup
	defer calling.Wait()
	defer stop()
	for i, u := range users {
		dir, err := filepath.EvalSymlinks(t.TempDir())
		must(t, err)
		u.key, u.ledger, u.device = g.key(u.name), ledger(dir), g.startDevice(u.name+"s-laptop", "--subject", u.name)
		u.device.setup("ledger", "dir="+dir)
		calling.Go(func() { u.keepCalling(ctx, t, g.url, []string{legacyEra, statelessEra}[i]) })
	}

	version, keys := int64(1), []string{}
	faults := []func(u *soaker){
		func(*soaker) {
			keys = append(keys, g.key("carol"))
			g.kill()
			g.start()
		},
		func(u *soaker) {
			u.device.kill()
			u.device.start()
		},
		func(u *soaker) {
			u.crashServer.Store(true)
			eventually(t, "the server has crashed", func() bool { return !u.crashServer.Load() })
		},
		func(u *soaker) {
			// While this device is frozen, the other user's calls go on.
			must(t, u.device.cmd.Process.Signal(syscall.SIGSTOP))
			defer func() { must(t, u.device.cmd.Process.Signal(syscall.SIGCONT)) }()
			for _, other := range users {
				if other != u {
					other.awaitSuccess(t)
				}
			}
		},
		func(u *soaker) { g.run("edge", "disconnect", u.device.name, "--yes") },
		func(*soaker) {
			version++
			g.run("apply", configDir(t, soakConfig(int(version))), "--yes")
		},
	}
	for done := 0; done < count; {
		for _, pick := range random.Perm(len(faults)) {
			faults[pick](users[random.IntN(len(users))])
			for _, u := range users {
				u.awaitSuccess(t)
			}
			done++
		}
	}
	stop()
	calling.Wait()

	for _, u := range users {
		u.checkLedger(t)
	}
	for _, key := range keys {
		if status, _ := g.whoAmI(key); status != http.StatusOK {
			t.Errorf("a key that was made just before a crash gives %d", status)
		}
	}
	if served := g.status().Version; served != version {
		t.Errorf("version %d was acknowledged, and %d is served", version, served)
	}
}

func (u *soaker) awaitSuccess(t *testing.T) {
	before := u.succeeded.Load()
	eventually(t, u.name+"'s calls succeed again", func() bool { return u.succeeded.Load() > before+2 })
}

// keepCalling never repeats a call. After a transport error it opens a new session, as a client would.
func (u *soaker) keepCalling(ctx context.Context, t *testing.T, url, era string) {
	transport := &http.Transport{}
	defer transport.CloseIdleConnections()
	for n := 0; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		session, err := mcp.NewClient(&mcp.Implementation{Name: "soak", Version: "1"}, nil).Connect(ctx,
			&mcp.StreamableClientTransport{Endpoint: url + "/mcp", HTTPClient: &http.Client{Transport: withHeaders{next: transport, token: u.key}}, MaxRetries: -1},
			&mcp.ClientSessionOptions{ProtocolVersion: era})
		if err != nil {
			continue
		}
		for ; err == nil && ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			if u.crashServer.Load() {
				(&client{session, t}).attempt("ledger__crash", withID("crash"))
				u.crashServer.Store(false)
			}
			n++
			id := fmt.Sprint(u.name, "-", n)
			if n%5 == 0 {
				id = "denied-" + id
			}
			began := time.Now()
			a := (&client{session, t}).attempt("ledger__run", withID(id))
			if err = a.err; time.Since(began) >= patience {
				t.Errorf("%s hung", id)
			}
			if a.succeeded() {
				u.answered = append(u.answered, id)
				u.succeeded.Add(1)
				if a.text != string(u.ledger) {
					t.Errorf("%s was answered from %s", id, a.text)
				}
			}
		}
		_ = session.Close() // The gateway may be gone.
	}
}

func (u *soaker) checkLedger(t *testing.T) {
	written, err := os.ReadFile(filepath.Join(string(u.ledger), "ledger"))
	must(t, err)
	runs := map[string]int{}
	for id := range strings.FieldsSeq(string(written)) {
		if runs[id]++; runs[id] > 1 || !strings.HasPrefix(id, u.name+"-") {
			t.Errorf("%s ran %d times on the device of %s", id, runs[id], u.name)
		}
	}
	for _, id := range u.answered {
		if runs[id] == 0 {
			t.Errorf("%s was answered, and never ran", id)
		}
	}
	t.Logf("%s: %d calls ran, and %d were answered", u.name, len(runs), len(u.answered))
}
