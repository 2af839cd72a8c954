package install

import (
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/cgi"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/sandbox"
)

const ownersToken = "t0ken-of-the-owner-1234"

// packages is a registry for npm and an index for Python, which takes only the owner's token if it is private.
type packages struct {
	url string

	mu       sync.Mutex
	asked    []string
	answers  map[string]string
	versions map[string]map[string]json.RawMessage
}

// nodePackage is a version of a package: more members of its manifest, and its program.
type nodePackage struct{ members, program string }

func (d *device) registry(private bool, published map[string]nodePackage) *packages {
	answers := map[string]string{
		"/simple/acme-tool/": `<a href="../../files/acme_tool-1.0-py3-none-any.whl">acme_tool-1.0-py3-none-any.whl</a>`,
		"/files/acme_tool-1.0-py3-none-any.whl": string(zipOf(
			entry{name: "acme_tool.py", content: "def main(): print('private wheel')\n"},
			entry{name: "acme_tool-1.0.dist-info/METADATA", content: "Metadata-Version: 2.1\nName: acme-tool\nVersion: 1.0\n"},
			entry{name: "acme_tool-1.0.dist-info/WHEEL", content: "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"},
			entry{name: "acme_tool-1.0.dist-info/entry_points.txt", content: "[console_scripts]\nacme-tool = acme_tool:main\n"},
			entry{name: "acme_tool-1.0.dist-info/RECORD"})),
	}
	p := &packages{answers: answers, versions: map[string]map[string]json.RawMessage{}}
	p.url = d.serve(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.asked = append(p.asked, r.Method+" "+r.URL.Path)
		_, password, _ := r.BasicAuth()
		answer, found := answers[r.URL.Path]
		switch {
		case private && password != ownersToken && r.Header.Get("Authorization") != "Bearer "+ownersToken:
			http.Error(w, `{"error":"not `+r.Header.Get("Authorization")+`"}`, http.StatusUnauthorized)
		case !found:
			http.NotFound(w, r)
		default:
			if answer[0] == '{' {
				w.Header().Set("Content-Type", "application/json")
			}
			fmt.Fprint(w, answer)
		}
	})
	for name, content := range published {
		p.publish(name, "1.0.0", content)
	}
	return p
}

// publish adds a version and makes it the latest, or replaces one. more holds other files of its archive.
func (p *packages) publish(name, version string, content nodePackage, more ...entry) {
	p.mu.Lock()
	defer p.mu.Unlock()
	manifest := fmt.Sprintf(`%s"name":%q,"version":%q,"bin":{%q:"cli.js"}`, content.members, name, version, filepath.Base(name))
	tarball := tarGz(append(more, entry{name: "package/package.json", content: "{" + manifest + "}"},
		entry{name: "package/cli.js", content: "#!/usr/bin/env node\n" + content.program})...)
	sum := sha512.Sum512(tarball)
	p.answers[archiveOf(name, version)] = string(tarball)
	if p.versions[name] == nil {
		p.versions[name] = map[string]json.RawMessage{}
	}
	p.versions[name][version] = fmt.Appendf(nil, `{%s,"dist":{"tarball":%q,"integrity":"sha512-%s"}}`,
		manifest, p.url+archiveOf(name, version), base64.StdEncoding.EncodeToString(sum[:]))
	versions, _ := json.Marshal(p.versions[name])
	p.answers["/"+name] = fmt.Sprintf(`{"name":%q,"dist-tags":{"latest":%q},"versions":%s}`, name, version, versions)
}

func archiveOf(name, version string) string { return "/files/" + name + "-" + version + ".tgz" }

func (p *packages) requests() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.asked)
}

// login is the line of an npmrc that gives the registry a token.
func (p *packages) login(token string) string {
	return strings.TrimPrefix(p.url, "http:") + "/:_authToken=" + token + "\n"
}

