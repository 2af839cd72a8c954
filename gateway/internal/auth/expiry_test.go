package auth

import (
	"net/http"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/golang-jwt/jwt/v5"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

func TestAPrincipalSaysWhenItsCredentialEnds(t *testing.T) {
	r := newRig(t, `client_id = "cli"`)
	end := time.Now().Add(time.Hour).Truncate(time.Second)
	token := r.Token(jwt.MapClaims{"exp": end.Unix(), "groups": "sre"})
	for what, who := range map[string]Principal{"first": must(r.onMCP(token)), "cached": must(r.onMCP(token)), "as bob": must(r.asBob(token))} {
		if !who.Expires.Equal(end) {
			t.Errorf("%s: it ends at %s", what, who.Expires)
		}
	}
	for _, life := range []time.Duration{0, time.Hour} {
		key := must(r.CreateKey(t.Context(), adminapi.KeyRequest{User: "alice", Expires: catalog.Duration(life)}))
		if who := must(r.onMCP(key.Token)); !who.Expires.Equal(key.ExpiresAt) || who.Expires.IsZero() != (life == 0) {
			t.Errorf("a key for %s ends at %s", life, who.Expires)
		}
	}
}

func TestASessionOutlivesItsFirstTokenButNotItsKey(t *testing.T) {
	r := newRig(t, "")
	opener := must(r.onMCP(r.Token(nil)))
	if opener.Expires = time.Now().Add(-time.Hour); !r.Valid(opener) {
		t.Error("a session ended with the token that opened it")
	}
	key := must(r.CreateKey(t.Context(), adminapi.KeyRequest{User: "alice", Expires: 1}))
	if r.Valid(Principal{User: "alice", Method: ByKey, Credential: keyCredential + key.ID}) {
		t.Error("a session outlived its key")
	}
}

func TestAnyTimeInATokenCanBeStored(t *testing.T) {
	r := newRig(t, "")
	for _, times := range []jwt.MapClaims{{"exp": time.Now().UnixMilli()}, {"exp": 1e300}, {"iat": -1e300}} {
		if _, err := json.Marshal(must(r.onMCP(r.Token(times)))); err != nil {
			t.Errorf("%v: %v", times, err)
		}
	}
	wantRefusal(t, errOf(r.onMCP(r.Token(jwt.MapClaims{"nbf": 1e300}))), http.StatusUnauthorized, "not valid yet")
}
