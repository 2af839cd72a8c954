package fleet

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet/enrol"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

func TestADeviceEnrolsOnlyOnceItsOwnKeyIsApproved(t *testing.T) {
	g, ctx := startGateway(t, Options{}), t.Context()
	a, thief := g.newAgent(), g.newAgent()
	waiting := must(a.Authorize(ctx, edgeproto.Profile{Name: "Mac Studio", Tags: []string{"b", "a", "b"}}))
	if !regexp.MustCompile(`^[B-Z]{4}-[B-Z]{4}$`).MatchString(waiting.UserCode) || waiting.VerificationURL != g.url+"/_fentaris/edge/verify" {
		t.Fatalf("got %+v", waiting)
	}
	claim := edgeproto.EnrolRequest{DeviceCode: waiting.DeviceCode, Profile: edgeproto.Profile{Name: "not what was approved"}}
	wantRefusal(t, errOf(a.Enrol(ctx, claim)), edgeproto.ReasonDenied)
	wantRefusal(t, errOf(a.Poll(ctx, waiting.UserCode+".guess")), edgeproto.ReasonExpired)
	if must(a.Poll(ctx, waiting.DeviceCode)) {
		t.Fatal("it was approved by no one")
	}

	seen := must(g.Enrolment.Approve(ctx, alice, strings.ToLower(strings.ReplaceAll(waiting.UserCode, "-", " ")), enrol.Grant{}))
	if seen.Address != "127.0.0.1" || seen.Owner != "alice" || !must(a.Poll(ctx, waiting.DeviceCode)) {
		t.Fatalf("the approver saw %+v", seen)
	}
	if _, err := g.Enrolment.Approve(ctx, bob, waiting.UserCode, enrol.Grant{}); err == nil || !strings.Contains(err.Error(), "no device is waiting") {
		t.Errorf("a second approval: %v", err)
	}
	wantRefusal(t, errOf(thief.Enrol(ctx, claim)), edgeproto.ReasonDenied)
	must(a.Enrol(ctx, claim))
	again := must(a.Enrol(ctx, claim)) // The first reply was lost.
	a.tokens = again.Tokens
	device := g.device(g.bringOnline(a))
	if len(g.Devices()) != 1 || device.Name != "Mac Studio" || device.Owner != "alice" || fmt.Sprint(device.Tags) != "[a b]" || device.Fingerprint != seen.Fingerprint {
		t.Errorf("got %+v", g.Devices())
	}
	if got := g.audited(); got != "device.approve device.enrol" {
		t.Errorf("audited %q", got)
	}
}

func TestADeniedCodeEnrolsNothing(t *testing.T) {
	g, ctx := startGateway(t, Options{}), t.Context()
	a := g.newAgent()
	waiting := must(a.Authorize(ctx, edgeproto.Profile{Name: "laptop"}))
	must(g.Enrolment.Deny(ctx, alice, waiting.UserCode))
	wantRefusal(t, errOf(a.Poll(ctx, waiting.DeviceCode)), edgeproto.ReasonDenied)
}

func TestOnlyAnAdminGrantsAPoolOrAnotherOwner(t *testing.T) {
	g, ctx := startGateway(t, Options{}), t.Context()
	g.enrolled("laptop")
	code := must(g.newAgent().Authorize(ctx, edgeproto.Profile{Name: "other"})).UserCode
	pools := []string{"build"}
	for _, grant := range []enrol.Grant{{Pools: pools}, {Owner: "alice", Pools: pools}, {Owner: "bob"}} {
		wantCode(t, errOf(g.Enrolment.Approve(ctx, alice, code, grant)), fault.UnauthorizedTarget)
		wantCode(t, errOf(g.Enrolment.CreateJoinToken(ctx, alice, grant, 1, time.Hour)), fault.UnauthorizedTarget)
	}
	wantCode(t, errOf(g.Update(ctx, alice, adminapi.DeviceUpdate{Name: "laptop", Pools: &pools})), fault.UnauthorizedTarget)
	wantCode(t, errOf(g.Enrolment.Approve(ctx, operator, code, enrol.Grant{Pools: []string{"typo"}})), fault.InputInvalid)
	must(g.Enrolment.Approve(ctx, operator, code, enrol.Grant{Pools: pools}))
}

