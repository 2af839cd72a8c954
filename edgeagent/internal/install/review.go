package install

import (
	"cmp"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
)

const thisPlatform = runtime.GOOS + "/" + runtime.GOARCH

// Terms says in plain words all that a recipe's digest covers, scripts and inline files in full. Each label starts with
// the installation's name, so that the terms can stand among those of a launch.
func Terms(name string, recipe *catalog.Install) []adapter.Term {
	if recipe == nil {
		return nil
	}
	t := &terms{name: name, list: []adapter.Term{{Label: "Installs " + name, Text: recipe.Summary()}}}
	switch recipe.Provider() {
	case catalog.ProviderNodePackage:
		p := recipe.NodePackage
		t.add("source", cmp.Or(p.Registry, "the registry that npm is set to use here"))
		t.add("integrity", cmp.Or(p.Integrity, "as the registry gives it"))
		if p.Lock != nil {
			t.add("lock", p.Lock.String())
		}
		t.add("scripts", either(p.Scripts, "RUNS the install scripts of the package and its dependencies, with the network", "none are run"))
	case catalog.ProviderPython:
		p := recipe.Python
		t.add("source", cmp.Or(p.Index, "the index that pip is set to use here")+", wheels only")
		t.add("sha256", cmp.Or(strings.Join(p.SHA256, " or "), "as the index gives it"))
		t.add("extras", strings.Join(p.Extras, ", "))
	case catalog.ProviderBinary:
		if download, ok := recipe.Binary[thisPlatform]; ok {
			t.download(download)
		} else {
			t.add("source", "none for this machine, which is "+thisPlatform)
		}
	case catalog.ProviderContainer:
		t.add("engine", "podman or docker, with your grants as its mounts")
	case catalog.ProviderManual:
		t.add("instructions", recipe.Manual.Instructions)
		t.add("check", commandLine(recipe.Manual.Check))
		t.add("expects", recipe.Manual.Expect)
	case catalog.ProviderCustom:
		t.custom(recipe.Custom)
	}
	for _, output := range slices.Sorted(maps.Keys(recipe.Outputs)) {
		t.add("output "+output, cmp.Or(recipe.Outputs[output], "the image's entry point"))
	}
	if recipe.Timeout != 0 {
		t.add("timeout", recipe.Timeout.String())
	}
	t.add("digest", recipe.Digest())
	return t.list
}

// PackageChanges says which pinned packages an upgrade takes away and brings, where Terms only counts them.
func PackageChanges(name string, before, after *catalog.Install) []adapter.Change {
	removed, added := after.PackageChanges(before)
	if len(removed)+len(added) == 0 {
		return nil
	}
	return []adapter.Change{{Label: name + ": packages", Before: strings.Join(removed, ", "), After: strings.Join(added, ", ")}}
}

// Upgrade is PackageChanges from the version that was activated last.
func (c *Coordinator) Upgrade(name string, recipe *catalog.Install) []adapter.Change {
	r, err := c.load(name)
	if err != nil {
		return nil // Its status says so.
	}
	return PackageChanges(name, recipeOf(r.version(r.Active)), recipe)
}

type terms struct {
	name string
	list []adapter.Term
}

func (t *terms) add(label, text string) {
	if text != "" {
		t.list = append(t.list, adapter.Term{Label: t.name + ": " + label, Text: text})
	}
}

func (t *terms) download(d catalog.Download) {
	t.add("source", fmt.Sprintf("%s (%s)", d.URL, d.Format))
	t.add("sha256", d.SHA256)
	if d.StripComponents > 0 {
		t.add("leading folders dropped", strconv.Itoa(d.StripComponents))
	}
}

func (t *terms) custom(c *catalog.Custom) {
	switch c.Source() {
	case catalog.SourceGit:
		t.add("commit", c.Git.Commit)
	case catalog.SourceArchive:
		t.download(*c.Archive)
	case catalog.SourceInline:
		for _, file := range slices.Sorted(maps.Keys(c.Inline)) {
			t.add("file "+file, cmp.Or(c.Inline[file], "(empty)"))
		}
	case catalog.SourceGrant:
		t.add("source", c.Grant.Description)
	case catalog.SourceResolver:
		t.add("sha256", fmt.Sprintf("%s (%s)", c.Resolver.SHA256, c.Resolver.Format))
	}
	for i, step := range c.Steps {
		label := fmt.Sprintf("step %d", i+1)
		t.add(label, step.Name+either(step.Network, ", WITH the network", ", without the network"))
		for _, variable := range slices.Sorted(maps.Keys(step.Env)) {
			t.add(label+" variable "+variable, strconv.Quote(step.Env[variable]))
		}
		t.add(label+" runs", commandLine(step.Run))
		t.add(label+" script", step.Script)
	}
}

func commandLine(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		if words[i] = strconv.Quote(arg); words[i] == `"`+arg+`"` && arg != "" && !strings.Contains(arg, " ") {
			words[i] = arg
		}
	}
	return strings.Join(words, " ")
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}
