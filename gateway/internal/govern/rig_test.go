package govern

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/gateway/internal/audit"
	"github.com/fentaris/fentaris-go/gateway/internal/cluster"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records/recordstest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rig is a Gate with a real store, catalog and audit log.
type rig struct {
	*Gate
	t       *testing.T
	catalog *live.Catalog
}

// onFakeClock runs a test under a policy that allows everything, on the terms of these rules.
func onFakeClock(t *testing.T, rules string, test func(t *testing.T, r *rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		options := Options{DB: recordstest.New(t), Observer: observe.New(nil, nil, nil)}
		options.Audit = audit.Start(options.DB.Store(), options.Observer)
		t.Cleanup(func() { must(0, options.Audit.Close()) })
		r := &rig{Gate: &Gate{Options: options}, t: t}
		r.restart()
		r.apply(rules)
		test(t, r)
	})
}

// restart keeps only what is stored.
func (r *rig) restart() {
	ctx, options, node := r.t.Context(), r.Options, cluster.Alone()
	r.t.Cleanup(node.Close)
	r.catalog = must(live.Open(ctx, live.Options{DB: r.DB, Observer: r.Observer}))
	r.t.Cleanup(r.catalog.Close)
	options.Peers, options.Editions = node, must(FollowEditions(ctx, r.catalog))
	r.Gate = must(Open(ctx, options))
}

func (r *rig) apply(rules string) {
	hcl := `
mcp "git" {
  stdio { command = "never-started" }
}
group "leads" {}
group "security" {}
policy "all" {
  allow "git" {}
` + rules + "\n}"
	candidate := must(r.catalog.Compile(r.t.Context(), &config.Sources{Files: map[string]string{"main.hcl": hcl}}))
	must(r.catalog.Apply(r.t.Context(), candidate, live.Change{Author: "test"}))
}

// call is a user's call of a tool, as the served policy decides it.
func (r *rig) call(user, tool string) Call {
	snapshot, subject := r.catalog.Current(), catalog.Subject{ID: user}
	return Call{
		Subject: subject, MCP: "git", Name: tool, Args: []byte(`{"branch":"main"}`), CatalogVersion: snapshot.Version,
		Decision: snapshot.Policy.For(subject).Decide(policy.Request{MCP: "git", Name: tool}),
	}
}

// attempt is a call that goes through the Gate in the background.
type attempt struct {
	Admission
	err    error
	done   chan struct{}
	cancel context.CancelCauseFunc
}

// start returns when the call has ended or waits.
func (r *rig) start(call Call) *attempt {
	ctx, cancel := context.WithCancelCause(r.t.Context())
	a, gate := &attempt{done: make(chan struct{}), cancel: cancel}, r.Gate
	go func() {
		defer close(a.done)
		a.Admission, a.err = gate.Admit(ctx, call)
	}()
	r.t.Cleanup(func() { <-a.done })
	synctest.Wait()
	return a
}

var errStillWaiting = errors.New("the call still waits")

// outcome lets no time pass.
func (a *attempt) outcome() error {
	synctest.Wait()
	select {
	case <-a.done:
		return a.err
	default:
		return errStillWaiting
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func wantFault(t *testing.T, err error, code fault.Code, text string) fault.Details {
	t.Helper()
	failure, ok := errors.AsType[*fault.Error](err)
	if !ok || failure.Code != code || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want %s with %q", err, code, text)
	}
	return failure.Details
}
