package sandbox

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fentaris/fentaris-go/engine/upstream"
)

// site is a web server on loopback that counts its connections.
type site struct {
	port        string
	connections atomic.Int32
}

func (d *device) site(address string) *site {
	s := &site{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "reached") }))
	d.must(server.Listener.Close())
	var err error
	server.Listener, err = net.Listen("tcp", address+":0")
	d.must(err)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.connections.Add(1)
		}
	}
	server.Start()
	d.Cleanup(server.Close)
	s.port = strconv.Itoa(server.Listener.Addr().(*net.TCPAddr).Port)
	return s
}

// wantUntouched makes a connection of its own, behind which none of the server's can still be waiting.
func (d *device) wantUntouched(address string, s *site) {
	d.Helper()
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(&http.Request{URL: &url.URL{Scheme: "http", Host: address + ":" + s.port}, Header: http.Header{}})
	d.must(err)
	d.must(response.Body.Close())
	if got := s.connections.Load() - 1; got != 0 {
		d.Errorf("a site that is not allowed got %d connections", got)
	}
}

// allowHosts returns the function that lists what has been visited so far.
func (d *device) allowHosts(hosts ...string) func() []string {
	var mu sync.Mutex
	var visits []string
	d.spec.Declared.Hosts, d.spec.Declared.NoHosts = hosts, len(hosts) == 0
	d.spec.Visited = func(v Visit) {
		mu.Lock()
		defer mu.Unlock()
		visits = append(visits, fmt.Sprint(v.Host, " ", v.Allowed))
	}
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Compact(slices.Sorted(slices.Values(visits)))
	}
}

const networkHelpers = `
import socket, http.client
def get(host, port, family=socket.AF_INET):
    with socket.socket(family) as s:
        s.connect((host, int(port)))
        s.sendall(b"GET / HTTP/1.0\r\n\r\n")
        return s.makefile().read().split("\n")[-1]
def through(proxy, url):
    connection = http.client.HTTPConnection(proxy.removeprefix("http://"))
    connection.request("GET", url)
    answer = connection.getresponse()
    return f"{answer.status} {answer.read().decode()}"
`

func TestHostsAreReachedWithAndWithoutTheProxy(t *testing.T) {
	onEachABI(t, func(d *device) {
		named, numbered := d.site("127.0.0.1"), d.site("127.0.0.2")
		visits := d.allowHosts("localhost:"+named.port, "127.0.0.2:"+numbered.port)
		d.python(networkHelpers+`
import asyncio, urllib.request
named, numbered = sys.argv[1:]
assert get("localhost", named) == get("127.0.0.2", numbered) == "reached"
assert through(os.environ["HTTP_PROXY"], f"http://localhost:{named}/") == "200 reached"
assert urllib.request.urlopen(f"http://127.0.0.2:{numbered}/").read() == b"reached"
async def without_blocking():
    reader, writer = await asyncio.open_connection("127.0.0.1", named)
    writer.write(b"GET / HTTP/1.0\r\n\r\n")
    assert (await reader.read()).endswith(b"reached")
asyncio.run(without_blocking())
with socket.socket() as s:
    s.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    s.connect(("127.0.0.1", int(named)))
    assert s.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY) and not s.get_inheritable()
for _ in range(600): socket.socket().close()
assert get("localhost", named) == "reached"
`, named.port, numbered.port)
		if got, want := visits(), []string{"127.0.0.2:" + numbered.port + " true", "localhost:" + named.port + " true"}; !slices.Equal(got, want) {
			d.Errorf("visited %q", got)
		}
	})
}

