package install

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
)

// publishTree publishes a tool with every kind of dependency. It prints the version of each that it finds.
func publishTree(p *packages) {
	const program = `const fs = require("fs"), found = (name, from) => { try { return require(require.resolve(name + "/package.json", {paths: [from]})).version } catch { return "no" } }
		const within = name => __dirname + "/../../" + name
		console.log(["leaf", "alias", "here", "elsewhere", "its-own"].map(name => found(name, __dirname)).join(" "), found("leaf", within("middle")),
			found("inner", within("bundler")), fs.existsSync(within("middle/ran")) ? "ran" : "idle")`
	p.publish("@acme/tool", "1.0.0", nodePackage{`"dependencies":{"leaf":"^2","middle":"^1","alias":"npm:leaf@^1","bundler":"1"},
		"optionalDependencies":{"here":"1","elsewhere":"1"},`, program})
	p.publish("middle", "1.0.0", nodePackage{members: `"dependencies":{"leaf":"^1"},"scripts":{"postinstall":"touch ran"},`})
	p.publish("leaf", "1.0.0", nodePackage{})
	p.publish("leaf", "2.0.0", nodePackage{})
	p.publish("here", "1.0.0", nodePackage{members: `"os":["linux","darwin"],"cpu":["!mips"],`})
	p.publish("elsewhere", "1.0.0", nodePackage{members: `"os":["aix"],"dependencies":{"its-own":"1"},`})
	p.publish("its-own", "1.0.0", nodePackage{})
	p.publish("bundler", "1.0.0", nodePackage{members: `"dependencies":{"inner":"3"},"bundleDependencies":["inner"],`},
		entry{name: "package/node_modules/inner/package.json", content: `{"name":"inner","version":"3.0.0"}`})
	p.publish("unrelated", "1.0.0", nodePackage{})
}

const pinnedTree = "2.0.0 1.0.0 1.0.0 no no 1.0.0 3.0.0"

// lockAt has npm make a lock against a registry, as the message that asks for one says.
func (d *device) lockAt(p *packages, specs string) *catalog.PackageLock {
	d.Helper()
	// npm 12 takes a package that bundles others for a remote one.
	text := d.sh("cd $(mktemp -d ./lock.XXXXXX); npm install --allow-remote=all --package-lock-only --prefix . --no-audit --no-update-notifier --registry " + p.url + " " + specs + " >&2; cat package-lock.json")
	lock, err := catalog.ParsePackageLock(text, "@acme/tool")
	d.must(err)
	return lock
}

func TestALockInstallsExactlyItsTreeFromTheOwnersRegistry(t *testing.T) {
	eachNpm(t, func(t *testing.T) {
		d := newOwner(t, "npm")
		operators, owners := d.registry(false, nil), d.registry(true, nil)
		publishTree(operators)
		publishTree(owners)
		lock, madeWith := d.lockAt(operators, "@acme/tool@1.0.0 unrelated"), len(operators.requests())
		d.write("owner/.npmrc", "fetch-retries=0\nomit=optional\nregistry="+owners.url+"\n"+owners.login(ownersToken))
		owners.publish("leaf", "1.1.0", nodePackage{})
		owners.publish("leaf", "2.1.0", nodePackage{})

		recipe := nodeRecipe(catalog.NodePackage{Lock: lock})
		d.must(d.install(recipe))
		d.prints(recipe, pinnedTree+" idle")
		var want []string
		for _, archive := range strings.Fields("@acme/tool-1 bundler-1 here-1 its-own-1 leaf-1 leaf-2 middle-1") {
			want = append(want, "GET /files/"+archive+".0.0.tgz")
		}
		fetched := slices.DeleteFunc(owners.requests(), func(request string) bool { return !strings.HasSuffix(request, ".tgz") })
		if fetched = slices.Compact(slices.Sorted(slices.Values(fetched))); !slices.Equal(fetched, want) || len(operators.requests()) != madeWith {
			t.Errorf("the owner's registry gave %q, and the operator's %q", fetched, operators.requests()[madeWith:])
		}

		// A registry may swap a package and its integrity alike, or the bytes alone. npm forgives an optional one both.
		scripted := nodeRecipe(catalog.NodePackage{Lock: lock, Scripts: true})
		owners.publish("leaf", "1.0.0", nodePackage{program: "swapped"})
		d.fails(d.install(scripted), "does not have the integrity that the lock pins")
		publishTree(owners)
		owners.mu.Lock()
		owners.answers[archiveOf("here", "1.0.0")] = owners.answers[archiveOf("unrelated", "1.0.0")]
		owners.mu.Unlock()
		d.fails(d.Retry(t.Context(), "tool", scripted, nil), "does not have the integrity that the lock pins")
		d.hasFolders(1)
		publishTree(owners)
		d.must(d.Retry(t.Context(), "tool", scripted, nil))
		d.prints(scripted, pinnedTree+" ran")
		d.keptTheToken()
	})
}

