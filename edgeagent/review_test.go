package edgeagent

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
)

// waryOwner agrees to anything that opens no project.
type waryOwner struct {
	scriptedOwner
	projects []string
}

func (w *waryOwner) Confirm(_ context.Context, review adapter.Review) (bool, error) {
	w.projects = nil
	for _, term := range review.Terms {
		if term.Label == projectLabel {
			w.projects = append(w.projects, term.Text)
		}
	}
	return w.projects == nil, nil
}

func TestConsentNamesTheProjectThatAScriptOpens(t *testing.T) {
	t.Parallel()
	owner := &waryOwner{}
	r := startRig(t, func(o *Options) { o.Setup = owner })
	if enforcement := r.admitter.Enforcement(); !enforcement.Files && os.Getenv("CI") == "" {
		t.Skip("the sandbox is", enforcement)
	}
	script := filepath.Join(r.folder, "src", "server.sh")
	must(t, os.Mkdir(filepath.Dir(script), 0o755))
	must(t, os.WriteFile(script, []byte("#!/bin/sh\n"), 0o755))
	must(t, os.WriteFile(filepath.Join(r.folder, "package.json"), nil, 0o644))
	owner.answers = map[string][]string{"script": {script}, "folder": {r.folder}}

	sh := func(arg catalog.Template, setup map[string]catalog.Field) catalog.Recipe {
		return catalog.Recipe{Stdio: &catalog.Stdio{Command: catalog.Text("sh"), Args: []catalog.Template{arg}}, Setup: setup}
	}
	r.gateway.desire(
		deploy("argument", sh(catalog.Text(script), nil)),
		deploy("command", catalog.Recipe{Stdio: &catalog.Stdio{Command: catalog.Text(script)}}),
		deploy("answer", sh(catalog.Template{{Setup: "script"}}, map[string]catalog.Field{"script": {Kind: catalog.FieldString}})),
		deploy("granted", sh(catalog.Template{{Setup: "folder"}, {Text: "/src/server.sh"}},
			map[string]catalog.Field{"folder": {Kind: catalog.FieldFolder, Access: catalog.Read}})),
	)
	r.gateway.await("granted", edgeproto.SetupRequired)
	r.stop() // The script is no MCP server.

	want := []string{"reads anything in " + r.folder + ", where its script lies"}
	for _, mcp := range []string{"argument", "command", "answer"} {
		if _, err := r.Setup(t.Context(), SetupRequest{MCP: mcp}); !errors.Is(err, ErrDeclined) || !slices.Equal(owner.projects, want) {
			t.Errorf("%s: shown %q, and got %v", mcp, owner.projects, err)
		}
	}
	if _, err := r.Setup(t.Context(), SetupRequest{MCP: "granted"}); err != nil {
		t.Errorf("a script in a grant opens nothing more, but: shown %q, and got %v", owner.projects, err)
	}
}
