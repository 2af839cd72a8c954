package oauth_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/admin"
	"github.com/fentaris/fentaris-go/gateway/internal/console"
)

func TestAPersonSeesTheClientBeforeTheProviderAndAgreesAfter(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		c := r.register(`<img src=x> "Chat"`+"\u202e", webRedirect)
		first := r.browser("").open(c.address()).shows(http.StatusOK, signInPage)
		if cookie := first.header.Get("Set-Cookie"); cookie != "" {
			r.Errorf("before anyone has said anything: %s", cookie)
		}
		second := first.goOn().shows(http.StatusOK, consentPage).shows(http.StatusOK, "alice")
		for _, shown := range []tab{first, second} {
			shown.shows(http.StatusOK, `<img src=x> "Chat"`).shows(http.StatusOK, ">chat.example<").shows(http.StatusOK, "No one has checked it")
			if strings.Contains(shown.body, "<img src=x") || strings.Contains(shown.body, "\u202e") || !strings.Contains(shown.header.Get("Content-Security-Policy"), "frame-ancestors 'none'") {
				r.Errorf("%v: %s", shown.header, shown.body)
			}
		}
		if len(r.stored("authorization")) > 0 {
			r.Error("it was let in before the answer")
		}
		for _, back := range []url.Values{first.press("Cancel").left.Query(), second.press("Deny").left.Query()} {
			if back.Get("error") != "access_denied" || back.Get("iss") != origin || back.Get("state") != c.changes.Get("state") || back.Has("code") {
				r.Errorf("a denial gives %v", back)
			}
		}
	})
}

func TestConsentIsOnceForAWebAddressAndEachTimeForALocalOne(t *testing.T) {
	withRig(t, settings{server: portal}, func(r *rig) {
		b := r.browser("")
		for redirect, again := range map[string]bool{webRedirect: false, localRedirect: true, "https://localhost/callback": true, "cursor://anysphere.cursor-mcp/oauth/callback": true} {
			c := r.register("Chat", redirect)
			c.signIn(b)
			if asked := b.open(c.address()).left == nil; asked != again {
				r.Errorf("%s: asked again: %v", redirect, asked)
			}
		}
		wiki := r.declared("portal", portalRedirect).with("resource", origin+"/mcp/wiki")
		b.open(wiki.address()).shows(http.StatusOK, consentPage)
		if back := b.open(wiki.address()).goOn().left; !strings.HasPrefix(back.String(), portalRedirect+"&code=") {
			r.Errorf("it returns to %s", back)
		}
		b.open(wiki.with("resource", origin+"/mcp").address()).shows(http.StatusOK, consentPage)
		r.browser(r.key(adminapi.KeyRequest{User: "bob"}).Token).open(wiki.address()).goOn().shows(http.StatusOK, consentPage)
	})
}

func TestRevokingForgetsTheConsent(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		b, c := r.browser(""), r.register("Chat", webRedirect)
		tokens := c.signIn(b)
		bob := must(r.use(adminapi.Prefix, r.key(adminapi.KeyRequest{User: "bob"}).Token))
		_, err := admin.Invoke(r.Context(), r.api, bob, adminapi.RevokeAuthorization, adminapi.AuthorizationRef{ID: r.authorizations()[0].ID})
		if others := must(admin.Invoke(r.Context(), r.api, bob, adminapi.ListAuthorizations, adminapi.UserRef{})); err == nil || len(others) > 0 {
			r.Errorf("bob reaches alice's: %v, %v", err, others)
		}
		b.open(origin+console.Root+"/clients").shows(http.StatusOK, "Chat").press("Revoke").shows(http.StatusOK, "is signed out")
		r.wantStatus("/mcp", tokens.Access, http.StatusUnauthorized)
		r.refused(c.refresh(tokens.Refresh), "invalid_grant", "unknown")
		b.open(c.address()).shows(http.StatusOK, consentPage).goOn()

		time.Sleep(time.Second)
		must(r.Auth.RevokeUser(r.Context(), "alice"))
		time.Sleep(time.Second)
		b.open(c.address()).shows(http.StatusOK, signInPage).goOn().shows(http.StatusOK, consentPage)
	})
}

