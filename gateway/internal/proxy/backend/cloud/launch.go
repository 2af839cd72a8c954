package cloud

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/cloudvalues"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
)

// masker holds the secrets that a cloud server has been given.
type masker struct {
	redactor atomic.Pointer[redact.Redactor]
	// last are those of the latest start. Starts come one at a time.
	last []string
}

// learn adds the secrets of a start. Those of the one before stay, for its calls may still be answered.
func (m *masker) learn(secrets []string) {
	m.redactor.Store(redact.New(redact.Pieces(slices.Concat(m.last, secrets)...)...))
	m.last = secrets
}

func (m *masker) current() upstream.Mask {
	redactor := m.redactor.Load()
	return upstream.Mask{Secrets: redactor, All: redactor}
}

// launch fills a route's recipe, and reads its secrets anew. A process gets the folders of the user, who may be no one.
func (b *Backend) launch(ctx context.Context, route backend.Route, user string, masks *masker) (upstream.Launch, error) {
	filler := &cloudvalues.Filler{Catalog: route.Catalog, MCP: route.MCP, Secret: b.Secret, User: route.User}
	if !route.Process {
		return b.fill(ctx, route, filler, masks)
	}
	start, err := b.Sandbox.Prepare(filler, user)
	if err != nil {
		return upstream.Launch{}, err
	}
	use, err := b.Installs.Acquire(ctx, route.Catalog, route.MCP)
	if err != nil {
		return upstream.Launch{}, err
	}
	filler.Outputs = use.Outputs
	launch, err := b.fill(ctx, route, filler, masks)
	if err == nil {
		use.Expose(&launch, &start.Spec)
		launch.Done = use.Release
		launch, err = start.Wrap(launch)
	}
	if err != nil {
		use.Release()
		return upstream.Launch{}, err
	}
	return launch, nil
}

func (b *Backend) fill(ctx context.Context, route backend.Route, filler *cloudvalues.Filler, masks *masker) (upstream.Launch, error) {
	launch, tokens, err := b.Accounts.Launch(ctx, filler, route.Generation)
	if err != nil {
		return upstream.Launch{}, err
	}
	// An HTTP server has files and guards of its own. A process outside the sandbox has the gateway's files.
	roots := folders(route.Catalog.MCPs[route.MCP].Recipe, launch.Cwd, filler.Resolve)
	masks.learn(filler.Secrets)
	// A log can spare even a secret that is too short to mask in an answer.
	forLog := redact.New(append(redact.Pieces(filler.Secrets...), filler.Secrets...)...)
	return upstream.Launch{Launch: launch, Redactor: forLog, Roots: roots, AnyRoot: launch.URL != "", Tokens: tokens}, nil
}

// folders returns the folders that the operator gave a server, as its process would find them from cwd.
func folders(recipe catalog.Recipe, cwd string, resolve catalog.Resolver) (found []string) {
	for _, name := range slices.Sorted(maps.Keys(recipe.Setup)) {
		if recipe.Setup[name].Kind != catalog.FieldFolder {
			continue
		}
		values, _ := resolve(catalog.Part{Setup: name}) // A field with no value allows nothing.
		for _, value := range values {
			if value == "" {
				continue
			}
			if !filepath.IsAbs(value) {
				value = filepath.Join(cwd, value)
			}
			if folder, err := filepath.Abs(value); err == nil {
				found = append(found, folder)
			}
		}
	}
	return found
}
