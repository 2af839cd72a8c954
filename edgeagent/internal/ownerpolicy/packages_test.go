package ownerpolicy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

func TestALinkToAMissingPolicyIsAnError(t *testing.T) {
	link := filepath.Join(t.TempDir(), "policy.hcl")
	if err := os.Symlink("unmounted/policy.hcl", link); err != nil {
		t.Skip(err)
	}
	if _, err := Load(link); err == nil || !strings.Contains(err.Error(), "link") {
		t.Errorf("got %v", err)
	}
}

func TestARunnerIsNamedNoPackageInAnotherWay(t *testing.T) {
	policy := mustLoad(t, `allow_packages = ["mcp-*"]`)
	for _, launch := range []catalog.Launch{
		{Args: []string{"mcp-files@other.tgz"}}, {Args: []string{"mcp-files@1.0.0-a.TAR.gz"}}, {Args: []string{"mcp-other.whl"}},
		{Args: []string{"mcp-files"}, Env: map[string]string{"npm_config_package": "other"}},
		{Args: []string{"mcp-files"}, Env: map[string]string{"NPM_CONFIG_CALL": "other"}},
	} {
		if launch.Command = "/bin/npx"; policy.AllowLaunch(launch) == nil || mustLoad(t).AllowLaunch(launch) != nil {
			t.Errorf("%q %q must be refused under allow_packages, and only then", launch.Args, launch.Env)
		}
	}
}

func running(command, spec string) catalog.Recipe {
	return catalog.Recipe{Stdio: &catalog.Stdio{Command: catalog.Text(command), Args: []catalog.Template{catalog.Text(spec)}}}
}

const automaticPolicy = "auto_consent = true\nallow_packages = [\"files\"]"

func TestAutoConsentTakesNoRangeAndNoFile(t *testing.T) {
	policy := mustLoad(t, automaticPolicy)
	for line, want := range map[string]bool{
		"npx files@2.0.0": true, "npx files@2.0.0-rc.1": true, "uvx files==2": true, "uvx files@2.1rc1": true, "uvx files==2025.1.14.post1": true,
		"npx files@2": false, "npx files@2.1": false, "npx files@2.x": false, "npx files@2.1.X": false, "npx files@2next": false,
		"npx files@2.0.0-a.tgz": false, "npx files==2.0.0": false, "uvx files@2.whl": false,
	} {
		command, spec, _ := strings.Cut(line, " ")
		if got := policy.AutoConsent(running(command, "files@1.0.0"), running(command, spec)); got != want {
			t.Errorf("%s: %t", line, got)
		}
	}
}

func FuzzPolicy(f *testing.F) {
	f.Add("allow_executables = [\"/usr/{bin,lib}/**\"]\nallow_packages = [\"@a/*\"]\nmax_workloads = 3\nresolvers = { a = \"/b\" }\n")
	f.Add("auto_consent = !true\nrequire_sandbox = 1 < 2 ? true : false\nallow_packages = [for p in [\"a\"] : \"${p}*\"]")
	f.Add("max_workloads = 1e9\nallow_packages = [<<A\nb\nA\n]")
	f.Fuzz(func(t *testing.T, source string) {
		parsed, err := parse("policy.hcl", []byte(source))
		if err != nil {
			return
		}
		policy := Policy{[]file{parsed}}
		if policy.MaxWorkloads() < 1 || policy.AllowPackage("a/../b") == nil && parsed.AllowPackages != nil {
			t.Errorf("%q is read as %+v", source, parsed)
		}
		if policy.AllowExecutable("/usr/bin/node") != nil && parsed.AllowExecutables == nil {
			t.Errorf("%q forbids a program, and has no list", source)
		}
	})
}

// Whatever passes names the listed package on a registry, and whatever needs no consent names one version of it.
func FuzzPackageArgument(f *testing.F) {
	for _, spec := range []string{"files", "files@1.2.3", "files==1.2", "files@npm:other", "files@1.x", "files@1.0.0-a.tgz", "files@git+ssh://a/b"} {
		f.Add(spec)
	}
	parsed, err := parse("policy.hcl", []byte(automaticPolicy))
	if err != nil {
		f.Fatal(err)
	}
	policy := Policy{[]file{parsed}}
	f.Fuzz(func(t *testing.T, spec string) {
		rest, named := strings.CutPrefix(spec, "files")
		plain := named && (rest == "" || rest[0] == '@' || rest[0] == '=') && !strings.ContainsAny(rest, "/\\:# \n*^~<>|") &&
			!strings.HasSuffix(strings.ToLower(rest), ".tgz") && !strings.Contains(rest, "@.")
		if policy.AllowLaunch(catalog.Launch{Command: "/bin/npx", Args: []string{spec}}) == nil && !plain {
			t.Errorf("%q is allowed", spec)
		}
		release, _, _ := strings.Cut(strings.TrimPrefix(rest, "@"), "-")
		exact := plain && strings.Count(release, ".") == 2 && strings.Trim(release, "0123456789.") == ""
		if policy.AutoConsent(running("npx", "files@1.0.0"), running("npx", spec)) && !exact {
			t.Errorf("%q needs no consent", spec)
		}
	})
}