func TestAForgedConsentLetsNoOneIn(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		c, b := r.register("Chat", webRedirect), r.browser("")
		action, genuine := b.open(c.address()).goOn().formWith("Allow")
		_, anothers := r.browser(r.key(adminapi.KeyRequest{User: "mallory"}).Token).open(c.address()).goOn().formWith("Allow")
		_, forAnother := b.open(r.register("Other", webRedirect).address()).formWith("Allow")
		for _, fields := range []url.Values{{"verdict": {"allow"}}, anothers, forAnother} {
			b.send(http.MethodPost, action, fields).shows(http.StatusForbidden, "no client was let in")
		}
		b.send(http.MethodPost, action, genuine, "Origin", "https://evil.example").shows(http.StatusForbidden, "cross-origin")
		b.open(action+"&"+genuine.Encode()).shows(http.StatusOK, consentPage)
		r.browser("").send(http.MethodPost, action, genuine).shows(http.StatusOK, signInPage)
		if len(r.stored("authorization")) > 0 || b.send(http.MethodPost, action, genuine).left == nil {
			r.Error("only the genuine answer must count")
		}
	})
}

func TestAnErrorGoesOnlyWhereItMay(t *testing.T) {
	withRig(t, settings{server: portal}, func(r *rig) {
		b, web := r.browser(""), r.register("Chat", webRedirect)
		web.signIn(b)
		for _, c := range []*client{
			web.with("client_id", "dyn_unknown"), web.with("client_id"), web.with("client_id", web.id, "portal"), web.with("redirect_uri", webRedirect, "https://evil.example"),
			web.with("redirect_uri", webRedirect+"/"), web.with("redirect_uri", "https://evil.example/callback").with("code_challenge"),
		} {
			b.open(c.address()).shows(http.StatusBadRequest, "was not let in")
			b.send(http.MethodPost, c.address(), url.Values{"verdict": {"deny"}}).shows(http.StatusBadRequest, "was not let in")
		}
		for _, fault := range []struct {
			code, name string
			values     []string
		}{
			{"invalid_request", "code_challenge", nil}, {"invalid_request", "code_challenge", []string{"short"}},
			{"invalid_request", "code_challenge_method", nil}, {"invalid_request", "code_challenge_method", []string{"plain"}},
			{"invalid_request", "response_type", []string{"code", "code"}}, {"unsupported_response_type", "response_type", []string{"token"}},
			{"invalid_request", "response_mode", []string{"fragment"}}, {"invalid_request", "state", []string{strings.Repeat("s", 3000)}},
			{"invalid_target", "resource", []string{"https://other.example/mcp"}}, {"invalid_target", "resource", []string{origin + adminapi.Resource}},
			{"invalid_target", "resource", []string{origin + "/mcp/a", origin + "/mcp/b"}}, {"invalid_target", "resource", []string{origin + "/mcp#x"}},
			{"invalid_target", "resource", []string{origin + "/mcp/it is safe"}}, {"invalid_target", "resource", []string{origin + "/mcp/a/../b"}},
		} {
			// Anyone can register a web address, so the person says whether to go there.
			asked := b.open(web.with(fault.name, fault.values...).address()).shows(http.StatusBadRequest, "Return to chat.example").goOn()
			direct := b.open(r.declared("portal", portalRedirect).with(fault.name, fault.values...).address())
			for _, back := range []*url.URL{asked.left, direct.left} {
				if back == nil || back.Query().Get("error") != fault.code || back.Query().Get("iss") != origin || !back.Query().Has("state") || back.Query().Has("code") {
					r.Errorf("%s=%.40q returns to %.200v", fault.name, fault.values, back)
				}
			}
		}
	})
}

