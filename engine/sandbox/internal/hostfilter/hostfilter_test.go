package hostfilter

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/redact"
)

// In these tests every name below loopback.test is 127.0.0.1, no other exists, and no lookup leaves the process.
func TestMain(m *testing.M) {
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"} {
		_, _ = os.Unsetenv(name), os.Unsetenv(strings.ToLower(name))
	}
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		go answerOnce(far)
		return near, nil
	}}
	os.Exit(m.Run())
}

func answerOnce(conn net.Conn) {
	defer conn.Close()
	encoded := make([]byte, 1024)
	size, _ := conn.Read(encoded)
	var m dnsmessage.Message
	if size < 2 || m.Unpack(encoded[2:size]) != nil {
		return
	}
	m.Response, m.RecursionAvailable, m.Additionals = true, true, nil
	if question := m.Questions[0]; !strings.HasSuffix(question.Name.String(), "loopback.test.") {
		m.RCode = dnsmessage.RCodeNameError
	} else if question.Type == dnsmessage.TypeA {
		m.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}, Body: &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}}}}
	}
	encoded, _ = m.Pack()
	_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(encoded))), encoded...))
}

// rig is a filter, with the broker's part played by the test.
type rig struct {
	*testing.T
	*Filter
	mu     sync.Mutex
	visits []string
}

func newRig(t *testing.T, hosts ...string) *rig {
	r := &rig{T: t}
	var err error
	r.Filter, err = Start(Options{Rules: rulesOf(t, hosts...), Redactor: redact.New("Sup3rSecret"), Visited: func(host string, allowed bool) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.visits = append(r.visits, fmt.Sprint(host, " ", allowed))
	}})
	r.must(err)
	t.Cleanup(r.Close)
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) wantVisits(want ...string) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.visits, want) {
		r.Errorf("visited %q, want %q", r.visits, want)
	}
	r.visits = nil
}

// said ends the filter.
func (r *rig) said() (text string) {
	r.Close()
	for notice := range r.Notices() {
		text += notice + "\n"
	}
	return text
}

func (r *rig) dial(destination netip.AddrPort) (net.Conn, error) {
	conn, err := net.Dial("tcp", r.Door.Address.String())
	if err == nil {
		r.Cleanup(func() { conn.Close() })
		_, err = conn.Write(r.Door.Greeting(destination))
	}
	return conn, err
}

// clients returns one that uses the proxy, and one that looks names up and connects by itself.
func (r *rig) clients() (proxied, direct *http.Client) {
	resolver := &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return r.dial(netip.MustParseAddrPort("127.0.0.53:53"))
	}}
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
		name, port, _ := net.SplitHostPort(address)
		found, err := resolver.LookupNetIP(ctx, "ip4", name)
		if err != nil {
			return nil, err
		}
		return r.dial(netip.MustParseAddrPort(found[0].Unmap().String() + ":" + port))
	}}
	through := transport.Clone()
	through.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: r.Door.Address.String()})
	return &http.Client{Transport: through}, &http.Client{Transport: transport}
}

