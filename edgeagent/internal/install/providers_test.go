package install

import (
	"archive/tar"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/cgi"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/sandbox"
)

func TestABinaryIsAFileATarballOrAZip(t *testing.T) {
	t.Parallel()
	entries := []entry{{name: "v1/bin/real", content: says("hello")}, {name: "v1/server", content: "bin/real", kind: tar.TypeSymlink}}
	for format, content := range map[catalog.Format][]byte{
		catalog.FormatFile: []byte(says("hello")), catalog.FormatTarGz: tarGz(entries...), catalog.FormatZip: zipOf(entries...),
	} {
		d := newDevice(t)
		download := d.offer(format, content)
		if format != catalog.FormatFile {
			download.StripComponents = 1
		}
		d.must(d.install(binary(download)))
		d.prints(binary(download), "hello")
	}
}

func TestABinaryForAnotherPlatformSaysSo(t *testing.T) {
	d := newDevice(t)
	download := d.offer(catalog.FormatFile, nil)
	d.refuses(&catalog.Install{Binary: map[string]catalog.Download{"freebsd/s390x": download}, Outputs: serverOutput}, "no download for "+thisPlatform)
}

func TestNpmRunsScriptsOnlyWhenDeclaredAndAfterThePinIsChecked(t *testing.T) {
	d := newDevice(t)
	d.need("npm")
	const manifest = `"name":"@acme/tool","version":"1.2.3","bin":{"tool":"cli.js"},"scripts":{"postinstall":"cat ~/.npmrc > ran || echo no settings > ran"}`
	tarball := tarGz(
		entry{name: "package/package.json", content: "{" + manifest + "}"},
		entry{name: "package/cli.js", content: `#!/usr/bin/env node
			try { console.log(require("fs").readFileSync(__dirname + "/ran", "utf8")) } catch { console.log("no script") }`})
	sum := sha512.Sum512(tarball)
	integrity := "sha512-" + base64.StdEncoding.EncodeToString(sum[:])
	registry := d.serve(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, ".tgz") {
			_, _ = w.Write(tarball)
			return
		}
		fmt.Fprintf(w, `{"name":"@acme/tool","versions":{"1.2.3":{%s,"dist":{"tarball":"http://%s/tool.tgz","integrity":%q}}}}`, manifest, r.Host, integrity)
	})
	t.Setenv("HOME", filepath.Dir(d.write("owner/.npmrc", "@acme:registry="+registry+"\n")))
	recipe := func(p catalog.NodePackage) *catalog.Install {
		p.Package, p.Version = "@acme/tool", "1.2.3"
		return &catalog.Install{NodePackage: &p, Outputs: map[string]string{"server": "node_modules/.bin/tool"}}
	}

	d.refuses(recipe(catalog.NodePackage{Integrity: "sha512-" + strings.Repeat("A", 86) + "==", Scripts: true}), "the recipe pins sha512-AAAA")
	d.must(d.install(recipe(catalog.NodePackage{})))
	d.prints(recipe(catalog.NodePackage{}), "no script")
	scripted := recipe(catalog.NodePackage{Integrity: integrity, Registry: registry, Scripts: true})
	d.must(d.install(scripted))
	d.prints(scripted, "no settings")

	d.rules.forbidden = "@acme/tool"
	_, err := d.Acquire(t.Context(), launchOf(scripted))
	d.fails(err, "not allowed")
}

func TestPythonGetsItsOwnEnvironmentFromAPinnedWheel(t *testing.T) {
	t.Parallel()
	d := newDevice(t)
	d.need("python3")
	wheel := zipOf(
		entry{name: "tool.py", content: "import sys\ndef main(): print('own' if sys.prefix != sys.base_prefix else 'shared')\n"},
		entry{name: "tool-1.0.dist-info/METADATA", content: "Metadata-Version: 2.1\nName: tool\nVersion: 1.0\n"},
		entry{name: "tool-1.0.dist-info/WHEEL", content: "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"},
		entry{name: "tool-1.0.dist-info/entry_points.txt", content: "[console_scripts]\ntool = tool:main\n"},
		entry{name: "tool-1.0.dist-info/RECORD"})
	index := d.serve(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, ".whl") {
			_, _ = w.Write(wheel)
			return
		}
		fmt.Fprint(w, `<!DOCTYPE html><a href="/tool-1.0-py3-none-any.whl">tool-1.0-py3-none-any.whl</a>`)
	})
	recipe := func(sum string) *catalog.Install {
		return &catalog.Install{
			Python:  &catalog.PythonPackage{Package: "tool", Version: "1.0", Index: index, SHA256: []string{sum}},
			Outputs: map[string]string{"server": "bin/tool"},
		}
	}
	d.refuses(recipe(sumOf(nil)), "which the recipe does not list")
	d.must(d.install(recipe(sumOf(wheel))))
	d.prints(recipe(sumOf(wheel)), "own")
	d.prints(recipe(sumOf(wheel)), "own") // Running it did not alter it.
}

