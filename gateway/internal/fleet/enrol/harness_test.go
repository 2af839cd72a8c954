package enrol

import (
	"context"
	"crypto/ed25519"
	"errors"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/internal/records/recordstest"
)

var (
	operator = auth.Principal{User: "root", Role: catalog.RoleAdmin, Method: auth.ByOperator}
	alice    = auth.Principal{User: "alice", Method: auth.ByKey}
	bob      = auth.Principal{User: "bob", Method: auth.ByKey}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// errOf is the error of a call that also returns a value.
func errOf[T any](_ T, err error) error { return err }

// rig is a Service on a real store and the fake clock, with the default lifetimes.
type rig struct {
	*Service
	t   *testing.T
	ctx context.Context
}

type fixedCatalog struct{ snapshot *live.Snapshot }

func (c fixedCatalog) Current() *live.Snapshot { return c.snapshot }

func withRig(t *testing.T, test func(*testing.T, rig)) {
	synctest.Test(t, func(t *testing.T) {
		compiled := config.Compile(&config.Sources{Files: map[string]string{"main.hcl": `pool "build" {}`}})
		test(t, rig{t: t, ctx: t.Context(), Service: must(Open(t.Context(), Options{
			DB: recordstest.New(t), Catalog: fixedCatalog{must(live.NewSnapshot(1, compiled.Catalog))},
			Observer: observe.New(nil, nil, nil), Audit: func(auth.Principal, string, string, string) {},
			Blocked: func(string) bool { return false },
			Standing: func(user, _ string, _ time.Time) (catalog.Role, error) {
				if user == operator.User {
					return catalog.RoleAdmin, nil
				}
				return "", nil
			},
		}))})
	})
}

// restartAfter lets time pass with the DB closed, which would otherwise sweep the store every ten minutes of it.
func (r rig) restartAfter(d time.Duration) {
	options := r.options
	options.DB.Close()
	time.Sleep(d)
	options.DB = must(records.Open(r.ctx, options.DB.Store(), records.Options{}))
	r.t.Cleanup(options.DB.Close)
	*r.Service = *must(Open(r.ctx, options))
}

func newKey() ed25519.PrivateKey {
	_, key, _ := ed25519.GenerateKey(nil)
	return key
}

func (r rig) prove(key ed25519.PrivateKey, path string) edgeproto.Proof {
	return edgeproto.Prove(key, path, r.Challenge().Nonce)
}

func (r rig) ask(key ed25519.PrivateKey, name string) edgeproto.Authorization {
	request := edgeproto.AuthorizeRequest{Proof: r.prove(key, edgeproto.PathAuthorize), Profile: edgeproto.Profile{Name: name}}
	return must(r.Authorize(r.ctx, request, Sender{Address: netip.MustParseAddr("192.0.2.1")}))
}

func (r rig) token(grant Grant) string {
	return must(r.CreateJoinToken(r.ctx, operator, grant, 10, time.Hour))
}

func (r rig) join(key ed25519.PrivateKey, name, token string) (edgeproto.Enrolment, error) {
	return r.Enrol(r.ctx, edgeproto.EnrolRequest{Proof: r.prove(key, edgeproto.PathEnrol), JoinToken: token, Profile: edgeproto.Profile{Name: name}})
}

func (r rig) refresh(key ed25519.PrivateKey, token string) (edgeproto.Tokens, error) {
	return r.Refresh(r.ctx, edgeproto.RefreshRequest{Proof: r.prove(key, edgeproto.PathRefresh), RefreshToken: token})
}

// lasts checks that try works until just before a time has passed, and is then refused.
func (r rig) lasts(life time.Duration, reason edgeproto.Reason, try func() error) {
	r.t.Helper()
	time.Sleep(life - time.Second)
	if err := try(); err != nil {
		r.t.Fatalf("a second before its end: %v", err)
	}
	time.Sleep(2 * time.Second)
	wantRefusal(r.t, try(), reason)
}

func wantCode(t *testing.T, err error, code fault.Code) fault.Details {
	t.Helper()
	got, ok := errors.AsType[*fault.Error](err)
	if !ok || got.Code != code {
		t.Fatalf("got %v, want %s", err, code)
	}
	return got.Details
}

func wantRefusal(t *testing.T, err error, reason edgeproto.Reason) {
	t.Helper()
	if !edgeproto.Refused(err, reason) {
		t.Fatalf("got %v, want a refusal for %s", err, reason)
	}
}
