package ownerpolicy

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

func load(t *testing.T, sources ...string) (Policy, error) {
	paths := []string{filepath.Join(t.TempDir(), "absent.hcl")}
	for i, source := range sources {
		paths = append(paths, filepath.Join(t.TempDir(), fmt.Sprint("my policy é", i, ".hcl")))
		if err := os.WriteFile(paths[i+1], []byte(source), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Load(paths...)
}

func mustLoad(t *testing.T, sources ...string) Policy {
	policy, err := load(t, sources...)
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

func TestEveryFileBinds(t *testing.T) {
	policy := mustLoad(t, "\uFEFFallow_executables = [\"/usr/bin/*\", \"/opt/**\"]\r\nmax_workloads = 100\r\nrequire_sandbox = false",
		"allow_executables = [\"/usr/**\"]\nmax_workloads = 3\nrequire_sandbox = true\n")
	for path, allowed := range map[string]bool{"/usr/bin/node": true, "/usr/bin/sub/node": false, "/opt/tool": false, "/usr/lib/tool": false} {
		if err := policy.AllowExecutable(path); (err == nil) != allowed {
			t.Errorf("%s: %v", path, err)
		}
	}
	if policy.MaxWorkloads() != 3 || !policy.RequireSandbox() {
		t.Errorf("limits: %d, %t", policy.MaxWorkloads(), policy.RequireSandbox())
	}
	if mustLoad(t, "allow_executables = []").AllowExecutable("/bin/sh") == nil || mustLoad(t, "").AllowExecutable("/bin/sh") != nil {
		t.Error("an empty list must allow nothing, and no list anything")
	}
}

func TestAPolicyThatCannotBeReadIsAnError(t *testing.T) {
	loops := strings.Repeat("[for n in [1, 2, 3, 4] : ", 40) + "n" + strings.Repeat("]", 40)
	doubled := strings.Repeat("{a,a}", 40)
	for source, want := range map[string]string{
		`allow_executable = []`:             `Did you mean "allow_executables"`,
		`allow_executables = ["node"]`:      "absolute paths",
		`allow_packages = ["[a"]`:           "not a pattern",
		"# mine\rmax_workloads = 1\r":       "CR alone",
		`allow_executables = null`:          "allow_executables is null",
		`allow_packages = true ? null : []`: "allow_packages is null",
		`allow_packages = ["a", null]`:      "null",
		`auto_consent = null`:               "auto_consent is null",
		`max_workloads = null`:              "max_workloads is null",
		`resolvers = null`:                  "resolvers is null",
		`max_workloads = 0`:                 "at least 1",
		`max_workloads = "many"`:            ":1,",
		`resolvers = { corp = "fetch" }`:    "absolute path",
		"a = " + strings.Repeat("(", 30000): "limit",
		strings.Repeat("#\n", maxSize):      "limit",

		`max_workloads = 1e99999999`:           "computes too much",
		`allow_packages = ["v${1e99999999}"]`:  "computes too much",
		`allow_packages = [` + loops + `]`:     "computes too much",
		`allow_packages = ["` + doubled + `"]`: "limit of 10000 patterns",
	} {
		if _, err := load(t, source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: %.200v", source, err)
		}
	}
}

func TestARunnerFetchesOnlyAllowedPackages(t *testing.T) {
	policy := mustLoad(t, `allow_packages = ["@acme/*", "mcp-server-git"]`)
	for line, allowed := range map[string]bool{
		"/bin/npx -y @acme/files@1.2.3 /data": true, "/bin/uvx mcp-server-git==1.0": true, "/bin/node other": true,
		"/bin/npx.cmd other": false, "/bin/npx @acme/files@npm:other": false, "/bin/npx -p other @acme/files": false,
		"/bin/uvx --from other mcp-server-git": false, "/bin/npx": false,
	} {
		words := strings.Fields(line)
		if err := policy.AllowLaunch(catalog.Launch{Command: words[0], Args: words[1:]}); (err == nil) != allowed {
			t.Errorf("%s: %v", line, err)
		}
	}
}

func TestAutoConsentCoversOnlyTheVersionOfAListedPackage(t *testing.T) {
	npx := func(args ...string) catalog.Recipe {
		stdio := &catalog.Stdio{Command: catalog.Text("npx")}
		for _, arg := range args {
			stdio.Args = append(stdio.Args, catalog.Text(arg))
		}
		return catalog.Recipe{Stdio: stdio}
	}
	installed := func(node catalog.NodePackage) catalog.Recipe {
		return catalog.Recipe{Stdio: &catalog.Stdio{}, Installs: map[string]*catalog.Install{"files": {NodePackage: &node}}}
	}
	locked := func(version string) catalog.Recipe {
		lock := &catalog.PackageLock{Packages: map[string]catalog.PinnedPackage{"node_modules/@acme/files": {Version: version}}}
		return installed(catalog.NodePackage{Package: "@acme/files", Version: version, Lock: lock})
	}
	const on = "auto_consent = true\nallow_packages = [\"@acme/*\"]"
	v1, v2 := npx("@acme/files@1.0.0"), npx("@acme/files@2.0.0")
	node := installed(catalog.NodePackage{Package: "@acme/files", Version: "1.0.0", Integrity: "a"})
	for name, c := range map[string]struct {
		sources  []string
		from, to catalog.Recipe
		want     bool
	}{
		"a version":            {[]string{on}, v1, v2, true},
		"an installed version": {[]string{on}, node, installed(catalog.NodePackage{Package: "@acme/files", Version: "2.0.0", Integrity: "b"}), true},
		"scripts too":          {[]string{on}, node, installed(catalog.NodePackage{Package: "@acme/files", Version: "2.0.0", Scripts: true}), false},
		"a registry too":       {[]string{on}, node, installed(catalog.NodePackage{Package: "@acme/files", Version: "2.0.0", Registry: "https://other.example"}), false},
		"a new lock":           {[]string{on}, locked("1.0.0"), locked("2.0.0"), true},
		"no more lock":         {[]string{on}, locked("1.0.0"), node, false},
		"an argument too":      {[]string{on}, v1, npx("@acme/files@2.0.0", "/"), false},
		"another package":      {[]string{on}, v1, npx("@acme/other@1.0.0"), false},
		"a tag":                {[]string{on}, v1, npx("@acme/files@latest"), false},
		"an unlisted package":  {[]string{on}, npx("other@1"), npx("other@2"), false},
		"no list":              {[]string{"auto_consent = true"}, v1, v2, false},
		"the machine forbids":  {[]string{on, "auto_consent = false"}, v1, v2, false},
	} {
		before := c.from.Digest()
		if got := mustLoad(t, c.sources...).AutoConsent(c.from, c.to); got != c.want || c.from.Digest() != before {
			t.Errorf("%s: %t", name, got)
		}
	}
}

func TestTheLongestPlainPolicyIsRead(t *testing.T) {
	policy := mustLoad(t, `allow_packages = [`+strings.Repeat(`"a",`, (maxSize-32)/4)+`"z"]`)
	if err := policy.AllowPackage("z"); err != nil {
		t.Error(err)
	}
}
