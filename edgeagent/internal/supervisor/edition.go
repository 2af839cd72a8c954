package supervisor

import (
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/edgeagent/internal/account"
	"github.com/fentaris/fentaris-go/edgeagent/internal/serverlog"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/sandbox"
	"github.com/fentaris/fentaris-go/engine/statefile"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/engine/visits"
)

// edition is one recipe with one set of the owner's values, and one sign-in. A change of any makes a new edition.
type edition struct {
	mcp, digest, fingerprint string
	recipe                   catalog.Recipe
	grants                   map[string]string
	privacy                  privacy
	log                      *serverlog.Log
	outputLimit              *upstream.OutputLimit
	// copies is the MCP's, whatever the edition.
	copies *upstream.Copies
	// values is the part of the fingerprint that leaves out the installations.
	values string
	// granted and anyRoot say which of a client's roots the server may be given.
	granted []string
	anyRoot bool
	// owner, if set, is the only user whom it serves, with the tokens of signIn.
	owner  string
	signIn account.Standing
	tokens upstream.TokenSource
	advice string

	// ctx ends with the edition, and its probe with it.
	ctx    context.Context
	cancel context.CancelFunc

	manifest *edgeproto.Manifest
	probing  bool
	failure  *Obstacle
	// failures counts the probes in a row that did not get the tools. The next is due at retryAt.
	failures int
	retryAt  time.Time

	retired bool
	// withdrawn is why a retired edition's calls were cut short.
	withdrawn *fault.Error
}

func (s *Supervisor) newEdition(mcp string, recipe catalog.Recipe, admitted admission) *edition {
	if s.logs[mcp] == nil {
		s.logs[mcp], s.copies[mcp] = &serverlog.Log{Path: LogPath(s.Admitter.Store.StateDir, mcp)}, &upstream.Copies{}
	}
	granted := admitted.local.Paths()
	e := &edition{
		mcp: mcp, digest: recipe.Digest(), fingerprint: admitted.fingerprint, recipe: recipe,
		grants: admitted.record.Grants(recipe), privacy: admitted.privacy, log: s.logs[mcp], outputLimit: upstream.NewOutputLimit(),
		values: admitted.record.Fingerprint(recipe), copies: s.copies[mcp],
		owner: admitted.oauth.Owner, signIn: admitted.signIn, tokens: s.tokensOf(admitted),
		// No root can mean anything to a server that the kernel confines and that has no grant.
		granted: granted, anyRoot: len(granted) == 0 && recipe.Stdio != nil && s.Admitter.Enforcement().Files,
	}
	e.ctx, e.cancel = context.WithCancel(s.ctx)
	if saved, _ := statefile.Load[savedManifest](s.manifestPath(mcp)); saved.Fingerprint == e.manifestKey() {
		e.manifest = &edgeproto.Manifest{MCP: mcp, Digest: e.digest, Content: jsontext.Value(saved.Content)}
	}
	return e
}

func (e *edition) matches(admitted admission) bool {
	return e.fingerprint == admitted.fingerprint && e.signIn.ID == admitted.signIn.ID
}

// manifestKey is the same only for editions that list the same.
func (e *edition) manifestKey() string { return e.fingerprint + e.signIn.ID }

// open returns a server of the edition, which starts with its first call. With no session, it is a probe.
func (s *Supervisor) open(e *edition, user string, session upstream.Peer, callTimeout time.Duration) upstream.Server {
	visited := func(visit sandbox.Visit) {
		s.visits.Add(visits.Count{Source: visits.Source{MCP: e.mcp, User: user}, Host: visit.Host, Allowed: visit.Allowed, Tries: 1})
	}
	return upstream.OpenMasked(s.Processes.Open, upstream.Config{
		Name: e.mcp, Code: fault.Workload, Session: session, Stderr: e.log.Add, OutputLimit: e.outputLimit, HTTPClient: s.HTTP, CallTimeout: callTimeout,
		Copies: e.copies, Probe: session == nil,
		Launch: func(ctx context.Context) (upstream.Launch, error) {
			launch, blocked := s.Admitter.launch(ctx, e, visited)
			if blocked != nil {
				s.stale.Raise()
				return launch, blocked.fault(e.mcp)
			}
			launch.Roots, launch.AnyRoot = e.granted, e.anyRoot
			return launch, nil
		},
	}, e.privacy.mask)
}
