package auth

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/fentaris/fentaris-go/gateway/internal/auth/idp"
	"github.com/fentaris/fentaris-go/gateway/internal/auth/idp/idptest"
)

const clients = `
audiences        = ["https://mcp.example/mcp", "cli", "chat"]
client_id        = "console"
login_client_id  = "cli"
mcp_client_id    = "chat"
operator_clients = ["ci", "unknown"]`

func TestOnlyAnOperatorsClientHasAnOperatorsPowers(t *testing.T) {
	r := newRig(t, clients)
	for _, c := range []struct {
		claims   jwt.MapClaims
		operates bool
	}{
		{jwt.MapClaims{"azp": "cli"}, true},
		{jwt.MapClaims{"client_id": "ci"}, true},
		{jwt.MapClaims{"appid": "cli"}, true},
		{jwt.MapClaims{"cid": "ci"}, true},
		{jwt.MapClaims{"azp": "ci", "client_id": "ci"}, true},
		{jwt.MapClaims{"aud": []string{"cli"}}, true},
		{jwt.MapClaims{}, false},
		{jwt.MapClaims{"azp": ""}, false},
		{jwt.MapClaims{"azp": "chat"}, false},
		{jwt.MapClaims{"azp": "CLI"}, false},
		{jwt.MapClaims{"azp": "console"}, false},
		{jwt.MapClaims{"client_id": "chat"}, false},
		{jwt.MapClaims{"appid": "chat"}, false},
		{jwt.MapClaims{"cid": "chat"}, false},
		{jwt.MapClaims{"azp": "cli", "cid": "chat"}, false},
		{jwt.MapClaims{"azp": []string{"chat"}, "client_id": "cli"}, false},
		{jwt.MapClaims{"aud": "chat"}, false},
		{jwt.MapClaims{"aud": "cli", "azp": "chat"}, false},
		{jwt.MapClaims{"aud": []string{"cli", "chat"}}, false},
	} {
		t.Run(fmt.Sprint(c.claims), func(t *testing.T) {
			claims := jwt.MapClaims{"azp": nil, "groups": "sre"}
			maps.Copy(claims, c.claims)
			token := r.Token(claims)
			if who := must(r.onMCP(token)); who.Role != "" {
				t.Errorf("on /mcp it has the role %s", who.Role)
			}
			if !c.operates {
				wantRefusal(t, errOf(r.onAPI(token)), http.StatusForbidden, "login_client_id")
				wantRefusal(t, errOf(r.asBob(token)), http.StatusForbidden, "operator_clients")
			} else if !must(r.onAPI(token)).IsAdmin() || must(r.asBob(token)).Actor != "alice" {
				t.Error("it is no administrator's")
			}
		})
	}
	wantRefusal(t, errOf(r.onAPI(r.Token(jwt.MapClaims{"azp": "chat", "sub": "someone with no role"}))), http.StatusForbidden, `"chat"`)
	wantRefusal(t, errOf(r.onMCP(r.Token(jwt.MapClaims{"azp": strings.Repeat("x", 1024+1)}))), http.StatusUnauthorized, "1024 bytes")
}

func TestAnOpenSessionEndsWithWhatItRestedOn(t *testing.T) {
	r := newRig(t, clients)
	token := r.Token(jwt.MapClaims{"azp": "ci", "groups": "sre", "iat": time.Now().Add(-time.Minute).Unix()})
	own, acting := must(r.onMCP(token)), must(r.asBob(token))
	if r.apply(`login_client_id = "cli"`, ""); r.Valid(acting) || !r.Valid(own) {
		t.Error("taking the client off the list should end only acting as another user")
	}
	wantRefusal(t, errOf(r.onAPI(token)), http.StatusForbidden, "operator_clients")
	if r.apply(clients, ""); !r.Valid(acting) {
		t.Fatal("it does not work with its client listed")
	}
	if must(r.onMCP(r.Token(jwt.MapClaims{"groups": "eng"}))); r.Valid(acting) || !r.Valid(own) {
		t.Error("losing the role should end only acting as another user")
	}
	r.Provider = idptest.Start(t)
	if r.apply(clients, ""); r.Valid(own) {
		t.Error("a session outlived its issuer, whose block now names another")
	}
}

func TestTheLoginClientIsWarnedOfUntilItIsApartAndNeverOffered(t *testing.T) {
	r := newRig(t, "")
	second := fmt.Sprintf("oidc \"second\" {\nissuer = %q\nlogin_client_id = \"chat\"\n}", r.URL)
	for _, c := range []struct{ attributes, blocks, login, offered, warning string }{
		{``, "", "", "", ""},
		{`client_id = "one"`, "", "one", "", "login_client_id"},
		{"client_id = \"one\"\nlogin_client_id = \"one\"", "", "one", "", "login_client_id"},
		{"client_id = \"one\"\nlogin_client_id = \"cli\"\noperator_clients = [\"one\"]", "", "cli", "", "operator_clients"},
		{clients, "", "cli", "chat", ""},
		{clients, second, "chat", "", "mcp_client_id"},
	} {
		r.apply(c.attributes, c.blocks)
		metadata := idp.ResourceMetadata(r.served(), origin)
		if metadata.ClientIDs[r.URL] != c.login || metadata.MCPClientIDs[r.URL] != c.offered {
			t.Errorf("%+v: got %+v", c, metadata)
		}
		if !r.warns(c.warning) || c.warning == "" && len(r.Providers.Warnings()) > 0 {
			t.Errorf("%+v: warned %q", c, r.Providers.Warnings())
		}
	}
}
