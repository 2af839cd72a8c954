package clients

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

const declaredClients = `
client "portal" {
  redirect_uris = ["https://portal.example/cb"]
  secret        = secret.portal
}
client "open" { redirect_uris = ["https://portal.example/cb"] }`

func TestADeclaredClientProvesItsSecret(t *testing.T) {
	r := newRig(t, declaredClients)
	for _, secret := range []string{"plain", "a+b/c=", "a b:c%41é", "100%"} {
		r.secrets["portal"] = secret
		for _, err := range []error{
			errOf(r.basic("portal:" + secret)),
			errOf(r.basic("%70ortal:" + url.QueryEscape(secret))),
			errOf(r.basic("portal:"+url.QueryEscape(secret), "client_id", "portal", "client_secret", secret)),
			errOf(r.basic("portal:", "client_secret", secret)),
			errOf(r.token("client_id", "portal", "client_secret", secret)),
		} {
			wantOK(t, err)
		}
	}
	wantError(t, errOf(r.token("client_id", "portal")), 401, "must prove itself")
	wantError(t, errOf(r.basic("portal:")), 401, "must prove itself")
	wantError(t, errOf(r.basic("portal:100")), 401, "is wrong")
	wantError(t, errOf(r.token("client_id", "portal", "client_secret", "100%25")), 401, "is wrong")
	wantError(t, errOf(r.token()), 401, "no client_id")
	wantError(t, errOf(r.basic("open:", "client_id", "portal")), 400, "different clients")
	wantError(t, errOf(r.basic("portal:wrong", "client_secret", "100%")), 400, "different secrets")
	wantError(t, errOf(r.token("client_id", "open", "client_id", "portal")), 400, "more than one client_id")

	r.secrets["portal"] = ""
	if _, err := r.basic("portal:x"); err == nil || errors.As(err, new(*Error)) || !strings.Contains(r.log(), "PORTAL is not set") {
		t.Errorf("a secret that cannot be read gives %#v and logs %s", err, r.log())
	}
	r.apply("")
	wantError(t, errOf(r.basic("portal:x")), 401, "knows no client")
}

func TestAPublicClientOnlyNamesItself(t *testing.T) {
	r := newRig(t, onLoopback+declaredClients)
	documented := r.startSite().publish("/client", "", document(""))
	for _, id := range []string{"open", catalog.LoginClient, r.mustRegister(plainApp).ID, documented} {
		for _, got := range []string{must(r.token("client_id", id)), must(r.basic(url.QueryEscape(id) + ":")), must(r.basic(id+":", "client_id", id))} {
			if got != id {
				t.Errorf("%s is taken for %s", id, got)
			}
		}
	}
	wantOK(t, errOf(r.basic("open:filler")))
	wantError(t, errOf(r.token("client_id", documented, "client_secret", "filler")), 401, "has no client_secret")
}

func TestGuessingASecretIsLimitedWithoutLockingTheClientOut(t *testing.T) {
	onFakeClock(t, declaredClients, func(t *testing.T, r *rig) {
		r.secrets["portal"] = "short"
		for n := range 30 {
			for range guessBurst {
				wantOK(t, errOf(r.from(n).basic("portal:short")))
				wantError(t, errOf(r.from(n).basic("portal:guess")), 401, "is wrong")
			}
		}
		guesser := r.from(0)
		wantError(t, errOf(guesser.basic("portal:guess")), 429, "too many")
		wantError(t, errOf(guesser.basic("portal:short")), 429, "too many")
		wantOK(t, errOf(r.basic("portal:short")))

		r.secrets["portal"] = strings.Repeat("x", unguessableBytes)
		wantError(t, errOf(guesser.basic("portal:guess")), 429, "too many")
		wantOK(t, errOf(guesser.basic("portal:"+r.secrets["portal"])))

		r.secrets["portal"] = "short"
		time.Sleep(guessEvery)
		wantOK(t, errOf(guesser.basic("portal:short")))
		if lines := strings.Count(r.log(), "oauth.client_secret_wrong"); lines != 20 || strings.Contains(r.log(), "guess") {
			t.Errorf("the log has %d warnings:\n%.300s", lines, r.log())
		}
	})
}

func TestWriteError(t *testing.T) {
	for err, want := range map[error]string{
		&Error{http.StatusBadRequest, "invalid_grant", "a \"b\"\\\né"}:                  `400   {"error":"invalid_grant","error_description":"a 'b'???"}`,
		fmt.Errorf("within: %w", &Error{http.StatusUnauthorized, "invalid_client", ""}): `401  Basic realm="fentaris" {"error":"invalid_client"}`,
		tooMany("tries", 1500*time.Millisecond):                                         `429 2  {"error":"temporarily_unavailable","error_description":"There have been too many tries. Try again shortly."}`,
	} {
		answer := httptest.NewRecorder()
		WriteError(answer, err)
		header := answer.Header()
		got := fmt.Sprintf("%d %s %s %s", answer.Code, header.Get("Retry-After"), header.Get("WWW-Authenticate"), answer.Body)
		if got != want || header.Get("Cache-Control") != "no-store" {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
