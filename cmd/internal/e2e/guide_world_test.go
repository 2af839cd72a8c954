//go:build linux

package e2e

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fentaris/fentaris-go/engine/oauthclient/oauthtest"
)

// loopbackCertificate returns a certificate for 127.0.0.1 that is its own authority, and its key, in PEM.
func loopbackCertificate(t *testing.T) (certificate, key string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	must(t, err)
	encoded, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded}))
}

// startGuideTracker serves issues over TLS to those who have a token from the provider, and returns its origin.
func startGuideTracker(t *testing.T, provider *oauthtest.Provider, certificate, key string) string {
	issues := mcp.NewServer(&mcp.Implementation{Name: "tracker", Version: "1"}, nil)
	for name, description := range map[string]string{"list_issues": "List your issues", "create_issue": "File an issue", "delete_issue": "Delete an issue"} {
		mcp.AddTool(issues, &mcp.Tool{Name: name, Description: description}, func(_ context.Context, call *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
			if name != "list_issues" {
				t.Errorf("%s reached the tracker", name)
			}
			caller := provider.User(strings.TrimPrefix(call.Extra.Header.Get("Authorization"), "Bearer "))
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "2 issues are assigned to " + caller}}}, nil, nil
		})
	}
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
	must(t, err)
	server := httptest.NewUnstartedServer(provider.Guard(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return issues }, nil)))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	return server.URL
}

// trust has a person's browser take a certificate.
func (p *person) trust(certificate string) *person {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(certificate))
	p.browser.Transport = &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots}}
	return p
}
