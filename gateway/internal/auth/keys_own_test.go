package auth

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

var anAdmin = Principal{User: "root", Role: catalog.RoleAdmin, Method: ByOperator, Credential: string(ByOperator)}

// tryOwnKey makes a key with a token that has no admin role.
func (r *rig) tryOwnKey(token string, request adminapi.KeyRequest) (adminapi.NewKey, error) {
	who := must(r.onAPI(token))
	request.User = who.User
	return r.CreateOwnKey(r.t.Context(), who, request)
}

func (r *rig) ownKey(token string) adminapi.NewKey {
	return must(r.tryOwnKey(token, adminapi.KeyRequest{}))
}

func (r *rig) wantWorking(keys ...adminapi.NewKey) {
	r.t.Helper()
	for i, key := range keys {
		if _, err := r.onMCP(key.Token); err != nil {
			r.t.Errorf("key %d is refused: %v", i, err)
		}
	}
}

func (r *rig) wantRefused(keys ...adminapi.NewKey) {
	r.t.Helper()
	for i, key := range keys {
		if _, err := r.onMCP(key.Token); StatusOf(err) != http.StatusUnauthorized {
			r.t.Errorf("key %d gets %v", i, err)
		}
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}

func TestAKeyForOneEndpointIsGoodNowhereElse(t *testing.T) {
	r := newRig(t, "")
	key := must(r.CreateKey(t.Context(), adminapi.KeyRequest{User: "alice", MCP: "files"}))
	must(r.Authenticate(r.request("/mcp/files", key.Token)))
	for _, path := range []string{"/mcp", "/mcp/", "/mcp/files2", "/mcp/Files", "/mcp/edge", "/mcp/files/x"} {
		wantRefusal(t, errOf(r.Authenticate(r.request(path, key.Token))), http.StatusForbidden, "only for "+origin+"/mcp/files")
	}
	wantRefusal(t, errOf(r.onAPI(key.Token)), http.StatusForbidden, "only for")
	holder := must(r.AuthenticateKey(r.request("/", ""), key.Token))
	wantRefusal(t, errOf(r.CreateOwnKey(t.Context(), holder, adminapi.KeyRequest{User: "alice"})), http.StatusForbidden, "manages no keys")
	wantError(t, errOf(r.CreateKey(t.Context(), adminapi.KeyRequest{User: "alice", MCP: "files", Role: catalog.RolePlan})), "has no role")
}

func TestAnOwnKeyEndsNoLaterThanItsMakersSignIn(t *testing.T) {
	onFakeClock(t, `client_id = "cli"`, func(t *testing.T, r *rig) {
		for _, token := range []string{r.Token(nil), r.newKey("alice", "", time.Hour).Token} {
			for asked, want := range map[time.Duration]time.Duration{0: time.Hour, time.Minute: time.Minute, time.Hour: time.Hour, 48 * time.Hour: time.Hour} {
				key := must(r.tryOwnKey(token, adminapi.KeyRequest{Expires: catalog.Duration(asked)}))
				if time.Until(key.ExpiresAt) != want || (key.Warning == "") != (asked == want) {
					t.Errorf("asked for %s, it lasts %s, with the warning %q", asked, time.Until(key.ExpiresAt), key.Warning)
				}
			}
		}
		if key := r.ownKey(r.newKey("alice", "", 0).Token); !key.ExpiresAt.IsZero() || key.Warning != "" {
			t.Errorf("a lasting key made %+v", key.Key)
		}
	})
}

func TestOwnKeysEndWithTheKeyThatMadeThem(t *testing.T) {
	r := newRig(t, "")
	chain := []adminapi.NewKey{r.newKey("alice", "", 0)}
	for range maxMakers {
		chain = append(chain, r.ownKey(chain[len(chain)-1].Token))
	}
	last := chain[maxMakers]
	wantError(t, errOf(r.tryOwnKey(last.Token, adminapi.KeyRequest{})), "use an earlier one")
	session := must(r.onMCP(last.Token))
	if revoked := must(r.RevokeKey(t.Context(), anAdmin, chain[2].ID)); !strings.Contains(revoked.Warning, last.ID) || len(r.Keys("alice")) != 2 {
		t.Errorf("it says %q, and leaves %+v", revoked.Warning, r.Keys("alice"))
	}
	r.wantEnded(last, session, http.StatusUnauthorized, "revoked")
	r.wantWorking(chain[:2]...)

	// An older gateway deletes only the key that it knows.
	session = must(r.onMCP(chain[1].Token))
	must(0, r.keys.plain.Delete(t.Context(), chain[0].ID))
	r.wantEnded(chain[1], session, http.StatusUnauthorized, "made with key:"+chain[0].ID)
}

// logIn returns the access token of a `fentaris login` that rests on a key or on a provider's token.
func (r *rig) logIn(token string) (Authorization, string) {
	verifier := oauth2.GenerateVerifier()
	agreed := Authorization{Basis: must(r.onAPI(token)), Client: catalog.LoginClient, Audience: OperatorAPI}
	code, _, failed := r.Authorize(r.t.Context(), agreed, oauth2.S256ChallengeFromVerifier(verifier), "")
	must(0, failed)
	authorization, tokens, err := r.Redeem(r.request("/", ""), Exchange{Client: catalog.LoginClient, Token: code, Verifier: verifier})
	return authorization, must(tokens.Access, err)
}

const issuing = `oauth_server { refresh_lifetime = "2h" }`

func TestAnOwnKeyLastsAsLongAsTheAuthorizationThatMadeIt(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T, r *rig) {
		r.apply(`client_id = "cli"`, issuing)
		for _, basis := range []string{r.Token(nil), r.newKey("alice", "", 0).Token} {
			authorization, access := r.logIn(basis)
			key := r.ownKey(access)
			if time.Until(key.ExpiresAt) != 2*time.Hour || key.MadeWith != authorizationCredential+authorization.ID {
				t.Errorf("it is %+v", key.Key)
			}
			time.Sleep(90 * time.Minute)
			session := must(r.onMCP(key.Token))
			must(0, r.EndAuthorization(t.Context(), authorization.ID))
			r.wantEnded(key, session, http.StatusUnauthorized, "made with authorization:")
		}
		if alice := r.Users(nil)[0]; alice.Keys != 1 || alice.Authorizations != 0 {
			t.Errorf("she is %+v", alice)
		}
	})
}

