package registry

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
)

var links = regexp.MustCompile(`http://[^"]+`)

// npmrcFor has the scope @acme come from a registry that takes the token.
func npmrcFor(registry string) string {
	_, place, _ := strings.Cut(registry, ":")
	return "@acme:registry=" + registry + "\n" + place + "/:_authToken=" + token + "\n"
}

func TestARelayPassesOnReadsOfPackagesAndNothingElse(t *testing.T) {
	m := newMachine(t)
	var asked atomic.Int32
	m.write("owner/.npmrc", npmrcFor(m.serve(func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		switch got := r.Header.Get("Authorization"); r.URL.Path {
		case "/@acme/echo", "/@acme/echo/-/echo-1.0.0.tgz":
			fmt.Fprintf(w, `{"account":"alice","name":%q}`, got)
		case "/@acme/page":
			fmt.Fprint(w, "<h1>Welcome, alice</h1>")
		case "/@acme/tool/-/tool-1.0.0.tgz":
			fmt.Fprint(w, "archive")
		default:
			http.Error(w, "alice may not use "+got, http.StatusUnauthorized)
		}
	})))
	relay := m.start("npx").address()
	for _, line := range []string{
		"PUT @acme%2ftool", "DELETE @acme/tool/-/tool-1.0.0.tgz", "POST -/npm/v1/tokens", "GET -/npm/v1/tokens", "GET -/whoami", "GET ",
		"GET @other%2ftool", "GET tool", "GET @acme/..", "GET @acme/tool/-/%2e%2e/a.tgz", "GET @acme%252ftool", "GET -/" + strings.Repeat("A", 60) + "/a.tgz",
	} {
		method, path, _ := strings.Cut(line, " ")
		if status, _ := m.ask(method, relay+path); status != http.StatusNotFound && status != http.StatusMethodNotAllowed || asked.Load() > 0 {
			t.Fatalf("%s gave %d, and the registry was asked %d times", line, status, asked.Load())
		}
	}
	if status, _ := m.ask(http.MethodGet, relay[:len(relay)-2]+"/@acme%2fecho"); status != http.StatusNotFound {
		t.Errorf("a wrong path gave %d", status)
	}
	for path, want := range map[string]string{
		"@acme/echo": `{"name":"Bearer [redacted]"}`, "@acme/page": "no registry", "@acme/tool/-/tool-1.0.0.tgz": "archive", "@acme/tool": "answered 401",
		"@acme/echo/-/echo-1.0.0.tgz": "[redacted]",
	} {
		if _, body := m.ask(http.MethodGet, relay+path); !strings.Contains(body, want) || strings.Contains(body, "alice") {
			t.Errorf("%s gave %s, want %s", path, body, want)
		}
	}
}

func TestCredentialsFollowLinksAndRedirectsOnlyOnTheirOwnHost(t *testing.T) {
	m := newMachine(t)
	storage := m.serve(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "stored", r.Header.Get("Authorization"), r.Referer())
	})
	m.write("owner/.npmrc", npmrcFor(m.serve(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/download/1" && r.Header.Get("Authorization") == "Bearer "+token && r.URL.Query().Get("key") == token {
			http.Redirect(w, r, storage, http.StatusFound)
			return
		}
		fmt.Fprintf(w, `{"versions":{"1":{"dist":{"tarball":"http://%s/download/1?key=%s"}},"2":{"dist":{"tarball":"%s/2.tgz"}}}}`, r.Host, token, storage)
	})+"/npm"))
	relay := m.start("npx").address()
	_, listing := m.ask(http.MethodGet, relay+"@acme%2ftool")
	found := links.FindAllString(listing, -1)
	if len(found) != 2 || !strings.HasPrefix(found[0], relay) || found[1] != storage+"/2.tgz" {
		t.Fatalf("the listing is %s", listing)
	}
	if _, body := m.ask(http.MethodGet, found[0]); body != "stored" {
		t.Errorf("the download gave %q", body)
	}
}

func TestAnIndexsLinksKeepTheirNamesHashesAndMetadata(t *testing.T) {
	for _, page := range []string{
		`<base href="/TOKEN/files/"><a href="/account">Account</a><A data-requires-python="&gt;=3" HREF='a-1%2Bb.whl#sha256=12'>a</A>`,
		`{"meta":{"api-version":"1.0"},"files":[{"url":"../../files/a-1%2Bb.whl#sha256=12","requires-python":">=3"}]}`,
	} {
		m := newMachine(t)
		t.Setenv("PIP_INDEX_URL", m.serve(func(w http.ResponseWriter, r *http.Request) {
			if file, ok := strings.CutPrefix(r.URL.Path, "/"+token+"/files/"); ok {
				fmt.Fprint(w, file)
				return
			}
			fmt.Fprint(w, strings.ReplaceAll(page, "TOKEN", token))
		})+"/"+token+"/simple")
		_, listing := m.ask(http.MethodGet, m.start("pipx").address()+"a/")
		found := links.FindAllString(listing, -1)
		if len(found) != 1 || !strings.HasSuffix(found[0], "/a-1+b.whl#sha256=12") || !strings.Contains(listing, "requires-python") {
			t.Fatalf("the listing is %s", listing)
		}
		for _, suffix := range []string{"", ".metadata"} {
			if _, body := m.ask(http.MethodGet, strings.TrimSuffix(found[0], "#sha256=12")+suffix); body != "a-1+b.whl"+suffix {
				t.Errorf("the download gave %q", body)
			}
		}
	}
}

func TestARelayUsesTheOwnersAuthorityAndClientCertificate(t *testing.T) {
	m := newMachine(t)
	registry := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"name":"found"}`) }))
	registry.TLS, registry.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	registry.StartTLS()
	defer registry.Close()
	key, err := x509.MarshalPKCS8PrivateKey(registry.TLS.Certificates[0].PrivateKey)
	m.must(err)
	m.write("owner/key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	m.write("owner/cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: registry.Certificate().Raw})))
	settings := fmt.Sprintf("registry=https:%s\n%[1]s/:certfile=~/cert.pem\n%[1]s/:keyfile=~/key.pem\n", strings.TrimPrefix(registry.URL, "https:"))
	for more, want := range map[string]string{"": "certificate", "cafile=~/cert.pem": "found", "strict-ssl=false": "found"} {
		m.write("owner/.npmrc", settings+more)
		g := m.start("npx")
		if _, body := m.ask(http.MethodGet, g.address()+"tool"); !strings.Contains(body, want) || strings.Contains(g.copies, "key.pem") {
			t.Errorf("with %q: %s, and the settings\n%s", more, body, g.copies)
		}
	}
}

func TestARelayLastsAsLongAsItsProcessesAndKeepsItsAddress(t *testing.T) {
	m := newMachine(t)
	m.write("owner/.npmrc", npmrcFor(m.serve(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") })))
	first, second := m.start("npx"), m.start("npx")
	first.release()
	if status, _ := m.ask(http.MethodGet, first.address()+"@acme/tool"); status != http.StatusOK {
		t.Errorf("with one process left, the relay answers %d", status)
	}
	if second.release(); len(m.open) > 0 {
		t.Error("the relay is still open")
	}
	if again := m.start("npx"); again.address() != first.address() {
		t.Errorf("the address was %s, and is %s", first.address(), again.address())
	}
}
