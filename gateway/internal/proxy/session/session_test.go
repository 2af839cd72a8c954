package session_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/adapter"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/proxytest"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/session"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/internal/records/recordstest"
)

const (
	idle    = 30 * time.Minute
	maxCall = time.Hour
)

// site is a store, and all that its gateways know of each other and of their users.
type site struct {
	t        *testing.T
	db       *records.DB
	snapshot *live.Snapshot
	// gone holds the gateways that have died, and the credentials that are revoked.
	gone map[string]bool
}

func (s *site) Alive(gateway string) bool     { return !s.gone[gateway] }
func (s *site) Valid(who auth.Principal) bool { return !s.gone[who.Credential] }

type node struct {
	*site
	id string
}

func (n node) ID() string { return n.id }

// state notes what its session began with, and how it ended.
type state struct {
	record session.Record
	ends   []string
}

func (s *state) Free(why *session.CloseReason)                { s.ends = append(s.ends, "released "+why.Name) }
func (s *state) Forget(context.Context, *session.CloseReason) { s.ends = append(s.ends, "forgotten") }

func run(t *testing.T, test func(*testing.T, *site, *session.Directory)) {
	synctest.Test(t, func(t *testing.T) {
		cat := &catalog.Catalog{Gateway: catalog.Gateway{SessionIdle: catalog.Duration(idle)}}
		s := &site{t, recordstest.New(t), &live.Snapshot{Catalog: cat}, map[string]bool{}}
		test(t, s, s.gateway("first"))
	})
}

func (s *site) gateway(id string) *session.Directory {
	d := proxytest.Must(session.Open(s.t.Context(), session.Options{
		DB: s.db, Node: node{s, id}, Users: s, Current: func() *live.Snapshot { return s.snapshot }, Observer: observe.New(nil, nil, nil),
		NewState:    func(_ *session.Session, record session.Record) session.State { return &state{record: record} },
		MaxSessions: 2, MaxRequests: 2, MaxCall: maxCall,
	}))
	s.t.Cleanup(d.Close)
	return d
}

func (s *site) stored() int {
	return len(proxytest.Must(s.db.Store().List(s.t.Context(), "session", "")))
}

func caller(user string) *session.Caller {
	return &session.Caller{Principal: auth.Principal{User: user, Credential: "key:" + user}}
}

func named(d *session.Directory, user, name string) (*session.Session, error) {
	return d.FindOrCreate(context.Background(), caller(user), name)
}

func open(d *session.Directory) *session.Session { return proxytest.Must(named(d, "alice", "one")) }

func begin(s *session.Session, r *session.Request) context.Context {
	return proxytest.Must(s.Begin(context.Background(), r))
}

