package edgeagent

import (
	"context"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/edgeagent/internal/identity"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/oauthclient/oauthtest"
	"github.com/fentaris/fentaris-go/engine/statefile"
)

// smallKeyring takes no more in one entry than Windows does, once that is base64.
type smallKeyring struct {
	entries sync.Map
	locked  atomic.Bool
}

func (k *smallKeyring) Get(name string) ([]byte, error) {
	value, held := k.entries.Load(name)
	switch {
	case k.locked.Load():
		return nil, errors.New("it is locked")
	case !held:
		return nil, adapter.ErrNoCredential
	}
	return value.([]byte), nil
}

func (k *smallKeyring) Set(name string, value []byte) error {
	if k.locked.Load() || len(value) > 2560/4*3 {
		return errors.New("it is locked, or that is too long")
	}
	k.entries.Store(name, slices.Clone(value))
	return nil
}

func (k *smallKeyring) Delete(name string) error { k.entries.Delete(name); return nil }
func (*smallKeyring) Kind() string               { return "keyring" }

func (k *smallKeyring) accounts() (names []string) {
	for name := range k.entries.Range {
		if strings.HasPrefix(name.(string), "account-") {
			names = append(names, name.(string))
		}
	}
	return names
}

// signInRig is a running agent on which an MCP called "web" is placed, and that MCP's provider.
type signInRig struct {
	*rig
	provider *oauthtest.Provider
	keyring  *smallKeyring
	recipe   catalog.Recipe
}

func startSignInRig(t *testing.T, options oauthtest.Options, oauth catalog.OAuth, adjust ...func(*Options)) *signInRig {
	r := &signInRig{provider: oauthtest.Start(t, options), keyring: &smallKeyring{}}
	r.recipe = oauthRecipe(r.provider.Serve(), oauth)
	r.rig = startRig(t, append(adjust, func(o *Options) { o.Credentials = r.keyring })...)
	r.gateway.desire(deploy("web", r.recipe))
	return r
}

func oauthRecipe(address string, oauth catalog.OAuth) catalog.Recipe {
	recipe := catalog.Recipe{HTTP: &catalog.HTTP{URL: catalog.Text(address), OAuth: &oauth}, Setup: map[string]catalog.Field{}}
	for _, part := range oauth.ClientSecret {
		recipe.Setup[part.Setup] = catalog.Field{Kind: catalog.FieldSecret}
	}
	return recipe
}

func visit(t testing.TB, address string) string {
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	page, _ := io.ReadAll(response.Body)
	return response.Header.Get("Content-Type") + "\n" + string(page)
}

// trySignIn is a setup in whose browser this user signs in. It returns the last page, which is empty if none was opened.
func (r *signInRig) trySignIn(user string, request SetupRequest) (page string, err error) {
	var browser sync.WaitGroup
	request.MCP, request.Agreed, request.ShowSignIn = "web", true, func(address string) {
		back := r.provider.Approve(address, user)
		browser.Go(func() { page = visit(r.t, back.String()) })
	}
	_, err = r.Setup(r.t.Context(), request)
	browser.Wait()
	return page, err
}

func (r *signInRig) signIn(user string, request SetupRequest) session {
	r.t.Helper()
	if page, err := r.trySignIn(user, request); err != nil || !strings.Contains(page, "You are signed in") {
		r.t.Fatalf("%v, with the page %q", err, page)
	}
	return r.gateway.session("web", r.recipe)
}

func (s session) wantAccount(want string) {
	s.t.Helper()
	if got := s.call("whoami", ""); got != want {
		s.t.Fatalf("the server took the caller for %q, not %q", got, want)
	}
}

func (r *signInRig) wantWaiting(readiness edgeproto.Readiness, saying string) {
	r.t.Helper()
	eventually(r.t, "status says "+saying, func() bool {
		now := r.status().Deployments[0]
		return now.Readiness == string(readiness) && strings.Contains(now.Detail, saying) && now.Next == "run `fentaris edge setup web`"
	})
	r.gateway.await("web", readiness)
	if reviews, err := r.Reviews(r.t.Context()); err != nil || !reviews[0].NeedsSetup {
		r.t.Fatalf("a setup of all that waits would skip it: %+v, %v", reviews, err)
	}
}