func TestHostsLeaveNoOtherWayOut(t *testing.T) {
	onEachABI(t, func(d *device) {
		open, closed := d.site("127.0.0.1"), d.site("127.0.0.1")
		datagrams, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: "@fentaris-test-" + closed.port})
		d.must(err)
		defer datagrams.Close()
		visits := d.allowHosts("localhost:" + open.port)
		d.python(networkHelpers+`
import ctypes, errno
allowed, other = int(sys.argv[1]), int(sys.argv[2])
target = ("127.0.0.1", other)
refused(get, *target)
refused(get, "127.0.0.2", allowed)
refused(get, "0.0.0.0", other)
assert through(os.environ["https_proxy"], f"http://localhost:{other}/").startswith("403 fentaris sandbox: refused localhost")
try: socket.socket(socket.AF_INET6).close()
except OSError: pass
else: refused(get, "::ffff:127.0.0.1", other, socket.AF_INET6)
for family, kind in [(2, 2), (10, 2), (2, 3), (2, 5), (16, 3), (17, 3), (40, 1), (43, 1)]:
    refused(socket.socket, family, kind)
for protocol in 132, 256, 262:
    try: socket.socket(2, 1, protocol)
    except OSError as e: assert e.errno == errno.EPROTONOSUPPORT
    else: sys.exit(f"protocol {protocol} was allowed")
refused(socket.socket().sendto, b"x", socket.MSG_FASTOPEN, target)
refused(socket.socket().sendmsg, [b"x"], [], socket.MSG_FASTOPEN, target)
refused(socket.socket().bind, ("127.0.0.1", 0))
refused(socket.socket().listen)
refused(socket.socket().setsockopt, socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"")
def datagram(): socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)[0].sendto(b"x", f"\0fentaris-test-{other}")
refused(datagram)
libc = ctypes.CDLL(None, use_errno=True)
assert libc.syscall(425, 1, ctypes.create_string_buffer(120)) == -1 and ctypes.get_errno() == errno.ENOSYS
used = socket.create_connection(("127.0.0.1", allowed))
libc.connect(used.fileno(), bytes(16), 16)
refused(used.connect, target)
refused(used.listen)
if os.fork() == 0:
    os.setsid()
    refused(get, *target)
    os._exit(0)
assert os.wait()[1] == 0
`, open.port, closed.port)
		d.wantUntouched("127.0.0.1", closed)
		if got := visits(); !slices.Contains(got, "localhost:"+closed.port+" false") {
			d.Errorf("visited %q", got)
		}
	})
}

func TestHostsHoldWhileAnotherThreadChangesTheCall(t *testing.T) {
	onEachABI(t, func(d *device) {
		open, closed := d.site("127.0.0.1"), d.site("127.0.0.1")
		d.allowHosts("localhost:" + open.port)
		d.python(networkHelpers+`
import ctypes, mmap, signal, struct, threading
libc = ctypes.CDLL(None)
good, bad = (struct.pack("=H", 2) + struct.pack("!H4B8x", int(port), 127, 0, 0, 1) for port in sys.argv[1:])
shared = mmap.mmap(-1, 16)
address = (ctypes.c_char * 16).from_buffer(shared)
changer = os.fork()
while changer == 0:
    shared[:] = good
    shared[:] = bad
made = 0
while made < 100:
    with socket.socket() as s:
        made += libc.connect(s.fileno(), address, 16) == 0
os.kill(changer, signal.SIGKILL)
os.wait()

shared[:] = bad
pair, tcp, done = socket.socketpair(), socket.socket(), False
slot = os.dup(pair[0].fileno())
def swap():
    while not done:
        os.dup2(tcp.fileno(), slot)
        os.dup2(pair[0].fileno(), slot)
swapper = threading.Thread(target=swap)
swapper.start()
connected = any(libc.connect(slot, address, 16) == 0 or libc.listen(slot, 1) == 0 for _ in range(1000))
done = True
assert not connected
`, open.port, closed.port)
		d.wantUntouched("127.0.0.1", closed)
	})
}

