package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestACertificateThatDoesNotLoadIsNeverStored(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	certificate, key := loopbackCertificate(t)
	writeFile(t, filepath.Join(dir, "tls.crt"), certificate)
	writeFile(t, filepath.Join(dir, "tls.key"), key)
	with := func(name string) string {
		return fmt.Sprintf("gateway {\ntls {\ncert_file = %q\nkey_file = %q\n}\n}\n", filepath.Join(dir, name), filepath.Join(dir, "tls.key"))
	}
	g := newGateway(t, with("typo.crt"))
	g.flags = []string{"--watch=false"}
	g.refuse("typo.crt", "serve", g.dir, "--listen", g.listen, "--watch=false")
	g.save(with("tls.crt"))
	g.start()
	g.refuse("typo.crt", "apply", configDir(t, with("typo.crt")), "--yes")
	g.run("plan", configDir(t, with("typo.crt"))) // A plan key must not learn which files the gateway has.
	g.stop()
	g.start()

	token := g.key("alice")
	g.remote(token).refuse("write https://", "tools")
	g.remote(token).refuse("write https://", "servers")
	g.url = strings.Replace(g.url, "http:", "https:", 1)
	untrusted := g.remote(token).try("tools")
	wantWithin(t, untrusted.stderr, "SSL_CERT_FILE")
	wantWithout(t, untrusted.stderr, "fentaris serve")
}