func get(client *http.Client, address string) string {
	response, err := client.Get(address)
	if err != nil {
		return "error: " + err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

// exchange sends text to the proxy as it is, and returns all of the answer.
func (r *rig) exchange(text string) string {
	conn, err := r.dial(r.Door.Address)
	r.must(err)
	_, err = io.WriteString(conn, text)
	r.must(err)
	answer, _ := io.ReadAll(conn)
	return string(answer)
}

func echo(w http.ResponseWriter, request *http.Request) {
	fmt.Fprint(w, request.Host, request.RequestURI, request.Header["X-Forwarded-For"])
}

// sites returns the ports of a plain server and one with TLS.
func sites(t *testing.T) (plain, secure string) {
	first, second := httptest.NewServer(http.HandlerFunc(echo)), httptest.NewTLSServer(http.HandlerFunc(echo))
	t.Cleanup(first.Close)
	t.Cleanup(second.Close)
	return portOf(first.Listener), portOf(second.Listener)
}

func portOf(l net.Listener) string { return fmt.Sprint(l.Addr().(*net.TCPAddr).Port) }

func TestEveryWayInIsJudgedAlike(t *testing.T) {
	plain, secure := sites(t)
	for scheme, port := range map[string]string{"http": plain, "https": secure} {
		open, unnamed := newRig(t, "*.loopback.test:"+port, "127.0.0.1:"+port), newRig(t, "a.loopback.test:"+port)
		for way := range 2 {
			ask := func(r *rig, host string) string {
				proxied, direct := r.clients()
				return get([]*http.Client{proxied, direct}[way], scheme+"://"+host+":"+port+"/a%2Fb?x=1;y=%zz")
			}
			if got := ask(open, "a.loopback.test"); got != "200 a.loopback.test:"+port+"/a%2Fb?x=1;y=%zz[]" {
				t.Errorf("an allowed host gave %q", got)
			}
			for _, got := range []string{ask(open, "loopback.test"), ask(unnamed, "a.loopback.test"), ask(open, "Sup3rSecret.test")} {
				if strings.HasPrefix(got, "200") {
					t.Errorf("%s, way %d: %q", scheme, way, got)
				}
			}
			open.wantVisits("a.loopback.test:"+port+" true", "loopback.test:"+port+" false", "redacted.invalid false")
			unnamed.wantVisits("a.loopback.test:" + port + " false")
		}
		if said := open.said(); strings.Count(said, "\n") != 2 || strings.Contains(strings.ToLower(said), "sup3r") {
			t.Errorf("the log has %q", said)
		}
		if said := unnamed.said(); !strings.Contains(said, `private address. To allow that, add "localhost:`+port) {
			t.Errorf("the log has %q", said)
		}
	}
}

func TestEachRequestOfAConnectionIsJudgedByItsAddress(t *testing.T) {
	allowed, _ := sites(t)
	other, _ := sites(t)
	r := newRig(t, "localhost:"+allowed)
	got := r.exchange("GET http://LOCALHOST.:" + allowed + "/1 HTTP/1.1\r\nHost: elsewhere.test\r\n\r\n" +
		"GET http://localhost:" + allowed + "@127.0.0.1:" + other + "/2 HTTP/1.1\r\nHost: localhost:" + allowed + "\r\n\r\n" +
		"GET /3 HTTP/1.1\r\nHost: localhost:" + allowed + "\r\nConnection: close\r\n\r\n")
	if !strings.Contains(got, "localhost:"+allowed+"/1") || !strings.Contains(got, "403 Forbidden") || !strings.Contains(got, "400 Bad") || strings.Count(got, "200 OK") != 1 {
		t.Errorf("the answers:\n%s", got)
	}
}

func TestMalformedHostsAreRefusedAndNotRepeated(t *testing.T) {
	plain, _ := sites(t)
	r := newRig(t, "*:"+plain, "*.test:"+plain)
	for _, host := range []string{"0x7f.1:" + plain, "2130706433:" + plain, "*.test:" + plain, "a.test", "a.test:0", ":" + plain, "a!b.test:" + plain} {
		if got := r.exchange("CONNECT " + host + " HTTP/1.1\r\nHost: x\r\n\r\n"); !strings.HasPrefix(got, "HTTP/1.1 403") {
			t.Errorf("%s gave %q", host, got)
		}
		r.wantVisits("malformed.invalid false")
	}
}

// lineServer answers each connection, once that has finished sending, with all that it sent.
func lineServer(t *testing.T) string { return serveTCP(t, echoAll) }

func echoAll(conn net.Conn) {
	all, _ := io.ReadAll(conn)
	_, _ = conn.Write(all)
}

func serveTCP(t *testing.T, serve func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

func TestATunnelKeepsEarlyBytesAndHalfCloses(t *testing.T) {
	address, sent := lineServer(t), strings.Repeat("0123456789", 300_000)
	r := newRig(t, address)
	conn, err := r.dial(r.Door.Address)
	r.must(err)
	_, err = io.WriteString(conn, "CONNECT "+address+" HTTP/1.1\r\nHost: x\r\n\r\n"+sent)
	r.must(err)
	r.must(closeWrite(conn))
	if got, _ := io.ReadAll(conn); string(got) != "HTTP/1.1 200 OK\r\n\r\n"+sent {
		t.Errorf("got %d bytes: %.40q", len(got), got)
	}
}

func TestLargeDownloadsArriveWholeOrAreSeenToBeShort(t *testing.T) {
	body := make([]byte, largeBody+17)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	source := http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(len(body)))
		_, _ = w.Write(body[:len(body)-len(request.URL.RawQuery)])
	})
	for _, site := range []*httptest.Server{httptest.NewServer(source), httptest.NewTLSServer(source)} {
		defer site.Close()
		proxied, direct := newRig(t, site.Listener.Addr().String()).clients()
		var all sync.WaitGroup
		for i := range cap(splicing) + 2 {
			all.Go(func() {
				for _, query := range []string{"?short", ""} {
					response, err := []*http.Client{proxied, direct}[i%2].Get(site.URL + query)
					if err != nil {
						t.Error(err)
						return
					}
					got, err := io.ReadAll(response.Body)
					response.Body.Close()
					if (err == nil) != (query == "") || !bytes.HasPrefix(body, got) {
						t.Errorf("%s%s gave %d bytes: %v", site.URL, query, len(got), err)
					}
				}
			})
		}
		all.Wait()
	}
}

