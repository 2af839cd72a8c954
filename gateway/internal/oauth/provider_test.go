package oauth_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

func TestARefreshBringsThePersonsGroups(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		c := r.login()
		tokens := c.signIn(r.browser(""))
		acting := must(r.use("/mcp", tokens.Access, adminapi.AsHeader, "bob"))
		r.provider.set(func(p *providerState) { p.groups = []string{"sales"} })
		r.granted(c.refresh(tokens.Refresh))
		if who := must(r.use(adminapi.Prefix, tokens.Access)); who.Role != "" || r.Auth.Valid(acting) || !slices.Equal(r.Auth.Claims()["alice"], []string{"sales"}) {
			r.Errorf("she is still %+v, in %v", who, r.Auth.Claims())
		}
	})
}

func TestADismissedPersonDropsOutOfAllThatOneSignInLetIn(t *testing.T) {
	for name, dismiss := range map[string]func(*providerState){
		"invalid_grant":    func(p *providerState) { p.status, p.failure = http.StatusBadRequest, "invalid_grant" },
		"access_denied":    func(p *providerState) { p.status, p.failure = http.StatusForbidden, "access_denied" },
		"now someone else": func(p *providerState) { p.user = "mallory" },
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, settings{}, func(r *rig) {
				b, chat, editor := r.browser(""), r.register("Chat", webRedirect), r.register("Editor", localRedirect)
				first, second, another := chat.signIn(b), editor.signIn(b), r.browser("")
				chat.signIn(another)
				r.provider.set(dismiss)
				r.refused(chat.refresh(first.Refresh), "invalid_grant", "identity provider")
				r.wantStatus("/mcp", first.Access, http.StatusUnauthorized)
				r.wantStatus("/mcp", second.Access, http.StatusUnauthorized)
				b.open(clientsPage).shows(http.StatusOK, signInPage)
				// A browser that is still signed in lets no client in without the provider's word.
				another.open(chat.address()).shows(http.StatusOK, "the identity provider has ended it")
			})
		})
	}
}

func TestAProvidersFaultLosesNothing(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		c := r.register("Chat", webRedirect)
		tokens := c.signIn(r.browser(""))
		for status, code := range map[int]string{http.StatusServiceUnavailable: "", http.StatusTooManyRequests: "invalid_grant", http.StatusUnauthorized: "access_denied", http.StatusBadRequest: "invalid_client"} {
			r.provider.fail(status, code)
			if got := c.refresh(tokens.Refresh); got.status != http.StatusServiceUnavailable {
				r.Errorf("%d %s gives %+v", status, code, got)
			}
			r.wantStatus("/mcp", tokens.Access, http.StatusOK)
		}
		time.Sleep(2 * time.Hour)
		r.provider.fail(0, "")
		r.granted(c.refresh(tokens.Refresh))
	})
}

func TestClientsOfOneSignInShareTheProvidersRotatingToken(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		b, c := r.browser(""), r.register("Chat", webRedirect)
		tokens := []answer{c.signIn(b), c.signIn(b), c.signIn(b)}
		// They outlast the browser's session, and its later ones leave nothing behind.
		for range 3 {
			b.open(atProvider)
		}
		if kept := len(r.stored("provider_session")); kept != 2 {
			r.Errorf("it keeps %d provider sessions, for one browser and the clients of an earlier one", kept)
		}
		for range 3 {
			time.Sleep(5 * time.Hour)
			tokens = atOnce(len(tokens), func(i int) answer { return c.refresh(tokens[i].Refresh) })
			for _, got := range tokens {
				r.granted(got)
			}
		}
	})
}

func TestAProvidersTokenGoesToNoOtherProviderOrClient(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		c := r.register("Chat", webRedirect)
		tokens := c.signIn(r.browser(""))
		r.provider = startProvider(r.T)
		r.apply(settings{})
		r.refused(c.refresh(tokens.Refresh), "invalid_grant", "identity provider")
		if r.wantStatus("/mcp", tokens.Access, http.StatusUnauthorized); r.provider.asked() > 0 {
			r.Error("the new provider was asked")
		}
	})
}

