package idp

import (
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/auth/idp/idptest"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
)

func TestMain(m *testing.M) {
	http.DefaultTransport = idptest.Network
	m.Run()
}

// rig is one provider, and the gateway's view of it.
type rig struct {
	*Providers
	*idptest.Provider
	t *testing.T
	// outages counts those in the log.
	outages atomic.Int64
}

func (r *rig) Write(line []byte) (int, error) {
	r.outages.Add(int64(strings.Count(string(line), "auth.provider_failed")))
	return len(line), nil
}

func onFakeClock(t *testing.T, test func(t *testing.T, r *rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t)) })
}

func newRig(t *testing.T) *rig {
	r, cat := &rig{Provider: idptest.Start(t), t: t}, catalog.New()
	cat.OIDC = map[string]*catalog.OIDC{"company": {Issuer: r.URL, UserClaim: "sub", GroupsClaim: "groups"}}
	r.Providers = New(Options{
		Observer: observe.New(slog.New(slog.NewTextHandler(r, nil)), nil, nil),
		Catalog:  func() *catalog.Catalog { return cat }, Origin: func() string { return idptest.Origin },
	})
	return r
}

func (r *rig) try(token string) error {
	_, err := r.VerifyAccessToken(r.t.Context(), token, nil)
	return err
}

func (r *rig) accepts(token string) {
	r.t.Helper()
	if err := r.try(token); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) refuses(token, why string) {
	r.t.Helper()
	if err := r.try(token); checkOf(err) == "" || !strings.Contains(err.Error(), why) {
		r.t.Errorf("got %v, want a refusal with %q", err, why)
	}
}

func (r *rig) cannotTell(token, why string) {
	r.t.Helper()
	if err := r.try(token); err == nil || checkOf(err) != "" || !strings.Contains(err.Error(), why) {
		r.t.Errorf("got %v, want an outage with %q", err, why)
	}
}

func (r *rig) warnsOfKeys() bool {
	return strings.Contains(strings.Join(r.Warnings(), " "), "signing keys")
}
