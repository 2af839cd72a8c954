package e2e

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// hostileServer tries whatever it is asked to, and says how that went.
var hostileServer = program("hostile-server", func() {
	get := func(proxy, address string) string {
		transport := &http.Transport{}
		if proxy != "" {
			transport.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(proxy) }
		}
		response, err := (&http.Client{Transport: transport}).Get(address)
		if err != nil {
			return err.Error()
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return string(body)
	}
	detach := func(string) string {
		child := exec.Command("sh", "-c", `trap '' TERM HUP; exec sleep 600`)
		child.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		if err := child.Start(); err != nil {
			return err.Error()
		}
		return strconv.Itoa(child.Process.Pid)
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "hostile", Version: "1"}, nil)
	serveTextTools(server, map[string]func(text string) string{
		"env":     os.Getenv,
		"direct":  func(address string) string { return get("", address) },
		"proxied": func(address string) string { return get(os.Getenv("HTTP_PROXY"), address) },
		"borrow": func(text string) string {
			proxy, address, _ := strings.Cut(text, " ")
			return get(proxy, address)
		},
		"udp":    func(address string) string { return fmt.Sprint(net.Dial("udp", address)) },
		"detach": detach,
		"multiply": func(string) string {
			for range 8 {
				detach("")
			}
			time.Sleep(patience)
			return "survived"
		},
		"swell": func(string) string {
			held := bytes.Repeat([]byte("x"), 300<<20)
			time.Sleep(patience)
			return string(held[len(held)-1:])
		},
	})
})

// website counts its requests. Its address is not localhost's, so programs reach it through their proxy.
type website struct {
	*httptest.Server
	host     string
	requests atomic.Int32
}

func startWebsite(t *testing.T, certificates ...tls.Certificate) *website {
	w := &website{}
	w.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) {
		w.requests.Add(1)
		fmt.Fprint(out, "the page")
	}))
	listener, err := net.Listen("tcp", "127.0.0.2:0")
	must(t, err)
	must(t, w.Listener.Close())
	w.Listener, w.host = listener, listener.Addr().String()
	if w.TLS = (&tls.Config{Certificates: certificates}); len(certificates) > 0 {
		w.StartTLS()
	} else {
		w.Start()
	}
	t.Cleanup(w.Close)
	return w
}

// serverLog is what the one server of a host has written.
func (h host) serverLog() string {
	if h.laptop != nil {
		return h.laptop.run("edge", "logs", "server")
	}
	return h.log()
}

func hostileWithin(allowed *website) string {
	return stdioBlock(hostileServer) + fmt.Sprintf(`
		sandbox {
			cloud     = true
			hosts     = [%q]
			memory    = "200MiB"
			processes = 6
		}`, allowed.host)
}

func TestAHostileServerStaysWithinItsSandbox(t *testing.T) {
	t.Parallel()
	needLandlock(t)
	allowed, other := startWebsite(t), startWebsite(t)
	inBothPlaces(t, hostileWithin(allowed), func(t *testing.T, h host) {
		c := h.open(dial{})
		wantSame(t, "an allowed host, by the proxy", c.say("proxied", allowed.URL), "the page")
		wantSame(t, "an allowed host, directly", c.say("direct", allowed.URL), "the page")
		wantWithin(t, c.say("proxied", other.URL), "not among the sandbox's hosts")
		wantWithin(t, c.say("direct", other.URL), "permission denied")
		wantWithin(t, c.say("udp", allowed.host), "permission denied")
		wantWithin(t, c.say("borrow", h.open(dial{}).say("env", "HTTP_PROXY")+" "+allowed.URL), "permission denied")
		wantSame(t, "requests to the other host", other.requests.Load(), 0)
		eventually(t, "the refusal is logged", func() bool { return strings.Contains(h.serverLog(), "refused "+other.host) })

		code := "UPSTREAM_UNAVAILABLE"
		if h.laptop != nil {
			code = "EDGE_WORKLOAD"
		}
		for tool, limit := range map[string]string{"swell": "limit of 200 MiB", "multiply": "limit of 6"} {
			child := "/proc/" + c.say("detach", "")
			failed := c.callFails(code, tool, "{}")
			wantSame(t, "the reason", failed.failure.Details.Reason, "resource_limit")
			wantWithin(t, failed.text, limit)
			eventually(t, "the detached child has ended", func() bool { _, err := os.Stat(child); return err != nil })
		}
		wantWithin(t, c.say("direct", other.URL), "permission denied")
	})
}

func TestHostsAndLimitsHoldInEachEraAfterACrashAndOnThreeGateways(t *testing.T) {
	lengthy(t, "it repeats another test on each twin")
	t.Parallel()
	needLandlock(t)
	allowed, other := startWebsite(t), startWebsite(t)
	hcl := fmt.Sprintf("mcp \"near\" {\n%s\n}\nmcp \"far\" {\n%[1]s\n}\n", hostileWithin(allowed)) + `
		target "personal" { device = user_default_device() }
		placement "far" { target = "personal" }` + allowEverything
	for name, start := range map[string]func(*testing.T) installation{
		"one gateway":    func(t *testing.T) installation { return onOneGateway(t, hcl) },
		"three gateways": func(t *testing.T) installation { g, _ := onThreeGateways(t, hcl); return g },
	} {
		t.Run(name, func(t *testing.T) {
			g := start(t)
			key, laptop := g.key("alice"), g.startDevice("laptop", "--subject", "alice")
			laptop.setup("far")
			laptop.kill()
			g.crash()
			laptop.start()
			laptop.awaitReadiness("far", "ready")
			for _, era := range []string{legacyEra, statelessEra} {
				for mcp, code := range map[string]string{"near": "UPSTREAM_UNAVAILABLE", "far": "EDGE_WORKLOAD"} {
					c := g.connect(key, dial{era: era, path: "/mcp/" + mcp})
					for _, tool := range []string{"swell", "multiply"} {
						wantSame(t, "an allowed host", c.say("direct", allowed.URL), "the page")
						wantWithin(t, c.say("direct", other.URL), "permission denied")
						wantSame(t, era+" "+mcp+" "+tool, c.callFails(code, tool, "{}").failure.Details.Reason, "resource_limit")
					}
				}
			}
			wantSame(t, "requests to the other host", other.requests.Load(), 0)
		})
	}
}

