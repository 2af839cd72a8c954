package auth

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

func TestABlockRefusesEveryCredentialAndItsEndRevivesNone(t *testing.T) {
	onFakeClock(t, `client_id = "cli"`, func(t *testing.T, r *rig) {
		bobs := func() string { return r.Token(jwt.MapClaims{"sub": "bob", "jti": time.Now().String()}) }
		key, root, before, decided := r.newKey("bob", "", 0), r.newKey("root", "admin", 0), bobs(), time.Now()
		r.apply(`client_id = "cli"`, issuing)
		_, access := r.logIn(before)
		sessions := []Principal{must(r.onMCP(access)), must(r.onMCP(key.Token)), must(r.onMCP(before)), must(r.asBob(root.Token))}
		changed := false
		r.OnChange(func() { changed = true })
		must(0, r.BlockUser(t.Context(), "bob", "root"))
		if slices.ContainsFunc(sessions, r.Valid) || !changed {
			t.Errorf("a session goes on, or no one was told: %t", changed)
		}
		time.Sleep(time.Minute + 300*time.Millisecond)
		during := bobs()
		wantBlocked := func() {
			t.Helper()
			for _, err := range []error{
				errOf(r.onMCP(access)), errOf(r.onMCP(before)), errOf(r.onMCP(during)), errOf(r.onAPI(during)), errOf(r.asBob(root.Token)),
				errOf(r.another().Authenticate(r.request("/mcp", during))), errOf(r.Standing("bob", "oidc:cli", time.Time{})),
			} {
				wantRefusal(t, err, http.StatusForbidden, "bob is blocked")
			}
			wantError(t, errOf(r.CreateKey(t.Context(), adminapi.KeyRequest{User: "bob"})), "is blocked")
		}
		wantBlocked()
		wantRefusal(t, errOf(r.onMCP(key.Token)), http.StatusForbidden, "bob is blocked")
		must(r.RevokeUser(t.Context(), "bob"))
		wantBlocked()
		// This is how an older gateway revokes.
		must(0, r.users.Put(t.Context(), "bob", userRecord{RevokedAt: decided}))
		wantBlocked()

		must(0, r.UnblockUser(t.Context(), "bob"))
		must(r.onMCP(bobs()))
		must(r.asBob(root.Token))
		r.wantWorking(r.newKey("bob", "", 0))
		for _, token := range []string{key.Token, access, before, during} {
			wantRefusal(t, errOf(r.onMCP(token)), http.StatusUnauthorized, "revoked")
		}
		wantRefusal(t, errOf(r.Standing("bob", "oidc:cli", decided)), http.StatusUnauthorized, "revoked")
		wantError(t, r.UnblockUser(t.Context(), "bob"), "not blocked")
	})
}

func TestABlockedAnonymousUserIsRefusedAlsoToTheOperator(t *testing.T) {
	r := newRig(t, "")
	r.AnonymousUser = "dev"
	anonymous := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "http://localhost/mcp", nil)
	anonymous.RemoteAddr = "127.0.0.1:1"
	requests := []*http.Request{anonymous, anonymous.WithContext(WithOperator(t.Context(), "local"))}
	for _, request := range requests {
		must(r.Authenticate(request))
	}
	must(0, r.BlockUser(t.Context(), "dev", "local"))
	for _, request := range requests {
		wantRefusal(t, errOf(r.Authenticate(request)), http.StatusForbidden, "dev is blocked")
	}
}

func TestUsersAreKnownByAnyTraceButARevocation(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T, r *rig) {
		r.apply(`claims_max_age = "1h"`, "user \"off\" { disabled = true }\ngroup \"team\" { members = [\"member\"] }")
		must(r.onMCP(r.Token(jwt.MapClaims{"groups": "sre"})))
		r.newKey("holder", "", 0)
		r.newKey("holder", "", time.Minute)
		must(r.onMCP(r.newKey("gone", "", 0).Token))
		must(0, r.BlockUser(t.Context(), "barred", "root"))
		must(0, r.KeepKnown(t.Context(), "back"))
		for _, user := range []string{"gone", "typo", "back"} {
			must(r.RevokeUser(t.Context(), user))
		}
		r.newKey("back", "", 0)
		time.Sleep(2 * time.Hour)
		var got []string
		for _, user := range r.Users([]string{"owner"}) {
			got = append(got, fmt.Sprint(user.User, " ", user.Status, user.Groups, user.Keys, !user.LastUsed.IsZero()))
		}
		if want := []string{
			"alice paused[operators] 0 true", "back active[] 1 false", "barred blocked[] 0 false", "gone revoked[] 0 true",
			"holder active[] 1 false", "member active[team] 0 false", "off disabled[] 0 false", "owner active[] 0 false",
		}; !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
	})
}

func BenchmarkListingUsers(b *testing.B) {
	for _, count := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			s := openBare(b)
			var writes []records.Write
			for i := range count {
				name := fmt.Sprintf("user%d@example.com", i)
				writes = append(writes, s.users.Putting(name, userRecord{Issuer: "company", Claims: []string{"eng"}}), s.keys.plain.Putting(name, keyRecord{User: name}))
			}
			must(0, s.DB.Commit(b.Context(), writes...))
			for b.Loop() {
				s.Users(nil)
			}
		})
	}
}