// newOwner is a device whose owner has no settings yet. A request for any public registry goes to a proxy that fails the test.
func newOwner(t *testing.T, programs ...string) *device {
	d := newDevice(t)
	d.need(programs...)
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		if upper := strings.ToUpper(name); slices.ContainsFunc([]string{"NPM_CONFIG_", "PIP_", "UV_", "XDG_CONFIG_", "NO_PROXY", "HTTP_PROXY"},
			func(prefix string) bool { return strings.HasPrefix(upper, prefix) }) {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HOME", filepath.Dir(d.write("owner/.profile", "")))
	outside := d.serve(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("a request left for %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	})
	for name, value := range map[string]string{"HTTPS_PROXY": outside, "NO_PROXY": "127.0.0.1"} {
		t.Setenv(name, value)
		t.Setenv(strings.ToLower(name), value)
	}
	return d
}

// eachNpm runs a test with the npm on the PATH, and with each in FENTARIS_TEST_NPMS, a list of folders that hold one.
func eachNpm(t *testing.T, test func(*testing.T)) {
	others := filepath.SplitList(os.Getenv("FENTARIS_TEST_NPMS"))
	t.Run("path", test)
	for i, folder := range others {
		t.Run(fmt.Sprint("other", i), func(t *testing.T) {
			t.Setenv("PATH", folder+string(filepath.ListSeparator)+os.Getenv("PATH"))
			test(t)
		})
	}
}

func nodeRecipe(p catalog.NodePackage) *catalog.Install {
	p.Package, p.Version = "@acme/tool", "1.0.0"
	return &catalog.Install{NodePackage: &p, Outputs: map[string]string{"server": "node_modules/.bin/tool"}}
}

// command runs a recipe with no installation.
func (d *device) command(spec sandbox.Spec, program string, args ...string) (string, error) {
	stdio := &catalog.Stdio{Command: catalog.Text(program)}
	for _, arg := range args {
		stdio.Args = append(stdio.Args, catalog.Text(arg))
	}
	return d.start(catalog.Recipe{Stdio: stdio}, spec)
}

func (d *device) runs(want string, program string, args ...string) {
	d.Helper()
	if out, err := d.command(sandbox.Spec{}, program, args...); !strings.Contains(out, want) || err != nil {
		d.Fatalf("%s printed %q (%v), want %q", program, out, err, want)
	}
}

// keptTheToken checks the events and the whole state folder, where all that a process was given or has written lies.
func (d *device) keptTheToken() {
	d.Helper()
	if strings.Contains(fmt.Sprint(d.logged), ownersToken) {
		d.Error("the token is in the events")
	}
	d.must(filepath.WalkDir(d.options.StateDir, func(path string, file fs.DirEntry, err error) error {
		if text, _ := os.ReadFile(path); err == nil && file.Type().IsRegular() && strings.Contains(string(text), ownersToken) {
			d.Errorf("the token is in %s", path)
		}
		return err
	}))
}

// whoRan is a program that lists the packages whose scripts have run.
const whoRan = `const fs = require("fs")
	console.log("ran:", ["tool", "helper"].filter(name => fs.existsSync(__dirname + "/../" + name + "/ran")).join(" "))`

func TestScriptsOfAPackageAndItsDependenciesRunExactlyWhenDeclared(t *testing.T) {
	eachNpm(t, func(t *testing.T) {
		d := newOwner(t, "npm")
		const script = `"scripts":{"postinstall":"(env; cat \"$NPM_CONFIG_USERCONFIG\") > ran"},`
		private := d.registry(true, map[string]nodePackage{
			"@acme/tool": {script + `"dependencies":{"@acme/helper":"1.0.0"},`, whoRan}, "@acme/helper": {members: script},
		})
		d.write("owner/.npmrc", "ignore-scripts=true\n@acme:registry="+private.url+"\n"+private.login("${ACME_TOKEN}"))
		t.Setenv("ACME_TOKEN", ownersToken)
		t.Setenv("NPM_CONFIG_DANGEROUSLY_ALLOW_ALL_SCRIPTS", "true")
		for scripts, want := range map[bool]string{false: "ran:", true: "ran: tool helper"} {
			recipe := nodeRecipe(catalog.NodePackage{Scripts: scripts})
			d.must(d.install(recipe))
			d.prints(recipe, want)
		}
		d.keptTheToken()
	})
}

func TestAnNpmThatSkipsScriptsFailsTheInstallation(t *testing.T) {
	d := newOwner(t, "npm")
	public := d.registry(false, map[string]nodePackage{"@acme/tool": {}})
	d.write("wrapper/npm", fmt.Sprintf("#!/bin/sh\n[ $1 = rebuild ] || exec %q \"$@\"\n", d.sh("command -v npm")))
	t.Setenv("PATH", d.at("wrapper")+":"+os.Getenv("PATH"))
	d.refuses(nodeRecipe(catalog.NodePackage{Registry: public.url, Scripts: true}), "did not run")
}

// npm builds a dependency from Git while it fetches it. Version 10 does so against --ignore-scripts, and later ones never after.
func TestADependencyFromGitIsPreparedExactlyWhenScriptsAreDeclared(t *testing.T) {
	d := newOwner(t, "npm", "git")
	d.write("helper/package.json", `{"name":"@acme/helper","version":"1.0.0","scripts":{"prepare":"touch ran"}}`)
	d.sh("cd helper; git init -q; git add -A; git -c user.name=alice -c user.email=alice@example.com commit -qm first")
	git := &cgi.Handler{Path: d.sh("git --exec-path") + "/git-http-backend", Env: []string{"GIT_PROJECT_ROOT=" + d.root, "GIT_HTTP_EXPORT_ALL=1"}}
	source, _ := json.Marshal("git+" + d.serve(git.ServeHTTP) + "/helper/.git")
	public := d.registry(false, map[string]nodePackage{"@acme/tool": {`"dependencies":{"@acme/helper":` + string(source) + `},`, whoRan}})
	d.write("owner/.npmrc", "allow-git=all\n")
	for scripts, want := range map[bool]string{false: "ran:", true: "ran: helper"} {
		recipe := nodeRecipe(catalog.NodePackage{Registry: public.url, Scripts: scripts})
		d.must(d.install(recipe))
		d.prints(recipe, want)
	}
}

func TestTheGlobalNpmrcIsUsedAndKeptFromServers(t *testing.T) {
	d := newOwner(t, "npm")
	private := d.registry(true, map[string]nodePackage{"@acme/tool": {program: `console.log("private")`}})
	// The sandbox lets every server read the etc of a toolchain.
	d.write("toolchain/bin/uv", says("uv"))
	d.write("toolchain/etc/other", "readable")
	t.Setenv("PATH", d.at("toolchain/bin")+":"+os.Getenv("PATH"))
	global := d.write("toolchain/etc/npmrc", "registry="+private.url+"\n"+private.login(ownersToken))
	d.write("owner/.npmrc", "prefix="+d.at("toolchain")+"\n")
	recipe := nodeRecipe(catalog.NodePackage{})
	d.must(d.install(recipe))
	d.prints(recipe, "private")
	d.keptTheToken()
	out, _ := d.command(sandbox.Spec{}, "cat", d.at("toolchain/etc/other"), global)
	if sandbox.Support().Files && (strings.Contains(out, ownersToken) || !strings.Contains(out, "readable")) {
		t.Errorf("a server read %q", out)
	}
}

func TestARecipesRegistryGetsTheOwnersTokenForItAndNoOther(t *testing.T) {
	d := newOwner(t, "npm")
	published := map[string]nodePackage{"@acme/tool": {program: `console.log("private")`}}
	owners, recipes := d.registry(true, published), d.registry(true, published)
	settings := "@acme:registry=" + owners.url + "\n" + owners.login(ownersToken)
	d.write("owner/.npmrc", settings)
	recipe := nodeRecipe(catalog.NodePackage{Registry: recipes.url})
	d.refuses(recipe, "E401")
	d.write("owner/.npmrc", settings+recipes.login(ownersToken))
	d.must(d.Retry(t.Context(), "tool", recipe, nil))
	d.prints(recipe, "private")
	if asked := owners.requests(); len(asked) > 0 {
		t.Errorf("the owner's registry was asked for %q", asked)
	}
}

func TestNpxFetchesFromTheOwnersRegistryWithoutItsToken(t *testing.T) {
	d := newOwner(t, "npx")
	private := d.registry(true, map[string]nodePackage{"@acme/tool": {program: `const fs = require("fs")
			fs.writeFileSync("seen", JSON.stringify(process.env)); console.log("private")`}})
	public := d.registry(false, map[string]nodePackage{"@acme/tool": {program: `console.log("impostor")`}})
	settings := "registry=" + public.url + "\n@acme:registry=" + private.url + "\n"
	d.write("owner/.npmrc", settings+private.login("${ACME_TOKEN}"))
	if out, err := d.command(sandbox.Spec{}, "npx", "-y", "@acme/tool"); err == nil || !strings.Contains(out, "${ACME_TOKEN}, which is not in Fentaris's environment") {
		t.Errorf("with no token: %v: %s", err, out)
	}
	t.Setenv("ACME_TOKEN", ownersToken)
	d.runs("private", "sh", "-c", "exec npx -y @acme/tool")
	if out, err := d.command(sandbox.Spec{Declared: catalog.Sandbox{NoNetwork: true}}, "npx", "-y", "@acme/tool"); err != nil || !strings.Contains(out, "private") {
		t.Errorf("from the cache: %v: %s", err, out)
	}
	d.keptTheToken()
	if asked := public.requests(); len(asked) > 0 {
		t.Errorf("the default registry was asked for %q", asked)
	}
}

func TestPipFetchesFromTheOwnersIndexWithoutItsPassword(t *testing.T) {
	d := newDevice(t)
	d.need("python3")
	t.Setenv("PATH", d.sh(`python3 -c 'import os, sys; print(os.path.dirname(sys.executable))'`)+":"+os.Getenv("PATH")) // A shim may need the real home.
	d = newOwner(t)
	private := d.registry(true, nil)
	d.write("elsewhere/pip/pip.conf", "[install]\nindex-url = "+strings.Replace(private.url, "//", "//alice:"+ownersToken+"@", 1)+"/simple\n")
	t.Setenv("XDG_CONFIG_HOME", d.at("elsewhere"))
	recipe := &catalog.Install{Python: &catalog.PythonPackage{Package: "acme-tool", Version: "1.0"}, Outputs: map[string]string{"server": "bin/acme-tool"}}
	d.must(d.install(recipe))
	d.prints(recipe, "private wheel")
	d.keptTheToken()
}

func TestUvxFetchesFromTheOwnersIndexWithoutItsPassword(t *testing.T) {
	d := newDevice(t)
	d.need("uvx", "python3")
	python := d.sh(`python3 -c 'import sys; print(sys.executable)'`)
	d = newOwner(t)
	private := d.registry(true, nil)
	d.write("owner/.config/uv/uv.toml", fmt.Sprintf("[[index]]\nname = \"acme-corp\"\nurl = \"%s/simple\"\n", private.url))
	t.Setenv("UV_INDEX_ACME_CORP_USERNAME", "alice")
	t.Setenv("UV_INDEX_ACME_CORP_PASSWORD", ownersToken)
	d.runs("private wheel", "uvx", "--python", python, "acme-tool")
	d.keptTheToken()
}
