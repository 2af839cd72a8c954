package auth

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"

	"github.com/fentaris/fentaris-go/gateway/internal/auth/idp"
)

const withConsole = "client_id = \"console\"\nlogin_client_id = \"cli\"\n"

// answer is what the provider gives the console's client, with some claims of the ID token changed.
func (r *rig) answer(changes jwt.MapClaims, accessToken string) *oauth2.Token {
	claims := jwt.MapClaims{"aud": "console", "nonce": "asked", "azp": nil}
	maps.Copy(claims, changes)
	return (&oauth2.Token{AccessToken: accessToken}).WithExtra(map[string]any{"id_token": r.Token(claims)})
}

func (r *rig) signIn(changes jwt.MapClaims, accessToken string) (Principal, error) {
	return r.SignIn(r.request("/", ""), r.answer(changes, accessToken), "asked")
}

func TestUserinfoFillsOnlyWhatAnIDTokenLacks(t *testing.T) {
	onFakeClock(t, withConsole+`user_claim = "email"`, func(t *testing.T, r *rig) {
		const whole = `{"sub":"alice","email":"a@x","groups":["sre"]}`
		named := jwt.MapClaims{"email": "a@x"}
		for _, c := range []struct {
			idToken  jwt.MapClaims
			status   int
			userinfo string
			groups   []string
			refusal  string
		}{
			{nil, 200, whole, []string{"sre"}, ""},
			{named, 200, `{"sub":"alice","email":"other@x","email_verified":false,"groups":["sre"]}`, []string{"sre"}, ""},
			{jwt.MapClaims{"groups": []string{"eng"}}, 200, whole, []string{"eng"}, ""},
			{jwt.MapClaims{"email": "a@x", "groups": []string{}}, 503, "", nil, ""},
			{named, 200, `{"sub":"bob","groups":["sre"]}`, nil, ""},
			{named, 401, whole, nil, ""},
			{named, 503, "", nil, "cannot reach"},
			{named, 429, "", nil, "cannot reach"},
			{named, 200, `{"sub":"alice","groups":7}`, nil, "groups_claim"},
			{named, 200, `{"sub":"alice","_claim_names":{"groups":"src1"}}`, nil, "more groups"},
			{nil, 200, `{"sub":"bob","email":"a@x"}`, nil, "user_claim"},
			{nil, 200, `{"sub":"alice","email":"a@x","email_verified":false}`, nil, "not verified"},
			{jwt.MapClaims{"exp": 1}, 200, `{"sub":"alice","email":"a@x","exp":9e9}`, nil, "has expired"},
		} {
			time.Sleep(time.Second)
			r.Tells(c.status, c.userinfo)
			switch who, err := r.signIn(c.idToken, opaque); {
			case c.refusal == "cannot reach":
				wantRefusal(t, err, http.StatusServiceUnavailable, c.refusal)
			case c.refusal != "":
				wantRefusal(t, err, http.StatusUnauthorized, c.refusal)
			case err != nil || who.User != "a@x" || !slices.Equal(r.Claims()["a@x"], c.groups):
				t.Errorf("%+v: got %+v in %v, %v", c, who, r.Claims(), err)
			}
		}
	})
}

func TestARefreshWithNoIDTokenTakesTheGroupsFromUserinfo(t *testing.T) {
	onFakeClock(t, withConsole, func(t *testing.T, r *rig) {
		must(r.signIn(jwt.MapClaims{"groups": "sre"}, opaque))
		for _, c := range []struct {
			status           int
			userinfo, groups string
		}{
			{401, "", "sre"},
			{200, `{"sub":"alice"}`, "sre"},
			{200, `{"sub":"bob","groups":["eng"]}`, "sre"},
			{503, "", "sre"},
			{200, `{"sub":"alice","groups":["eng"]}`, "eng"},
		} {
			time.Sleep(time.Second)
			r.Tells(c.status, c.userinfo)
			err := r.AcceptRenewal(t.Context(), &oauth2.Token{AccessToken: opaque}, idp.SignedIn{Block: "company", User: "alice", Subject: "alice"})
			if (err != nil) != (c.status == 503) || !slices.Equal(r.Claims()["alice"], []string{c.groups}) {
				t.Errorf("%+v: the groups are %v: %v", c, r.Claims(), err)
			}
		}
	})
}