func TestManualSoftwareIsCheckedAndThenPinned(t *testing.T) {
	d := newDevice(t)
	t.Setenv("PATH", d.at("programs")+":"+os.Getenv("PATH"))
	recipe := &catalog.Install{
		Manual:  &catalog.Manual{Instructions: "Install acme 2.", Check: []string{"acme-tool"}, Expect: "v2"},
		Outputs: map[string]string{"server": "acme-tool"},
	}
	d.refuses(recipe, "follow the instructions")
	d.write("programs/acme-tool", says("v1"))
	d.fails(d.Retry(t.Context(), "tool", recipe, nil), `did not print "v2"`)
	d.write("programs/acme-tool", says("v2.0"))
	d.must(d.Retry(t.Context(), "tool", recipe, nil))
	d.prints(recipe, "v2.0")

	d.write("programs/acme-tool", says("v2.1"))
	_, err := d.Acquire(t.Context(), launchOf(recipe))
	d.fails(err, "altered")
	d.must(d.Retry(t.Context(), "tool", recipe, nil))
	d.prints(recipe, "v2.1")
}

func TestGitGivesExactlyTheCommit(t *testing.T) {
	t.Parallel()
	d := newDevice(t)
	d.need("git")
	d.write("repository/source", says("first"))
	d.write("repository/.gitattributes", "source export-ignore\n")
	const commit = "git add -A; git -c user.name=alice -c user.email=alice@example.com -c commit.gpgsign=false commit -qm change; "
	first := d.sh("cd repository; git init -q; " + commit + "git rev-parse HEAD; echo 'echo second' >> source; " + commit + "git update-server-info")
	smart := &cgi.Handler{Path: d.sh("git --exec-path") + "/git-http-backend", Env: []string{"GIT_PROJECT_ROOT=" + d.root, "GIT_HTTP_EXPORT_ALL=1"}, Stderr: t.Output()}
	recipe := func(url, commit string) *catalog.Install {
		return custom(catalog.Custom{
			Git:   &catalog.GitSource{URL: url + "/repository/.git", Commit: commit},
			Steps: []catalog.Step{{Name: "build", Run: []string{"cp", "source", "server"}}},
		})
	}
	d.refuses(recipe(d.serve(smart.ServeHTTP), strings.Repeat("a", 40)), "has no commit aaaa")
	for _, url := range []string{d.serve(smart.ServeHTTP), d.serve(http.FileServer(http.Dir(d.root)).ServeHTTP)} {
		d.must(d.install(recipe(url, first)))
		d.prints(recipe(url, first), "first")
	}
}

func TestStepsRunInOrderAmongAnArchivesFiles(t *testing.T) {
	d := newDevice(t)
	recipe := custom(catalog.Custom{
		Archive: new(d.offer(catalog.FormatTarGz, tarGz(entry{name: "head", content: "#!/bin/sh\n"}, entry{name: "same", content: "head", kind: tar.TypeLink}))),
		Steps: []catalog.Step{
			{Name: "start", Run: []string{"cp", "same", "server"}},
			{Name: "finish", Script: `echo "echo $WORD" >> server`, Env: map[string]string{"WORD": "built"}},
		},
	})
	d.must(d.install(recipe))
	d.prints(recipe, "built")
}

func TestAGrantIsPinnedWhenItIsApproved(t *testing.T) {
	t.Parallel()
	for _, source := range []string{"private", "private/server"} {
		d := newDevice(t)
		recipe := custom(catalog.Custom{Grant: &catalog.GrantSource{Description: "The build"}})
		d.fails(d.install(recipe), "--source PATH")
		d.write("private/server", says("approved"))
		d.must(d.Approve(t.Context(), "tool", recipe, d.at(source)))
		d.write("private/server", says("changed"))
		d.refuses(recipe, "changed since it was approved")
		d.must(d.Approve(t.Context(), "tool", recipe, d.at(source)))
		d.must(d.Ensure(t.Context(), "tool", recipe, nil))
		d.write("private/server", says("later"))
		d.prints(recipe, "changed")
		if events := strings.Join(d.logged, "\n"); strings.Contains(events, d.root) {
			t.Errorf("a path is in the events:\n%s", events)
		}
	}
}