func TestAJoinTokenEnrolsNoMoreThanItsUsesAndANameOnce(t *testing.T) {
	g := startGateway(t, Options{})
	token := g.token("alice", 3)
	if err := g.newAgent().join("Émile", token); err != nil {
		t.Fatal(err)
	}
	wantRefusal(t, g.newAgent().join("éMILE", token), edgeproto.ReasonNameConflict)
	wantRefusal(t, g.newAgent().join("two\nlines", token), edgeproto.ReasonBadRequest)
	var joining sync.WaitGroup
	for i := range 6 {
		a := g.newAgent()
		joining.Go(func() {
			if err := a.join(fmt.Sprint("device ", i), token); err != nil && !edgeproto.Refused(err, edgeproto.ReasonBadToken) {
				t.Error(err)
			}
		})
	}
	joining.Wait()
	if enrolled, _ := g.Counts(); enrolled != 3 {
		t.Errorf("%d devices joined", enrolled)
	}
}

func TestTokensRotateAndAreBoundToTheKey(t *testing.T) {
	g, ctx := startGateway(t, Options{}), t.Context()
	a, other := g.enrolled("laptop"), g.enrolled("other")
	post := func(request edgeproto.RefreshRequest) int {
		response, err := http.Post(a.BaseURL+edgeproto.PathRefresh, "application/json", bytes.NewReader(must(json.Marshal(request))))
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		return response.StatusCode
	}
	prove := func(signer *agent, path string) edgeproto.Proof {
		return edgeproto.Prove(signer.Key, path, g.Enrolment.Challenge().Nonce)
	}
	fresh := prove(a, edgeproto.PathRefresh)
	for _, step := range []struct {
		what    string
		request edgeproto.RefreshRequest
		want    int
	}{
		{"another key", edgeproto.RefreshRequest{Proof: prove(other, edgeproto.PathRefresh), RefreshToken: a.tokens.Refresh}, 401},
		{"another route's proof", edgeproto.RefreshRequest{Proof: prove(a, edgeproto.PathRevoke)}, 401},
		{"its own challenge", edgeproto.RefreshRequest{Proof: edgeproto.Prove(a.Key, edgeproto.PathRefresh, "99999999999-a.b")}, 401},
		{"no proof", edgeproto.RefreshRequest{RefreshToken: a.tokens.Refresh}, 401},
		{"the right token", edgeproto.RefreshRequest{Proof: fresh, RefreshToken: a.tokens.Refresh}, 200},
		{"a spent challenge", edgeproto.RefreshRequest{Proof: fresh}, 401},
		{"a spent token", edgeproto.RefreshRequest{Proof: prove(a, edgeproto.PathRefresh), RefreshToken: a.tokens.Refresh}, 401},
	} {
		if got := post(step.request); got != step.want {
			t.Errorf("%s: status %d", step.what, got)
		}
	}
	// The agent never saw the reply that worked.
	wantRefusal(t, a.connect(), edgeproto.ReasonBadToken)
	a.tokens = must(a.Refresh(ctx, a.tokens.Refresh))
	g.bringOnline(a)

	other.tokens = a.tokens
	wantRefusal(t, other.connect(), edgeproto.ReasonBadProof)
	g.mustServe(a)
	for _, secret := range []string{a.tokens.Access, a.tokens.Refresh, g.token("alice", 1)} {
		if g.backend.holds(t, secret) {
			t.Errorf("the store holds %s", secret)
		}
	}
}

func TestAnExpiredAccessTokenOpensNoLink(t *testing.T) {
	g := startGateway(t, Options{})
	a := g.enrolled("laptop")
	must(records.NewTable[map[string]map[string]any](g.options.DB, "device_credentials").Update(t.Context(), a.id, func(stored *map[string]map[string]any) error {
		(*stored)["access"]["expires"] = time.Now()
		return nil
	}))
	wantRefusal(t, a.connect(), edgeproto.ReasonBadToken)
}

func TestAddressesComeOnlyFromThePublicOriginWhichMustBeSafe(t *testing.T) {
	var origin atomic.Value
	g := startGateway(t, Options{Origin: func() string { return origin.Load().(string) }})
	client := &edgeproto.Client{}
	origin.Store("https://mcp.example")
	if err := client.Discover(t.Context(), g.url); err != nil || client.BaseURL != "https://mcp.example/_fentaris/edge" {
		t.Errorf("got %s, %v", client.BaseURL, err)
	}
	origin.Store("http://mcp.example")
	wantRefusal(t, client.Discover(t.Context(), g.url), edgeproto.ReasonBadRequest)
}

