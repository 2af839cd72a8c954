package supervisor

import (
	"cmp"
	"path/filepath"

	"github.com/fentaris/fentaris-go/edgeagent/internal/consent"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/sandbox"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// Projects returns the folders that the sandbox would open to a stdio recipe because its script lies there. It runs
// before consent, so it makes do with the values known so far: those given, and else the stored ones.
func (a Admitter) Projects(record consent.Record, recipe catalog.Recipe, given map[string][]string) []string {
	values, foreign := map[string][]string{}, []string{a.Store.StateDir}
	for name, field := range recipe.Setup {
		if values[name] = given[name]; values[name] == nil {
			values[name], _ = a.Store.Current(record, name, field) // One that is missing is asked for later.
		}
		if field.Kind == catalog.FieldFolder || field.Kind == catalog.FieldFile {
			foreign = append(foreign, values[name]...)
		}
	}
	launch, err := recipe.Expand(func(part catalog.Part) ([]string, error) {
		switch installed := recipe.Installs[part.Install]; {
		case installed != nil && installed.Manual != nil:
			return []string{installed.Outputs[part.Output]}, nil
		case installed != nil:
			return []string{filepath.Join(a.Store.StateDir, installed.Outputs[part.Output])}, nil // Only its name matters.
		case part.Path != "":
			return []string{a.Store.StateDir}, nil // It lies there.
		case values[part.Setup] != nil:
			return values[part.Setup], nil
		}
		return []string{part.String()}, nil
	})
	if err != nil {
		return nil // It cannot start either.
	}
	launch.Cwd = cmp.Or(launch.Cwd, a.Store.StateDir) // Its private home lies there.
	if command, err := upstream.LookPath(launch); err == nil {
		launch.Command = command
	}
	return sandbox.Projects(launch, foreign)
}
