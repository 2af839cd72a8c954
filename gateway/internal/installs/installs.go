// Package installs gives confined cloud servers their installations. Each version is built when a server first needs it,
// once for everyone, in a folder that nothing refers to until one write of its record.
package installs

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/install"
	"github.com/fentaris/fentaris-go/engine/sandbox"
	"github.com/fentaris/fentaris-go/engine/syncs"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/cloudsandbox"
	"github.com/fentaris/fentaris-go/gateway/internal/cloudvalues"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
)

// Options are the parts that Installs works with.
type Options struct {
	// Sandbox has the slot in the state folder, and knows what is hidden, and what this machine enforces.
	Sandbox  *cloudsandbox.Sandbox
	Current  func() *catalog.Catalog
	Secret   cloudvalues.SecretReader
	Observer *observe.Observer
}

// Installs keeps the installations of one gateway.
type Installs struct {
	Options
	// turns has an element for each build that is running.
	turns chan struct{}
	// due asks for a sweep.
	due     syncs.Signal
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu sync.Mutex
	// dir is set once the gateway has a slot, before any build.
	dir string
	// versions are by digest. Trees has every folder that is recorded or held, whether or not it is still a version's.
	versions map[string]*version
	trees    map[*tree]bool
}

// version is what is known of one recipe. All of it is guarded by the lock.
type version struct {
	tree  *tree
	build *build
	// waiting counts the starts that want it and do not hold its tree yet.
	waiting int
	// failure is given to every start until retry.
	failure               string
	retry                 time.Time
	failures, alterations int
}

// Open returns Installs, which must be closed. Once the gateway has a slot, it finds what was installed there before,
// and removes what was left half done.
func Open(options Options) *Installs {
	i := &Installs{
		Options: options, turns: make(chan struct{}, maxBuilds),
		due: syncs.NewSignal(), versions: map[string]*version{}, trees: map[*tree]bool{},
	}
	i.ctx, i.stop = context.WithCancel(context.Background())
	i.running.Go(func() {
		select {
		case <-i.ctx.Done():
		case <-i.Sandbox.Claimed():
			_ = i.open() // It fails only when the gateway stops.
		}
	})
	i.running.Go(func() { i.due.Serve(i.ctx, sweepGap, i.sweep) })
	return i
}

// Close ends the builds, whose folders go.
func (i *Installs) Close() {
	i.mu.Lock()
	i.stop()
	i.mu.Unlock()
	i.running.Wait()
}

// Prune is called when the catalog has changed.
func (i *Installs) Prune() {
	if i != nil {
		i.due.Raise()
	}
}

// Use is the installations of one start.
type Use struct {
	// Outputs has the path of each.
	Outputs map[catalog.Part]string

	installs *Installs
	recipes  map[*tree]*catalog.Install
	held     []*tree
	once     sync.Once
}

// need is one installation of an MCP.
type need struct {
	catalog           *catalog.Catalog
	mcp, name, digest string
	recipe            *catalog.Install
}

// Acquire returns an MCP's installations, verified, and keeps them until Release. It builds what is missing, and the
// build goes on when ctx ends. The MCP has passed the Sandbox's checks.
func (i *Installs) Acquire(ctx context.Context, cat *catalog.Catalog, mcp string) (*Use, error) {
	// A start that runs out of time does not say why, and the server needs some of it.
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)*4/5)
		defer cancel()
	}
	use := &Use{installs: i, Outputs: map[catalog.Part]string{}, recipes: map[*tree]*catalog.Install{}}
	recipes := cat.MCPs[mcp].Recipe.Installs
	for _, name := range slices.Sorted(maps.Keys(recipes)) {
		recipe := recipes[name]
		t, err := i.acquire(ctx, need{cat, mcp, name, recipe.Digest(), recipe})
		if err != nil {
			use.Release()
			return nil, err
		}
		use.held, use.recipes[t] = append(use.held, t), recipe
		for output := range recipe.Outputs {
			use.Outputs[catalog.Part{Install: name, Output: output}] = install.OutputPath(recipe, t.dir, output)
		}
	}
	return use, nil
}

