package backend

import (
	"testing"

	"github.com/fentaris/fentaris-go/engine/fault"
)

func TestWhichRouteReplacesARunningOne(t *testing.T) {
	running := Route{Digest: "a", Generation: 2, Version: 5}
	for name, test := range map[string]struct {
		route    Route
		replaces bool
	}{
		"the same recipe in a newer catalog": {Route{Digest: "a", Generation: 2, Version: 6}, false},
		"a new recipe in a newer catalog":    {Route{Digest: "b", Generation: 2, Version: 6}, true},
		"a device's upgrade in one catalog":  {Route{Digest: "b", Generation: 2, Version: 5}, true},
		"the recipe of an older catalog":     {Route{Digest: "b", Generation: 2, Version: 4}, false},
		"a new connection, whatever catalog": {Route{Digest: "a", Generation: 3, Version: 4}, true},
	} {
		if got := test.route.Replaces(&running); got != test.replaces {
			t.Errorf("%s: %t", name, got)
		}
	}
}

func TestAPlaceIsATargetADeviceAndAConnection(t *testing.T) {
	here := Route{Target: "t", DeviceID: "d", Generation: 1}
	if renamed := (Route{Target: "t", DeviceID: "d", Generation: 1, Device: "new name", Version: 2}); renamed.Place() != here.Place() {
		t.Errorf("%s is not %s", renamed.Place(), here.Place())
	}
	for _, other := range []Route{{Target: "u", DeviceID: "d", Generation: 1}, {Target: "t", DeviceID: "e", Generation: 1}, {Target: "t", DeviceID: "d", Generation: 2}} {
		if other.Place() == here.Place() {
			t.Errorf("%+v is the same place", other)
		}
	}
}

func TestAFailureNamesADeviceAndNeverItsID(t *testing.T) {
	route := Route{MCP: "web", Target: "builders", DeviceID: "node-1", Device: "box"}
	if got := route.Fail(fault.Unavailable, "gone").Details; got != (fault.Details{MCP: "web", Target: "builders", Device: "box"}) {
		t.Errorf("got %+v", got)
	}
}
