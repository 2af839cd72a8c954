package oauth_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/admin"
	"github.com/fentaris/fentaris-go/gateway/store"
)

// eachBasis runs a test for a sign-in at the provider, and for one with a key.
func eachBasis(t *testing.T, given settings, test func(r *rig, b *browser)) {
	t.Run("provider", func(t *testing.T) { withRig(t, given, func(r *rig) { test(r, r.browser("")) }) })
	t.Run("key", func(t *testing.T) {
		withRig(t, given, func(r *rig) { test(r, r.browser(r.key(adminapi.KeyRequest{User: "alice"}).Token)) })
	})
}

func TestACodeWorksOnceForItsOwnClientAndVerifier(t *testing.T) {
	eachBasis(t, settings{}, func(r *rig, b *browser) {
		c := r.register("Chat", webRedirect)
		for name, value := range map[string]string{"code_verifier": oauth2.GenerateVerifier(), "redirect_uri": webRedirect + "2"} {
			code := c.code(b)
			r.refused(c.redeem(code, name, value), "invalid_grant", name)
			r.refused(c.redeem(code), "invalid_grant", "unknown")
		}
		short := *c
		short.verifier = "guessable"
		r.refused(short.redeem(short.code(b)), "invalid_grant", "code_verifier")
		late := c.code(b)
		time.Sleep(6 * time.Minute)
		r.refused(c.redeem(late), "invalid_grant", "expired")

		code := c.code(b)
		r.refused(c.redeem(code, "code_verifier", ""), "invalid_request", "code_verifier")
		r.refused(c.redeem(code, "client_id", r.register("Other", webRedirect).id), "invalid_grant", "another client's")
		r.refused(c.redeem(code+"x"), "invalid_grant", "unknown")
		r.refused(c.redeem(code, "resource", origin+"/mcp/wiki"), "invalid_target", "agreed to")
		r.refused(c.refresh(code), "invalid_grant", "unknown")
		r.wantStatus("/mcp", code, http.StatusUnauthorized)
		if listed := r.authorizations(); len(listed) > 0 {
			r.Errorf("a code is listed: %+v", listed)
		}
		tokens := r.granted(c.redeem(code))
		r.refused(c.redeem(code, "code_verifier", oauth2.GenerateVerifier()), "invalid_grant", "code_verifier")
		r.wantStatus("/mcp", tokens.Access, http.StatusOK)
		r.refused(c.redeem(code), "invalid_grant", "used twice")
		r.wantStatus("/mcp", tokens.Access, http.StatusUnauthorized)
		r.refused(c.refresh(tokens.Refresh), "invalid_grant", "unknown")
	})
}

func TestOfSeveralWhoRedeemACodeAtOnceOneGetsTokens(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		c := r.register("Chat", webRedirect)
		code, granted := c.code(r.browser("")), 0
		for _, got := range atOnce(8, func(int) answer { return c.redeem(code) }) {
			if got.status == http.StatusOK {
				granted++
			}
		}
		if granted != 1 || len(r.authorizations()) > 0 {
			r.Errorf("%d got tokens, and %v is left", granted, r.authorizations())
		}
	})
}

func atOnce(count int, ask func(int) answer) []answer {
	answers := make([]answer, count)
	var asking sync.WaitGroup
	for i := range answers {
		asking.Go(func() { answers[i] = ask(i) })
	}
	asking.Wait()
	return answers
}

func TestAMalformedTokenRequestSaysWhatIsWrong(t *testing.T) {
	withRig(t, settings{server: portal}, func(r *rig) {
		const form = "application/x-www-form-urlencoded"
		r.refused(r.post("/token", "application/json", `{"grant_type":"refresh_token"}`), "invalid_request", form)
		r.refused(r.post("/token", form, "a="+strings.Repeat("b", 40<<10)), "invalid_request", "32 KiB")
		r.refused(r.post("/token", form, "client_id=portal&code=a&code=b"), "invalid_request", "more than once")
		r.refused(r.post("/token?grant_type=refresh_token", form, "client_id=portal"), "invalid_request", "grant_type")
		r.refused(r.post("/token", form, "client_id=portal&grant_type=client_credentials"), "unsupported_grant_type", "")
		r.refused(r.post("/token", form, "client_id=nobody&grant_type=refresh_token&refresh_token=a"), "invalid_client", "")
		for _, token := range []string{"_", "fnr_", "fnr__", "fnr_\x00\xff_a_b", strings.Repeat("_", 9000)} {
			r.refused(r.declared("portal", "").refresh(token), "invalid_grant", "unknown")
		}
	})
}

