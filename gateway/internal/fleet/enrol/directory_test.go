package enrol

import (
	"slices"
	"testing"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

func TestTheDirectoryFollowsEditsAndRevocation(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		id := must(r.join(newKey(), "Émile", r.token(Grant{Owner: "alice", Pools: []string{"build"}}))).DeviceID
		var heard []string
		r.Follow(func(id string) { heard = append(heard, r.Get(id).Name) })
		before := r.Named("éMILE")
		if before == nil || before.ID != id || len(r.byPool["build"]) != 1 {
			t.Fatalf("got %+v", before)
		}

		after := must(r.Update(r.ctx, operator, adminapi.DeviceUpdate{Name: "émile", NewName: new("desk"), Pools: &[]string{}}))
		if r.Named("Émile") != nil || r.Named("DESK") != after || len(r.byPool) > 0 || !slices.Equal(r.OwnedBy("alice"), []*Device{after}) || before.Name != "Émile" {
			t.Errorf("after an edit: %+v, and before it %+v", after, before)
		}
		if err := r.Revoke(r.ctx, alice, after); err != nil || r.Named("desk") != nil || len(r.OwnedBy("alice")) > 0 || !r.Get(id).Revoked() {
			t.Errorf("after its revocation: %+v, %v", r.Get(id), err)
		}
		if want := []string{"Émile", "desk", "desk"}; !slices.Equal(heard, want) {
			t.Errorf("the listener heard %q", heard)
		}
	})
}
