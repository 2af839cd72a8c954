package consent

import (
	"errors"
	"maps"
	"os"
	"slices"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/realpath"
)

// Resolved is a recipe's local values, checked just now. It holds secrets and granted paths: never log it.
type Resolved struct {
	// Values holds every setup field.
	Values map[string][]string
	// Read and Write are the canonical paths that the owner granted.
	Read, Write []string
	Secrets     []string
}

// Current returns the value that a field has without asking: the stored one if it is still good, or else the default.
// Its error is EDGE_SETUP_REQUIRED, or EDGE_GRANT for a grant that is no longer what the owner chose.
func (s Store) Current(record Record, name string, field catalog.Field) ([]string, error) {
	refuse := func(code fault.Code, why string) ([]string, error) {
		return nil, fault.New(code, "the %s %q of %s %s", field.Kind, name, record.MCP, why).With(fault.Details{MCP: record.MCP, Field: name})
	}
	stored, ok := record.Values[name]
	switch {
	case (!ok || stored.Kind != field.Kind) && field.Default != nil && !isPath(field) && field.Kind != catalog.FieldSecret:
		return []string{*field.Default}, nil
	case !ok || stored.Kind != field.Kind:
		return refuse(fault.SetupRequired, "has no value")
	case field.Kind == catalog.FieldSecret:
		secret, err := s.Credentials.Get(stored.Credential)
		if errors.Is(err, adapter.ErrNoCredential) {
			return refuse(fault.SetupRequired, "has no value")
		}
		if err != nil {
			return refuse(fault.Workload, "cannot be read: "+err.Error())
		}
		return []string{string(secret)}, nil
	case isPath(field):
		for _, path := range stored.Values {
			if err := s.recheck(field, path); err != nil {
				return refuse(fault.Grant, "can no longer be used: "+err.Error())
			}
		}
	}
	if _, err := s.CheckAll(field, stored.Values); err != nil {
		return refuse(fault.SetupRequired, "needs a new value: "+err.Error())
	}
	return stored.Values, nil
}

// Resolve reads and checks every local value of a recipe. It is called for each launch.
func (s Store) Resolve(record Record, recipe catalog.Recipe) (Resolved, error) {
	resolved := Resolved{Values: map[string][]string{}}
	for _, name := range slices.Sorted(maps.Keys(recipe.Setup)) {
		field := recipe.Setup[name]
		values, err := s.Current(record, name, field)
		if err != nil {
			return Resolved{}, err
		}
		resolved.Values[name] = values
		switch {
		case field.Kind == catalog.FieldSecret:
			resolved.Secrets = append(resolved.Secrets, values...)
		case isPath(field) && field.Access == catalog.ReadWrite:
			resolved.Write = append(resolved.Write, values...)
		case isPath(field):
			resolved.Read = append(resolved.Read, values...)
		}
	}
	if name := resolved.escaping(recipe); name != "" {
		return Resolved{}, fault.New(fault.Grant, "the folder %q of %s cannot be used: %v", name, record.MCP, errEscapes).
			With(fault.Details{MCP: record.MCP, Field: name})
	}
	return resolved, nil
}

// escaping names a folder that the recipe extends, as in "${setup.workspace}/data", to a path that leads out of it.
func (r Resolved) escaping(recipe catalog.Recipe) string {
	if recipe.Stdio == nil {
		return ""
	}
	stdio := recipe.Stdio
	for _, template := range slices.Concat([]catalog.Template{stdio.Command, stdio.Cwd}, stdio.Args, slices.Collect(maps.Values(stdio.Env))) {
		for i, part := range template {
			if recipe.Setup[part.Setup].Kind != catalog.FieldFolder {
				continue
			}
			below := r.continuation(recipe, template[i+1:])
			if below == "" || !os.IsPathSeparator(below[0]) {
				continue
			}
			for _, root := range r.Values[part.Setup] {
				if path, ok := realpath.Leads(root + below); !ok || !realpath.Within(path, root) {
					return part.Setup
				}
			}
		}
	}
	return ""
}

// continuation is the text that follows a folder in a template, up to the next path.
func (r Resolved) continuation(recipe catalog.Recipe, rest catalog.Template) (text string) {
	for _, part := range rest {
		values := r.Values[part.Setup]
		switch {
		case part.Text != "":
			text += part.Text
		case len(values) == 1 && !isPath(recipe.Setup[part.Setup]):
			text += values[0]
		default:
			return text
		}
	}
	return text
}