func TestALongRequestSurvivesTheProvider(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		c, b := r.register("Chat", webRedirect).with("state", strings.Repeat("s", 2400)), r.browser("")
		b.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		for range 5 {
			if set := b.open(c.address()).goOn().header.Values("Set-Cookie"); len(set[len(set)-1]) > 4096 {
				r.Errorf("no browser stores a cookie of %d bytes", len(set[len(set)-1]))
			}
		}
		if held := b.http.Jar.Cookies(must(url.Parse(c.address()))); len(held) != 1 {
			r.Errorf("abandoned sign-ins have left %d long cookies", len(held))
		}
		c.signIn(r.browser(""))
	})
}

func TestOnlyLoginGetsARoleAndNeverMoreThanItsSignIn(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		chat := r.register("Chat", webRedirect)
		for _, b := range []*browser{r.browser(""), r.browser(r.key(adminapi.KeyRequest{User: "root", Role: catalog.RoleAdmin}).Token)} {
			for _, c := range []*client{chat, chat.with("resource"), r.login().with("resource", origin+"/mcp")} {
				tokens := c.signIn(b)
				r.wantStatus(adminapi.Prefix, tokens.Access, http.StatusForbidden)
				r.refused(c.refresh(tokens.Refresh, "resource", origin+adminapi.Resource), "invalid_target", "")
				if _, err := r.use("/mcp", tokens.Access, adminapi.AsHeader, "bob"); err == nil {
					r.Error("a client acts as someone else")
				}
				if who := must(r.use("/mcp", tokens.Access)); who.Role != "" || who.Client != c.id {
					r.Errorf("a client is %+v", who)
				}
			}
			tokens := r.login().signIn(b)
			if !must(r.use(adminapi.Prefix, tokens.Access)).IsAdmin() || must(r.use("/mcp/wiki", tokens.Access, adminapi.AsHeader, "bob")).User != "bob" {
				r.Error("an admin's login is no admin")
			}
		}
		// Alice is an admin by her groups, which a key of hers does not have.
		if who := must(r.use(adminapi.Prefix, r.login().signIn(r.browser(r.key(adminapi.KeyRequest{User: "alice"}).Token)).Access)); who.Role != "" {
			r.Errorf("a key with no role gives %+v", who)
		}
		planner := r.browser(r.key(adminapi.KeyRequest{User: "ci", Role: catalog.RolePlan}).Token)
		tokens := r.login().signIn(planner)
		if who := must(r.use(adminapi.Prefix, tokens.Access)); who.Role != catalog.RolePlan || who.ActsAsUser() {
			r.Errorf("a plan key gives %+v", who)
		}
		r.wantStatus("/mcp", tokens.Access, http.StatusForbidden)
		r.wantStatus("/mcp", r.granted(r.login().refresh(tokens.Refresh, "resource", origin+"/mcp")).Access, http.StatusForbidden)
		planner.open(chat.address()).shows(http.StatusForbidden, "a plan key can only plan")
	})
}

func TestAGatewayWithNoOAuthServerIssuesAndKeepsNothing(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		c := r.register("Chat", webRedirect)
		tokens := c.signIn(r.browser(r.key(adminapi.KeyRequest{User: "bob"}).Token))
		r.apply(settings{off: true})
		r.wantStatus("/mcp", tokens.Access, http.StatusUnauthorized)
		r.refused(c.refresh(tokens.Refresh), "invalid_request", "oauth_server")
		b := r.browser("")
		b.open(c.address()).shows(http.StatusNotFound, "oauth_server")
		b.open(origin+adminapi.AuthorizationServerPath).shows(http.StatusNotFound, "oauth_server")
		b.open(atProvider).shows(http.StatusOK, "alice")
		if kept := r.stored("provider_session"); len(kept) > 0 {
			r.Errorf("it keeps %v", kept)
		}
		// That sign-in cannot be asked about later, so it lets no client in.
		r.apply(settings{})
		b.open(c.address()).goOn().shows(http.StatusOK, signInPage)
		c.signIn(b)
	})
}

