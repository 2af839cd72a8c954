package oauthclient

import (
	"slices"
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/oauthclient/oauthtest"
)

func TestAnAccountFromSignInToRevocation(t *testing.T) {
	p := oauthtest.Start(t, oauthtest.Options{Scopes: []string{"read"}, ToolScopes: map[string][]string{"write": {"write"}}})
	s := newServer(p.Serve(), catalog.OAuth{})
	k := newStore(signIn(t, s, p)).keeper(t)
	call := connect(t, s, s.Source(k))
	for range 3 {
		if user := must(call(t.Context(), "whoami")); user != "alice" {
			t.Fatalf("the server saw %q", user)
		}
		p.ExpireTokens()
	}

	wantFault(t, errOf(call(t.Context(), "write")), fault.AccountRequired, "more access than you have given (write)")
	grant := signIn(t, s, p, k.grant.Load().StepUp()...)
	if !slices.Equal(grant.Scopes, []string{"read", "write"}) || grant.StepUp() != nil || grant.Issuer != p.URL {
		t.Fatalf("after the second sign-in: %+v", grant)
	}
	k.grant.Store(grant)
	k.cached.Store(grant)
	must(call(t.Context(), "write"))

	if err := (&Server{Name: s.Name}).Revoke(t.Context(), grant); err != nil {
		t.Fatal(err)
	}
	wantFault(t, errOf(call(t.Context(), "whoami")), fault.AccountRequired, "has ended")
	if ended := k.grant.Load(); !ended.Ended || ended.AccessToken+ended.RefreshToken != "" {
		t.Errorf("the stored grant is %+v", ended)
	}
	if got, want := p.Counts(), (oauthtest.Counts{Registrations: 2, SignIns: 2, Refreshes: 3, Revocations: 2}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
