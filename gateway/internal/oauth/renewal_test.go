package oauth_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

func (r *rig) putOff(got answer, cause string) {
	r.Helper()
	if got.status != http.StatusServiceUnavailable || !strings.Contains(got.Description, cause) {
		r.Errorf("got %+v, want 503 with %q", got, cause)
	}
}

func (r *rig) wantGroups(groups ...string) {
	r.Helper()
	if got := r.Auth.Claims()["alice"]; !slices.Equal(got, groups) {
		r.Errorf("she is in %q, not %q", got, groups)
	}
}

func TestARefreshKeepsTheGroupsUntilUserinfoAnswers(t *testing.T) {
	for name, noIDToken := range map[string]bool{"with an ID token": false, "with none": true} {
		t.Run(name, func(t *testing.T) {
			withRig(t, settings{}, func(r *rig) {
				r.provider.set(func(p *providerState) { p.groups, p.noIDToken = nil, noIDToken })
				r.provider.tells(http.StatusOK, `{"sub":"alice","groups":["contractors"]}`)
				c := r.register("Chat", webRedirect)
				tokens := c.signIn(r.browser(""))
				for _, status := range []int{http.StatusForbidden, http.StatusOK} {
					r.provider.tells(status, "<html>blocked</html>")
					r.putOff(c.refresh(tokens.Refresh), "userinfo")
					r.wantGroups("contractors")
				}
				r.provider.tells(http.StatusOK, `{"sub":"alice"}`)
				r.granted(c.refresh(tokens.Refresh))
				r.wantGroups()
			})
		})
	}
}

func TestARollbackMendsAMistakenApply(t *testing.T) {
	for mistake, cause := range map[string]string{`user_claim = "emial"`: "emial", `groups_claim = "iat"`: "groups_claim"} {
		t.Run(mistake, func(t *testing.T) {
			withRig(t, settings{}, func(r *rig) {
				b, c := r.browser(""), r.register("Chat", webRedirect)
				tokens := c.signIn(b)
				r.apply(settings{oidc: mistake})
				r.putOff(c.refresh(tokens.Refresh), cause)
				b.open(c.address()).shows(http.StatusServiceUnavailable, cause)
				r.wantStatus("/mcp", tokens.Access, http.StatusOK)
				r.apply(settings{})
				r.granted(c.refresh(tokens.Refresh))
			})
		})
	}
}

func TestAProvidersFastClockEndsNothing(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		c := r.register("Chat", webRedirect)
		tokens := c.signIn(r.browser(""))
		r.provider.set(func(p *providerState) { p.ahead = time.Hour })
		r.putOff(c.refresh(tokens.Refresh), "clocks")
		r.provider.set(func(p *providerState) { p.ahead = 0 })
		r.granted(c.refresh(tokens.Refresh))
	})
}

func TestAnotherUserClaimAsksForASignInAndEndsNothing(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		b, c := r.browser(""), r.register("Chat", webRedirect)
		tokens := c.signIn(b)
		r.apply(settings{oidc: `user_claim = "name"`})
		r.refused(c.refresh(tokens.Refresh), "invalid_grant", "user_claim")
		b.open(c.address()).shows(http.StatusUnauthorized, "user_claim")
		if users := r.Auth.Claims(); len(users) != 1 {
			r.Errorf("a refusal made a user: %v", users)
		}
		r.apply(settings{})
		r.granted(c.refresh(tokens.Refresh))
	})
}

func TestARequiredClaimDismissesOnlyOnTheProvidersWord(t *testing.T) {
	for name, noIDToken := range map[string]bool{"with an ID token": false, "with none": true} {
		t.Run(name, func(t *testing.T) {
			withRig(t, settings{oidc: `required_claims = { org = "acme" }`}, func(r *rig) {
				r.provider.set(func(p *providerState) { p.noIDToken = noIDToken })
				r.provider.tells(http.StatusOK, `{"sub":"alice","org":"acme"}`)
				c := r.register("Chat", webRedirect)
				tokens := c.signIn(r.browser(""))
				if !noIDToken {
					r.provider.tells(http.StatusForbidden, "")
					r.putOff(c.refresh(tokens.Refresh), "userinfo")
					r.wantStatus("/mcp", tokens.Access, http.StatusOK)
				}
				r.provider.tells(http.StatusOK, `{"sub":"alice","org":"other"}`)
				r.refused(c.refresh(tokens.Refresh), "invalid_grant", "identity provider")
				r.wantStatus("/mcp", tokens.Access, http.StatusUnauthorized)
			})
		})
	}
}
