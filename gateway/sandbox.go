package gateway

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/sandbox"
	"github.com/fentaris/fentaris-go/gateway/internal/cloudsandbox"
	"github.com/fentaris/fentaris-go/gateway/internal/installs"
	"github.com/fentaris/fentaris-go/gateway/internal/operator"
)

// openSandbox gives gateways that share a store no data folder of their own: a person's data would be at one of them.
func (g *Gateway) openSandbox(context.Context) (err error) {
	o := g.options
	// The first catalog's key stays in use if a later one names none.
	key := g.parts.Catalog.Current().Catalog.Gateway.TLS.KeyFile
	options := cloudsandbox.Options{
		StateDir: o.StateDir, DataDir: o.DataDir, Hidden: slices.Concat(o.Hidden, o.Variables.VarFiles, []string{operator.File(o.StateDir), key}),
		Current: func() *catalog.Catalog { return g.parts.Catalog.Current().Catalog }, Secret: readSecret,
		Lenient: o.DevelopAs != "", Support: sandbox.Support, CountHost: g.parts.Audit.CountHost,
	}
	if o.Watch {
		options.Watched = o.Dir
	}
	if o.DataDir != "" {
		if err := os.MkdirAll(o.DataDir, 0o700); err != nil {
			return fmt.Errorf("make the data folder: %w", err)
		}
	} else if !g.parts.DB.Shared() {
		options.DataDir = filepath.Join(o.StateDir, "data")
	}
	if g.sandbox, err = cloudsandbox.Open(options); err == nil {
		g.undo(g.sandbox.Close)
	}
	return err
}

func (g *Gateway) openInstalls(context.Context) error {
	g.installs = installs.Open(installs.Options{Sandbox: g.sandbox, Current: g.sandbox.Current, Secret: readSecret, Observer: g.parts.Observer})
	g.undo(g.installs.Close)
	return nil
}