// Expose lets a server read the installations.
func (u *Use) Expose(launch *upstream.Launch, spec *sandbox.Spec) {
	for t, recipe := range u.recipes {
		install.Expose(recipe, t.dir, &launch.Launch, spec)
	}
}

// Release is called when the server has ended, or did not start.
func (u *Use) Release() {
	u.once.Do(func() {
		for _, t := range u.held {
			u.installs.release(t)
		}
	})
}

func (i *Installs) release(t *tree) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if t.holders--; t.holders == 0 {
		i.due.Raise()
	}
}

// acquire builds again what it finds altered: there is no owner here to ask.
func (i *Installs) acquire(ctx context.Context, n need) (*tree, error) {
	for {
		t, err := i.hold(ctx, n)
		if err != nil {
			return nil, err
		}
		intact, err := t.verify(ctx)
		if intact {
			t.touch()
			return t, nil
		}
		if err == nil {
			i.retire(t, n)
		}
		if i.release(t); err != nil {
			return nil, n.refuse("could not be verified: %s. Try again", i.public(err))
		}
	}
}

// hold waits until a version has a tree.
func (i *Installs) hold(ctx context.Context, n need) (*tree, error) {
	if err := i.open(); err != nil {
		return nil, n.refuse("cannot be made: %s", i.public(err))
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.versions[n.digest] == nil {
		i.versions[n.digest] = &version{}
	}
	v := i.versions[n.digest]
	v.waiting++
	defer func() { v.waiting-- }()
	for v.tree == nil {
		switch wait := time.Until(v.retry); {
		case i.ctx.Err() != nil:
			return nil, n.refuse("cannot be made: %s", errStopping)
		case v.build != nil && ctx.Err() != nil:
			i.due.Raise() // The catalog may have moved on.
			return nil, n.refuse("is still being made (%s). Try again in a while", v.build.phase)
		case v.build == nil && wait > 0:
			refusal := n.refuse("failed: %s. Your operator can read more in the gateway's log. It is tried again after %s",
				v.failure, v.retry.UTC().Format("15:04:05 UTC"))
			refusal.Details.RetryAfterMs = wait.Milliseconds() + 1
			return nil, refusal
		case v.build == nil:
			i.begin(v, n)
		}
		done := v.build.done
		i.mu.Unlock()
		select {
		case <-done:
		case <-ctx.Done():
		}
		i.mu.Lock()
	}
	v.tree.holders++
	v.tree.Name, v.tree.used = n.name, time.Now()
	return v.tree, nil
}

// retire takes an altered tree out of use. If that happens again, a server may be doing it at each start.
func (i *Installs) retire(t *tree, n need) {
	const reason = "its files were altered after it was installed"
	i.mu.Lock()
	v := i.versions[n.digest]
	first := v != nil && v.tree == t
	if first {
		if v.tree = nil; v.alterations > 0 {
			v.failure, v.retry = reason, time.Now().Add(syncs.Backoff(firstRetry, lastRetry, v.alterations-1))
		}
		v.alterations++
	}
	i.mu.Unlock()
	if first {
		t.forget()
		i.emit(n.name, n.digest, "verification", slog.String("outcome", "failed"), slog.String("reason", reason))
	}
}

// refuse words a failure for the gateway's users.
func (n need) refuse(format string, args ...any) *fault.Error {
	return fault.New(fault.UpstreamUnavailable, "%s cannot start in the cloud: the installation %s %s.", n.mcp, n.name, fmt.Sprintf(format, args...)).
		With(fault.Details{MCP: n.mcp, Target: catalog.Cloud, Field: n.name, Reason: cloudsandbox.Reason})
}

func (i *Installs) emit(name, digest, event string, attrs ...slog.Attr) {
	i.Observer.Event("installation."+event, append([]slog.Attr{slog.String("installation", name), slog.String("digest", digest)}, attrs...)...)
}