func TestAnAuthorizationFollowsClaimsMaxAge(t *testing.T) {
	for name, kind := range map[string]providerState{"it confirms": {}, "no refresh token": {noRefresh: true}, "no ID token": {noIDToken: true}} {
		t.Run(name, func(t *testing.T) {
			withRig(t, settings{oidc: `claims_max_age = "20m"`}, func(r *rig) {
				r.provider.set(func(p *providerState) { p.noRefresh, p.noIDToken = kind.noRefresh, kind.noIDToken })
				b, c := r.browser(""), r.register("Chat", webRedirect)
				tokens := c.signIn(b)
				who := must(r.use("/mcp", tokens.Access))
				time.Sleep(21 * time.Minute)
				if r.wantStatus("/mcp", tokens.Access, http.StatusUnauthorized); tokens.ExpiresIn != 1200 || r.Auth.Valid(who) {
					r.Errorf("it outlasts the groups: %+v", tokens)
				}
				if next := c.refresh(tokens.Refresh); !kind.noRefresh && !kind.noIDToken {
					r.wantStatus("/mcp", r.granted(next).Access, http.StatusOK)
				} else {
					r.refused(next, "invalid_grant", "claims_max_age")
					b.open(c.address()).shows(http.StatusOK, signInPage) // Its session is no fresher.
				}
				r.wantStatus("/mcp", c.signIn(b).Access, http.StatusOK)
			})
		})
	}
}

func TestADismissalEndsAsMuchWhereverItIsLearnt(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		c := r.login()
		for _, atRefresh := range []bool{true, false} {
			r.provider.fail(0, "")
			b := r.browser("")
			tokens, code := c.signIn(b), c.code(b)
			if r.provider.fail(http.StatusBadRequest, "invalid_grant"); atRefresh {
				c.refresh(tokens.Refresh)
			} else {
				b.open(c.address()).goOn().shows(http.StatusOK, signInPage)
			}
			r.wantStatus(adminapi.Prefix, tokens.Access, http.StatusUnauthorized)
			r.refused(c.redeem(code), "invalid_grant", "unknown")
		}
	})
}

func TestTheConsoleAsksTheProviderWhenATokenWouldHaveExpired(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		b, c := r.browser(""), r.register("Chat", webRedirect)
		c.signIn(b)
		r.provider.fail(http.StatusServiceUnavailable, "")
		b.open(clientsPage).shows(http.StatusOK, "History")
		time.Sleep(time.Hour)
		b.open(clientsPage).shows(http.StatusServiceUnavailable, "identity provider is not answering")

		r.provider.fail(0, "")
		r.provider.set(func(p *providerState) { p.groups = []string{"sales"} })
		for range 2 {
			if page := b.open(clientsPage).shows(http.StatusOK, signedIn); strings.Contains(page.body, "History") || r.provider.asked() != 1 {
				r.Errorf("after %d requests to the provider: %s", r.provider.asked(), page.body)
			}
		}
		r.provider.fail(http.StatusBadRequest, "invalid_grant")
		time.Sleep(time.Hour)
		if b.open(clientsPage).shows(http.StatusOK, signInPage); len(r.authorizations()) > 0 {
			r.Error("her client stays")
		}
	})
}

func TestAMistakenSecretOrIssuerIsNamed(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		c := r.register("Chat", webRedirect)
		tokens := c.signIn(r.browser(""))
		warned := func() bool {
			return strings.Contains(strings.Join(r.Auth.Providers.Warnings(), ""), "refuses the gateway's client")
		}
		r.provider.fail(http.StatusUnauthorized, "invalid_client")
		if r.refused(c.refresh(tokens.Refresh), "temporarily_unavailable", "client_secret"); !warned() {
			r.Error("status does not say so")
		}
		r.provider.fail(0, "")
		if r.granted(c.refresh(tokens.Refresh)); warned() {
			r.Error("status still says so")
		}
		r.provider = &provider{url: r.provider.url + "/"}
		r.apply(settings{})
		r.browser("").open(atProvider).shows(http.StatusServiceUnavailable, "have an operator correct <code>issuer</code>")
	})
}
