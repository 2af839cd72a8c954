package clients

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

const day = 24 * time.Hour

func appWith(members string) string { return `{"redirect_uris":["` + callback + `"],` + members + `}` }

func TestTheAnswerToARegistration(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T, r *rig) {
		const common = `"redirect_uris":["` + callback + `"],"grant_types":["authorization_code","refresh_token"],"response_types":["code"],"token_endpoint_auth_method":`
		public := r.mustRegister("\ufeff" + appWith(`"client_id":"fentaris-login","client_secret":"mine","client_name":null,"grant_types":null,"scope":["a"],`+
			`"logo_uri":"","jwks":null,"jwks_uri":"","token_endpoint_auth_method":null,"x":{"y":1}`) + "\r\n")
		if want := `{"client_id":"` + public.ID + `","client_id_issued_at":946684800,"client_name":"Unnamed client",` + common + `"none"}`; public.Body.String() != want {
			t.Errorf("got  %s\nwant %s", public.Body, want)
		}
		if !strings.HasPrefix(public.ID, "dyn_") || public.Header().Get("Cache-Control") != "no-store" || public.Header().Get("Content-Type") != "application/json" {
			t.Errorf("%s came with %v", public.ID, public.Header())
		}
		if client := must(r.another().lookUp(public.ID)); client.ID != public.ID || client.Name != "Unnamed client" || client.Kind != Registered {
			t.Errorf("found %+v", client)
		}

		private := r.mustRegister(appWith(`"client_name":"App","token_endpoint_auth_method":"client_secret_post","grant_types":["client_credentials","authorization_code"]`))
		want := `{"client_id":"` + private.ID + `","client_id_issued_at":946684800,"client_secret":"` + private.Secret + `","client_secret_expires_at":0,"client_name":"App",` +
			common + `"client_secret_post"}`
		if private.Body.String() != want {
			t.Errorf("got  %s\nwant %s", private.Body, want)
		}
		if stored, _ := r.stored(); strings.Contains(stored+r.log(), private.Secret) {
			t.Error("the secret is stored or logged")
		}
		wantOK(t, errOf(r.another().token("client_id", private.ID, "client_secret", private.Secret)))
		wantOK(t, errOf(r.basic(private.ID+":"+private.Secret)))
		wantError(t, errOf(r.token("client_id", private.ID)), 401, "must prove itself")
		wantError(t, errOf(r.basic(private.ID+":"+private.Secret[1:])), 401, "is wrong")
	})
}

func TestTheGoSDKRegisters(t *testing.T) {
	r := newRig(t, "")
	server := httptest.NewServer(http.HandlerFunc(r.ServeRegistration))
	defer server.Close()
	answer := must(oauthex.RegisterClient(t.Context(), server.URL,
		&oauthex.ClientRegistrationMetadata{RedirectURIs: []string{"http://localhost:1/cb"}, TokenEndpointAuthMethod: methodBasic}, server.Client()))
	wantOK(t, errOf(r.basic(answer.ClientID+":"+answer.ClientSecret)))
	got, err := server.Client().Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer got.Body.Close()
	if got.StatusCode != http.StatusMethodNotAllowed || got.Header.Get("Allow") != "POST" {
		t.Errorf("GET gives %s", got.Status)
	}
}