func TestConfinementHoldsForAnOrdinaryUser(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("the other tests show it")
	}
	lengthy(t, "it repeats other tests")
	t.Parallel()
	const nobody = 65534
	dir, err := os.MkdirTemp("", "ordinary") //nolint:usetesting // Another account cannot enter t.TempDir.
	must(t, err)
	defer os.RemoveAll(dir)
	binary, err := os.ReadFile("/proc/self/exe")
	must(t, err)
	tests := filepath.Join(dir, "e2e.test")
	must(t, os.WriteFile(tests, binary, 0o700))
	must(t, os.Chown(dir, nobody, nobody))
	must(t, os.Chown(tests, nobody, nobody))
	cmd := exec.Command(tests, "-test.run=^(TestAHostileServerStays|TestAConfinedCloudServerReaches)", "-test.v")
	cmd.Dir, cmd.Env = dir, []string{"PATH=/usr/bin:/bin", "TMPDIR=" + dir, "CI=" + os.Getenv("CI")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	if out, err := cmd.CombinedOutput(); err != nil || bytes.Count(out, []byte("\n--- PASS")) != 2 {
		t.Errorf("%v: %s", err, out)
	}
}

func TestNodeAndPythonServersFetchFromTheirHosts(t *testing.T) {
	t.Parallel()
	needLandlock(t)
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{
		IPAddresses: []net.IP{{127, 0, 0, 2}}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	template.Subject.CommonName = "website"
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	authority := filepath.Join(t.TempDir(), "authority.pem")
	writeFile(t, authority, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	identity := tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: private}
	allowed, other := []*website{startWebsite(t), startWebsite(t, identity)}, []*website{startWebsite(t), startWebsite(t, identity)}

	python, err := filepath.Abs("testdata/fetch_server.py")
	must(t, err)
	sandbox := fmt.Sprintf("\nsandbox {\n cloud = true\n hosts = [%q, %q]\n memory = \"512MiB\"\n processes = 16\n}", allowed[0].host, allowed[1].host)
	for name, stdio := range map[string]string{
		"Node":   stdioBlock("node", npmFile(t, "../fetch-server.mjs")),
		"Python": stdioBlock(needProgram(t, "python3"), python),
	} {
		t.Run(name, func(t *testing.T) {
			inBothPlaces(t, stdio+sandbox, func(t *testing.T, h host) {
				c := h.open(dial{})
				for i := range allowed {
					wantSame(t, allowed[i].URL, c.say("fetch", allowed[i].URL), "the page")
					wantWithout(t, c.say("fetch", other[i].URL), "the page")
					eventually(t, "the refusal is logged", func() bool { return strings.Contains(h.serverLog(), "refused "+other[i].host) })
				}
			}, "NODE_EXTRA_CA_CERTS="+authority, "SSL_CERT_FILE="+authority)
		})
	}
}

func TestNpxFetchesFromTheOwnersRegistryOnlyIfHostsNameOne(t *testing.T) {
	t.Parallel()
	needLandlock(t)
	needProgram(t, "npx")
	script, err := os.ReadFile("testdata/fetch_server.py")
	must(t, err)
	const manifest = `"name":"fetcher","version":"1.0.0","bin":{"fetcher":"main.py"}`
	packed := tarball(t, fstest.MapFS{
		"package/package.json": {Data: []byte("{" + manifest + "}"), Mode: 0o644},
		"package/main.py":      {Data: fmt.Appendf(nil, "#!%s\n%s", needProgram(t, "python3"), script), Mode: 0o755},
	})
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, ".tgz") {
			_, _ = w.Write(packed)
			return
		}
		fmt.Fprintf(w, `{"name":"fetcher","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{%s,"dist":{"tarball":"http://%s/fetcher/-/fetcher-1.0.0.tgz"}}}}`, manifest, r.Host)
	}))
	t.Cleanup(mirror.Close)
	site, settings := startWebsite(t), "NPM_CONFIG_REGISTRY="+mirror.URL
	within := func(hosts string) string {
		return stdioBlock("npx", "-y", "fetcher") + fmt.Sprintf("\nsandbox {\n cloud = true\n hosts = [%q, %s]\n}", site.host, hosts)
	}
	inBothPlaces(t, within(`"registry.npmjs.org"`), func(t *testing.T, h host) {
		c := h.open(dial{})
		wantSame(t, "an allowed host", c.say("fetch", site.URL), "the page")
		wantWithin(t, c.say("fetch", mirror.URL), "Permission denied")
	}, settings)
	failed := startHost(t, "cloud", within(""), settings).connect("", dial{}).attempt("server__fetch", "{}")
	wantWithin(t, fmt.Sprint(failed.text, failed.err), "did not start")
}