func TestASignInFromConsentToItsEnd(t *testing.T) {
	t.Parallel()
	// A grant with this scope needs several entries of the keyring.
	long := strings.Repeat("s", 2000)
	r := startSignInRig(t, oauthtest.Options{ToolScopes: map[string][]string{"write": {"change"}}}, catalog.OAuth{Scopes: []string{long}})
	if _, err := r.Setup(t.Context(), SetupRequest{MCP: "web", Agreed: true}); !errors.Is(err, ErrNotSignedIn) {
		t.Fatalf("with no browser: %v", err)
	}
	r.wantWaiting(edgeproto.SetupRequired, "has not signed in")
	r.gateway.session("web", r.recipe).refused(fault.SetupRequired, "fentaris edge setup web")
	if page, err := r.trySignIn("", SetupRequest{}); err == nil || !strings.Contains(err.Error(), "access_denied") || !strings.HasPrefix(page, "text/plain") || !strings.Contains(page, "did not succeed") {
		t.Fatalf("declined: %v, with the page %q", err, page)
	}

	s := r.signIn("alice", SetupRequest{})
	s.wantAccount("alice")
	if token := s.call("token", ""); r.provider.User(token) != "" || len(r.keyring.accounts()) < 2 {
		t.Errorf("the result is %q, and the keyring holds %q", token, r.keyring.accounts())
	}
	if page, err := r.trySignIn("alice", SetupRequest{}); err != nil || page != "" {
		t.Errorf("a setup with nothing due: %v, with the page %q", err, page)
	}
	stranger := r.gateway.session("web", r.recipe)
	for _, stranger.Route.Subject = range []string{"bob", "Alice", ""} {
		stranger.refused(fault.Grant, "serves only them")
	}

	if _, err := s.try("write", ""); !fault.Is(err, fault.AccountRequired) || !strings.Contains(err.Error(), "fentaris edge setup web") {
		t.Fatalf("a call that needs more: %v", err)
	}
	r.wantWaiting(edgeproto.Ready, "need more access (change)")
	s.wantAccount("alice")
	r.signIn("alice", SetupRequest{})
	s.call("write", "")

	r.provider.RejectTokens(true)
	s.refused(fault.AccountRequired, "fentaris edge setup web")
	r.wantWaiting(edgeproto.Ready, "has refused the sign-in")
	r.provider.RejectTokens(false)
	s.wantAccount("alice")
	eventually(t, "the refusal is forgotten", func() bool { return r.status().Deployments[0].Next == "" })

	revoked := r.provider.Counts().Revocations
	r.signIn("work-account", SetupRequest{SignInAgain: true})
	s.wantAccount("work-account")
	if r.provider.Counts().Revocations == revoked {
		t.Error("the sign-in that was replaced was not revoked")
	}

	r.provider.RevokeUser("work-account")
	s.refused(fault.AccountRequired, "fentaris edge setup web")
	r.wantWaiting(edgeproto.SignInRequired, "has ended")
	s.refused(fault.AccountRequired, "fentaris edge setup web")
	r.signIn("alice", SetupRequest{})
	s.wantAccount("alice")

	files, err := os.ReadDir(r.path("accounts"))
	must(t, err)
	said := string(r.gateway.state().heard)
	for _, file := range files {
		text, _ := os.ReadFile(r.path("accounts/" + file.Name()))
		said += string(text)
	}
	for _, secret := range r.provider.Secrets() {
		if strings.Contains(said, secret) {
			t.Errorf("%s has left the keyring", secret)
		}
	}
}

func TestATokenThatCannotBeRenewedLapsesWithNoCall(t *testing.T) {
	t.Parallel()
	r := startSignInRig(t, oauthtest.Options{NoRefresh: true, Lifetime: 2 * time.Second}, catalog.OAuth{})
	_, _ = r.trySignIn("alice", SetupRequest{}) // On a slow machine it has lapsed already.
	r.wantWaiting(edgeproto.SignInRequired, "has expired")
}

