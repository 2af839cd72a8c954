package auth

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

func TestGroupsAreFoundByNameOrPathOrTheTokenIsRefused(t *testing.T) {
	r := newRig(t, "")
	for i, c := range []struct{ claim, payload, groups, refusal string }{
		{"realm_access.roles", `{"realm_access":{"roles":["temp"]}}`, "temp", ""},
		{"realm_access.roles", `{"realm_access.roles":"flat","realm_access":{"roles":["temp"]}}`, "flat", ""},
		{"https://example.com/groups", `{"https://example.com/groups":["temp"]}`, "temp", ""},
		{"https://example.com/app.roles", `{"https://example.com/app":{"roles":["temp"]}}`, "temp", ""},
		{"access.my.app.roles", `{"access":{"my":{},"my.app":{"roles":["temp","eng"]}}}`, "eng temp", ""},
		{"a.b.c", `{"a.b":{},"a":{"b":{"c":"temp"}}}`, "temp", ""},
		{"realm_access.roles", `{"realm_access":{}}`, "", ""},
		{"realm_access.roles", `{"realm_access":null}`, "", ""},
		{"realm_access.roles", `{"realm_access":[{"roles":["temp"]}]}`, "", "a list of strings"},
		{"realm_access.roles", `{"realm_access":"{\"roles\":[\"temp\"]}"}`, "", "a list of strings"},
		{"realm_access.roles", `{"realm_access":{"roles":{"temp":true}}}`, "", "a list of strings"},
		{"realm_access.roles", `{"_claim_names":{"realm_access":"src1"}}`, "", "more groups than fit"},
		{"groups", `{"hasgroups":true}`, "", "more groups than fit"},
		{"groups", `{"groups":"temp","_claim_names":{"group":"src1"}}`, "temp", ""},
	} {
		r.apply(fmt.Sprintf("groups_claim = %q", c.claim), "")
		claims := jwt.MapClaims{"sub": fmt.Sprint("user ", i)}
		if err := json.Unmarshal([]byte(c.payload), &claims); err != nil {
			t.Fatal(err)
		}
		who, err := r.onMCP(r.Token(claims))
		if c.refusal != "" {
			wantRefusal(t, err, http.StatusUnauthorized, c.refusal)
		} else if got := strings.Join(r.Claims()[who.User], " "); err != nil || got != c.groups {
			t.Errorf("%s in %s: got %q, %v", c.claim, c.payload, got, err)
		}
	}
}

func TestAMissingGroupsClaimIsNoticed(t *testing.T) {
	r := newRig(t, `groups_claim = "roles"`)
	for i := range 3 {
		must(r.onMCP(r.Token(jwt.MapClaims{"groups": "sre", "jti": i})))
	}
	if !r.warns(`the claim "roles"`) || r.log.count("auth.groups_missing user=alice") != 1 {
		t.Errorf("a claim that no token has: warned %q", r.Providers.Warnings())
	}
	if must(r.onMCP(r.Token(jwt.MapClaims{"roles": "sre"}))); len(r.Providers.Warnings()) > 0 {
		t.Errorf("a claim that was found: warned %q", r.Providers.Warnings())
	}
	if must(r.onMCP(r.Token(nil))); r.log.count("groups_lost=1") != 1 {
		t.Error("a token dropped its user's groups, and the log does not say so")
	}
}

func TestARevocationThatCannotBeReadStillHolds(t *testing.T) {
	r := newRig(t, "")
	token := r.Token(nil)
	must(r.onMCP(token))
	must(r.RevokeUser(t.Context(), "alice"))
	if err := records.NewTable[[]int](r.DB, "user").Put(t.Context(), "alice", []int{1}); err != nil {
		t.Fatal(err)
	}
	wantRefusal(t, errOf(r.onMCP(token)), http.StatusServiceUnavailable, "cannot read")
}
