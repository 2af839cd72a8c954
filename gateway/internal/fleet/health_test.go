package fleet

import (
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/placement"
)

func TestATargetNeedsAnEnrolledDeviceAndAPoolAnOnlineOne(t *testing.T) {
	cat := &catalog.Catalog{
		Pools: map[string]catalog.Audience{"build": {}},
		Targets: map[string]*catalog.Target{
			"named":  {Device: []catalog.Selector{{Kind: catalog.SelectNamed, Name: "ÉMILE"}}},
			"pooled": {Device: []catalog.Selector{{Kind: catalog.SelectPool, Name: "build"}}},
		},
	}
	other := Device{Device: placement.Device{Name: "other", Pools: []string{"build"}}}
	for _, c := range []struct {
		first, second  Status
		targets, pools string
	}{
		{Online, Offline, "0 of 2", "0 of 1"},
		{Offline, Revoked, "0 of 2", "1 of 1"},
		{Revoked, Online, "1 of 2", "0 of 1"},
		{Revoked, Revoked, "2 of 2", "1 of 1"},
	} {
		named := Device{Device: placement.Device{Name: "Émile", Pools: []string{"build"}}, Status: c.first}
		other.Status = c.second
		got := map[string]string{}
		for _, check := range healthChecks([]Device{named, other}, cat, false, time.Now()) {
			got[check.Name] = check.Detail
		}
		if got["targets"] != c.targets+" targets name no enrolled device" || got["pools"] != c.pools+" pools have no device online" {
			t.Errorf("%s and %s: %q, %q", c.first, c.second, got["targets"], got["pools"])
		}
	}
}