func TestAServerThatListsOnlyWithMoreScopesGetsThemAtTheNextSetup(t *testing.T) {
	t.Parallel()
	r := startSignInRig(t, oauthtest.Options{Scopes: []string{"list"}}, catalog.OAuth{Scopes: []string{"read"}})
	if _, err := r.trySignIn("alice", SetupRequest{}); err == nil || strings.Count(err.Error(), "fentaris edge setup web") != 1 {
		t.Fatalf("with too few scopes: %v", err)
	}
	r.wantWaiting(edgeproto.SignInRequired, "(list)")
	r.signIn("alice", SetupRequest{}).wantAccount("alice")
}

func TestTokensStayWithTheAddressThatTheyWereFor(t *testing.T) {
	t.Parallel()
	r := startSignInRig(t, oauthtest.Options{}, catalog.OAuth{})
	var tokens atomic.Int32
	elsewhere := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if oauthtest.Token(request) != "" {
			tokens.Add(1)
		}
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer elsewhere.Close()
	first := r.recipe.HTTP.URL.String()
	r.signIn("alice", SetupRequest{}).wantAccount("alice")
	agree := func(address ...string) error {
		request := SetupRequest{MCP: "web", Agreed: true}
		if address != nil {
			request.Values = map[string][]string{"address": address}
		}
		_, err := r.Setup(t.Context(), request)
		return err
	}

	// Under grace the earlier recipe goes on with its own tokens.
	moved := oauthRecipe(elsewhere.URL, catalog.OAuth{})
	deployment := deploy("web", moved)
	deployment.Grace = []edgeproto.Grace{{Digest: r.recipe.Digest(), Remaining: 600_000}}
	r.gateway.desire(deployment)
	if err := agree(); !errors.Is(err, ErrNotSignedIn) {
		t.Fatalf("after a move: %v", err)
	}
	r.wantWaiting(edgeproto.SetupRequired, "have changed since")
	r.gateway.session("web", r.recipe).wantAccount("alice")
	r.gateway.session("web", moved).refused(fault.SetupRequired, "fentaris edge setup web")

	// Another recipe for the same address needs consent, and no sign-in.
	chosen := oauthRecipe("", catalog.OAuth{})
	chosen.HTTP.URL, chosen.HTTP.Headers = catalog.Template{{Setup: "address"}}, map[string]catalog.Template{"X-Team": catalog.Text("blue")}
	chosen.Setup["address"] = catalog.Field{Kind: catalog.FieldString}
	r.gateway.desire(deploy("web", chosen))
	must(t, agree(first))
	s := r.gateway.session("web", chosen)
	s.wantAccount("alice")
	if err := agree(elsewhere.URL); !errors.Is(err, ErrNotSignedIn) {
		t.Fatalf("with another value: %v", err)
	}
	s.refused(fault.SetupRequired, "fentaris edge setup web")

	otherHost := oauthRecipe(first, catalog.OAuth{})
	otherHost.HTTP.Headers = map[string]catalog.Template{"Host": catalog.Text("other.example")}
	for name, recipe := range map[string]catalog.Recipe{
		"scopes":           oauthRecipe(first, catalog.OAuth{Scopes: []string{"admin"}}),
		"authorize_params": oauthRecipe(first, catalog.OAuth{AuthorizeParams: map[string]string{"audience": "other"}}),
		"Host":             otherHost,
	} {
		r.gateway.desire(deploy("web", recipe))
		if err := agree(); !errors.Is(err, ErrNotSignedIn) || tokens.Load() > 0 || r.provider.Counts().SignIns != 1 {
			t.Errorf("other %s: %v, after %d sign-ins, with %d tokens sent elsewhere", name, err, r.provider.Counts().SignIns, tokens.Load())
		}
	}
}

func TestAClientSecretStaysWithItsFirstProviderEvenAfterADenial(t *testing.T) {
	t.Parallel()
	options := oauthtest.Options{ClientID: "app", ClientSecret: secret}
	r, second := startSignInRig(t, options, catalog.OAuth{}), oauthtest.Start(t, options)
	var named atomic.Pointer[oauthtest.Provider]
	named.Store(r.provider)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		named.Load().Guard(http.NotFoundHandler()).ServeHTTP(w, request)
	}))
	defer server.Close()
	r.gateway.desire(deploy("web", oauthRecipe(server.URL, catalog.OAuth{ClientID: "app", ClientSecret: catalog.Template{{Setup: "secret"}}})))
	given := SetupRequest{Values: map[string][]string{"secret": {secret}}}
	if page, _ := r.trySignIn("alice", given); !strings.Contains(page, "You are signed in") {
		t.Fatalf("the page is %q", page)
	}
	must(t, r.Deny(t.Context(), "web"))
	named.Store(second)
	r.provider = second
	if page, err := r.trySignIn("alice", SetupRequest{}); page != "" || err == nil || !strings.Contains(err.Error(), "goes only to the first one") {
		t.Errorf("%v, with the page %q", err, page)
	}
	if page, _ := r.trySignIn("alice", given); !strings.Contains(page, "You are signed in") {
		t.Errorf("with a secret given anew, the page is %q", page)
	}
}

