package auth

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/fentaris/fentaris-go/engine/catalog"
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
		who, err := r.onMCP(r.token(claims))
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
		must(r.onMCP(r.token(jwt.MapClaims{"groups": "sre", "jti": i})))
	}
	if !r.warns(`the claim "roles"`) || r.log.count("auth.groups_missing user=alice") != 1 {
		t.Errorf("a claim that no token has: warned %q", r.Warnings())
	}
	if must(r.onMCP(r.token(jwt.MapClaims{"roles": "sre"}))); len(r.Warnings()) > 0 {
		t.Errorf("a claim that was found: warned %q", r.Warnings())
	}
	if must(r.onMCP(r.token(nil))); r.log.count("groups_lost=1") != 1 {
		t.Error("a token dropped its user's groups, and the log does not say so")
	}
}

// What encoding/json finds at a plain path is what the token is taken to say, unless it is refused.
func FuzzGroupsAreNeverMissed(f *testing.F) {
	f.Add(`"a":{"b":["x","y"]}`, "a.b")
	f.Add(`"a.b":null,"a":{"b":"x"},"azp":7`, "a.b")
	f.Add(`"":{"":[null]},"_claim_names":{"a":1}`, ".")
	f.Fuzz(func(t *testing.T, members, path string) {
		payload := []byte(`{"aud":"us","sub":"alice","iat":1,"exp":9e9,` + members + `}`)
		claims, readable := readClaims("e30." + base64.RawURLEncoding.EncodeToString(payload) + ".")
		if !readable {
			return
		}
		id, err := claims.validate(&catalog.OIDC{UserClaim: "sub", GroupsClaim: path}, []string{"us"}, time.Unix(2, 0))
		if err != nil {
			return
		}
		found := json.RawMessage(payload)
		for step := range strings.SplitSeq(path, ".") {
			var object map[string]json.RawMessage
			_ = json.Unmarshal(found, &object)
			for name, value := range object {
				if strings.Contains(name, ".") && string(value) != "null" {
					return // Such a name may go first.
				}
			}
			found = object[step]
		}
		var want []string
		if found != nil && json.Unmarshal(found, &want) != nil && json.Unmarshal(slices.Concat([]byte("["), found, []byte("]")), &want) != nil {
			t.Fatalf("%s was accepted", found)
		}
		if !slices.Equal(id.claims, slices.Compact(slices.Sorted(slices.Values(want)))) {
			t.Errorf("got %q, want %q", id.claims, want)
		}
	})
}

func TestARevocationThatCannotBeReadStillHolds(t *testing.T) {
	r := newRig(t, "")
	token := r.token(nil)
	must(r.onMCP(token))
	must(r.RevokeUser(t.Context(), "alice"))
	if err := records.NewTable[[]int](r.DB, "user").Put(t.Context(), "alice", []int{1}); err != nil {
		t.Fatal(err)
	}
	wantRefusal(t, errOf(r.onMCP(token)), http.StatusServiceUnavailable, "cannot read")
}
