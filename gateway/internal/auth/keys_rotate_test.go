package auth

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

func (r *rig) rotate(who Principal, key adminapi.NewKey, overlap time.Duration) adminapi.NewKey {
	return must(r.RotateKey(r.t.Context(), who, adminapi.KeyRotation{ID: key.ID, Overlap: new(catalog.Duration(overlap))})).NewKey
}

func (r *rig) holder(key adminapi.NewKey) Principal { return must(r.onAPI(key.Token)) }

func TestARotatedKeyEndsAfterTheOverlapAndNeverLaterThanItWouldHave(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T, r *rig) {
		old := must(r.CreateKey(t.Context(), adminapi.KeyRequest{User: "alice", Name: "ci", Role: catalog.RoleAdmin, Expires: catalog.Duration(100 * time.Minute)}))
		rotated := must(r.RotateKey(t.Context(), anAdmin, adminapi.KeyRotation{ID: old.Token, Overlap: new(catalog.Duration(time.Hour))}))
		same := rotated.Key
		if same.ID = old.ID; same != old.Key || time.Until(rotated.Replaces.ExpiresAt) != time.Hour {
			t.Errorf("%+v replaces %+v", rotated.Key, rotated.Replaces)
		}
		wantError(t, errOf(r.RotateKey(t.Context(), anAdmin, adminapi.KeyRotation{ID: old.ID})), "rotate its successor, "+rotated.ID)
		time.Sleep(time.Hour - time.Second)
		session := must(r.onMCP(old.Token))
		time.Sleep(time.Second)
		r.wantEnded(old, session, http.StatusUnauthorized, "was rotated")
		if left := r.Keys("alice"); len(left) != 1 || left[0].ID != rotated.ID {
			t.Errorf("%+v is listed", left)
		}

		renewed := must(r.RotateKey(t.Context(), anAdmin, adminapi.KeyRotation{
			ID: rotated.ID, Overlap: new(catalog.Duration(2 * time.Hour)), Expires: catalog.Duration(3 * time.Hour),
		}))
		if !renewed.Replaces.ExpiresAt.Equal(old.ExpiresAt) || time.Until(renewed.ExpiresAt) != 3*time.Hour {
			t.Errorf("%+v replaces %+v", renewed.Key, renewed.Replaces)
		}
		session = must(r.onMCP(renewed.Token))
		last := r.rotate(anAdmin, renewed.NewKey, 0)
		r.wantEnded(renewed.NewKey, session, http.StatusUnauthorized, "revoked")
		time.Sleep(3*time.Hour + time.Second)
		wantError(t, errOf(r.RotateKey(t.Context(), anAdmin, adminapi.KeyRotation{ID: last.ID})), "only a key that works")
		if byDefault := must(r.RotateKey(t.Context(), anAdmin, adminapi.KeyRotation{ID: r.newKey("bob", "", 0).ID})); time.Until(byDefault.Replaces.ExpiresAt) != 24*time.Hour {
			t.Errorf("with no overlap named, it ends at %s", byDefault.Replaces.ExpiresAt)
		}
	})
}

func TestAKeyIsNotRotatedIntoMoreThanItsOwnerCouldCreate(t *testing.T) {
	onFakeClock(t, `client_id = "cli"`, func(t *testing.T, r *rig) {
		brief := r.newKey("alice", "", time.Hour)
		bound := must(r.tryOwnKey(brief.Token, adminapi.KeyRequest{MCP: "files"}))
		for _, c := range []struct {
			what string
			who  Principal
			key  adminapi.NewKey
		}{
			{"a lasting key, with a token", must(r.onAPI(r.Token(nil))), r.newKey("alice", "", 0)},
			{"a lasting key, with a brief one", r.holder(brief), r.newKey("alice", "", 0)},
			{"an own key, by an admin", anAdmin, bound},
			{"a key, with itself", r.holder(brief), brief},
		} {
			next := must(r.RotateKey(t.Context(), c.who, adminapi.KeyRotation{ID: c.key.ID, Expires: catalog.Duration(48 * time.Hour)}))
			if time.Until(next.ExpiresAt) != time.Hour || !strings.Contains(next.Warning, "cannot outlast") || next.MCP != c.key.MCP {
				t.Errorf("%s: %+v", c.what, next.Key)
			}
		}

		maker, other := r.newKey("alice", "", 0), r.newKey("alice", "", 0)
		wantRefusal(t, errOf(r.RotateKey(t.Context(), r.holder(r.ownKey(maker.Token)), adminapi.KeyRotation{ID: maker.ID})), http.StatusForbidden, "its own token")
		next := r.rotate(r.holder(maker), other, 0)
		must(r.RevokeKey(t.Context(), anAdmin, maker.ID))
		r.wantRefused(next)
	})
}