func TestATokenIsGoodOnlyAtItsEndpoint(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		b, c := r.browser(""), r.register("Chat", webRedirect)
		for resource, goodAt := range map[string]string{
			origin + "/mcp": "/mcp /mcp/", "HTTPS://MCP.example:443/mcp/wiki/": "/mcp/wiki", origin: "/mcp /mcp/ /mcp/wiki /mcp/wiki2", "": "/mcp /mcp/ /mcp/wiki /mcp/wiki2",
		} {
			first := c.with("resource", resource).signIn(b)
			for _, token := range []string{first.Access, r.granted(c.refresh(first.Refresh, "resource", origin)).Access} {
				for _, path := range []string{"/mcp", "/mcp/", "/mcp/wiki", "/mcp/wiki2"} {
					r.wantStatus(path, token, map[bool]int{true: http.StatusOK, false: http.StatusUnauthorized}[strings.Contains(" "+goodAt+" ", " "+path+" ")])
				}
			}
		}
		narrowed := r.granted(c.redeem(c.with("resource").code(b), "resource", origin+"/mcp/wiki"))
		r.wantStatus("/mcp/wiki", narrowed.Access, http.StatusOK)
		r.wantStatus("/mcp", narrowed.Access, http.StatusUnauthorized)

		wiki := c.with("resource", origin+"/mcp/wiki").signIn(b)
		r.refused(c.refresh(wiki.Refresh, "resource", origin+"/mcp"), "invalid_target", "agreed to")
		time.Sleep(time.Minute)
		r.granted(c.refresh(wiki.Refresh))
	})
}

func TestARefreshTokenRotatesWithAShortGrace(t *testing.T) {
	eachBasis(t, settings{}, func(r *rig, b *browser) {
		c := r.register("Chat", localRedirect)
		first := c.signIn(b)
		before := must(r.use("/mcp", first.Access))
		r.provider.fail(0, "")
		answers := atOnce(20, func(int) answer { return c.refresh(first.Refresh) })
		time.Sleep(15 * time.Second)
		second := r.granted(c.refresh(first.Refresh))
		for _, got := range answers {
			if got.Access != second.Access || got.Refresh != second.Refresh || got.Refresh == first.Refresh || r.provider.asked() > 1 {
				r.Fatalf("processes that share a token got %+v and %+v, for %d requests to the provider", got, second, r.provider.asked())
			}
		}
		if after := must(r.use("/mcp", second.Access)); after.Credential != before.Credential {
			r.Errorf("a refresh turns %s into %s, and so starts a new session", before.Credential, after.Credential)
		}
		r.wantStatus("/mcp", first.Access, http.StatusOK)

		// None of these shows that a token was stolen.
		for _, damaged := range []string{second.Refresh[:len(second.Refresh)-1], second.Refresh + "A", second.Access, second.Refresh[:17] + "a_b"} {
			r.refused(c.refresh(damaged), "invalid_grant", "unknown")
		}
		r.refused(r.register("Other", localRedirect).refresh(second.Refresh), "invalid_grant", "another client's")
		r.wantStatus("/mcp", second.Refresh, http.StatusUnauthorized)
		r.wantStatus("/mcp", second.Access, http.StatusOK)

		time.Sleep(10 * time.Second)
		r.refused(c.refresh(first.Refresh), "invalid_grant", "spent earlier")
		r.wantStatus("/mcp", second.Access, http.StatusUnauthorized)
		r.refused(c.refresh(second.Refresh), "invalid_grant", "unknown")

		first = c.signIn(b)
		third := r.granted(c.refresh(r.granted(c.refresh(first.Refresh)).Refresh))
		r.refused(c.refresh(first.Refresh), "invalid_grant", "spent earlier")
		r.wantStatus("/mcp", third.Access, http.StatusUnauthorized)
	})
}

func TestARefreshDoesNotExtendTheSignIn(t *testing.T) {
	eachBasis(t, settings{server: `refresh_lifetime = "150m"`}, func(r *rig, b *browser) {
		c := r.register("Chat", webRedirect)
		tokens := c.signIn(b)
		for _, want := range []int{60, 60, 30} {
			if minutes := (tokens.ExpiresIn + 30) / 60; minutes != want {
				r.Errorf("a token lasts %d minutes, want %d", minutes, want)
			}
			time.Sleep(time.Duration(tokens.ExpiresIn) * time.Second)
			r.wantStatus("/mcp", tokens.Access, http.StatusUnauthorized)
			tokens = c.refresh(tokens.Refresh)
		}
		r.refused(tokens, "invalid_grant", "sign in again")
	})
}

