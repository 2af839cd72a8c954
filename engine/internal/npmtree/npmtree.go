// Package npmtree follows the dependencies of an npm package through a tree of node_modules, as Node would. The tree
// may be a lock file's, or one on disk.
package npmtree

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const folder = "node_modules/"

// Manifest is what a package.json, or an entry of a lock file, says that a package needs.
type Manifest struct {
	Dependencies         map[string]string `json:"dependencies"`
	OptionalDependencies map[string]string `json:"optionalDependencies"`
	PeerDependencies     map[string]string `json:"peerDependencies"`
	PeerDependenciesMeta map[string]struct {
		Optional bool `json:"optional"`
	} `json:"peerDependenciesMeta"`
	BundleDependencies  jsontext.Value `json:"bundleDependencies"`
	BundledDependencies jsontext.Value `json:"bundledDependencies"`
}

// Package is what stands at a place.
type Package struct {
	Manifest
	// Name is the registry's name for it, and is empty for one that came inside another's archive.
	Name string
}

// Place returns where a package of that name stands inside another, or at the top for "".
func Place(parent, name string) string { return strings.TrimPrefix(parent+"/"+folder+name, "/") }

// Split is the reverse of Place. The name is empty for what is no place.
func Split(place string) (parent, name string) {
	if i := strings.LastIndex(place, "/"+folder); i > 0 {
		return place[:i], place[i+1+len(folder):]
	}
	if name, ok := strings.CutPrefix(place, folder); ok {
		return "", name
	}
	return "", ""
}

// Walk returns the places that a package at the top leads to, each with whether the package can do without it. It fails
// if a dependency is missing, is another package than was asked for, or is not from a registry. at gives nil for an
// empty place.
func Walk(name string, at func(place string) *Package) (optional map[string]bool, err error) {
	optional = map[string]bool{}
	// All that is needed comes first, so that what is left is optional.
	needed, wanted := []string{Place("", name)}, []string{}
	for len(needed)+len(wanted) > 0 {
		queue, isOptional := &needed, len(needed) == 0
		if isOptional {
			queue = &wanted
		}
		place := (*queue)[0]
		*queue = (*queue)[1:]
		if _, seen := optional[place]; seen {
			continue
		}
		optional[place] = isOptional
		for _, e := range at(place).edges() {
			found, err := e.follow(place, at)
			switch {
			case err != nil:
				return nil, err
			case found != "" && (isOptional || e.optional):
				wanted = append(wanted, found)
			case found != "":
				needed = append(needed, found)
			case !isOptional && !e.mayLack:
				return nil, fmt.Errorf("%.200q needs %.200q, which is missing", place, e.name)
			}
		}
	}
	return optional, nil
}

type edge struct {
	name, spec string
	// mayLack is also set for a peer, which npm can be told to leave out, and for what may have been bundled.
	optional, mayLack, peer bool
}

func (p *Package) edges() []edge {
	if p == nil {
		return nil
	}
	bundles := p.Name == "" || p.BundleDependencies.Kind() == '[' && len(p.BundleDependencies) > 2 || p.BundleDependencies.Kind() == 't' || len(p.BundledDependencies) > 0
	byName := map[string]edge{}
	for name, spec := range p.PeerDependencies {
		byName[name] = edge{name: name, spec: spec, optional: p.PeerDependenciesMeta[name].Optional, mayLack: true, peer: true}
	}
	for name, spec := range p.Dependencies {
		byName[name] = edge{name: name, spec: spec, mayLack: bundles}
	}
	for name, spec := range p.OptionalDependencies {
		byName[name] = edge{name: name, spec: spec, optional: true, mayLack: true}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b edge) int { return cmp.Compare(a.name, b.name) })
}

// follow returns the place that Node would take for a dependency, or "".
func (e edge) follow(from string, at func(string) *Package) (string, error) {
	parent := from
	for at(Place(parent, e.name)) == nil {
		if parent == "" {
			return "", nil
		}
		parent, _ = Split(parent)
	}
	place := Place(parent, e.name)
	asked, versions := e.name, e.spec
	if alias, ok := strings.CutPrefix(e.spec, "npm:"); ok {
		asked, versions = alias, ""
		if i := strings.LastIndex(alias, "@"); i > 0 {
			asked, versions = alias[:i], alias[i+1:]
		}
	}
	switch found := at(place).Name; {
	case found == "", found == asked && (e.peer || !strings.ContainsAny(versions, ":/")):
		return place, nil
	case e.peer:
		return "", nil
	case found != asked:
		return "", fmt.Errorf("%.200q is the package %.200q, and %.200q asks for %.200q", place, found, from, asked)
	}
	return "", fmt.Errorf("%.200q takes %.200q from Git, a file or an address, and not from a registry", from, e.name)
}
