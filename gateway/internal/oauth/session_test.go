package oauth_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/gateway/internal/console"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

const (
	clientsPage = origin + console.Root + "/clients"
	startPath   = console.Root + "/sign-in/start?issuer=company&next=" + console.Root + "/clients"
	atProvider  = origin + startPath
	signedIn    = "The programs that you have let"
)

func (b *browser) cookies() []*http.Cookie { return b.http.Jar.Cookies(must(url.Parse(clientsPage))) }

// begin starts a sign-in, and returns the provider's address without going there.
func (b *browser) begin(step func() tab) string {
	follow := b.http.CheckRedirect
	defer func() { b.http.CheckRedirect = follow }()
	b.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return step().left.String()
}

func TestASessionLastsEightHoursAndAnOutageDoesNotEndIt(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		b := r.browser("")
		b.open(atProvider).shows(http.StatusOK, signedIn)
		time.Sleep(time.Hour)
		request := httptest.NewRequestWithContext(r.Context(), http.MethodGet, clientsPage, nil)
		request.AddCookie(b.cookies()[0])
		if session := must(r.signIn.Resume(request)); time.Until(session.Who.Expires) != 7*time.Hour {
			r.Errorf("once its ID token has expired: %+v", session.Who)
		}
		damaged := records.NewTable[int](r.DB, "user")
		must(0, damaged.Put(r.Context(), "someone", 1))
		b.open(clientsPage).shows(http.StatusServiceUnavailable, "cannot read")
		b.send(http.MethodPost, origin+console.Root+"/sign-out", nil).shows(http.StatusServiceUnavailable, "still signed in")
		must(0, damaged.Delete(r.Context(), "someone"))
		b.open(clientsPage).shows(http.StatusOK, signedIn)

		r.browser("").open(atProvider) // A later session keeps the user's record.
		time.Sleep(7 * time.Hour)
		if _, err := r.signIn.Resume(request); err == nil {
			r.Error("it lasts longer")
		}
	})
}

func TestTwoTabsSignInAtOnce(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		b, clients := r.browser(""), []*client{r.register("Chat", localRedirect), r.register("Editor", localRedirect)}
		var waiting []string
		var asking []tab
		for _, c := range clients {
			waiting = append(waiting, b.begin(b.open(c.address()).goOn))
		}
		for _, address := range waiting {
			asking = append(asking, b.open(address).shows(http.StatusOK, consentPage))
		}
		for i, c := range clients {
			r.granted(c.redeem(asking[i].goOn().left.Query().Get("code")))
		}
		r.browser("").open(b.begin(func() tab { return b.open(atProvider) })).shows(http.StatusUnauthorized, "did not start that sign-in")
	})
}

func TestASignInUnderAnotherNameMovesToThePublicOrigin(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		r.browser("").open("https://localhost"+startPath).shows(http.StatusOK, signedIn)
		// Behind a load balancer that renames every request, it moves only once.
		gateway := r.handler
		r.handler = http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			request.Host = "10.0.0.1"
			gateway.ServeHTTP(w, request)
		})
		r.browser("").open(atProvider).shows(http.StatusOK, signedIn)
	})
}

func TestAFailedSignInNamesItsCause(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		b := r.browser("")
		r.provider.fail(http.StatusServiceUnavailable, "")
		b.open(atProvider).shows(http.StatusServiceUnavailable, "not answering")
		r.provider.fail(http.StatusBadRequest, "invalid_grant")
		b.open(atProvider).shows(http.StatusUnauthorized, "no longer takes the code")
		r.provider.fail(http.StatusUnauthorized, "invalid_client")
		b.open(atProvider).shows(http.StatusUnauthorized, "check client_id")
		state := must(url.Parse(b.begin(func() tab { return b.open(atProvider) }))).Query().Get("state")
		b.open(origin+console.Root+"/callback?error=temporarily_unavailable&state="+state).shows(http.StatusServiceUnavailable, "try again")

		// The client's request waits through it.
		failed := b.open(r.register("Chat", webRedirect).address()).goOn().shows(http.StatusUnauthorized, "chat.example")
		r.provider.set(func(p *providerState) { p.status, p.secretInForm = 0, true })
		failed.goOn().shows(http.StatusOK, consentPage)
	})
}

func TestSigningInAgainEndsTheFirstSession(t *testing.T) {
	eachBasis(t, settings{}, func(r *rig, b *browser) {
		start := origin + console.Root + "/sign-in?next=" + url.QueryEscape(r.register("Chat", webRedirect).address())
		b.open(start).goOn().shows(http.StatusOK, consentPage)
		thief := r.browser("")
		thief.http.Jar.SetCookies(must(url.Parse(clientsPage)), b.cookies())
		thief.open(clientsPage).shows(http.StatusOK, signedIn)
		b.open(start).goOn().shows(http.StatusOK, consentPage)
		thief.open(clientsPage).shows(http.StatusOK, signInPage)

		// The first is now as a cookie that an earlier release left on the console's own path.
		thief.open(atProvider).shows(http.StatusOK, signedIn).press("Sign out").shows(http.StatusOK, signInPage)
	})
}

func TestEnablingAUserAgainRevivesNoSignIn(t *testing.T) {
	eachBasis(t, settings{}, func(r *rig, b *browser) {
		c := r.register("Chat", webRedirect)
		tokens := c.signIn(b)
		r.apply(settings{blocks: `user "alice" { disabled = true }`})
		r.apply(settings{})
		b.open(clientsPage).shows(http.StatusOK, signInPage)
		r.wantStatus("/mcp", tokens.Access, http.StatusUnauthorized)
		r.wantStatus("/mcp", c.signIn(b).Access, http.StatusOK)
	})
}