func TestTokensAreRevokedAndForgotten(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*signInRig){
		"denied":         func(r *signInRig) { must(r.t, r.Deny(r.t.Context(), "web")) },
		"denied at rest": func(r *signInRig) { r.stop(); must(r.t, r.Deny(r.t.Context(), "web")) },
		"taken away":     func(r *signInRig) { r.gateway.desire() },
		"left":           func(r *signInRig) { must(r.t, r.Leave(r.t.Context(), false)) },
		"revoked": func(r *signInRig) {
			r.gateway.send(edgeproto.Message{Goodbye: edgeproto.Refuse(edgeproto.ReasonRevoked, "revoked")})
		},
		"provider down": func(r *signInRig) { r.provider.SetDown(true); must(r.t, r.Deny(r.t.Context(), "web")) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startSignInRig(t, oauthtest.Options{ClientID: "app", ClientSecret: secret}, catalog.OAuth{ClientID: "app", ClientSecret: catalog.Template{{Setup: "secret"}}})
			r.signIn("alice", SetupRequest{Values: map[string][]string{"secret": {secret}}}).wantAccount("alice")
			end(r)
			eventually(t, "the keyring is empty", func() bool { return r.keyring.accounts() == nil })
			if counts := r.provider.Counts(); counts.Revocations+counts.WhileDown != 2 {
				t.Errorf("the provider counts %+v", counts)
			}
		})
	}
}

func TestARefreshIsSafeFromAStopAndFromASetup(t *testing.T) {
	t.Parallel()
	r := startSignInRig(t, oauthtest.Options{}, catalog.OAuth{})
	s := r.signIn("alice", SetupRequest{})
	refreshing := func() (release func()) {
		arrived, release := r.provider.HoldRefreshes()
		r.provider.ExpireTokens()
		go func(s session) { _, _ = s.try("whoami", "") }(s)
		<-arrived
		return release
	}
	release := refreshing()
	go r.stop()
	eventually(t, "the agent no longer answers", func() bool { now, _ := r.Status(t.Context()); return now.Connection == Stopped })
	select {
	case <-r.ended:
		t.Fatal("it stopped with a refresh in flight")
	case <-time.After(100 * time.Millisecond):
	}
	release()
	r.stop()
	r.start()
	r.gateway.await("web", edgeproto.Ready)
	r.provider.ExpireTokens()
	s = r.gateway.session("web", r.recipe)
	s.wantAccount("alice")

	// The refresh of the old sign-in ends while the new one is being made, and must not take its place.
	release = refreshing()
	time.AfterFunc(100*time.Millisecond, release)
	r.signIn("other", SetupRequest{SignInAgain: true})
	r.provider.ExpireTokens()
	s.wantAccount("other")
	if counts := r.provider.Counts(); counts.Reuses > 0 || counts.SignIns != 2 {
		t.Errorf("the provider counts %+v", counts)
	}
}

func TestALockedKeyringIsAnOutageAndAnEmptiedOneASignIn(t *testing.T) {
	t.Parallel()
	r := startSignInRig(t, oauthtest.Options{}, catalog.OAuth{})
	s := r.signIn("alice", SetupRequest{})
	r.keyring.locked.Store(true)
	s.wantAccount("alice")
	r.provider.ExpireTokens()
	s.refused(fault.Workload, "it is locked")
	r.keyring.locked.Store(false)
	eventually(t, "it serves again", func() bool { _, err := s.try("whoami", ""); return err == nil })

	for _, name := range r.keyring.accounts() {
		must(t, r.keyring.Delete(name))
	}
	r.provider.ExpireTokens()
	s.refused(fault.AccountRequired, "no longer in the device's keyring")
	r.wantWaiting(edgeproto.SignInRequired, "has ended")
	r.signIn("alice", SetupRequest{}).wantAccount("alice")
}

