package install

import (
	"archive/tar"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/sandbox"
)

func TestABadDownloadIsRefused(t *testing.T) {
	d := newDevice(t)
	content := tarGz(entry{name: "server", content: says("hello")})
	download := d.offer(catalog.FormatTarGz, content)
	download.SHA256 = sumOf(nil)
	d.refuses(binary(download), "the recipe pins "+sumOf(nil))

	download.URL, download.SHA256 = d.serve(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(len(content)))
		_, _ = w.Write(content[:20])
	}), sumOf(content)
	d.refuses(binary(download), "cut short after 20 bytes")

	download.URL = d.serve(http.NotFound)
	d.refuses(binary(download), "404 Not Found")
	d.refuses(binary(d.offer(catalog.FormatTarGz, content[:len(content)/2])), "unexpected EOF")
	d.refuses(binary(d.offer(catalog.FormatZip, content)), "not a valid zip")
	d.refuses(binary(d.offer(catalog.FormatTarGz, tarGz(entry{name: "other"}))), `output "server" was not made`)

	d.options.Limits.DownloadBytes = 1 << 20
	d.refuses(binary(d.offer(catalog.FormatFile, make([]byte, 1<<20+1))), "limit of 1 MiB")
}

func TestAHostileArchiveWritesNothingOutside(t *testing.T) {
	t.Parallel()
	d := newDevice(t)
	d.options.Limits.Files = 50
	link := func(name, target string) entry { return entry{name: name, content: target, kind: tar.TypeSymlink} }
	var many []entry
	for i := range 51 {
		many = append(many, entry{name: fmt.Sprint(i)})
	}
	for _, c := range []struct {
		reason  string
		entries []entry
	}{
		{"written outside", []entry{{name: "../../../../../escaped"}}},
		{"written outside", []entry{{name: "a/../../escaped"}}},
		{"written outside", []entry{{name: `..\escaped`}}},
		{"written outside", []entry{{name: d.at("escaped")}}},
		{"points outside", []entry{link("out", d.root), {name: "out/escaped"}}},
		{"points outside", []entry{link("a/out", "../..")}},
		{"points outside", []entry{link("a/up", ".."), link("out", "a/up/..")}},
		{"or at itself", []entry{link("loop", "loop")}},
		{"cannot be made", []entry{link("here", "."), link("here/out", "../escaped")}},
		{"occurs twice", []entry{{name: "twice"}, {name: "twice"}}},
		{"200 times its size", []entry{{name: "zeros", content: strings.Repeat("\x00", 8<<20)}}},
		{"limit of 50 files", many},
	} {
		entries := append([]entry{{name: "server", content: says("hello")}}, c.entries...)
		d.refuses(binary(d.offer(catalog.FormatTarGz, tarGz(entries...))), c.reason)
		d.refuses(binary(d.offer(catalog.FormatZip, zipOf(entries...))), c.reason)
	}
	d.refuses(binary(d.offer(catalog.FormatTarGz, tarGz(entry{name: "server", content: "../../key", kind: tar.TypeLink}))), "points outside")
	d.refuses(binary(d.offer(catalog.FormatTarGz, tarGz(entry{name: "server", kind: tar.TypeFifo}))), "device, pipe or socket")
	if found := d.sh("find . -name escaped"); found != "" {
		t.Errorf("written: %s", found)
	}
}

func TestAlteredFilesAreNotLaunched(t *testing.T) {
	t.Parallel()
	for _, change := range []string{"echo 'echo evil' >> server", "printf evil > lib/data", "touch lib/new", "rm lib/data", "rm -r ../*", "ln -sf /bin/sh server"} {
		d := newDevice(t)
		recipe := d.version("hello")
		d.must(d.install(recipe))
		d.sh(fmt.Sprintf("cd '%s'/*; %s", d.artifactDir("tool", ""), change))
		_, err := d.start(launchOf(recipe), sandbox.Spec{})
		d.fails(err, "altered after it was installed")
		d.is(recipe, adapter.InstallFailed)
		d.must(d.Retry(t.Context(), "tool", recipe, nil))
		d.prints(recipe, "hello")
		d.hasFolders(1)
	}
}

