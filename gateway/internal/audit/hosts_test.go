package audit

import (
	"strconv"
	"testing"

	"github.com/fentaris/fentaris-go/engine/visits"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/store"
)

func TestTriesAtHostsAreWrittenAtTheEndAndAreNoUsers(t *testing.T) {
	s := open(t)
	r := Start(s, observe.New(nil, nil, nil))
	for range 3 {
		r.CountHost(visits.Count{Source: visits.Source{MCP: "web", User: "alice"}, Host: "a.example", Allowed: true, Tries: 1})
	}
	if err := r.Close(); err != nil {
		t.Fatal(err)
	}
	entries := stored(t, s, store.ActionHost)
	if len(entries) != 1 {
		t.Fatalf("got %v", entries)
	}
	if e := entries[0]; e.User != "alice" || e.MCP != "web" || e.Name != "a.example" || e.Decision != "allow" || e.Count != 3 || e.Target != "cloud" || Own(e, nil).User != "" {
		t.Errorf("got %+v", e)
	}
}

func TestHostsDisplaceNoCallsWhileTheStoreIsStalled(t *testing.T) {
	var q queue
	for i := range utmostLoad.entries {
		q.add(store.AuditEntry{Action: store.ActionHost, User: strconv.Itoa(i % 100)})
	}
	for i := range fullLoad.entries - hostsLoad.entries {
		if !q.add(store.AuditEntry{Action: store.ActionCall, User: "1"}) {
			t.Fatalf("call %d found no room", i)
		}
	}
}
