package account_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/oauthclient/oauthtest"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/account"
	"github.com/fentaris/fentaris-go/gateway/internal/account/accounttest"
	"github.com/fentaris/fentaris-go/gateway/internal/audit"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/cloudvalues"
	"github.com/fentaris/fentaris-go/gateway/internal/encryption"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records/recordstest"
)

const testKey = "YSBrZXkgZm9yIHRoZSB0ZXN0cyBvZiBhY2NvdW50cy4="

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func want(t *testing.T, got any, part string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), part) {
		t.Errorf("got %v, want %s", got, part)
	}
}

// rig is a Service with the MCP "web", at which people sign in and give a team.
type rig struct {
	*account.Service
	t        *testing.T
	provider *oauthtest.Provider
	snapshot *live.Snapshot
	revoked  atomic.Bool
}

func newRig(t *testing.T) *rig {
	provider := oauthtest.Start(t, oauthtest.Options{})
	r := rigAt(t, provider.Serve())
	r.provider = provider
	return r
}

func rigAt(t *testing.T, url string) *rig {
	compiled := config.Compile(&config.Sources{Files: map[string]string{"main.hcl": fmt.Sprintf(`
mcp "web" {
  http {
    url     = %q
    headers = { X-Team = setup.team }
    oauth {}
  }
  setup {
    string "team" { default = "none" }
  }
  user_values = ["team"]
}`, url)}})
	r := &rig{t: t, snapshot: must(live.NewSnapshot(1, must(compiled.Catalog, compiled.Err())))}
	db, observer := recordstest.New(t), observe.New(nil, nil, nil)
	log := audit.Start(db.Store(), observer)
	t.Cleanup(func() { must(0, log.Close()) })
	r.Service = accounttest.Open(t, account.Options{
		DB: db, Keys: must(encryption.Load(testKey, "")), Current: func() *live.Snapshot { return r.snapshot }, Users: r, Audit: log, Observer: observer,
	})
	return r
}

func (r *rig) Valid(auth.Principal) bool { return !r.revoked.Load() }

func browserOf(user string) account.Browser {
	return account.Browser{Who: auth.Principal{User: user}, Session: "the session of " + user}
}

func idOf(user string) account.ID { return account.ID{User: user, MCP: "web"} }

func (r *rig) begin(user string) string {
	return must(r.Begin(r.t.Context(), browserOf(user), r.snapshot, "web"))
}

func (r *rig) finish(user, address string) error {
	return r.Finish(r.t.Context(), browserOf(user), r.snapshot, r.provider.Approve(address, user).Query())
}

func (r *rig) connect(user string) { must(0, r.finish(user, r.begin(user))) }

func (r *rig) setTeam(user, team string) {
	must(0, r.SetValues(r.t.Context(), browserOf(user).Who, r.snapshot, idOf(user), map[string]string{"team": team}))
}

// launch starts a server for a user's present connection.
func (r *rig) launch(user string) (team string, _ upstream.TokenSource, _ error) {
	generation, err := r.Generation(r.snapshot, idOf(user))
	if err != nil {
		return "", nil, err
	}
	launch, tokens, err := r.Launch(r.t.Context(), &cloudvalues.Filler{Catalog: r.snapshot.Catalog, MCP: "web", User: user}, generation)
	return launch.Headers["X-Team"], tokens, err
}

func (r *rig) tokens(user string) upstream.TokenSource {
	_, tokens, err := r.launch(user)
	return must(tokens, err)
}

// holdRefresh has the provider spend a user's refresh token, and keep back its answer until finish is called.
func (r *rig) holdRefresh(user string) (finish func() error) {
	tokens, ended := r.tokens(user), make(chan error, 1)
	refusal := upstream.Refusal{Status: 401, Token: must(tokens.Token(r.t.Context()))}
	arrived, release := r.provider.HoldRefreshes()
	go func() {
		_, err := tokens.Refused(r.t.Context(), refusal)
		ended <- err
	}()
	<-arrived
	return func() error { release(); return <-ended }
}
