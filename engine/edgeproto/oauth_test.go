package edgeproto

import (
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
)

func TestOnlyAWellFormedOAuthBlockIsTaken(t *testing.T) {
	const address = "https://id.example/x"
	secret, none, script := catalog.Template{{Setup: "secret"}}, "", "javascript:alert(1)"
	verify := func(oauth catalog.OAuth, headers map[string]catalog.Template) error {
		recipe := catalog.Recipe{HTTP: &catalog.HTTP{URL: catalog.Text("https://mcp.example"), Transport: catalog.TransportSSE, Headers: headers, OAuth: &oauth}}
		if version, part := Needs(recipe); version != V5 || part != "oauth" {
			t.Errorf("it needs version %d, for %s", version, part)
		}
		return Deployment{MCP: "web", Digest: recipe.Digest(), Recipe: recipe}.Verify()
	}
	for _, oauth := range []catalog.OAuth{
		{},
		{ClientMetadataURL: &none, Scopes: []string{"files:read"}, AuthorizeParams: map[string]string{"access_type": "offline"}},
		{ClientID: "id", ClientSecret: secret, Issuer: address, AuthorizeURL: address, TokenURL: address},
		{Flow: catalog.FlowClientCredentials, ClientID: "id", ClientSecret: secret, TokenURL: address},
	} {
		if err := verify(oauth, nil); err != nil {
			t.Errorf("%+v: %v", oauth, err)
		}
	}
	for _, oauth := range []catalog.OAuth{
		{Flow: "password"},
		{Flow: catalog.FlowClientCredentials, ClientID: "id"},
		{ClientSecret: secret},
		{ClientID: "id", ClientSecret: catalog.Text("in the clear")},
		{ClientID: "id", ClientSecret: catalog.Template{{Setup: "secret", Secret: "other"}}},
		{ClientID: "id", ClientSecret: catalog.Template{{User: catalog.UserID}}},
		{ClientID: "id", TokenURL: address},
		{ClientID: "id", AuthorizeURL: "file:///bin/sh", TokenURL: address},
		{Issuer: "https://id.example@other.example"},
		{ClientMetadataURL: &script},
		{Scopes: []string{"read admin"}},
		{AuthorizeParams: map[string]string{"redirect_uri": address}},
	} {
		if err := verify(oauth, nil); !fault.Is(err, fault.Protocol) {
			t.Errorf("%+v: %v", oauth, err)
		}
	}
	for name, value := range map[string]catalog.Template{"authorization": secret, "X-User": {{User: catalog.UserID}}} {
		if err := verify(catalog.OAuth{}, map[string]catalog.Template{name: value}); !fault.Is(err, fault.Protocol) {
			t.Errorf("the header %s: %v", name, err)
		}
	}
}
