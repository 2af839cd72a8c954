package config

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

func withOAuth(body string) string {
	return "secret \"s\" { env = \"S\" }\nmcp \"m\" {\n http {\n url = \"https://m.example/mcp\"\n oauth {\n" + body + "\n}\n}\n}"
}

func TestAnOAuthBlockIsStoredWithoutItsDefaults(t *testing.T) {
	for body, want := range map[string]string{
		``:                            `{}`,
		`flow = "authorization_code"`: `{}`,
		"scopes = []\n authorize_params = {}\n client_id = null": `{}`,
		`client_metadata_url = ""`:                               `{"client_metadata_url":""}`,
		`scopes = ["write", "read", "write"]`:                    `{"scopes":["read","write"]}`,
		`flow = "client_credentials"
		 client_id = "abc"
		 client_secret = secret.s
		 token_url = "https://login.example/t"`: `{"flow":"client_credentials","client_id":"abc","client_secret":[{"secret":"s"}],"token_url":"https://login.example/t"}`,
		`client_id = "abc"
		 issuer = "https://login.example"
		 authorize_url = "https://login.example/a?p=1"
		 token_url = "https://login.example/t"
		 authorize_params = { access_type = "offline" }`: `{"client_id":"abc","issuer":"https://login.example","authorize_url":"https://login.example/a?p=1",` +
			`"token_url":"https://login.example/t","authorize_params":{"access_type":"offline"}}`,
	} {
		cat, err := catalog.Decode(valid(t, compileWith(withOAuth(body))).Encode())
		must(t, err)
		got, err := json.Marshal(cat.MCPs["m"].Recipe.OAuth())
		must(t, err)
		if string(got) != want {
			t.Errorf("%s\ngot  %s\nwant %s", body, got, want)
		}
	}
}

func TestUserIDIsAHoleInARecipeAndTheCallerInACondition(t *testing.T) {
	cat := valid(t, compileWith(`
locals { me = "user ${user.id}" }
mcp "m" {
  http {
    url     = "https://m.example/mcp"
    headers = { A = user.id, B = local.me, C = setup.token, D = [for user in [{ id = "iterator" }] : user.id][0] }
  }
  setup {
    secret "token" {}
  }
  user_values = ["token", "token"]
}
policy "p" {
  allow "m" { when = user.id == "alice" && anytrue([for user in args.users : user.id == "x"]) }
}
test "t" {
  user = "alice"
  call "m__get" {
    args   = { users = [{ id = "x" }] }
    expect = "allow"
  }
}`))
	mcp := cat.MCPs["m"]
	got := fmt.Sprint(mcp.Recipe.HTTP.Headers, mcp.UserValues)
	if want := "map[A:${user.id} B:user ${user.id} C:${setup.token} D:iterator] [token]"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