func TestAResolverIsNamedByThePolicyAndHeldToThePin(t *testing.T) {
	d := newDevice(t)
	archive := tarGz(entry{name: "server", content: says("resolved")})
	d.write("store/tool 1", string(archive))
	d.write("store/other", string(tarGz(entry{name: "server", content: says("other")})))
	recipe := func(reference string) *catalog.Install {
		return custom(catalog.Custom{Resolver: &catalog.ResolverSource{Name: "corp", Reference: reference, SHA256: sumOf(archive), Format: catalog.FormatTarGz}})
	}
	d.refuses(recipe("tool 1"), `no resolver "corp"`)
	t.Setenv("STORE", d.at("store"))
	d.rules.resolver = d.write("resolve", "#!/bin/sh\ncat \"$STORE/$1\"\n")
	d.refuses(recipe("other"), "the recipe pins")
	d.refuses(recipe("missing"), "No such file")
	d.must(d.Retry(t.Context(), "tool", recipe("tool 1"), nil))
	d.prints(recipe("tool 1"), "resolved")
}

func TestAContainerGetsGrantsAsMountsAndSecretsOffTheCommandLine(t *testing.T) {
	d := newDevice(t)
	d.need("podman", "ldd")
	t.Setenv("CONTAINERS_CONF", d.write("containers.conf",
		"[containers]\ndefault_ulimits = [\"nofile=1024:1024\", \"nproc=1024:1024\"]\n[engine]\nruntime = \"runc\"\n"))
	name := "localhost/fentaris-test-" + sumOf([]byte(d.root))[:12]
	d.sh(`for file in /bin/sh $(ldd /bin/sh | grep -o '/[^ ]*'); do mkdir -p "image${file%/*}"; cp -L "$file" "image$file"; done
		tar -C image -cf image.tar .; podman import -q image.tar ` + name)
	defer d.sh("podman rmi --force " + name)
	image := name + "@" + d.sh("podman image inspect --format '{{.Digest}}' "+name)
	install := &catalog.Install{Container: &catalog.Container{Image: image}, Outputs: map[string]string{"server": "/bin/sh"}}
	d.must(d.install(install))
	d.is(install, adapter.InstallInstalled)

	for _, file := range []string{"read/file", "write/file", "beside"} {
		d.write(file, "text\n")
	}
	recipe := launchOf(install)
	recipe.Stdio.Env = map[string]catalog.Template{"TOKEN": catalog.Text("hunter2"), "CONTAINERS_CONF": catalog.Text("/hunter2")}
	recipe.Stdio.Cwd = catalog.Text(d.at("read"))
	recipe.Stdio.Args = []catalog.Template{catalog.Text("-c"), catalog.Text(
		`exec 2>/dev/null; read line < file; echo $line $TOKEN; echo x > file || echo read-only; test -e ../beside || echo alone; echo made > ../write/file`)}
	spec := sandbox.Spec{Read: []string{d.at("read")}, Write: []string{d.at("write")}, Declared: catalog.Sandbox{NoNetwork: true}, Home: d.at("home"), Temp: d.at("tmp")}
	if out, err := d.start(recipe, spec); out != "text hunter2\nread-only\nalone" || err != nil || d.sh("cat write/file") != "made" {
		t.Errorf("%v: %s", err, out)
	}

	// An agent that dies leaves its container and the file of variables.
	recipe.Stdio.Args[1] = catalog.Text("read forever")
	use, err := d.Acquire(t.Context(), recipe)
	d.must(err)
	expanded, _ := recipe.Expand(use.Output)
	launch, err := use.Confine(expanded, spec)
	d.must(err)
	if text := fmt.Sprint(launch.Args, launch.Env); strings.Contains(text, "hunter2") {
		t.Errorf("the engine was given the secret: %q", launch.Args)
	}
	containers, _ := list(d.path("containers"))
	d.sh("podman create --network=none --pull=never --name " + containers[0] + " " + image + " /bin/sh")
	left := func() string { return d.sh("podman ps --all --quiet --filter name=" + containers[0]) }
	if d.must(d.Recover(t.Context())); left() == "" {
		t.Error("a container in use was removed")
	}
	d.must(os.Remove(d.path("locks", folderKey(containers[0]))))
	d.must(d.Recover(t.Context()))
	if files, _ := list(d.path("containers")); left() != "" || len(files) > 0 {
		t.Errorf("left behind: %q", files)
	}
	use.Release()
}