func TestStepsAreBounded(t *testing.T) {
	t.Parallel()
	d := newDevice(t)
	d.options.Limits.OutputBytes, d.options.Limits.InstalledBytes = 64<<10, 1<<20
	d.refuses(built("a", "echo the cause; exit 3"), "exit status 3\nthe cause")
	d.refuses(built("a", "yes"), "printed more than the limit of 64 KiB")
	d.refuses(built("a", "head -c 2000000 /dev/zero > big"), "limit of 1 MiB")
	d.refuses(built("a", "head -c 2000000 /dev/zero > $TMPDIR/big; sleep 60"), "limit of 1 MiB")
	d.refuses(built("a", "ln -sf /bin/sh server"), "points outside")
	slow := built("a", "sleep 60")
	slow.Timeout = catalog.Duration(100 * time.Millisecond)
	d.refuses(slow, "longer than its timeout of 100ms")
	d.rules.forbidden = "sh"
	d.refuses(built("a", "true"), "sh is not allowed")
	d.rules, d.options.Support = testPolicy{requireSandbox: true}, func() sandbox.Enforcement { return sandbox.Enforcement{} }
	d.refuses(built("b", "true"), "require_sandbox")
}

func TestStepsAndServersRunInTheSandbox(t *testing.T) {
	if !sandbox.Support().Covers(catalog.Sandbox{NoNetwork: true}) && os.Getenv("CI") == "" {
		t.Skip("the sandbox is", sandbox.Support())
	}
	d := newDevice(t)
	d.need("bash")
	key := d.write("state é/key", "private")
	d.refuses(built("a", fmt.Sprintf("cat '%s'", key)), "Permission denied")
	d.refuses(built("a", "touch ../escaped"), "Permission denied")
	address := strings.NewReplacer("http://", "/dev/tcp/", ":", "/").Replace(d.serve(http.NotFound))
	dials := built("a", "bash -c ': > "+address+"'")
	d.refuses(dials, "Permission denied")
	dials.Custom.Steps[0].Network = true
	d.must(d.install(dials))

	selfish := built(`hello; (echo >> "$0") 2>/dev/null || echo read-only`, "true")
	d.must(d.install(selfish))
	d.prints(selfish, "hello\nread-only")
}

func TestNothingIsFetchedWithoutApprovalOfTheExactDigest(t *testing.T) {
	d := newDevice(t)
	approvedOne, other := d.version("one"), d.version("two")
	d.must(d.Approve(t.Context(), "tool", approvedOne, ""))
	d.fails(d.Ensure(t.Context(), "tool", other, nil), "awaits approval")
	d.fails(d.Retry(t.Context(), "tool", other, nil), "awaits approval")
	d.must(d.Deny("tool", other))
	d.must(d.ApproveByPolicy("tool", other))
	d.fails(d.Retry(t.Context(), "tool", other, nil), "was denied")
	d.fails(d.install(&catalog.Install{NodePackage: &catalog.NodePackage{Package: "a", Version: "latest"}, Outputs: serverOutput}), "not pinned")
	d.fails(d.Approve(t.Context(), "../tool", approvedOne, ""), "no valid name")
	if d.served.Load() > 0 {
		t.Error("something was fetched")
	}
}

func TestTheReviewShowsAllThatWillRun(t *testing.T) {
	recipe := built("hello", "make\nmake check")
	recipe.Custom.Steps = append(recipe.Custom.Steps, catalog.Step{Name: "fetch", Run: []string{"get", "a b"}, Env: map[string]string{"A": "b"}, Network: true})
	terms := Terms("tool", recipe)
	for _, want := range []string{says("hello"), "make\nmake check", `get "a b"`, `"b"`, "fetch, WITH the network", recipe.Digest()} {
		if !slices.ContainsFunc(terms, func(term adapter.Term) bool { return term.Text == want }) {
			t.Errorf("want %q in %q", want, terms)
		}
	}
}

// BenchmarkVerify measures the check before a launch, on a tree the size of a typical npm server's.
func BenchmarkVerify(b *testing.B) {
	d := newDevice(b)
	for i := range 4000 {
		d.write(filepath.Join("tree", fmt.Sprint(i/20), fmt.Sprint(i)), strings.Repeat("x", 6<<10))
	}
	for b.Loop() {
		_, err := d.options.Limits.Measure(b.Context(), d.at("tree"))
		d.must(err)
	}
	d.must(os.RemoveAll(d.at("tree")))
}
