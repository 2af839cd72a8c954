package fleet

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet/enrol"
	"github.com/fentaris/fentaris-go/gateway/store"
)

func (g *gateway) users() *auth.Service { return g.options.Users.(*auth.Service) }

func TestAWayInEndsWhenItsMakerLosesTheRight(t *testing.T) {
	t.Parallel()
	whole := files("one", "") + `
pool "spare" {}
oidc "company" {
  issuer          = "https://login.example"
  login_client_id = "cli"
}
group "operators" {
  members = ["carol"]
  role    = "admin"
}
`
	edit := func(old, new string) func(*gateway, string) {
		return func(g *gateway, _ string) { g.apply(strings.Replace(whole, old, new, 1)) }
	}
	disable := edit(`pool "spare"`, "user \"carol\" { disabled = true }\npool \"spare\"")
	// Only the record is revoked, as when the sweep of tokens fails or misses one that was being made.
	revoke := func(g *gateway, _ string) { must(g.users().RevokeUser(g.t.Context(), "carol")) }
	for name, c := range map[string]struct {
		byKey   bool
		lose    func(g *gateway, keyID string)
		problem string
	}{
		"disabled, by key":   {true, disable, "disabled"},
		"disabled, by token": {false, disable, "disabled"},
		"revoked, by key":    {true, revoke, "revoked"},
		"revoked, by token":  {false, revoke, "revoked"},
		"key revoked": {true, func(g *gateway, id string) {
			must(g.users().RevokeKey(g.t.Context(), auth.Principal{Role: catalog.RoleAdmin}, id))
		}, "revoked"},
		"role lost":      {false, edit(`["carol"]`, `[]`), "no longer an admin"},
		"client removed": {false, edit(`"cli"`, `"other"`), "no longer an operator's"},
		"pool removed":   {true, edit(`pool "spare" {}`, ""), "no longer a pool"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			shared, ctx := newBackend(t, true), t.Context()
			maker, other := shared.start(t, Options{}), shared.start(t, Options{})
			maker.apply(whole)
			key := must(maker.users().CreateKey(ctx, adminapi.KeyRequest{User: "carol", Role: catalog.RoleAdmin}))
			carol := auth.Principal{User: "carol", Role: catalog.RoleAdmin, Method: auth.ByOIDC, Credential: "oidc:cli"}
			if c.byKey {
				carol.Method, carol.Credential = auth.ByKey, "key:"+key.ID
			}
			caughtUp := func() bool { return other.catalog.Current().Version == maker.catalog.Current().Version }
			eventually(t, "both have the catalog", caughtUp)
			grant, waiting := enrol.Grant{Pools: []string{"spare"}}, other.newAgent()
			token, code := must(maker.Enrolment.CreateJoinToken(ctx, carol, grant, 5, time.Hour)), must(waiting.Authorize(ctx, edgeproto.Profile{Name: "waiting"}))
			must(maker.Enrolment.Approve(ctx, carol, code.UserCode, grant))
			if err := other.newAgent().join("early", token); err != nil {
				t.Fatal(err)
			}

			c.lose(maker, key.ID)
			eventually(t, "both have the catalog", caughtUp)
			for _, g := range []*gateway{other, maker, shared.start(t, Options{})} {
				wantRefusal(t, g.newAgent().join("late", token), edgeproto.ReasonDenied)
			}
			wantRefusal(t, errOf(waiting.Enrol(ctx, edgeproto.EnrolRequest{DeviceCode: code.DeviceCode})), edgeproto.ReasonDenied)
			if listed := must(other.Enrolment.JoinTokens(ctx, operator)); len(listed) != 1 || listed[0].Uses != 4 || !strings.Contains(listed[0].Problem, c.problem) {
				t.Errorf("listed %+v", listed)
			}
		})
	}
}

func TestAJoinTokenIsRevokedSinglyByThoseItConcerns(t *testing.T) {
	g, ctx := startGateway(t, Options{}), t.Context()
	first, second, bobs := g.token("alice", 2), g.token("alice", 1), g.token("bob", 1)
	if listed := must(g.Enrolment.JoinTokens(ctx, alice)); len(listed) != 2 || listed[0].ID != enrol.JoinTokenID(first) || listed[0].Problem != "" {
		t.Fatalf("alice sees %+v", listed)
	}
	for _, id := range []string{enrol.JoinTokenID(bobs), bobs, "", enrol.JoinTokenID(first)[:4]} {
		if _, err := g.Enrolment.RevokeJoinToken(ctx, alice, id); err == nil || !strings.Contains(err.Error(), "no such join token") {
			t.Errorf("revoking %q: %v", id, err)
		}
	}
	must(g.Enrolment.RevokeJoinToken(ctx, alice, enrol.JoinTokenID(first)))
	must(g.Enrolment.RevokeJoinToken(ctx, operator, bobs+"\n"))
	wantRefusal(t, g.newAgent().join("first", first), edgeproto.ReasonBadToken)
	wantRefusal(t, g.newAgent().join("bob's", bobs), edgeproto.ReasonBadToken)
	if err := g.newAgent().join("second", second); err != nil || strings.Count(g.audited(), "device.token_revoke") != 2 {
		t.Errorf("got %v, and audited %s", err, g.audited())
	}
}

func TestAReleasedJoinTokenStillEnrols(t *testing.T) {
	g := startGateway(t, Options{})
	g.apply(files("one", "") + `oidc "company" { issuer = "https://login.example" }`)
	for _, credential := range []string{"operator", "oidc:unknown"} {
		stored := fmt.Sprintf(`{"approval":{"grant":{"owner":"alice"},"by":"alice","credential":%q},"uses":1,"expires":"2999-01-01T00:00:00Z"}`, credential)
		must(g.backend.Commit(t.Context(), store.Write{Kind: "join_token", Key: sha("fej_OLD"), Value: []byte(stored)}))
		if err := g.newAgent().join(credential, "fej_OLD"); err != nil {
			t.Errorf("%s: %v", credential, err)
		}
	}
}
