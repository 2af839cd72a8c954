package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/gateway"
	"github.com/fentaris/fentaris-go/gateway/adapter"
)

// ownControl stands in for the selection store, the child bindings and the sink of events.
type ownControl struct {
	selections sync.Map
	// children and events are written a line at a time.
	children, events transcript
	failing          sync.Map
}

func (o *ownControl) failure(part string) error {
	if _, fails := o.failing.Load(part); fails {
		return errors.New("no answer from postgres://admin:MARKER-PASSWORD@db")
	}
	return nil
}

func (o *ownControl) Save(_ context.Context, key adapter.SelectionKey, selection adapter.Selection) error {
	o.selections.Store(key, selection)
	return nil
}

func (o *ownControl) Load(_ context.Context, key adapter.SelectionKey) (adapter.Selection, error) {
	stored, _ := o.selections.Load(key)
	selection, _ := stored.(adapter.Selection)
	return selection, o.failure("selections")
}

func (o *ownControl) Bind(_ context.Context, child adapter.ChildBinding) (func(), error) {
	if err := o.failure("children"); err != nil {
		return nil, err
	}
	fmt.Fprintln(&o.children, "bound", child.User, child.Correlation)
	return func() { fmt.Fprintln(&o.children, "released", child.Correlation) }, nil
}

func (o *ownControl) Emit(event telemetry.Event) { fmt.Fprintln(&o.events, event.Name, event.Attrs) }

func TestSelectionsChildBindingsAndEventsCanBeReplaced(t *testing.T) {
	t.Parallel()
	own, g := &ownControl{}, newGateway(t, workerPool(""))
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	embedded, err := gateway.New(ctx, gateway.Options{
		StateDir: g.state, Dir: g.dir, Listen: g.listen, SelectionStore: own, ChildBindings: own, Events: own,
	})
	if err != nil {
		t.Fatal(err)
	}
	g.url = embedded.URL()
	ended := make(chan error)
	go func() { ended <- embedded.Run(ctx) }()
	t.Cleanup(func() { wantSame(t, "Run", <-ended, nil) })
	first, second := startWorker(g, "first"), startWorker(g, "second")
	key := g.key("alice")
	session := g.connect(key, dial{})

	const onFirst = `{"device":{"name":"first"},"tool":"job__work"}`
	child := decode[childEntry](t, session.call("edge__call", onFirst)).CorrelationID
	wantSame(t, "bindings when the parent has returned", own.children.String(), "bound alice "+child+"\nreleased "+child+"\n")
	own.failing.Store("children", true)
	refused := session.callFails("EDGE_CAPACITY", "edge__call", onFirst)
	wantSame(t, "calls after a refused binding", len(first.calls()), 1)

	// The store is the only memory of a selection: what it says at the first call decides.
	session.call("edge__select", `{"device":{"name":"second"}}`)
	var ofSecond any
	for _, selection := range own.selections.Range {
		ofSecond = selection
	}
	session.call("edge__select", `{"device":{"name":"first"}}`)
	for key := range own.selections.Range {
		own.selections.Store(key, ofSecond)
	}
	own.failing.Store("selections", true)
	unread := session.callFails("EDGE_UNAVAILABLE", "job__work", "")
	wantWithin(t, g.run("status", "--json"), "the last use of the selection store failed")
	own.failing.Delete("selections")
	wantSame(t, "the device", session.call("job__work", ""), "second")
	wantSame(t, "calls on it", len(second.calls()), 1)

	events := own.events.String()
	wantWithin(t, events, "orchestration.child_finished [correlation="+child, "selection.saved", "selection.store_failed",
		"session.bound", "request.completed", "request.failed")
	expectNoMarker(t, map[string]string{"events": events, "errors": strings.Join([]string{refused.text, unread.text}, "\n")},
		"MARKER-PASSWORD", key, first.folder)
}
