package proxy

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// openInCloud returns a server that starts on this machine, or is reached from it, at its first call.
func (p *Proxy) openInCloud(v *version, name string, session upstream.Peer, shared bool) upstream.Server {
	limit, _ := p.outputLimits.LoadOrStore(name, upstream.NewOutputLimit())
	var mask cloudMask
	return upstream.OpenMasked(upstream.Open, upstream.Config{
		Name: name, Session: session, Shared: shared, CallTimeout: time.Duration(v.Catalog.MCPs[name].CallTimeout), PrivatePath: true,
		Launch:      func(context.Context) (upstream.Launch, error) { return p.launch(v.Catalog, name, &mask) },
		Stderr:      func(line string) { p.Observer.Log.Info("server output", "mcp", name, "line", line) },
		OutputLimit: limit.(*upstream.OutputLimit),
	}, mask.current)
}

// cloudMask holds the secrets that a cloud server has been given.
type cloudMask struct {
	redactor atomic.Pointer[redact.Redactor]
	// last are those of the latest start. Starts come one at a time.
	last []string
}

// learn adds the secrets of a start. Those of the one before stay, for its calls may still be answered.
func (m *cloudMask) learn(secrets []string) {
	m.redactor.Store(redact.New(redact.Pieces(slices.Concat(m.last, secrets)...)...))
	m.last = secrets
}

func (m *cloudMask) current() upstream.Mask {
	redactor := m.redactor.Load()
	return upstream.Mask{Secrets: redactor, All: redactor}
}

// launch fills a recipe from cloud_values and defaults, and reads its secrets anew.
func (p *Proxy) launch(cat *catalog.Catalog, name string, mask *cloudMask) (upstream.Launch, error) {
	mcp := cat.MCPs[name]
	unresolved := func(field, format string, args ...any) error {
		return fault.New(fault.UnresolvedRuntimeInput, "%s cannot start in the cloud: %s", name, fmt.Sprintf(format, args...)).
			With(fault.Details{MCP: name, Target: catalog.Cloud, Field: field})
	}
	var secrets []string
	var resolve catalog.Resolver
	resolve = func(part catalog.Part) (values []string, err error) {
		switch field, given := mcp.Recipe.Setup[part.Setup], mcp.CloudValues[part.Setup]; {
		case part.Secret != "":
			value, err := p.Secret(cat, part.Secret)
			if err != nil {
				return nil, unresolved(part.Secret, "%v. Ask your operator.", err)
			}
			secrets = append(secrets, value)
			return []string{value}, nil
		case part.Install != "":
			return nil, unresolved(part.Install, "the installation %q is made only on devices. Ask your operator to place it on one.", part.Install)
		case given != nil:
			for _, template := range given {
				value, err := template.Expand(resolve)
				if err != nil {
					return nil, err
				}
				values = append(values, value)
			}
			if field.Kind == catalog.FieldSecret {
				secrets = append(secrets, values...)
			}
			return values, nil
		case field.Default != nil:
			return []string{*field.Default}, nil
		}
		return nil, unresolved(part.Setup, "setup.%s has no value. Ask your operator to add it to cloud_values, or to place %s on a device.", part.Setup, name)
	}
	launch, err := mcp.Recipe.Expand(resolve)
	if err != nil {
		return upstream.Launch{}, fault.From(err, fault.UnresolvedRuntimeInput)
	}
	// An HTTP server has files and guards of its own. A process has the gateway's files, and no sandbox.
	roots := cloudFolders(mcp.Recipe, launch.Cwd, resolve)
	mask.learn(secrets)
	// A log can spare even a secret that is too short to mask in an answer.
	forLog := redact.New(append(redact.Pieces(secrets...), secrets...)...)
	return upstream.Launch{Launch: launch, Redactor: forLog, Roots: roots, AnyRoot: launch.URL != ""}, nil
}

// cloudFolders returns the folders that the operator gave a server, as its process would find them from cwd.
func cloudFolders(recipe catalog.Recipe, cwd string, resolve catalog.Resolver) (folders []string) {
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
				folders = append(folders, folder)
			}
		}
	}
	return folders
}

// launchDigest covers all that shapes an MCP's cloud server, and nothing else: a change to it replaces the server.
func launchDigest(cat *catalog.Catalog, mcp *catalog.MCP) string {
	secrets := map[string]catalog.Secret{}
	for part := range mcp.Recipe.References() {
		for _, part := range append(slices.Concat(mcp.CloudValues[part.Setup]...), part) {
			secrets[part.Secret] = cat.Secrets[part.Secret]
		}
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %d %q %q", mcp.Recipe.Digest(), mcp.Isolation, mcp.CallTimeout, mcp.CloudValues, secrets))
	return hex.EncodeToString(sum[:])
}