func TestAnAuthorizationFollowsTheConfiguration(t *testing.T) {
	eachBasis(t, settings{server: portal}, func(r *rig, b *browser) {
		clients := []*client{r.declared("portal", portalRedirect), r.register("Chat", webRedirect), r.login()}
		var tokens []answer
		for _, c := range clients {
			tokens = append(tokens, c.signIn(b))
		}
		time.Sleep(2 * time.Minute)
		for server, works := range map[string][3]bool{
			"": {false, true, true}, portal + "allowed_redirects = []": {true, false, true}, portal + `allowed_redirects = ["https://chat.example/*"]`: {true, true, true},
			portal + `refresh_lifetime = "1m"`: {},
		} {
			r.apply(settings{server: server})
			for i, c := range clients {
				if listed := r.authorizations(); !slices.ContainsFunc(listed, func(a adminapi.Authorization) bool { return a.Client == c.id && (a.Problem == "") == works[i] }) {
					r.Errorf("under %q, %s is listed in %+v", server, c.id, listed)
				}
				_, err := r.use("/mcp", tokens[i].Access)
				next := c.refresh(tokens[i].Refresh)
				if (err == nil) != works[i] || (next.status == http.StatusOK) != works[i] {
					r.Errorf("under %q, %s gets %v and %+v", server, c.id, err, next)
				} else if works[i] {
					tokens[i] = next
				}
			}
		}
	})
}

func TestAnAuthorizationEndsWithItsKey(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		c := r.register("Chat", webRedirect)
		brief := c.signIn(r.browser(r.key(adminapi.KeyRequest{User: "bob", Expires: catalog.Duration(10 * time.Minute)}).Token))
		if listed := r.authorizations(); brief.ExpiresIn != 600 || time.Until(listed[0].Expires) != 10*time.Minute {
			r.Errorf("it outlasts its key: %+v, %+v", brief, listed)
		}
		time.Sleep(11 * time.Minute)
		r.refused(c.refresh(brief.Refresh), "invalid_grant", "expired")

		key := r.key(adminapi.KeyRequest{User: "bob"})
		b := r.browser(key.Token)
		tokens, code := c.signIn(b), c.code(b)
		who := must(r.use("/mcp", tokens.Access))
		must(admin.Invoke(r.Context(), r.api, operator, adminapi.RevokeKey, adminapi.KeyRef{ID: key.ID}))
		r.wantStatus("/mcp", tokens.Access, http.StatusUnauthorized)
		r.refused(c.refresh(tokens.Refresh), "invalid_grant", "revoked")
		r.refused(c.redeem(code), "invalid_grant", "revoked")
		if listed := r.authorizations(); len(listed) > 0 || r.Auth.Valid(who) {
			r.Errorf("its sessions go on, or it is listed: %+v", listed)
		}
	})
}

func TestRevokingAUserEndsTheirClientsWithoutAskingTheProvider(t *testing.T) {
	eachBasis(t, settings{}, func(r *rig, b *browser) {
		c := r.register("Chat", webRedirect)
		tokens := c.signIn(b)
		must(r.Auth.RevokeUser(r.Context(), "alice"))
		r.provider.fail(0, "")
		time.Sleep(time.Minute)
		r.refused(c.refresh(tokens.Refresh), "invalid_grant", "")
		if r.wantStatus("/mcp", tokens.Access, http.StatusUnauthorized); r.provider.asked() > 0 {
			r.Error("the provider was asked")
		}
	})
}

func TestAClientRevokesItsOwnTokensOnly(t *testing.T) {
	withRig(t, settings{server: portal}, func(r *rig) {
		b, c := r.browser(""), r.register("Chat", webRedirect)
		revoke := func(client, token string) answer {
			return r.form("/revoke", url.Values{"client_id": {client}, "token": {token}})
		}
		for _, pick := range []func(answer) string{func(a answer) string { return a.Access }, func(a answer) string { return a.Refresh }} {
			tokens := c.signIn(b)
			r.refused(revoke("portal", pick(tokens)), "invalid_grant", "another client")
			for _, unknown := range []string{"nonsense", pick(tokens) + "x", r.authorizations()[0].ID} {
				if got := revoke(c.id, unknown); got.status != http.StatusOK {
					r.Errorf("an unknown token gets %+v", got)
				}
			}
			r.wantStatus("/mcp", tokens.Access, http.StatusOK)
			revoke(c.id, pick(tokens))
			r.wantStatus("/mcp", tokens.Access, http.StatusUnauthorized)
			r.refused(c.refresh(tokens.Refresh), "invalid_grant", "unknown")
		}
	})
}