func TestRegistrationsThatAreRefused(t *testing.T) {
	r := newRig(t, "")
	redirects := func(count, length int) string {
		return `{"redirect_uris":` + string(must(json.Marshal(slices.Repeat([]string{callback + strings.Repeat("a", length)}, count)))) + `}`
	}
	const metadata, redirect = "invalid_client_metadata", "invalid_redirect_uri"
	for body, want := range map[string][2]string{
		``:                              {metadata, "one JSON object"},
		`null`:                          {metadata, "one JSON object"},
		`[]`:                            {metadata, "one JSON object"},
		plainApp + `{}`:                 {metadata, "one JSON object"},
		appWith(`"redirect_uris":[]`):   {metadata, "no member twice"},
		appWith("\"x\":\"\xff\""):       {metadata, "UTF-8"},
		`{"redirect_uris":"https://a"}`: {metadata, "redirect_uris has the wrong type"},
		appWith(`"grant_types":["client_credentials"]`):                                                {metadata, "authorization_code"},
		appWith(`"response_types":["token"]`):                                                          {metadata, "response_types"},
		appWith(`"token_endpoint_auth_method":"tls_client_auth"`):                                      {metadata, "one of none, "},
		appWith(`"token_endpoint_auth_method":"private_key_jwt"`):                                      {metadata, "needs jwks"},
		appWith(`"token_endpoint_auth_method":"private_key_jwt","jwks_uri":"http://app.example/keys"`): {metadata, "https"},
		appWith(`"x":"` + strings.Repeat("a", maxRegistrationBytes) + `"`):                             {metadata, "larger than 16 KiB"},
		redirects(5, 900):                        {metadata, "more than 4 KiB"},
		redirects(maxRedirects+1, 0):             {redirect, "1 to 16"},
		`{}`:                                     {redirect, "1 to 16"},
		`{"Redirect_URIs":["` + callback + `"]}`: {redirect, "1 to 16"},
		`{"redirect_uris":[null]}`:               {redirect, "[0]"},
		`{"redirect_uris":["` + callback + `","javascript://a/b"]}`:  {redirect, "[1]"},
		`{"redirect_uris":["` + callback + `","http://a.example/"]}`: {redirect, "must be https"},
	} {
		if got := r.tryRegister(body); got.Code != http.StatusBadRequest || got.Error != want[0] || !strings.Contains(got.Description, want[1]) {
			t.Errorf("%.100s: got %d %s, want %q", body, got.Code, got.Body, want)
		}
	}
	if _, count := r.stored(); count != 0 {
		t.Errorf("%d were stored", count)
	}
}

func TestANameIsOneShortLineOfVisibleText(t *testing.T) {
	for name, want := range map[string]string{
		"<b>Café</b> 日本":                   "<b>Café</b> 日本",
		" A\r\n\tB\u2028C ":                "A B C",
		"\x1b[2JA\u202eB\u200b\x00\u3164C": "[2JABC",
		strings.Repeat("é", 500):           strings.Repeat("é", maxNameRunes-1) + "…",
	} {
		if got := plainName(name); got != want {
			t.Errorf("%q became %q, want %q", name, got, want)
		}
	}
}

func TestHowLongARegistrationLasts(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T, r *rig) {
		unused, late, used := r.mustRegister(plainApp).ID, r.mustRegister(plainApp).ID, r.mustRegister(plainApp).ID
		wantOK(t, r.Keep(t.Context(), used, time.Now().Add(30*day)))
		wantOK(t, r.Keep(t.Context(), used, time.Now().Add(60*day)))
		wantOK(t, r.Keep(t.Context(), used, time.Now().Add(time.Hour)))
		if _, count := r.stored(); count != 3 {
			t.Errorf("%d records are stored", count)
		}
		r.options.DB.Close() // Its sweeps, every ten minutes of a year, would take long.
		time.Sleep(unusedLife - time.Second)
		must(r.lookUp(late))
		time.Sleep(10 * time.Minute)
		wantOK(t, r.Keep(t.Context(), late, time.Now()))
		wantError(t, errOf(r.lookUp(unused)), 400, "clear this server's authentication")
		wantError(t, errOf(r.token("client_id", unused)), 401, "invalid_client")
		wantError(t, r.Keep(t.Context(), unused, time.Now()), 400, "invalid_client")

		time.Sleep(29*day + keepMargin)
		wantOK(t, errOf(r.another().token("client_id", used)))
		time.Sleep(day)
		wantError(t, errOf(r.token("client_id", used)), 401, "invalid_client")
	})
}