func TestRequiredClaimsHoldForBothKindsOfToken(t *testing.T) {
	r := newRig(t, withConsole+`required_claims = { "org.id" = "acme", staff = true }`)
	for _, c := range []struct {
		org, staff any
		admitted   bool
	}{
		{"acme", true, true},
		{[]string{"other", "acme"}, "true", true},
		{"ACME", true, false},
		{nil, true, false},
		{"acme", false, false},
		{"acme", nil, false},
	} {
		claims := jwt.MapClaims{"org": map[string]any{"id": c.org}, "staff": c.staff}
		for _, err := range []error{errOf(r.signIn(claims, opaque)), errOf(r.onMCP(r.Token(claims)))} {
			if !c.admitted {
				wantRefusal(t, err, http.StatusUnauthorized, "takes only accounts")
			} else if err != nil {
				t.Errorf("%+v: %v", c, err)
			}
		}
	}
}

func TestBlocksThatShareAClientEachAdmitTheirOwn(t *testing.T) {
	r := newRig(t, "")
	r.apply(withConsole+`required_claims = { hd = "one.example" }`, fmt.Sprintf("oidc \"second\" {\nissuer = %q\n%srequired_claims = { hd = \"two.example\" }\n}", r.URL, withConsole))
	for domain, block := range map[string]string{"one.example": "company", "two.example": "second"} {
		if who := must(r.signIn(jwt.MapClaims{"hd": domain}, opaque)); who.Issuer != block {
			t.Errorf("%s is taken by %s", domain, who.Issuer)
		}
	}
	wantRefusal(t, errOf(r.signIn(jwt.MapClaims{"hd": "three.example"}, opaque)), http.StatusUnauthorized, "takes only accounts")
}

func TestNoOneSignsInWithoutTheGroupsThatASilentUserinfoHolds(t *testing.T) {
	r := newRig(t, withConsole)
	r.Tells(http.StatusOK, `{"sub":"alice","groups":["contractors"]}`)
	must(r.signIn(nil, opaque))
	r.Service = r.another()
	for status, body := range map[int]string{http.StatusForbidden: "", http.StatusOK: `{"error":"blocked"}`} {
		r.Tells(status, body)
		for _, user := range []string{"alice", "newcomer"} {
			wantRefusal(t, errOf(r.signIn(jwt.MapClaims{"sub": user}, opaque)), http.StatusServiceUnavailable, "userinfo")
		}
	}
	if users := r.Claims(); len(users) != 1 || len(users["alice"]) != 1 || !r.warns("userinfo") {
		t.Errorf("the users are %v, and the warnings %q", users, r.Providers.Warnings())
	}
}

func TestAProviderWhoseUserinfoAlwaysRefusesLetsInThoseInNoGroup(t *testing.T) {
	r := newRig(t, withConsole)
	if must(r.signIn(jwt.MapClaims{"sub": "bob"}, opaque)); !r.warns("userinfo") || r.log.count("auth.userinfo_refused") != 1 {
		t.Errorf("no one was told: %q", r.Providers.Warnings())
	}
	// Until an ID token has had the claim, one without it does not show that she has left her group.
	must(r.onMCP(r.Token(jwt.MapClaims{"groups": "contractors"})))
	wantRefusal(t, errOf(r.signIn(nil, opaque)), http.StatusServiceUnavailable, "someone who is in a group")

	must(r.signIn(jwt.MapClaims{"sub": "carol", "groups": "eng"}, opaque))
	r.Service = r.another()
	if must(r.signIn(nil, opaque)); len(r.Claims()["alice"]) > 0 || r.warns("userinfo") || r.log.count("groups_lost=1") != 1 {
		t.Errorf("she is in %v, and the warnings are %q", r.Claims(), r.Providers.Warnings())
	}
}
