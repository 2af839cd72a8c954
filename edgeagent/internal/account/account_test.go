package account

import (
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// Sign-ins are stored with this digest. Were it to change, every owner would have to sign in again after an upgrade.
func TestTermsKeepTheirDigest(t *testing.T) {
	server := Server{
		MCP: "web", Owner: "alice", Launch: catalog.Launch{URL: "https://web.example/mcp", Headers: map[string]string{"Host": "inner.example"}},
		OAuth: &catalog.OAuth{ClientID: "abc", Scopes: []string{"read"}, AuthorizeParams: map[string]string{"audience": "web"}},
	}
	if got := server.terms(); got != "f841338f3484b16fd06fe61f580c36701cfce516b80a93f355fbefd895e52615" {
		t.Errorf("got %s", got)
	}
}
