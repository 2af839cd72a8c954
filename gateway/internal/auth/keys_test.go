package auth

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

func (r *rig) newKey(user string, role catalog.Role, life time.Duration) adminapi.NewKey {
	return must(r.CreateKey(r.t.Context(), adminapi.KeyRequest{User: user, Role: role, Expires: catalog.Duration(life)}))
}

// wantEnded checks that a key is refused, and that the sessions and decisions that rest on it have ended too.
func (r *rig) wantEnded(key adminapi.NewKey, session Principal, status int, text string) {
	r.t.Helper()
	wantRefusal(r.t, errOf(r.onMCP(key.Token)), status, text)
	if _, err := r.Standing(key.User, session.Credential, key.CreatedAt); err == nil || r.Valid(session) {
		r.t.Errorf("its decisions end with %v, and its session is valid: %t", err, r.Valid(session))
	}
}

func TestAKeyWorksUntilItExpires(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T, r *rig) {
		brief, lasting := r.newKey("alice", "", 24*time.Hour), r.newKey("alice", "", 0)
		time.Sleep(24 * time.Hour)
		session := must(r.onMCP(brief.Token))
		time.Sleep(time.Second)
		r.wantEnded(brief, session, http.StatusUnauthorized, "expired on 2000-01-02")
		must(r.onMCP(lasting.Token))
	})
}

func TestAKeyIsRevokedByItsIDOrItsToken(t *testing.T) {
	r := newRig(t, "")
	first, second, kept := r.newKey("alice", "", 0), r.newKey("alice", "", 0), r.newKey("alice", "", 0)
	changes := make(chan struct{}, 10)
	r.OnChange(func() { changes <- struct{}{} })
	for name, key := range map[string]adminapi.NewKey{first.ID: first, second.Token: second} {
		session := must(r.onMCP(key.Token))
		must(r.RevokeKey(t.Context(), anAdmin, name))
		r.wantEnded(key, session, http.StatusUnauthorized, "unknown or was revoked")
		if _, err := r.RevokeKey(t.Context(), anAdmin, name); err == nil {
			t.Error("it was revoked twice")
		}
	}
	must(r.onMCP(kept.Token))
	if left := r.Keys("alice"); len(left) != 1 || left[0].ID != kept.ID || len(changes) != 2 {
		t.Errorf("%+v is left, after %d changes", left, len(changes))
	}
}

func TestOnlyAWholeKeyIsAccepted(t *testing.T) {
	r := newRig(t, "")
	key := r.newKey("alice", "", 0)
	for _, token := range []string{key.Token + "A", key.Token[:len(key.Token)-1], keyPrefix + key.ID, keyPrefix} {
		wantRefusal(t, errOf(r.onMCP(token)), http.StatusUnauthorized, "unknown or was revoked")
	}
	request := r.request("/mcp", "")
	request.Header.Set("Authorization", "Basic "+key.Token)
	wantRefusal(t, errOf(r.Authenticate(request)), http.StatusUnauthorized, "must be `Bearer`")
	request.Header.Set("Authorization", "bearer  "+key.Token)
	if who := must(r.Authenticate(request)); who.User != "alice" || who.Credential != "key:"+key.ID {
		t.Errorf("it is %+v", who)
	}
	if r.log.count("auth.refused") != 5 || r.log.count(key.Token[:len(key.Token)-1]) > 0 {
		t.Errorf("the log holds %s", &r.log.text)
	}
	for _, bad := range []adminapi.KeyRequest{{}, {User: " alice"}, {User: "a\nb"}, {User: "alice", Role: "owner"}, {User: "alice", Name: strings.Repeat("n", 257)}} {
		if _, err := r.CreateKey(t.Context(), bad); err == nil {
			t.Errorf("a key was made for %+v", bad)
		}
	}
}

func TestAKeysRoleSaysWhatItMayDo(t *testing.T) {
	r := newRig(t, "")
	plain, plan, admin := r.newKey("alice", "", 0), r.newKey("ci", catalog.RolePlan, 0), r.newKey("root", catalog.RoleAdmin, 0)
	wantRefusal(t, errOf(r.onMCP(plan.Token)), http.StatusForbidden, "a plan key can only plan")
	wantRefusal(t, errOf(r.asBob(plain.Token)), http.StatusForbidden, "needs the admin role")
	if role := must(r.onAPI(plan.Token)).Role; role != catalog.RolePlan {
		t.Errorf("a plan key has the role %q", role)
	}
	acting := must(r.asBob(admin.Token))
	if acting.User != "bob" || acting.Actor != "root" || acting.Role != "" {
		t.Errorf("an administrator acts as %+v", acting)
	}
	for _, disabled := range []string{"bob", "root"} {
		r.apply("", `user "`+disabled+`" { disabled = true }`)
		wantRefusal(t, errOf(r.asBob(admin.Token)), http.StatusForbidden, disabled+" is disabled")
		wantRefusal(t, errOf(r.Resume(r.request("/mcp", ""), acting)), http.StatusForbidden, disabled+" is disabled")
	}
}

func TestRevokingAUserEndsAllThatWasIssuedUntilThen(t *testing.T) {
	onFakeClock(t, `client_id = "cli"`, func(t *testing.T, r *rig) {
		key, others, token, decided := r.newKey("alice", "", 0), r.newKey("bob", "", 0), r.Token(nil), time.Now()
		byKey, byToken := must(r.onMCP(key.Token)), must(r.onMCP(token))
		if keys := must(r.RevokeUser(t.Context(), "alice")); keys != 1 || r.Valid(byToken) {
			t.Errorf("%d keys ended, and the token's session is valid: %t", keys, r.Valid(byToken))
		}
		r.wantEnded(key, byKey, http.StatusUnauthorized, "revoked")
		wantRefusal(t, errOf(r.onMCP(token)), http.StatusUnauthorized, "revoked")
		must(r.onMCP(others.Token))

		time.Sleep(time.Second)
		must(r.onMCP(r.Token(nil)))
		must(r.onMCP(r.newKey("alice", "", 0).Token))
		must(r.Standing("alice", byToken.Credential, time.Now()))
		wantRefusal(t, errOf(r.Standing("alice", byToken.Credential, decided)), http.StatusUnauthorized, "revoked")
	})
}

func TestKeysPauseWhileTheirUserHasNotSignedInLately(t *testing.T) {
	onFakeClock(t, `claims_max_age = "1h"`, func(t *testing.T, r *rig) {
		key, neverSignedIn := r.newKey("alice", "", 0), r.newKey("ci", "", 0)
		must(r.onMCP(r.Token(jwt.MapClaims{"groups": "sre"})))
		time.Sleep(time.Hour)
		session := must(r.onMCP(key.Token))
		time.Sleep(time.Second)
		r.wantEnded(key, session, http.StatusUnauthorized, "has not signed in for 1h")
		must(r.onMCP(neverSignedIn.Token))
		must(r.onMCP(r.Token(jwt.MapClaims{"groups": "sre"})))
		must(r.onMCP(key.Token))
	})
}
