package gatewayclient

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/cmd/internal/login"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// serve starts a stand-in for a gateway, for a user with no sign-in and no local daemon.
func serve(t *testing.T, handler http.HandlerFunc) string {
	t.Setenv("FENTARIS_URL", "")
	t.Setenv("FENTARIS_TOKEN", "")
	t.Setenv("FENTARIS_STATE_DIR", t.TempDir())
	t.Setenv("FENTARIS_LOGIN_DIR", t.TempDir())
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func answering(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
}

func TestTheEnvironmentAndTheSignInChooseTheGatewayAndTheCredential(t *testing.T) {
	echoing := func(name string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintf(w, `{"user":%q}`, name+":"+strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		}
	}
	home, other := serve(t, echoing("home")), serve(t, echoing("other"))
	if _, err := must(login.Current()).Replace(t.Context(), &login.Credential{URL: home, AccessToken: "signed-in"}); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ url, token, stateDir, want string }{
		{"", "", "", "home:signed-in"},
		{"", " key\n", "", "home:key"},
		{home + "/mcp", "", "", "home:signed-in"},
		{other, "", "", "other:"},
		{other, "key", "", "other:key"},
		{"", "", t.TempDir(), "no daemon is running"},
	} {
		t.Setenv("FENTARIS_URL", c.url)
		t.Setenv("FENTARIS_TOKEN", c.token)
		t.Setenv("FENTARIS_STATE_DIR", c.stateDir)
		who, err := Call(t.Context(), adminapi.WhoAmI, adminapi.None{})
		if who.User != c.want && !strings.HasPrefix(fmt.Sprint(err), c.want) {
			t.Errorf("%+v: got %q, %v", c, who.User, err)
		}
	}
}

func TestARefusedSessionSaysWhatToDo(t *testing.T) {
	for status, want := range map[int]string{
		http.StatusUnauthorized: "takes a key from FENTARIS_TOKEN",
		http.StatusForbidden:    "the gateway answered 403",
		http.StatusNotFound:     "see `fentaris tools`",
	} {
		session := Endpoint{MCP: "files"}.Connect(must(At(serve(t, answering(status)), "")), "")
		_, err := session.ListTools(t.Context())
		session.Close()
		if !strings.Contains(fmt.Sprint(err), want) || errors.Is(err, ErrUnknownMCP) != (status == http.StatusNotFound) {
			t.Errorf("%d: got %v", status, err)
		}
	}
}

func TestAProbeLearnsWhatAClientMustBeTold(t *testing.T) {
	withOIDC := func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/mcp" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		fmt.Fprint(w, `{"authorization_servers":["https://id.example"]}`)
	}
	hangingUp := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	for name, c := range map[string]struct {
		gateway  http.HandlerFunc
		want     Connection
		needsKey bool
	}{
		"anonymous": {answering(http.StatusBadRequest), Connection{Anonymous: true}, false},
		"keys":      {answering(http.StatusUnauthorized), Connection{}, true},
		"sign-in":   {withOIDC, Connection{SignIn: true}, false},
		"down":      {hangingUp, Connection{Unreachable: true}, true},
	} {
		c.want.Origin = serve(t, c.gateway)
		if got := must(Probe(t.Context(), c.want.Origin, Endpoint{})); got != c.want || got.NeedsKey() != c.needsKey {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