func TestConnectionsAreBoundedAndEndWithTheFilter(t *testing.T) {
	address := lineServer(t)
	r := newRig(t, address)
	var open []net.Conn
	for range maxConnections + 2 {
		if conn, err := r.dial(r.Door.Address); err == nil {
			fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: x\r\n\r\n", address)
			if line, _ := bufio.NewReader(conn).ReadString('\n'); strings.Contains(line, "200") {
				open = append(open, conn)
			}
		}
	}
	if said := r.said(); len(open) != maxConnections+1 || !strings.Contains(said, "256 open") {
		t.Errorf("%d were opened, and the log has %q", len(open), said)
	}
	for _, conn := range open {
		_, _ = io.Copy(io.Discard, conn) // It returns once the filter has closed its end.
	}
}

func TestStrangersAndAbandonedConnectionsMakeWay(t *testing.T) {
	stalled := serveTCP(t, func(conn net.Conn) {
		_, _ = http.ReadRequest(bufio.NewReader(conn))
		fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\nx", largeBody)
		<-t.Context().Done()
	})
	plain, _ := sites(t)
	for _, request := range []string{"", "CONNECT " + stalled, "GET http://" + stalled} {
		r := newRig(t, stalled, "localhost:"+plain)
		for range maxConnections + 1 {
			conn, err := net.Dial("tcp", r.Door.Address.String())
			r.must(err)
			defer conn.Close()
			if request != "" {
				fmt.Fprintf(conn, "%s%s HTTP/1.1\r\nHost: x\r\n\r\n", r.Door.Greeting(r.Door.Address), request)
				_, _ = conn.Read(make([]byte, 1024))
				conn.Close()
			}
		}
		proxied, _ := r.clients()
		if got := get(proxied, "http://localhost:"+plain); !strings.HasPrefix(got, "200") {
			t.Errorf("after many of %q, another host gave %q", request, got)
		}
	}
}

func TestATunnelThroughSOCKSHalfCloses(t *testing.T) {
	t.Setenv("HTTPS_PROXY", "socks5://"+serveTCP(t, func(conn net.Conn) {
		for _, answer := range []string{"\x05\x00", "\x05\x00\x00\x01\x7f\x00\x00\x01\x00\x01"} {
			_, _ = conn.Read(make([]byte, 512))
			_, _ = io.WriteString(conn, answer)
		}
		echoAll(conn)
	}))
	r := newRig(t, "outside.test")
	conn, err := r.dial(netip.AddrPortFrom(netip.AddrFrom4(r.names.standIn(parseTarget("outside.test", "443"))), 443))
	r.must(err)
	fmt.Fprint(conn, "hello")
	r.must(closeWrite(conn))
	if got, _ := io.ReadAll(conn); string(got) != "hello" {
		t.Errorf("got %q", got)
	}
}

func TestTheCatalogKnowsEachProxyVariable(t *testing.T) {
	for name := range newRig(t).Env() {
		if !catalog.IsProxyVariable(name) && name != "NODE_USE_ENV_PROXY" && name != "RES_OPTIONS" {
			t.Errorf("no check warns of a recipe's %s", name)
		}
	}
}