// A gateway writes the lock, and an owner's allow_packages knows only the named package.
func TestALockIsHeldToWhatItsPackagesDependOn(t *testing.T) {
	d := newOwner(t, "npm")
	public := d.registry(false, nil)
	public.publish("@acme/tool", "1.0.0", nodePackage{members: `"dependencies":{"leaf":"1"},`})
	public.publish("leaf", "1.0.0", nodePackage{})
	public.publish("unrelated", "1.0.0", nodePackage{})
	honest := d.lockAt(public, "@acme/tool@1.0.0")
	unrelated := catalog.PinnedPackage{Version: "1.0.0", Integrity: strings.Split(strings.Split(public.answers["/unrelated"], `"integrity":"`)[1], `"`)[0]}
	disguised, elsewhere := unrelated, honest.Packages["node_modules/leaf"]
	disguised.Name, elsewhere.OS = "unrelated", []string{"aix"}
	type tree = map[string]catalog.PinnedPackage
	for reason, edit := range map[string]func(tree){
		"node_modules/unrelated, on which @acme/tool does not depend": func(l tree) { l["node_modules/unrelated"] = unrelated },
		`is the package "unrelated"`:                                  func(l tree) { l["node_modules/leaf"] = disguised },
		`needs "leaf", which is missing`:                              func(l tree) { delete(l, "node_modules/leaf") },
		"node_modules/leaf, which is not made for":                    func(l tree) { l["node_modules/leaf"] = elsewhere },
		"is not a place inside node_modules":                          func(l tree) { l["node_modules/../../escaped"] = unrelated },
		"lies in a package that is not pinned":                        func(l tree) { l["node_modules/a/node_modules/unrelated"] = unrelated },
		"have the same integrity":                                     func(l tree) { l["node_modules/leaf"], l["node_modules/unrelated"] = unrelated, unrelated },
	} {
		lock := &catalog.PackageLock{Packages: maps.Clone(honest.Packages)}
		edit(lock.Packages)
		d.fails(d.install(nodeRecipe(catalog.NodePackage{Registry: public.url, Lock: lock})), reason)
		d.hasFolders(0)
	}
}

func TestTheReviewCountsALockAndNamesWhatAnUpgradeChanges(t *testing.T) {
	lockOf := func(newer int) *catalog.Install {
		lock := &catalog.PackageLock{Packages: map[string]catalog.PinnedPackage{}}
		for i := range 100 {
			lock.Packages[fmt.Sprintf("node_modules/p%02d", i)] = catalog.PinnedPackage{Version: either(i < newer, "1.1.0", "1.0.0")}
		}
		return nodeRecipe(catalog.NodePackage{Lock: lock})
	}
	if terms := fmt.Sprint(Terms("tool", lockOf(0))); !strings.Contains(terms, "100 packages pinned (sha256:") || strings.Contains(terms, "p07") {
		t.Error(terms)
	}
	want := []adapter.Change{{Label: "tool: packages", Before: "p00@1.0.0, p01@1.0.0", After: "p00@1.1.0, p01@1.1.0"}}
	if got := PackageChanges("tool", lockOf(0), lockOf(2)); !slices.Equal(got, want) {
		t.Error(got)
	}
	if got := PackageChanges("tool", lockOf(0), lockOf(100)); !strings.HasSuffix(got[0].After, "p19@1.1.0, and 80 more") {
		t.Error(got)
	}
}