func TestEditsRaiseTheInventoryVersionAndPresenceDoesNot(t *testing.T) {
	g, ctx := startGateway(t, Options{}), t.Context()
	a := g.bringOnline(g.enrolled("laptop"))
	g.enrolled("taken")
	wantCode(t, errOf(g.Update(ctx, alice, adminapi.DeviceUpdate{Name: "laptop", NewName: new("TAKEN")})), fault.NameConflict)
	wantCode(t, errOf(g.Update(ctx, bob, adminapi.DeviceUpdate{Name: "laptop", NewName: new("mine")})), fault.UnauthorizedTarget)
	wantCode(t, errOf(g.Update(ctx, alice, adminapi.DeviceUpdate{Name: "laptop", Tags: &[]string{"no spaces"}})), fault.InputInvalid)
	rename := adminapi.DeviceUpdate{Name: "LAPTOP", NewName: new("desk"), ExpectedVersion: new(int64(1))}
	must(g.Update(ctx, alice, rename))
	rename.Name = "desk"
	wantCode(t, errOf(g.Update(ctx, alice, rename)), fault.InventoryConflict)
	must(g.Update(ctx, alice, adminapi.DeviceUpdate{Name: "desk", NewName: new("desk"), Tags: &[]string{}}))
	if device := g.device(a); device.Name != "desk" || device.InventoryVersion != 2 {
		t.Errorf("got %+v", device)
	}
	g.enrolled("laptop")

	for _, name := range []string{"taken", "laptop"} {
		must(g.SetDefault(ctx, alice, name))
		if chosen, _ := g.catalog.Current().Placement.DefaultDevice("alice", g.Owned("alice")); chosen.Name != name {
			t.Errorf("the default is %q, not %q", chosen.Name, name)
		}
	}
}

func TestRevocationEndsCallsWorkloadsToolsAndTokensAndFreesTheName(t *testing.T) {
	g, ctx := startGateway(t, Options{}), t.Context()
	a, asleep := g.bringOnline(g.enrolled("laptop")), g.enrolled("asleep")
	outcome := g.startHanging(a)
	wantCode(t, errOf(g.Revoke(ctx, bob, "laptop")), fault.UnauthorizedTarget)
	must(g.Revoke(ctx, alice, "laptop"))
	must(g.Revoke(ctx, operator, "asleep"))

	if g.Manifest(a.id, "files") != nil || len(g.Owned("alice")) > 0 || wantCode(t, errOf(g.call(a, `{}`)), fault.Unavailable).Indeterminate {
		t.Error("the device is still in use")
	}
	if !wantCode(t, <-outcome, fault.Unavailable).Indeterminate {
		t.Error("the call in flight was not indeterminate")
	}
	wantRefusal(t, <-a.ended, edgeproto.ReasonRevoked)
	eventually(t, "its workloads stop and its manifest is deleted", func() bool {
		return a.workloads.Load() == 0 && !g.backend.holds(t, a.id+"/files")
	})
	for _, revoked := range []*agent{a, asleep} {
		wantRefusal(t, revoked.connect(), edgeproto.ReasonRevoked)
		wantRefusal(t, errOf(revoked.Refresh(ctx, revoked.tokens.Refresh)), edgeproto.ReasonRevoked)
		wantRefusal(t, revoked.join("again", g.token("alice", 1)), edgeproto.ReasonRevoked)
	}
	leaver := g.bringOnline(g.enrolled("laptop"))
	if err := errors.Join(leaver.Revoke(ctx), leaver.Revoke(ctx)); err != nil || g.device(leaver).Status != Revoked {
		t.Errorf("leaving: %v", err)
	}
}

func TestRevokingAUserEndsTheirDevicesAndEveryWayIn(t *testing.T) {
	g, ctx := startGateway(t, Options{}), t.Context()
	a, late, bobs := g.bringOnline(g.enrolled("laptop")), g.newAgent(), g.newAgent()
	token, bobsToken := g.token("alice", 1), g.token("bob", 1)
	waiting := must(late.Authorize(ctx, edgeproto.Profile{Name: "late"}))
	must(g.Enrolment.Approve(ctx, alice, waiting.UserCode, enrol.Grant{}))
	if count := must(g.RevokeUser(ctx, operator, "alice")); count != 1 {
		t.Errorf("%d devices were revoked", count)
	}
	wantRefusal(t, <-a.ended, edgeproto.ReasonRevoked)
	wantRefusal(t, late.join("late", token), edgeproto.ReasonBadToken)
	wantRefusal(t, errOf(late.Enrol(ctx, edgeproto.EnrolRequest{DeviceCode: waiting.DeviceCode})), edgeproto.ReasonExpired)
	if err := bobs.join("bob's", bobsToken); err != nil {
		t.Error(err)
	}
}

func TestADisabledOwnersDeviceIsShutOutUntilTheyAreEnabled(t *testing.T) {
	g := startGateway(t, Options{})
	a := g.bringOnline(g.enrolled("laptop"))
	g.apply(files("one", "") + `user "alice" { disabled = true }`)
	wantRefusal(t, <-a.ended, edgeproto.ReasonDisabled)
	wantRefusal(t, a.connect(), edgeproto.ReasonDisabled)
	g.apply(files("one", ""))
	g.mustServe(g.bringOnline(a))
}