func TestWhatOnePersonCanMakeTheGatewayKeepIsBounded(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		b, c := r.browser(r.key(adminapi.KeyRequest{User: "bob"}).Token), r.register("Chat", webRedirect)
		inUse := c.signIn(b)
		for range 20 {
			inUse = r.granted(c.refresh(inUse.Refresh))
		}
		if kept := strings.Count(fmt.Sprint(r.stored("authorization")), "hash:"); kept != 16 {
			r.Errorf("it keeps %d access tokens", kept)
		}
		time.Sleep(time.Second)
		for range 249 {
			b.open(c.address())
		}
		b.open(c.address())
		b.open(c.address()).shows(http.StatusTooManyRequests, "2 a second")
		if r.wantStatus("/mcp", inUse.Access, http.StatusOK); len(r.stored("authorization")) != 200 {
			r.Errorf("it keeps %d authorizations", len(r.stored("authorization")))
		}
	})
}

func TestOnePersonLetsInOnlySoManyNewClientsADay(t *testing.T) {
	withRig(t, settings{server: portal}, func(r *rig) {
		b, known := r.browser(r.key(adminapi.KeyRequest{User: "bob"}).Token), r.register("Chat", webRedirect)
		known.signIn(b)
		spent := store.Quota{Key: fmt.Sprintf("oauth-new-clients %x", sha256.Sum256([]byte("bob"))), Limit: 300, Per: 24 * time.Hour}
		for range 298 {
			must(r.DB.Admit(r.Context(), spent))
		}
		r.register("The last", webRedirect).signIn(b)
		b.open(r.register("One more", webRedirect).address()).goOn().shows(http.StatusTooManyRequests, "300 new clients a day")
		known.signIn(b)
		r.declared("portal", portalRedirect).signIn(b)
	})
}

func TestNoSecretIsStoredOrLogged(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		c := r.register("Chat", webRedirect)
		code := c.code(r.browser(""))
		first := r.granted(c.redeem(code))
		second := r.granted(c.refresh(first.Refresh))
		r.provider.fail(http.StatusBadRequest, "invalid_request")
		r.refused(c.refresh(second.Refresh), "temporarily_unavailable", "")
		kept := fmt.Sprint(r.stored("authorization"), r.stored("provider_session"), r.stored("console_session"), r.stored("oauth_consent"))
		r.refused(c.redeem(code), "invalid_grant", "twice")
		kept += r.log.text.String()
		for _, secret := range []string{code, first.Access, first.Refresh, second.Access, second.Refresh} {
			for _, part := range append(strings.Split(secret, "_")[2:], providerRefreshPrefix, providerSecret) {
				if strings.Contains(kept, part) {
					r.Errorf("%s is in %s", part, kept)
				}
			}
		}
	})
}

func TestRefreshesAreLimitedWithinTheGraceToo(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		c := r.register("Chat", webRedirect)
		spent := c.signIn(r.browser(r.key(adminapi.KeyRequest{User: "bob"}).Token)).Refresh
		atOnce(250, func(int) answer { return c.refresh(spent, "resource", origin+"/mcp/other") })
		r.refused(c.refresh(spent), "temporarily_unavailable", "2 a second")
		time.Sleep(time.Second)
		r.granted(c.refresh(spent))
		atOnce(2, func(int) answer { return c.refresh(spent) })
		r.refused(c.refresh(spent), "temporarily_unavailable", "2 a second")
	})
}

func TestALoginsJoinTokensEndIfItWasStolenAndOutliveALogout(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		b, c := r.browser(""), r.login()
		for name, end := range map[string]func(answer){
			"logout": func(a answer) { r.form("/revoke", url.Values{"client_id": {c.id}, "token": {a.Refresh}}) },
			"revoked": func(a answer) {
				must(admin.Invoke(r.Context(), r.api, operator, adminapi.RevokeAuthorization, adminapi.AuthorizationRef{ID: a.Access}))
			},
			"reused": func(a answer) { c.refresh(c.refresh(a.Refresh).Refresh); c.refresh(a.Refresh) },
		} {
			tokens := c.signIn(b)
			who := must(r.use(adminapi.Prefix, tokens.Access))
			end(tokens)
			_, disowned := r.disowned.Load(who.Credential)
			if _, err := r.Auth.Standing(who.User, who.Decider(), time.Now()); r.Auth.Valid(who) || err != nil || disowned == (name == "logout") {
				r.Errorf("%s: disowned %v, %v", name, disowned, err)
			}
		}
	})
}
