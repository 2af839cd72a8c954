package e2e

import (
	"fmt"
	"net"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

const filesOnNamedDevice = `
mcp "files" {
  stdio {
    command = "fentaris"
    args    = ["mcp", "files", setup.workspace]
  }
  setup {
    folder "workspace" {}
  }
}
target "personal" { device = [session_device(), user_default_device()] }
placement "files" { target = "personal" }
policy "everyone" {
  allow "files" {}
}
`

// shareName sets the device up with a folder whose one file holds the device's name.
func (d *device) shareName() {
	folder := d.t.TempDir()
	writeFile(d.t, filepath.Join(folder, "name.txt"), d.name)
	d.setup("files", "workspace="+folder)
}

const readName = `{"path":"name.txt"}`

func TestAgentsOfAllThreeProtocolVersionsServeOnOneGateway(t *testing.T) {
	t.Parallel()
	g := startGateway(t, filesOnNamedDevice)
	key := g.key("alice")
	for _, version := range []string{"1", "2", "3"} {
		d := g.newDevice("v" + version)
		d.join("--subject", "alice")
		d.process = d.background("edge", "run", "--protocol", version)
		d.awaitStatus("online")
		d.shareName()
	}
	for i, listed := range decode[[]adminapi.Device](t, g.run("edge", "list", "--json")) {
		if listed.ProtocolVersion != i+1 || (listed.Capacity > 0) != (i > 0) {
			t.Errorf("got %+v", listed)
		}
	}
	for version := 1; version <= 3; version++ {
		name := "v" + strconv.Itoa(version)
		if got := g.connect(key, dial{headers: map[string]string{"Fentaris-Device": name}}).call("files__read_file", readName); got != name {
			t.Errorf("%s answered for %s", got, name)
		}
	}
}

func TestAUserApprovesTheirOwnDeviceByItsCodeButNotIntoAPool(t *testing.T) {
	t.Parallel()
	g := startGateway(t, filesOnNamedDevice+`pool "build" {}`)
	alice, d := g.remote(g.key("alice")), g.newDevice("laptop")
	joining := d.background("edge", "join", g.url, "--name", d.name, "--no-service")
	code, fingerprint := regexp.MustCompile(`\b[B-Z]{4}-[B-Z]{4}\b`), regexp.MustCompile(`SHA256:\S{43}`)
	eventually(t, "it shows a code and its key", func() bool { return code.MatchString(joining.log()) && fingerprint.MatchString(joining.log()) })

	alice.refuse("only an admin", "edge", "approve", code.FindString(joining.log()), "--pool", "build")
	shown := alice.run("edge", "approve", code.FindString(joining.log()))
	if !strings.Contains(shown, fingerprint.FindString(joining.log())) || !strings.Contains(shown, "127.0.0.1") || joining.wait() != 0 {
		t.Fatalf("the approver saw:\n%s\nand the device said:\n%s", shown, joining.log())
	}
	alice.refuse("only an admin", "edge", "update", d.name, "--pool", "build")
	if got := decode[adminapi.Device](t, alice.run("edge", "get", d.name, "--json")); got.Owner != "alice" || len(got.Pools) > 0 {
		t.Errorf("got %+v", got)
	}

	d.start()
	if ended := decode[adminapi.UserRevocation](t, g.run("user", "revoke", "alice", "--yes", "--json")); ended.Devices != 1 || d.wait() == 0 {
		t.Errorf("revoking the user ended %+v, and the agent said:\n%s", ended, d.log())
	}
}

// fickleNetwork relays TCP on loopback. Each freeze makes the connections that are open lose all that is sent, closes too.
type fickleNetwork struct {
	net.Listener
	freezes atomic.Int64
}

func (n *fickleNetwork) relayTo(t *testing.T, address string) {
	for {
		near, err := n.Accept()
		if err != nil {
			return
		}
		far, err := net.Dial("tcp", address)
		if err != nil {
			_ = near.Close()
			continue
		}
		born := n.freezes.Load()
		for _, ends := range [][2]net.Conn{{near, far}, {far, near}} {
			go func() {
				defer ends[1].Close()
				for buffer := make([]byte, 32<<10); ; {
					count, err := ends[0].Read(buffer)
					if n.freezes.Load() != born {
						<-t.Context().Done()
						return
					}
					if _, failed := ends[1].Write(buffer[:count]); err != nil || failed != nil {
						return
					}
				}
			}()
		}
	}
}

// This runs with the real timings, and so idles for half a minute.
func TestAFrozenLinkIsNoticedAtBothEndsAndHeals(t *testing.T) {
	lengthy(t, "it waits for a link to go stale")
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	network := &fickleNetwork{Listener: listener}
	g := startGateway(t, filesOnNamedDevice+fmt.Sprintf(`gateway { public_origin = "http://%s" }`, listener.Addr()))
	go network.relayTo(t, g.listen)
	d := g.startDevice("laptop", "--subject", "alice")
	d.shareName()
	session := g.connect(g.key("alice"), dial{})
	session.call("files__read_file", readName)

	network.freezes.Add(1)
	frozen := time.Now()
	if lost := session.callFails("EDGE_UNAVAILABLE", "files__read_file", readName); !lost.failure.Details.Indeterminate {
		t.Errorf("a call into the frozen link gave %q", lost.text)
	}
	d.await("silent")
	t.Logf("both ends had given the link up after %s", time.Since(frozen))
	eventually(t, "the same session works again", func() bool { return session.attempt("files__read_file", readName).succeeded() })
}