func TestAnAuthorizationIsNoWayAroundTheBoundsOfItsKey(t *testing.T) {
	r := newRig(t, "")
	r.apply("", issuing)
	_, planning := r.logIn(r.newKey("ci", catalog.RolePlan, 0).Token)
	wantRefusal(t, errOf(r.tryOwnKey(planning, adminapi.KeyRequest{})), http.StatusForbidden, "manages no keys")

	first := r.newKey("alice", "", 0)
	_, access := r.logIn(first.Token)
	wantRefusal(t, errOf(r.RotateKey(t.Context(), must(r.onAPI(access)), adminapi.KeyRotation{ID: first.ID})), http.StatusForbidden, "its own token")
	second := r.ownKey(access)
	_, access = r.logIn(second.Token)
	third := r.ownKey(access)
	_, access = r.logIn(third.Token)
	wantError(t, errOf(r.tryOwnKey(access, adminapi.KeyRequest{})), "use an earlier one")
	if alice := r.Users(nil)[0]; alice.Keys != 3 || alice.Authorizations != 3 {
		t.Errorf("she is %+v", alice)
	}
	if next := r.rotate(anAdmin, first, time.Hour); !strings.Contains(next.Warning, "end with it") || strings.Contains(next.Warning, "successor") {
		t.Errorf("it says %q", next.Warning)
	}
	must(r.RevokeKey(t.Context(), anAdmin, first.ID))
	r.wantRefused(second, third)
}

func TestOwnKeysStayWithinTheirMakersRights(t *testing.T) {
	onFakeClock(t, `client_id = "cli"`, func(t *testing.T, r *rig) {
		const planners = "group \"planners\" {\n claims = [\"ci\"]\n role = \"plan\"\n}"
		r.apply(`client_id = "cli"`, planners)
		plain, plan := r.newKey("alice", "", 0), r.newKey("alice", catalog.RolePlan, 0)
		planner := r.Token(jwt.MapClaims{"groups": "ci"})
		for token, role := range map[string]catalog.Role{plain.Token: catalog.RolePlan, planner: catalog.RoleAdmin, plan.Token: ""} {
			wantRefusal(t, errOf(r.tryOwnKey(token, adminapi.KeyRequest{Role: role})), http.StatusForbidden, "role")
		}
		alice := must(r.onAPI(plain.Token))
		wantRefusal(t, errOf(r.CreateOwnKey(t.Context(), alice, adminapi.KeyRequest{User: "bob"})), http.StatusForbidden, "another user")
		wantRefusal(t, errOf(r.RotateKey(t.Context(), alice, adminapi.KeyRotation{ID: plan.ID})), http.StatusForbidden, "beyond your own rights")
		wantRefusal(t, errOf(r.RevokeKey(t.Context(), alice, plan.ID)), http.StatusForbidden, "beyond your own rights")
		bobs := r.newKey("bob", catalog.RoleAdmin, 0)
		for _, id := range []string{bobs.ID, bobs.Token, "unknown", "", strings.Repeat("x", 5000)} {
			if rotating, revoking := errOf(r.RotateKey(t.Context(), alice, adminapi.KeyRotation{ID: id})), errOf(r.RevokeKey(t.Context(), alice, id)); fmt.Sprint(rotating, revoking) != fmt.Sprint(errNoSuchKey, errNoSuchKey) {
				t.Errorf("%.20q gets %v and %v", id, rotating, revoking)
			}
		}

		fromGroup := must(r.tryOwnKey(planner, adminapi.KeyRequest{Role: catalog.RolePlan}))
		must(r.onAPI(fromGroup.Token))
		r.apply(`client_id = "cli"`, "")
		wantRefusal(t, errOf(r.onAPI(fromGroup.Token)), http.StatusForbidden, "no longer in")
		r.apply(`client_id = "cli"`, planners)
		time.Sleep(time.Second)
		must(r.onAPI(r.Token(nil)))
		wantRefusal(t, errOf(r.onAPI(fromGroup.Token)), http.StatusForbidden, "no longer in")
		must(r.onAPI(plan.Token))
	})
}

func TestAUserMakesOnlySoManyKeysAnHour(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T, r *rig) {
		key := r.newKey("alice", "", 0)
		for range maxKeysPerHour - 1 {
			must(0, r.admitKey(t.Context(), Principal{User: "alice"}))
		}
		made := r.ownKey(key.Token)
		wantError(t, errOf(r.tryOwnKey(key.Token, adminapi.KeyRequest{})), "100 keys an hour")
		wantError(t, errOf(r.RotateKey(t.Context(), must(r.onAPI(key.Token)), adminapi.KeyRotation{ID: made.ID})), "100 keys an hour")
		time.Sleep(time.Hour)
		r.ownKey(key.Token)
	})
}
