package clients

import (
	"slices"
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

func TestWhatARedirectMatchesAndShows(t *testing.T) {
	r := newRig(t, "")
	client := Client{Kind: Registered, profile: profile{RedirectURIs: []string{
		callback, "https://App.Example:8443/cb?a=b", "https://xn--pple-43d.example/", "http://localhost:3000/cb", "http://127.0.0.1", "http://[::1]/cb",
		"https://localhost/cb", "https://127.0.0.2/cb", "https://a.localhost/cb", "https://0.0.0.0/cb", "evil://claude.ai/cb", "com.example.app:/cb",
	}}}
	for _, want := range []Redirect{
		{callback, "app.example", false},
		{"https://App.Example:8443/cb?a=b", "app.example:8443", false},
		{"https://xn--pple-43d.example/", "xn--pple-43d.example", false},
		{"http://localhost:4/cb", "localhost:4", true},
		{"http://localhost/cb", "localhost", true},
		{"http://127.0.0.1:33418/", "127.0.0.1:33418", true},
		{"http://[::1]:5/cb", "[::1]:5", true},
		{"https://localhost:8/cb", "localhost:8", true},
		{"https://127.0.0.2/cb", "127.0.0.2", true},
		{"https://a.localhost/cb", "a.localhost", true},
		{"https://0.0.0.0/cb", "0.0.0.0", true},
		{"evil://claude.ai/cb", "evil://claude.ai", true},
		{"com.example.app:/cb", "com.example.app://", true},
	} {
		if got, err := r.Redirect(client, want.URI); got != want {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
	for _, uri := range []string{
		"", callback + "/", callback + "?a", callback + "#", callback + "/../callback", "https://app.example:443/callback", "https://APP.example/callback",
		"https://app.example/%63allback", "https://App.Example:8444/cb?a=b", "http://127.0.0.1:3000/cb", "http://localhost:3000/cb/", "http://localhost:3000/cb?a",
		"http://localhost:99999/cb", "http://localhost:1@evil.test/cb", "http://evil.test@localhost/cb", "https://[::1]/cb",
	} {
		wantError(t, errOf(r.Redirect(client, uri)), 400, "invalid_request")
	}
}

func TestAllowedRedirectsBindClientsThatAreNotDeclared(t *testing.T) {
	const portal = `
client "portal" {
  name          = "Portal"
  redirect_uris = ["https://portal.example/cb"]
}`
	r := newRig(t, `allowed_redirects = ["https://*.example/callback"]`+portal)
	if refused := r.tryRegister(`{"redirect_uris":["https://evil.test/callback"]}`); refused.Error != "invalid_redirect_uri" {
		t.Errorf("got %s", refused.Body)
	}
	answer := r.mustRegister(`{"redirect_uris":["app://other/cb","` + callback + `"]}`)
	if !slices.Equal(answer.RedirectURIs, []string{callback}) {
		t.Errorf("it is told that it has %q", answer.RedirectURIs)
	}
	client := must(r.lookUp(answer.ID))
	if only := must(r.Redirect(client, "")); only.URI != callback {
		t.Errorf("its only redirect is %s", only.URI)
	}
	wantError(t, errOf(r.Redirect(client, "app://other/cb")), 400, "allowed_redirects")

	r.apply(`allowed_redirects = ["app://*"]`)
	wantOK(t, errOf(r.Redirect(client, "app://other/cb")))
	wantError(t, errOf(r.Redirect(client, callback)), 400, "allowed_redirects")

	r.apply("allowed_redirects = []\n" + onLoopback + portal)
	documented := must(r.lookUp(r.startSite().publish("/client", "", document(""))))
	wantError(t, errOf(r.Redirect(documented, callback)), 400, "allowed_redirects")
	declared, login := must(r.lookUp("portal")), must(r.lookUp(catalog.LoginClient))
	if declared.Name != "Portal" || declared.Kind != Declared || login.Name != "Fentaris command line" || login.Kind != Login {
		t.Errorf("found %+v and %+v", declared, login)
	}
	wantOK(t, errOf(r.Redirect(declared, "")))
	wantOK(t, errOf(r.Redirect(login, "http://127.0.0.1:50123/callback")))
	wantError(t, errOf(r.Redirect(login, "http://localhost:50123/callback")), 400, "not one of this client's")
}