func TestTheKeysThatAKeyMadeFollowItsSuccessorUnlessItEndsAtOnce(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T, r *rig) {
		first := r.newKey("alice", "", 0)
		child := r.ownKey(first.Token)
		grandchild := r.ownKey(child.Token)
		second := r.rotate(r.holder(first), first, time.Hour)
		late := r.ownKey(first.Token)
		time.Sleep(2 * time.Hour)
		r.wantWorking(second, child, grandchild)
		r.wantRefused(first, late)
		third := r.rotate(r.holder(second), second, 0)
		r.wantRefused(second, child, grandchild)

		// A successor that another key made rests on that key, so it takes nothing over.
		stays := r.ownKey(third.Token)
		fourth := r.rotate(r.holder(r.newKey("alice", "", 0)), third, time.Hour)
		r.wantWorking(stays)
		time.Sleep(2 * time.Hour)
		r.wantRefused(stays)
		for warning, want := range map[string]string{second.Warning: "now rest on its successor", third.Warning: grandchild.ID, fourth.Warning: "end with it: " + stays.ID} {
			if !strings.Contains(warning, want) {
				t.Errorf("%q lacks %q", warning, want)
			}
		}
	})
}

func TestRevokingAKeyEndsWhatItRotatedItselfInto(t *testing.T) {
	r := newRig(t, "")
	leaked := r.newKey("alice", "", 0)
	second := r.rotate(r.holder(leaked), leaked, time.Hour)
	must(r.RevokeKey(t.Context(), r.holder(second), leaked.ID))
	r.wantRefused(leaked)
	third := r.rotate(r.holder(second), second, 0)
	made := r.ownKey(third.Token)
	wantError(t, errOf(r.RevokeKey(t.Context(), r.holder(third), second.ID)), "no such key")
	if revoked := must(r.RevokeKey(t.Context(), anAdmin, leaked.Token)); !strings.Contains(revoked.Warning, third.ID) {
		t.Errorf("it says %q", revoked.Warning)
	}
	r.wantRefused(third, made)

	old := r.newKey("alice", "", 0)
	fromAnAdmin := r.rotate(anAdmin, old, time.Hour)
	must(r.RevokeKey(t.Context(), anAdmin, old.ID))
	r.wantWorking(fromAnAdmin)
}

func TestAChainOfRotationsIsKeptAsLongAsItsFirstKey(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T, r *rig) {
		leaked := r.newKey("alice", "", 0)
		second := r.rotate(r.holder(leaked), leaked, 365*24*time.Hour)
		third := r.rotate(r.holder(second), second, 0)
		if record, _ := r.keys.Lookup(second.ID); time.Until(record.Expiry()) != 372*24*time.Hour {
			t.Errorf("the link between them goes in %s, and the thief's key would then survive", time.Until(record.Expiry()))
		}
		must(r.RevokeKey(t.Context(), anAdmin, leaked.ID))
		r.wantRefused(third)
	})
}

func TestOfRotationsAtOnceOneSucceedsAndNoneOutlivesARevocation(t *testing.T) {
	r := newRig(t, "")
	key := r.newKey("alice", "", 0)
	var racing sync.WaitGroup
	var successors atomic.Int64
	for range 8 {
		racing.Go(func() {
			if errOf(r.RotateKey(t.Context(), anAdmin, adminapi.KeyRotation{ID: key.ID})) == nil {
				successors.Add(1)
			}
		})
	}
	if racing.Wait(); successors.Load() != 1 || len(r.Keys("alice")) != 2 {
		t.Errorf("%d rotations left %+v", successors.Load(), r.Keys("alice"))
	}
	for range 10 {
		key := r.newKey("bob", "", 0)
		holder := r.holder(key)
		racing.Go(func() { _, _ = r.RotateKey(t.Context(), holder, adminapi.KeyRotation{ID: key.ID}) }) // It may come too late.
		must(r.RevokeUser(t.Context(), "bob"))
		if racing.Wait(); len(r.Keys("bob")) > 0 {
			t.Fatalf("%+v is left", r.Keys("bob"))
		}
	}
}