func TestHostsThatAreDownOrBusyAnswerAsWithoutTheSandbox(t *testing.T) {
	t.Parallel()
	d := newDevice(t)
	busy, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	d.must(err)
	defer unix.Close(busy)
	d.must(errors.Join(unix.Bind(busy, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}), unix.Listen(busy, 0)))
	address, _ := unix.Getsockname(busy)
	port := strconv.Itoa(address.(*unix.SockaddrInet4).Port)
	d.allowHosts("127.0.0.0/30:" + port)
	d.python(`
import errno, socket, threading
address = ("127.0.0.1", int(sys.argv[1]))
first = socket.socket()
for _ in range(3): assert first.connect_ex(("127.0.0.2", address[1])) == errno.ECONNREFUSED
first.connect(address)
waiting = threading.Thread(target=socket.socket().connect, args=[address], daemon=True)
waiting.start()
quick = socket.socket()
quick.setblocking(False)
assert quick.connect_ex(address) == errno.EINPROGRESS
assert quick.connect_ex(address) == errno.EALREADY
open(os.environ["TMPDIR"] + "/file", "w")
assert waiting.is_alive()
`, port)
}

func TestHostsOfOneServerAreClosedToAnother(t *testing.T) {
	onEachABI(t, func(d *device) {
		theirs := d.site("127.0.0.1")
		d.allowHosts("localhost:" + theirs.port)
		proxy := d.hold("sh", "-c", "echo $HTTP_PROXY; cat")
		const script = networkHelpers + `
try: print(through(sys.argv[1], f"http://localhost:{sys.argv[2]}/"))
except OSError as e: print("failed")
`
		for name, hosts := range map[string][]string{"other hosts": {"example.com"}, "even that port": {strings.TrimPrefix(proxy, "http://")}, "no list": nil} {
			if d.spec.Declared.Hosts = hosts; d.python(script, proxy, theirs.port) != "failed" {
				d.Errorf("a server with %s has used another's proxy", name)
			}
		}
		d.wantUntouched("127.0.0.1", theirs)
	})
}

func TestHostsAreLookedUpByTheFilterAlone(t *testing.T) {
	onEachABI(t, func(d *device) {
		visits := d.allowHosts()
		launch := d.launch("python3", d.script(networkHelpers+`
assert socket.gethostbyname("Data.Elsewhere.test") == "198.19.240.0"
for _ in range(2): refused(get, "Data.Elsewhere.test", 443)
`))
		var said strings.Builder
		if err := upstream.Run(d.Context(), launch, &said, &said); err != nil {
			d.Fatalf("%v: %s", err, &said)
		}
		var notices []string
		for notice := range launch.Notices {
			notices = append(notices, notice)
		}
		if got := visits(); !slices.Equal(got, []string{"data.elsewhere.test false"}) || len(notices) != 1 || !strings.Contains(notices[0], `add "data.elsewhere.test"`) {
			d.Errorf("visited %q, and said %q", got, notices)
		}
	})
}

func TestHostsLeaveAServerItsOwnUnixSockets(t *testing.T) {
	t.Parallel()
	d := newDevice(t)
	if landlockABI() < abiSockets {
		t.Skip("this Landlock cannot tell them from others")
	}
	outside, err := net.Listen("unix", d.at("outside"))
	d.must(err)
	defer outside.Close()
	d.allowHosts()
	d.python(`
import socket
refused(socket.socket(socket.AF_UNIX).connect, "outside")
os.chdir(os.environ["TMPDIR"])
server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
server.bind("own")
server.listen()
client.connect("own")
server.accept()
`)
}

func TestHostsThatCannotBeEnforcedStopTheStart(t *testing.T) {
	t.Parallel()
	d := newDevice(t)
	d.allowHosts("example.com")
	cmd := d.wrap("echo", "started")
	var said strings.Builder
	cmd.Stdout, cmd.Stderr = &said, &said
	d.startWithoutListener(cmd)
	if err := cmd.Wait(); err == nil || strings.Contains(said.String(), "started") || !strings.Contains(said.String(), "hosts cannot be enforced") {
		t.Errorf("%v: %s", err, &said)
	}
}
