package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

// hiddenHost resolves nowhere, so it can be reached only through the test's proxy.
const hiddenHost = "gateway.invalid"

// privateFront ends TLS for a gateway, with a certificate that no system trusts. It returns that as PEM text.
func privateFront(t *testing.T, gateway string) (*httptest.Server, string) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{DNSNames: []string{hiddenHost}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	target, _ := url.Parse(gateway)
	front := newFront(httputil.NewSingleHostReverseProxy(target))
	front.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}}
	front.StartTLS()
	t.Cleanup(front.Close)
	return front, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))
}

// companyProxy tunnels to the front, for a client that has the password.
func companyProxy(t *testing.T, front *httptest.Server) string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Host != hiddenHost+":443" || r.Header.Get("Proxy-Authorization") == "" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		far, err := new(net.Dialer).DialContext(r.Context(), "tcp", front.Listener.Addr().String())
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer far.Close()
		near, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer near.Close()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(far, near); _ = far.Close() }()
		_, _ = io.Copy(near, far)
	}))
	t.Cleanup(proxy.Close)
	return strings.Replace(proxy.URL, "://", "://alice:sesame@", 1)
}

func TestAnAgentWorksThroughAProxyWithAPrivateCA(t *testing.T) {
	t.Parallel()
	g := startGateway(t, roughOnDevice+`gateway { public_origin = "https://`+hiddenHost+`" }`)
	front, authority := privateFront(t, g.url)
	d := g.newDevice("laptop")
	d.shell = d.with("HTTPS_PROXY="+companyProxy(t, front), "NO_PROXY=", "no_proxy=")
	token, caFile := filepath.Join(t.TempDir(), "jeton d'accès"), filepath.Join(t.TempDir(), "our CA.pem")
	writeFile(t, token, "\uFEFF"+g.run("edge", "token", "--subject", "alice")+"\r\n")
	writeFile(t, caFile, "\uFEFF"+strings.ReplaceAll(authority, "\n", "\r\n"))
	join := []string{"edge", "join", "https://" + hiddenHost, "--name", d.name, "--token-file", token}

	d.refuse("--ca-file", join...)
	d.refuse("holds no certificate", append(join, "--ca-file", token)...)
	d.run(append(join, "--ca-file", caFile)...)
	r := setUpRough(d)
	if got := r.session().call("rough__env", textArgument("DECLARED")); got != "yes" || strings.Contains(r.log(), "sesame") {
		t.Errorf("got %q; the agent's log:\n%s", got, r.log())
	}
}

func TestAnAgentThatACopyReplacesSaysSoAndStandsBack(t *testing.T) {
	t.Parallel()
	r := startRough(t, "")
	r.copied().background("edge", "run")
	r.await("cloned")
	if status := r.run("edge", "status"); !strings.Contains(status, "cloned") || !regexp.MustCompile(`retry_in=(1[6-9]|[23]\d)`).MatchString(r.log()) {
		t.Errorf("status:\n%s", status)
	}
	r.awaitReadiness("rough", "setup-required")
}