func TestTheDoorNeedsItsKey(t *testing.T) {
	address := netip.MustParseAddrPort(lineServer(t))
	r := newRig(t, address.String())
	if own, other := (&Asker{Door: r.Door}), (&Asker{Door: Door{Address: r.Door.Address}}); own.Ask(address) != Direct || other.Ask(address) != Refused {
		t.Error("the key makes no difference")
	}
	r.wantVisits(fmt.Sprint("localhost:", address.Port(), " true"))
}

// companyProxy is as strict as Squid: it wants a password, and tunnels only to 443, where it has one site for all.
func companyProxy(t *testing.T, password string) {
	_, secure := sites(t)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		switch {
		case request.Header.Get("Proxy-Authorization") != "Basic dTpwQHNz":
			w.WriteHeader(http.StatusProxyAuthRequired)
		case request.Method != http.MethodConnect:
			fmt.Fprint(w, "proxied ", request.RequestURI)
		case request.URL.Port() != "443":
			w.WriteHeader(http.StatusForbidden)
		default:
			far, _ := net.Dial("tcp", "127.0.0.1:"+secure)
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprint(conn, "HTTP/1.1 200 Connection established\r\n\r\n")
			join(t.Context(), conn, far)
		}
	}))
	t.Cleanup(proxy.Close)
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY"} {
		t.Setenv(name, "http://u:"+password+"@"+proxy.Listener.Addr().String())
	}
}

func TestBehindACompanyProxy(t *testing.T) {
	companyProxy(t, "p%40ss")
	plain, _ := sites(t)
	t.Setenv("NO_PROXY", "inside.loopback.test")
	r := newRig(t, "outside.test", "wiki.corp", "*.internal", "a.loopback.test", "inside.loopback.test:"+plain, "127.0.0.1:"+plain)
	proxied, direct := r.clients()
	for _, client := range []*http.Client{proxied, direct} {
		for address, want := range map[string]string{
			"https://outside.test/x": "200 outside.test/x[]", "http://outside.test/x": "200 proxied http://outside.test/x", "https://wiki.corp/": "200 wiki.corp/[]",
			"http://inside.loopback.test:" + plain: "200 inside.loopback.test:" + plain + "/[]",
			"https://other.test":                   "", "http://other.test": "", "https://a.loopback.test": "", "http://a.loopback.test": "", "https://db.internal": "",
		} {
			if got := get(client, address); want != "" && got != want || want == "" && strings.HasPrefix(got, "200") {
				t.Errorf("%s gave %q", address, got)
			}
		}
	}
	tunnelled := r.exchange("CONNECT outside.test:80 HTTP/1.1\r\nHost: x\r\n\r\nGET http://other.test/y HTTP/1.1\r\nHost: other.test\r\nConnection: close\r\n\r\n")
	if !strings.HasSuffix(tunnelled, "proxied http://outside.test/y") {
		t.Errorf("a tunnel to port 80 gave %q", tunnelled)
	}
	for _, request := range []string{
		"CONNECT outside.test:80 HTTP/1.1\r\nHost: x\r\n\r\nGET x:http://other.test/", "CONNECT outside.test:80 HTTP/1.1\r\nHost: x\r\n\r\nOPTIONS *",
		"TRACE http://outside.test/", // A proxy would answer with its own password.
	} {
		if got := r.exchange(request + " HTTP/1.1\r\nHost: outside.test\r\nConnection: close\r\n\r\n"); strings.Contains(got, "proxied") {
			t.Errorf("%q gave %q", request, got)
		}
	}
	if env := fmt.Sprint(r.Env()); strings.Contains(env, "p%40ss") {
		t.Errorf("the server is given %s", env)
	}
}

func TestACompanyProxyThatRefusesIsExplainedWithoutItsPassword(t *testing.T) {
	companyProxy(t, "wr0ng")
	for _, scheme := range []string{"http", "https"} {
		r := newRig(t, "outside.test")
		proxied, _ := r.clients()
		got := get(proxied, scheme+"://outside.test") + r.said()
		if !strings.Contains(got, "outside.test is allowed, and cannot be reached: the proxy that Fentaris is given answered 407") || strings.Contains(got, "wr0ng") {
			t.Error(scheme, got)
		}
	}
}