func TestAnIdMustBeWhole(t *testing.T) {
	r := newRig(t, "")
	id := r.mustRegister(plainApp).ID
	for _, other := range []string{id[:len(id)-1] + "0", id[:8], id + "a", "dyn_", id[:len(id)-1] + "\x00", "unused/" + id[4:8], "", "nobody"} {
		wantError(t, errOf(r.lookUp(other)), 400, "invalid_client")
	}
}

// flood registers until it is refused, and returns how many were let through.
func (r *rig) flood() (count int) {
	r.t.Helper()
	for ; count < 1000; count++ {
		if answer := r.tryRegister(plainApp); answer.Code != http.StatusCreated {
			if answer.Code != http.StatusTooManyRequests || answer.Header().Get("Retry-After") == "" {
				r.t.Errorf("refused with %d %v", answer.Code, answer.Header())
			}
			break
		}
	}
	return count
}

func TestAFloodOfRegistrationsShutsNoOneElseOut(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T, r *rig) {
		r.registrations.more.Limit = 70
		if count := r.flood(); count != 1+registrationBurst {
			t.Errorf("one sender registered %d", count)
		}
		time.Sleep(registrationEvery)
		r.mustRegister(plainApp)

		const senders = 5
		for n := range senders {
			r.another().from(n).flood()
		}
		if _, count := r.stored(); count != 70+1+senders {
			t.Errorf("%d are stored", count)
		}
		r.from(senders).mustRegister(plainApp)
		time.Sleep(quietFor)
		r.mustRegister(plainApp)
	})
}

func TestAFloodTakesOnlyTheSlotsOfClientsThatNoOneIsLettingIn(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T, r *rig) {
		r.registrations.slots = 4
		idle, used, atConsent := r.mustRegister(plainApp).ID, r.mustRegister(plainApp).ID, r.mustRegister(plainApp).ID
		wantOK(t, r.Keep(t.Context(), used, time.Now().Add(day)))
		time.Sleep(day)
		must(r.another().lookUp(atConsent))
		fresh := r.mustRegister(plainApp).ID
		time.Sleep(holdFor - time.Second)
		for n := range 5 {
			r.from(n).flood()
		}
		if _, count := r.stored(); count != 4+1 {
			t.Errorf("%d are stored", count)
		}
		wantError(t, errOf(r.lookUp(idle)), 400, "expired")
		for _, id := range []string{used, atConsent, fresh} {
			wantOK(t, r.Keep(t.Context(), id, time.Now().Add(day)))
		}
	})
}

func TestAClientIsFoundWhileGatewaysKeepIt(t *testing.T) {
	r := newRig(t, "")
	var all sync.WaitGroup
	for range 5 {
		id := r.mustRegister(plainApp).ID
		for range 3 {
			gateway := r.another()
			all.Go(func() { wantOK(t, gateway.Keep(t.Context(), id, time.Now())) })
			all.Go(func() { wantOK(t, errOf(gateway.lookUp(id))) })
		}
	}
	all.Wait()
	if stored, count := r.stored(); count != 5 || strings.Contains(stored, "held_until") {
		t.Errorf("stored: %s", stored)
	}
}

func TestAnOutageOfTheStoreIsNoUnknownClient(t *testing.T) {
	r := newRig(t, "")
	id := r.mustRegister(plainApp).ID
	must(0, r.options.DB.Store().Close())
	answer := httptest.NewRecorder()
	WriteError(answer, errOf(r.token("client_id", id)))
	for _, got := range []*httptest.ResponseRecorder{answer, r.tryRegister(plainApp).ResponseRecorder} {
		const want = `503 5 {"error":"temporarily_unavailable","error_description":"The gateway cannot answer this now. Try again shortly."}`
		if text := fmt.Sprint(got.Code, " ", got.Header().Get("Retry-After"), " ", got.Body); text != want {
			t.Errorf("got %s", text)
		}
	}
}