func wantEnds(t *testing.T, s *session.Session, want ...string) {
	t.Helper()
	synctest.Wait()
	if got := s.State.(*state).ends; !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestASessionIsFoundOnlyByThoseWhoShowItsIdentity(t *testing.T) {
	run(t, func(t *testing.T, _ *site, d *session.Directory) {
		d.MaxSessions = 10
		ctx, first := t.Context(), *caller("alice")
		first.Preference.Device = "box"
		token := proxytest.Must(d.Create(ctx, first, upstream.Client{}))
		later := caller("alice")
		if proxytest.Must(d.Find(ctx, later, token)); later.Preference.Device != "box" {
			t.Errorf("a later request prefers %+v", later.Preference)
		}
		for _, other := range []*session.Caller{caller("bob"), {Principal: first.Principal, Endpoint: "web"}} {
			_, err := d.Find(ctx, other, token)
			wantError(t, err, session.ErrNoSession)
		}

		otherKey := &session.Caller{Principal: auth.Principal{User: "alice", Credential: "key:other"}}
		for _, who := range []*session.Caller{caller("alice"), caller("alice"), otherKey, &first, caller("bob")} {
			proxytest.Must(d.FindOrCreate(ctx, who, ""))
			proxytest.Must(d.FindOrCreate(ctx, who, "name"))
		}
		if want := 1 + 4 + 2; d.Count() != want {
			t.Errorf("%d legacy, implied and named sessions are open, not %d", d.Count(), want)
		}
	})
}

func TestEachUserHasSoManySessions(t *testing.T) {
	run(t, func(t *testing.T, _ *site, d *session.Directory) {
		first := open(d)
		proxytest.Must(d.Create(t.Context(), *caller("alice"), upstream.Client{}))
		_, err := named(d, "alice", "third")
		wantError(t, err, session.ErrTooMany)
		_, err = d.Create(t.Context(), *caller("alice"), upstream.Client{})
		wantError(t, err, session.ErrTooMany)
		proxytest.Must(named(d, "bob", "one"))
		first.Close(session.Closed)
		if open(d).ID == first.ID {
			t.Error("a session that was closed came back")
		}
	})
}

func TestAUsersRequestsAndParkedCallsShareOneLimit(t *testing.T) {
	run(t, func(t *testing.T, _ *site, d *session.Directory) {
		s, other, first := open(d), proxytest.Must(named(d, "alice", "two")), &session.Request{}
		wantRefused := func(s *session.Session, r *session.Request) {
			t.Helper()
			_, err := s.Begin(t.Context(), r)
			proxytest.Want(t, err, "RATE_LIMITED", "2 requests in flight")
		}
		begin(other, first)
		s.CountParked(1)
		wantRefused(s, &session.Request{})
		wantRefused(s.Child(caller("alice").Principal, upstream.Client{}), &session.Request{})
		begin(proxytest.Must(named(d, "bob", "one")), &session.Request{})

		continuation := &session.Request{Message: mcpwire.Message{Params: []byte(`{"requestState":"x"}`)}}
		wantRefused(other, continuation)
		begin(s, continuation)
		wantRefused(s, &session.Request{Message: continuation.Message})
		s.CountParked(-1)
		other.Finish(first)
		begin(s, &session.Request{})
	})
}

func TestACallKeepsASessionUntilItsLimitAndAStreamDoesNot(t *testing.T) {
	run(t, func(t *testing.T, at *site, d *session.Directory) {
		s, r := open(d), &session.Request{}
		call, stream := begin(s, r), begin(s, &session.Request{Listening: true})
		sweepAfter := func(pause time.Duration) {
			for range 10 {
				time.Sleep(pause / 10)
				d.Sweep(time.Now())
				d.Renew(t.Context())
			}
		}
		sweepAfter(maxCall)
		wantError(t, context.Cause(call), nil)
		sweepAfter(time.Second)
		wantError(t, context.Cause(call), session.Overdue)
		s.Finish(r)
		sweepAfter(idle)
		wantError(t, context.Cause(stream), nil)
		sweepAfter(time.Second)
		wantError(t, context.Cause(stream), session.Idle)
		if wantEnds(t, s, "released idle", "forgotten"); at.stored() != 0 {
			t.Error("it is still stored")
		}
	})
}

func TestAGracefulEndLetsCallsFinishUntilAHarshOneComes(t *testing.T) {
	run(t, func(t *testing.T, at *site, d *session.Directory) {
		s, r := open(d), &session.Request{}
		call := begin(s, r)
		s.End(session.DeviceAway)
		_, err := s.Begin(t.Context(), &session.Request{})
		proxytest.Want(t, err, "device is away")
		d.Sweep(time.Now())
		wantError(t, context.Cause(call), nil)

		at.gone["key:alice"] = true
		d.Sweep(time.Now())
		wantError(t, context.Cause(call), session.Revoked)
		s.Finish(r)
		d.Sweep(time.Now())
		if wantEnds(t, s, "released device_away", "forgotten"); len(d.All()) > 0 {
			t.Error("it is still draining")
		}
	})
}

func TestARequestEndsWithItsOwnCredential(t *testing.T) {
	run(t, func(t *testing.T, at *site, d *session.Directory) {
		s, who := open(d), session.Caller{Principal: auth.Principal{Credential: "key:other", Expires: time.Now()}}
		call, stream := begin(s, &session.Request{Caller: who}), begin(s, &session.Request{Caller: who, Listening: true})
		d.Sweep(time.Now().Add(time.Second))
		wantError(t, context.Cause(stream), context.Canceled)
		wantError(t, context.Cause(call), nil)
		at.gone["key:other"] = true
		d.Sweep(time.Now())
		wantError(t, context.Cause(call), session.Revoked)
		wantEnds(t, s)
	})
}

func TestACancelledCallSaysWhetherItHadBeenSent(t *testing.T) {
	run(t, func(t *testing.T, _ *site, d *session.Directory) {
		s, message := open(d), mcpwire.Message{ID: []byte(`"a"`)}
		older, newer := begin(s, &session.Request{Message: message}), begin(s, &session.Request{Message: message})
		s.Cancel([]byte(`"\u0061"`))
		sent := fault.New(fault.UpstreamUnavailable, "broken").With(fault.Details{Indeterminate: true})
		proxytest.Want(t, session.Cause(older, sent), "broken")
		proxytest.Want(t, session.Cause(newer, sent), "cancelled the call", "may have taken effect")
		proxytest.Want(t, session.Cause(newer, newer.Err()), "cancelled the call", "!may have taken effect")
		wantError(t, session.Cause(newer, nil), nil)
	})
}

func TestAStoppingGatewayRefusesNewCallsAndLeavesItsSessionsStored(t *testing.T) {
	run(t, func(t *testing.T, at *site, d *session.Directory) {
		s, began := open(d), time.Now()
		call := begin(s, &session.Request{})
		patience, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		d.Refuse(patience)
		if wantError(t, context.Cause(call), session.Stopped); time.Since(began) < time.Second {
			t.Error("the call was not waited for")
		}
		_, err := s.Begin(t.Context(), &session.Request{})
		proxytest.Want(t, err, "the gateway stopped")
		begin(s.Child(caller("alice").Principal, upstream.Client{}), &session.Request{})

		d.Close()
		_, err = named(d, "bob", "one")
		wantError(t, err, session.ErrStopping)
		if wantEnds(t, s, "released stopped"); at.stored() != 1 {
			t.Error("it is not stored")
		}
	})
}

func TestASessionIsTakenOverOnlyOnceItsHomeHasGone(t *testing.T) {
	for _, kind := range []session.Kind{session.Legacy, session.Named} {
		run(t, func(t *testing.T, at *site, first *session.Directory) {
			ctx, second := t.Context(), at.gateway("second")
			find := func(d *session.Directory) (*session.Session, error) { return named(d, "alice", "one") }
			if kind == session.Legacy {
				token := proxytest.Must(first.Create(ctx, *caller("alice"), upstream.Client{}))
				find = func(d *session.Directory) (*session.Session, error) { return d.Find(ctx, caller("alice"), token) }
			}
			old := proxytest.Must(find(first))
			call := begin(old, &session.Request{})
			old.SetLogLevel(ctx, "error", func(*upstream.Client) {})
			wantError(t, old.SaveBinding(ctx, adapter.SessionBinding{Target: "builders", DeviceID: "box"}), nil)
			_, err := find(second)
			wantError(t, err, session.Elsewhere("first"))

			at.gone["first"] = true
			taken := proxytest.Must(find(second))
			if record := taken.State.(*state).record; taken.ID != old.ID || record.Bindings["builders"].DeviceID != "box" || taken.Client().LogLevel != "error" {
				t.Fatalf("%s was taken over as %+v", old.ID, record)
			}
			wantEnds(t, old, "released moved")
			wantError(t, context.Cause(call), session.Moved)
			wantError(t, old.SaveBinding(ctx, adapter.SessionBinding{Target: "late"}), session.ErrNoSession)

			wantError(t, first.End(ctx, taken.ID, "bob"), session.ErrNoSession)
			wantError(t, second.End(ctx, taken.ID, "bob"), session.ErrNoSession)
			wantError(t, first.End(ctx, taken.ID, "alice"), nil)
			wantEnds(t, taken, "released ended", "forgotten")
		})
	}
}

func TestTheSessionOfARevokedCredentialIsNotTakenOver(t *testing.T) {
	run(t, func(t *testing.T, at *site, first *session.Directory) {
		old, token := open(first), proxytest.Must(first.Create(t.Context(), *caller("alice"), upstream.Client{}))
		first.Close()
		at.gone["first"], at.gone["key:alice"] = true, true
		second, newKey := at.gateway("second"), &session.Caller{Principal: auth.Principal{User: "alice", Credential: "key:new"}}
		_, err := second.Find(t.Context(), newKey, token)
		wantError(t, err, session.ErrNoSession)
		if proxytest.Must(second.FindOrCreate(t.Context(), newKey, "one")).ID == old.ID {
			t.Error("the named session was taken over")
		}
	})
}

func TestARecordIsRenewedAboutOnceAMinuteAndOnlyWhileInUse(t *testing.T) {
	run(t, func(t *testing.T, at *site, d *session.Directory) {
		s, second := open(d), at.gateway("second")
		renewals := func(use func()) (count int) {
			for range 18 {
				time.Sleep(10 * time.Second)
				use()
				before := at.db.Revision()
				if d.Renew(t.Context()); at.db.Revision() != before {
					count++
				}
			}
			return count
		}
		if unused := renewals(func() {}); unused != 0 {
			t.Errorf("it was renewed %d times while unused", unused)
		}
		used := renewals(func() {
			r := &session.Request{}
			begin(s, r)
			s.Finish(r)
		})
		if left := time.Until(second.Records(t.Context(), "alice")[0].Expires); used != 3 || left <= idle {
			t.Errorf("after %d renewals in three minutes it has %s left", used, left)
		}
	})
}
