package enrol

import (
	"crypto/rand"
	"errors"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
)

func TestACodeLastsTenMinutesEvenOnceApproved(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		key := newKey()
		approved, ignored := r.ask(key, "laptop"), r.ask(newKey(), "other")
		must(r.Approve(r.ctx, alice, approved.UserCode, Grant{}))
		r.lasts(10*time.Minute, edgeproto.ReasonExpired, func() error { return errOf(r.Poll(r.ctx, edgeproto.PollRequest{DeviceCode: approved.DeviceCode})) })
		wantRefusal(t, errOf(r.Enrol(r.ctx, edgeproto.EnrolRequest{Proof: r.prove(key, edgeproto.PathEnrol), DeviceCode: approved.DeviceCode})), edgeproto.ReasonExpired)
		if _, err := r.Approve(r.ctx, alice, ignored.UserCode, Grant{}); !errors.Is(err, errNoSuchCode) {
			t.Errorf("approving an expired code: %v", err)
		}
	})
}

func TestAJoinTokenLastsAsLongAsItWasMadeFor(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		token := r.token(Grant{Owner: "alice"})
		r.lasts(time.Hour, edgeproto.ReasonBadToken, func() error { return errOf(r.join(newKey(), rand.Text(), token)) })
		if listed := must(r.JoinTokens(r.ctx, operator)); len(listed) > 0 {
			t.Errorf("listed %+v", listed)
		}
	})
}

func TestAnAccessTokenLastsFifteenMinutesAndARefreshTokenThirtyDays(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		key := newKey()
		tokens := must(r.join(key, "laptop", r.token(Grant{Owner: "alice"}))).Tokens
		r.lasts(15*time.Minute, edgeproto.ReasonBadToken, func() error { return errOf(r.Authenticate(r.ctx, tokens.Access)) })
		tokens = must(r.refresh(key, tokens.Refresh))
		time.Sleep(30*24*time.Hour - time.Second)
		tokens = must(r.refresh(key, tokens.Refresh))
		time.Sleep(30 * 24 * time.Hour)
		wantRefusal(t, errOf(r.refresh(key, tokens.Refresh)), edgeproto.ReasonBadToken)
		must(r.Authenticate(r.ctx, must(r.refresh(key, "")).Access)) // The key alone is enough.
	})
}

func TestAChallengeLastsTwoMinutesAndIsSpentOnce(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		key := newKey()
		id := must(r.join(key, "laptop", r.token(Grant{Owner: "alice"}))).DeviceID
		spent, kept := r.prove(key, edgeproto.PathRefresh), r.prove(key, edgeproto.PathRefresh)
		must(r.Refresh(r.ctx, edgeproto.RefreshRequest{Proof: spent}))
		wantRefusal(t, errOf(r.Refresh(r.ctx, edgeproto.RefreshRequest{Proof: spent})), edgeproto.ReasonBadProof)
		r.lasts(2*time.Minute, edgeproto.ReasonBadProof, func() error { return errOf(r.Identify(r.ctx, kept, edgeproto.PathRefresh)) })
		wantRefusal(t, errOf(r.Refresh(r.ctx, edgeproto.RefreshRequest{Proof: kept})), edgeproto.ReasonBadProof)
		time.Sleep(2 * time.Minute)
		must(r.refresh(key, ""))
		if stored := must(r.credentials.Get(r.ctx, id)); len(stored.Spent) != 1 {
			t.Errorf("%d spent challenges are kept", len(stored.Spent))
		}
	})
}

func TestARevokedDeviceIsKeptNinetyDaysAndItsKeyStaysOut(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		key := newKey()
		id := must(r.join(key, "laptop", r.token(Grant{Owner: "alice"}))).DeviceID
		if first, second := r.Revoke(r.ctx, alice, r.Get(id)), r.Revoke(r.ctx, alice, r.Get(id)); first != nil || !errors.Is(second, ErrRevoked) {
			t.Fatalf("got %v, and then %v", first, second)
		}
		r.restartAfter(90*24*time.Hour - time.Second)
		wantRefusal(t, errOf(r.refresh(key, "")), edgeproto.ReasonRevoked)
		time.Sleep(time.Hour)
		wantRefusal(t, errOf(r.refresh(key, "")), edgeproto.ReasonUnknownDevice)
		wantRefusal(t, errOf(r.join(key, "laptop", r.token(Grant{Owner: "alice"}))), edgeproto.ReasonRevoked)
	})
}