func TestADeviceWithNoOwnerServesOnlyClientCredentials(t *testing.T) {
	t.Parallel()
	r := startSignInRig(t, oauthtest.Options{ClientID: "app", ClientSecret: secret}, catalog.OAuth{})
	enrolment, err := r.identity.Enrolment()
	must(t, err)
	enrolment.Owner = ""
	must(t, statefile.Save(identity.EnrolmentPath(r.options.StateDir), enrolment))
	r.gateway.desire(deploy("web", r.recipe))
	r.gateway.await("web", edgeproto.OwnerRequired)
	if page, err := r.trySignIn("alice", SetupRequest{}); page != "" || err == nil || !strings.Contains(err.Error(), "this device has no owner") {
		t.Errorf("%v, with the page %q", err, page)
	}

	shared := oauthRecipe(r.recipe.HTTP.URL.String(), catalog.OAuth{Flow: catalog.FlowClientCredentials, ClientID: "app", ClientSecret: catalog.Template{{Setup: "secret"}}})
	r.gateway.desire(deploy("web", shared))
	_, err = r.Setup(t.Context(), SetupRequest{MCP: "web", Agreed: true, Values: map[string][]string{"secret": {secret}}})
	must(t, err)
	for _, user := range []string{"alice", "bob"} {
		s := r.gateway.session("web", shared)
		s.Route.Subject = user
		if s.wantAccount("app"); r.provider.User(s.call("token", "")) != "" {
			t.Error("the client's token has left the device")
		}
	}
	if counts := r.provider.Counts(); counts.ClientTokens != 1 {
		t.Errorf("the provider counts %+v", counts)
	}
}

func TestTheBrowserReturnsToTheChosenPortWithTheRightState(t *testing.T) {
	t.Parallel()
	r := startSignInRig(t, oauthtest.Options{}, catalog.OAuth{})
	taken, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	port := taken.Addr().(*net.TCPAddr).Port
	if _, err := r.trySignIn("alice", SetupRequest{CallbackPort: port}); err == nil || !strings.Contains(err.Error(), "--callback-port") {
		t.Errorf("with the port taken: %v", err)
	}
	must(t, taken.Close())
	r.signIn("alice", SetupRequest{CallbackPort: port})

	// The port is remembered, and an answer to another sign-in does not end the wait.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err = r.Setup(ctx, SetupRequest{MCP: "web", Agreed: true, SignInAgain: true, ShowSignIn: func(address string) {
		defer cancel()
		back := r.provider.Approve(address, "other")
		if back.Host != taken.Addr().String() || back.Path != "/_fentaris/oauth/callback" {
			t.Errorf("the browser returns to %s", back)
		}
		if page := visit(t, strings.Replace(back.String(), "state=", "state=<b>", 1)); !strings.Contains(page, "not the sign-in") || strings.Contains(page, "<b>") {
			t.Errorf("the page is %q", page)
		}
	}})
	if !errors.Is(err, ErrCancelled) {
		t.Errorf("got %v", err)
	}
	r.gateway.session("web", r.recipe).wantAccount("alice")
}

func TestAProviderIsTrustedByTheDevicesOwnAuthority(t *testing.T) {
	t.Parallel()
	provider := oauthtest.Start(t, oauthtest.Options{ClientID: "app"})
	behind, err := url.Parse(provider.URL)
	must(t, err)
	front := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(behind))
	defer front.Close()
	r := &signInRig{rig: newRig(t), provider: provider}
	r.recipe = oauthRecipe(provider.Serve(), catalog.OAuth{ClientID: "app", AuthorizeURL: provider.URL + "/authorize", TokenURL: front.URL + "/token"})
	_, err = r.Join(t.Context(), JoinRequest{
		URL: r.gateway.URL, Name: "laptop", Token: "good", Authorities: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}),
	})
	must(t, err)
	r.start()
	r.gateway.desire(deploy("web", r.recipe))
	s := r.signIn("alice", SetupRequest{})
	provider.ExpireTokens()
	s.wantAccount("alice")
}
