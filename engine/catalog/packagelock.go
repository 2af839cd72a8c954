package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/internal/npmtree"
)

// A recipe travels to a device in one message with all the others.
const (
	maxPinnedPackages = 4096
	maxPinnedBytes    = 1 << 20
	maxPlaceBytes     = 1024
)

// PackageLock is the meaning of a package-lock.json for one package: itself, and all that it depends on. It names no
// registry, so each machine fetches from its own.
type PackageLock struct {
	// Packages are by place, such as "node_modules/a/node_modules/@scope/b".
	Packages map[string]PinnedPackage `json:"packages"`
}

// PinnedPackage is one archive of a registry.
type PinnedPackage struct {
	// Name is empty unless it differs from the end of the place, as an alias does.
	Name      string `json:"name,omitzero"`
	Version   string `json:"version"`
	Integrity string `json:"integrity"`
	// Optional marks one that the named package can do without.
	Optional bool `json:"optional,omitzero"`
	// OS and CPU say where it is installed, in npm's words. Empty is everywhere.
	OS  []string `json:"os,omitempty"`
	CPU []string `json:"cpu,omitempty"`
}

func (p PinnedPackage) nameAt(place string) string {
	_, name := npmtree.Split(place)
	return cmp.Or(p.Name, name)
}

// String says how many packages are pinned, with the start of a digest of them all.
func (l *PackageLock) String() string {
	noun := "packages"
	if len(l.Packages) == 1 {
		noun = "package"
	}
	return fmt.Sprintf("%d %s pinned (%.19s)", len(l.Packages), noun, digestOf(l))
}

// PackageChanges names, for people, the pinned packages that have gone and come since an earlier version. There are
// none unless both have a lock. Either may be nil.
func (i *Install) PackageChanges(earlier *Install) (removed, added []string) {
	before, after := earlier.lock(), i.lock()
	if before == nil || after == nil {
		return nil, nil
	}
	return before.without(after), after.without(before)
}

func (i *Install) lock() *PackageLock {
	if i == nil || i.NodePackage == nil {
		return nil
	}
	return i.NodePackage.Lock
}

// without names the first few packages that another lock does not have with the same bytes.
func (l *PackageLock) without(other *PackageLock) []string {
	const shown = 20
	versions, archives := map[string]bool{}, map[string]bool{}
	for place, p := range other.Packages {
		label := p.nameAt(place) + "@" + p.Version
		versions[label], archives[label+p.Integrity] = true, true
	}
	var labels []string
	for place, p := range l.Packages {
		switch label := p.nameAt(place) + "@" + p.Version; {
		case archives[label+p.Integrity]:
		case versions[label]:
			labels = append(labels, fmt.Sprintf("%s (%.19s)", label, p.Integrity))
		default:
			labels = append(labels, label)
		}
	}
	if labels = slices.Compact(slices.Sorted(slices.Values(labels))); len(labels) > shown {
		return append(labels[:shown], fmt.Sprintf("and %d more", len(labels)-shown))
	}
	return labels
}

// check returns the first reason to refuse a lock for a package.
func (l *PackageLock) check(named *NodePackage) error {
	switch top, ok := l.Packages[npmtree.Place("", named.Package)]; {
	case !ok || top.Name != "":
		return fmt.Errorf("it does not have %s as a dependency", named.Package)
	case top.Version != named.Version:
		return fmt.Errorf("it pins version %.64q of %s, and not %s", top.Version, named.Package, named.Version)
	case named.Integrity != "" && top.Integrity != named.Integrity:
		return fmt.Errorf("it pins another integrity of %s than the block does", named.Package)
	case len(l.Packages) > maxPinnedPackages || len(encode(l)) > maxPinnedBytes:
		return fmt.Errorf("its %d packages are too many to send to a device: the limit is %d, in %d MiB", len(l.Packages), maxPinnedPackages, maxPinnedBytes>>20)
	}
	owners := map[string]string{}
	for _, place := range slices.Sorted(maps.Keys(l.Packages)) {
		p := l.Packages[place]
		if err := p.check(place); err != nil {
			return err
		}
		if parent, _ := npmtree.Split(place); parent != "" && l.Packages[parent].Version == "" {
			return fmt.Errorf("%q lies in a package that is not pinned", place)
		}
		// npm's cache goes by integrity, and would give the one's bytes for the other.
		name := p.nameAt(place)
		if owners[p.Integrity] = cmp.Or(owners[p.Integrity], name); owners[p.Integrity] != name {
			return fmt.Errorf("%s and %s have the same integrity", owners[p.Integrity], name)
		}
	}
	return nil
}