func TestAGatewayThatFetchesNoDocumentsSaysSo(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		b := r.browser("")
		b.open(origin+adminapi.AuthorizationServerPath).shows(http.StatusOK, `"client_id_metadata_document_supported":true`)
		r.apply(settings{server: "metadata_documents = false"})
		b.open(origin+adminapi.AuthorizationServerPath).shows(http.StatusOK, `"client_id_metadata_document_supported":false`)
		b.open(r.declared("https://chat.example/client.json", webRedirect).address()).shows(http.StatusBadRequest, "fetches no metadata documents")
	})
}

func TestAKeyForOneEndpointLetsClientsInThereOnly(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		key := must(r.Auth.CreateKey(r.Context(), adminapi.KeyRequest{User: "bob", MCP: "wiki"}))
		b, c := r.browser(key.Token), r.register("Chat", webRedirect)
		for _, resource := range []string{"", origin + "/mcp/wiki"} {
			tokens := c.with("resource", resource).signIn(b)
			r.wantStatus("/mcp/wiki", tokens.Access, http.StatusOK)
			r.wantStatus("/mcp", tokens.Access, http.StatusUnauthorized)
		}
		for _, wider := range []*client{c, c.with("resource", origin+"/mcp/edge"), r.login()} {
			b.open(wider.address()).shows(http.StatusForbidden, "the key is only for "+origin+"/mcp/wiki")
		}
		b.open(clientsPage).shows(http.StatusOK, signInPage).goOn().shows(http.StatusForbidden, "the key is only for")
	})
}

func TestTheConsentPageSaysHowFarEdgeControlReaches(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		c := r.register("Chat", webRedirect).with("resource", origin+"/mcp/edge")
		r.browser("").open(c.address()).goOn().shows(http.StatusOK, "all your tools and data on them")
	})
}

func TestABlockedPersonGetsNoTokenAndUnblockingRevivesNone(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		b, c := r.browser(""), r.register("Chat", webRedirect)
		tokens, code := c.signIn(b), c.code(b)
		must(0, r.Auth.BlockUser(r.Context(), "alice", "local"))
		time.Sleep(time.Second)
		b.open(c.address()).goOn().shows(http.StatusForbidden, "blocked")
		must(0, r.Auth.UnblockUser(r.Context(), "alice"))
		r.wantStatus("/mcp", tokens.Access, http.StatusUnauthorized)
		r.refused(c.refresh(tokens.Refresh), "invalid_grant", "")
		r.refused(c.redeem(code), "invalid_grant", "")
		b.open(c.address()).shows(http.StatusOK, signInPage).goOn().shows(http.StatusOK, consentPage)
	})
}

func TestAnAnswerGrantsNoMoreThanItsPageShowed(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		for request, c := range map[adminapi.KeyRequest]*client{{User: "alice", MCP: "wiki"}: r.register("Chat", webRedirect).with("resource"), {User: "alice"}: r.login()} {
			b := r.browser(r.key(request).Token)
			asked := b.open(c.address()).goOn().shows(http.StatusOK, consentPage)
			b.open(atProvider) // Another tab now has every endpoint, and the admin role.
			asked.press("Allow").shows(http.StatusForbidden, "no client was let in")
		}
	})
}

func TestNoLinkAloneSendsABrowserOnForAStrangersClient(t *testing.T) {
	withRig(t, settings{}, func(r *rig) {
		b := r.browser("")
		b.open(r.register("App", "someapp://open/url").with("response_type", "token").address()).shows(http.StatusBadRequest, "Return to someapp")
		if back := b.open(r.register("Local", localRedirect).with("response_type", "token").address()).left; back == nil {
			r.Error("a program on this computer is not told of its fault")
		}
		b.open(origin+console.Root+"/sign-in/start?issuer=company&next="+url.QueryEscape(r.register("Chat", webRedirect).address())).shows(http.StatusOK, signInPage)
	})
}
