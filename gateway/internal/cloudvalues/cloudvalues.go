// Package cloudvalues fills a recipe's holes as they are filled in the cloud: from secrets, cloud_values, defaults, and
// what one person has given.
package cloudvalues

import (
	"fmt"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
)

// SecretReader reads a declared secret.
type SecretReader func(cat *catalog.Catalog, name string) (string, error)

// Filler fills one MCP's recipe once. Its errors are faults, and hold no value.
type Filler struct {
	Catalog *catalog.Catalog
	MCP     string
	Secret  SecretReader
	// User is whom the server is for, and Values are their user_values, by field.
	User   string
	Values map[string]string
	// Data is the value of path.data. Paths, by field, take the place of the values of folder and file fields.
	Data  string
	Paths map[string][]string
	// Outputs has the paths of its installations' outputs.
	Outputs map[catalog.Part]string

	// Secrets gathers those that have been filled in.
	Secrets []string
}

// Launch fills the whole recipe.
func (f *Filler) Launch() (catalog.Launch, error) {
	launch, err := f.Catalog.MCPs[f.MCP].Recipe.Expand(f.Resolve)
	if err != nil {
		return catalog.Launch{}, fault.From(err, fault.UnresolvedRuntimeInput)
	}
	return launch, nil
}

// Resolve is a catalog.Resolver.
func (f *Filler) Resolve(part catalog.Part) (values []string, _ error) {
	mcp := f.Catalog.MCPs[f.MCP]
	field := mcp.Recipe.Setup[part.Setup]
	switch own, given := f.Values[part.Setup]; {
	case part.Secret != "":
		value, err := f.Secret(f.Catalog, part.Secret)
		if err != nil {
			return nil, f.unresolved(part.Secret, "%v. Ask your operator.", err)
		}
		f.Secrets = append(f.Secrets, value)
		return []string{value}, nil
	case f.Outputs[part] != "":
		return []string{f.Outputs[part]}, nil
	case part.Install != "":
		return nil, f.unresolved(part.Install, "it does not have the installation %q. Ask your operator to place it on a device.", part.Install)
	case part.Path == catalog.PathData && f.Data != "":
		return []string{f.Data}, nil
	case part.Path != "":
		return nil, f.unresolved("path."+string(part.Path), "it has no folder path.%s. Ask your operator to place it on a device.", part.Path)
	case f.Paths[part.Setup] != nil:
		return f.Paths[part.Setup], nil
	case part.User != "":
		return []string{f.User}, nil
	case given:
		values = []string{own}
	case mcp.CloudValues[part.Setup] != nil:
		for _, template := range mcp.CloudValues[part.Setup] {
			value, err := template.Expand(f.Resolve)
			if err != nil {
				return nil, err
			}
			values = append(values, value)
		}
	case field.Default != nil:
		return []string{*field.Default}, nil
	default:
		return nil, f.unresolved(part.Setup, "setup.%s has no value. Ask your operator to add it to cloud_values, or to place %s on a device.", part.Setup, f.MCP)
	}
	if field.Kind == catalog.FieldSecret {
		f.Secrets = append(f.Secrets, values...)
	}
	return values, nil
}

func (f *Filler) unresolved(field, format string, args ...any) error {
	return fault.New(fault.UnresolvedRuntimeInput, "%s cannot start in the cloud: %s", f.MCP, fmt.Sprintf(format, args...)).
		With(fault.Details{MCP: f.MCP, Target: catalog.Cloud, Field: field})
}