func (p PinnedPackage) check(place string) error {
	isName := func(name string) bool { return npmName().MatchString(name) && !archiveSuffix().MatchString(name) }
	for rest, name := place, ""; rest != "" || name == ""; {
		if rest, name = npmtree.Split(rest); len(place) > maxPlaceBytes || !isName(name) {
			return fmt.Errorf("%.200q is not a place inside node_modules", place)
		}
	}
	switch {
	case !npmIntegrity().MatchString(p.Integrity):
		return fmt.Errorf("%q has no sha512 integrity: only what a registry publishes can be pinned, and nothing from Git, a file or a link", place)
	case !isName(p.nameAt(place)) || !npmVersion().MatchString(p.Version) || archiveSuffix().MatchString(p.Version):
		return fmt.Errorf("%q has no valid name and exact version", place)
	}
	return nil
}

// lockEntry is a package as npm records it.
type lockEntry struct {
	npmtree.Manifest
	Name      string   `json:"name"`
	Version   string   `json:"version"`
	Resolved  string   `json:"resolved"`
	Integrity string   `json:"integrity"`
	Dev       bool     `json:"dev"`
	InBundle  bool     `json:"inBundle"`
	OS        wordList `json:"os"`
	CPU       wordList `json:"cpu"`
}

// wordList may be written as one word.
type wordList []string

func (w *wordList) UnmarshalJSON(data []byte) error {
	if jsontext.Value(data).Kind() == '"' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]string)(w))
}

func (e lockEntry) pinned(place string) PinnedPackage {
	p := PinnedPackage{Version: e.Version, OS: e.OS, CPU: e.CPU}
	if _, name := npmtree.Split(place); e.Name != name {
		p.Name = e.Name
	}
	// An archive that npm has made of a folder or a commit may have an integrity, which no registry's matches.
	if e.Resolved == "" || strings.HasPrefix(e.Resolved, "https://") || strings.HasPrefix(e.Resolved, "http://") {
		for hash := range strings.FieldsSeq(e.Integrity) {
			if npmIntegrity().MatchString(hash) {
				p.Integrity = hash
			}
		}
	}
	sortSets(&p.OS, &p.CPU)
	return p
}

// ParsePackageLock reads a package-lock.json, and keeps what a package leads to. The result is still to be checked
// with its installation's Problems.
func ParsePackageLock(text, name string) (*PackageLock, error) {
	var file struct {
		Version  int                  `json:"lockfileVersion"`
		Packages map[string]lockEntry `json:"packages"`
	}
	if err := json.Unmarshal([]byte(text), &file); err != nil {
		return nil, unreadable(text, err)
	}
	if file.Version != 2 && file.Version != 3 {
		return nil, errors.New("it is not a package-lock.json of lockfileVersion 2 or 3, which npm writes from version 7")
	}
	delete(file.Packages, "")
	tree := map[string]*npmtree.Package{}
	for _, place := range slices.Sorted(maps.Keys(file.Packages)) {
		switch entry := file.Packages[place]; {
		case entry.InBundle && entry.Integrity == "" && len(place) <= maxPlaceBytes:
			tree[place] = &npmtree.Package{Manifest: entry.Manifest}
		default:
			pinned := entry.pinned(place)
			if err := pinned.check(place); err != nil {
				return nil, err
			}
			if !entry.Dev {
				tree[place] = &npmtree.Package{Manifest: entry.Manifest, Name: pinned.nameAt(place)}
			}
		}
	}
	reached, err := npmtree.Walk(name, func(place string) *npmtree.Package { return tree[place] })
	if err != nil {
		return nil, err
	}
	lock := &PackageLock{Packages: map[string]PinnedPackage{}}
	for place, optional := range reached {
		if tree[place] != nil && tree[place].Name != "" {
			pinned := file.Packages[place].pinned(place)
			pinned.Optional = optional
			lock.Packages[place] = pinned
		}
	}
	return lock, nil
}

// unreadable gives the line of a mistake, and none of the text: an address there may hold a token.
func unreadable(text string, err error) error {
	offset, problem := int64(0), "it is not JSON"
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		offset = syntax.ByteOffset
	} else if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		offset, problem = semantic.ByteOffset, "a value is not of the type that npm writes"
	}
	return fmt.Errorf("%s, at line %d", problem, 1+strings.Count(text[:min(int(offset), len(text))], "\n"))
}
