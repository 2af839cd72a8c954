package install

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/sandbox"
	"github.com/fentaris/fentaris-go/engine/telemetry"
)

// device is a coordinator, with a policy and an event log that a test can reach. Its installation is named "tool".
type device struct {
	testing.TB
	*Coordinator
	root   string
	rules  testPolicy
	served atomic.Int32

	mu     sync.Mutex
	logged []string
}

type testPolicy struct {
	forbidden, resolver string
	requireSandbox      bool
}

func (p testPolicy) AllowExecutable(path string) error { return p.AllowPackage(filepath.Base(path)) }
func (p testPolicy) RequireSandbox() bool              { return p.requireSandbox }
func (p testPolicy) Resolver(string) (string, bool)    { return p.resolver, p.resolver != "" }
func (p testPolicy) AllowPackage(name string) error {
	if name == p.forbidden {
		return errors.New(name + " is not allowed")
	}
	return nil
}

func newDevice(t testing.TB) *device {
	if runtime.GOOS == "windows" {
		t.Skip("the fixtures are shell scripts")
	}
	root, _ := filepath.EvalSymlinks(t.TempDir())
	return deviceAt(t, root, adapter.Installers{})
}

func deviceAt(t testing.TB, root string, adapters adapter.Installers) *device {
	d := &device{TB: t, root: root}
	d.must(os.MkdirAll(d.at("state é"), 0o700))
	adapters.Telemetry = d
	d.Coordinator = New(Options{
		StateDir: d.at("state é"), Policy: func() (Policy, error) { return d.rules, nil }, Log: slog.New(slog.DiscardHandler), Adapters: adapters,
		Client: func() (*http.Client, error) { return &http.Client{}, nil }, Support: sandbox.Support,
	})
	return d
}

func (d *device) Emit(event telemetry.Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.logged = append(d.logged, fmt.Sprint(event.Name, " ", event.Attrs))
}

func (d *device) at(name string) string { return filepath.Join(d.root, name) }

func (d *device) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d *device) fails(err error, want string) {
	d.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		d.Fatalf("want an error with %q, got %v", want, err)
	}
}

func (d *device) write(name, content string) string {
	d.must(os.MkdirAll(filepath.Dir(d.at(name)), 0o700))
	d.must(os.WriteFile(d.at(name), []byte(content), 0o700))
	return d.at(name)
}

func (d *device) need(programs ...string) {
	if testing.Short() {
		d.Skip("it runs", programs)
	}
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") == "" {
			d.Skip("needs", program)
		}
	}
}

// sh runs a script that prepares a fixture.
func (d *device) sh(script string) string {
	d.Helper()
	var problems bytes.Buffer
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Stderr = d.root, &problems
	out, err := cmd.Output()
	if err != nil {
		d.Fatalf("%s: %v: %s", script, err, &problems)
	}
	return strings.TrimSpace(string(out))
}

func (d *device) serve(handler http.HandlerFunc) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d.served.Add(1)
		handler(w, r)
	}))
	d.TB.Cleanup(server.Close)
	return server.URL
}

func (d *device) offer(format catalog.Format, content []byte) catalog.Download {
	url := d.serve(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(content) })
	return catalog.Download{URL: url, SHA256: sumOf(content), Format: format}
}

// version is a download whose server prints a word.
func (d *device) version(word string) *catalog.Install {
	return binary(d.offer(catalog.FormatTarGz, tarGz(entry{name: "server", content: says(word)}, entry{name: "lib/data", content: "data"})))
}

func (d *device) install(recipe *catalog.Install) error {
	if err := d.Approve(d.Context(), "tool", recipe, ""); err != nil {
		return err
	}
	return d.Ensure(d.Context(), "tool", recipe, nil)
}

func launchOf(recipe *catalog.Install) catalog.Recipe {
	return catalog.Recipe{
		Stdio:    &catalog.Stdio{Command: catalog.Template{{Install: "tool", Output: "server"}}},
		Installs: map[string]*catalog.Install{"tool": recipe},
	}
}

func (d *device) Acquire(ctx context.Context, recipe catalog.Recipe) (*Use, error) {
	use, waiting := d.Resolve("server", recipe)
	if use == nil {
		return nil, errors.New("not ready: " + waiting.Problem())
	}
	return use, use.Hold(ctx)
}

// start runs a launch to its end, as the supervisor would start it, and returns what it printed.
func (d *device) start(recipe catalog.Recipe, spec sandbox.Spec) (string, error) {
	use, err := d.Acquire(d.Context(), recipe)
	if err != nil {
		return "", err
	}
	defer use.Release()
	expanded, err := recipe.Expand(use.Output)
	d.must(err)
	spec.Home, spec.Temp, spec.Hidden = d.at("state é/home"), d.at("state é/tmp"), []string{d.options.StateDir}
	launch, err := use.Confine(expanded, spec)
	if err != nil {
		return "", err
	}
	return d.options.Limits.Run(d.Context(), launch, nil)
}

func (d *device) prints(recipe *catalog.Install, want string) {
	d.Helper()
	if out, err := d.start(launchOf(recipe), sandbox.Spec{}); out != want || err != nil {
		d.Fatalf("the server printed %q (%v), want %q", out, err, want)
	}
}

func (d *device) is(recipe *catalog.Install, want adapter.InstallState) {
	d.Helper()
	if status := d.Status("tool", recipe); status.State != want {
		d.Fatalf("want %s, got %+v", want, status)
	}
}

func (d *device) hasFolders(want int) {
	d.Helper()
	if folders, _ := list(d.artifactDir("tool", "")); len(folders) != want {
		d.Fatalf("want %d folders, got %q", want, folders)
	}
}

// refuses checks that a recipe fails for a reason, cannot be launched and leaves nothing.
func (d *device) refuses(recipe *catalog.Install, reason string) {
	d.Helper()
	d.fails(d.install(recipe), reason)
	d.is(recipe, adapter.InstallFailed)
	_, err := d.Acquire(d.Context(), launchOf(recipe))
	d.fails(err, "not ready")
	d.hasFolders(0)
}

func (d *device) unhealthy(now time.Time) (names []string) {
	for _, check := range d.Health(now) {
		if check.Status != telemetry.Healthy {
			names = append(names, check.Name)
		}
	}
	return names
}

var serverOutput = map[string]string{"server": "server"}

func binary(download catalog.Download) *catalog.Install {
	return &catalog.Install{Binary: map[string]catalog.Download{thisPlatform: download}, Outputs: serverOutput}
}

func custom(c catalog.Custom) *catalog.Install {
	return &catalog.Install{Custom: &c, Outputs: serverOutput}
}

// built is an inline server with one step.
func built(word, script string) *catalog.Install {
	return custom(catalog.Custom{Inline: map[string]string{"server": says(word)}, Steps: []catalog.Step{{Name: "build", Script: script}}})
}

func says(word string) string { return "#!/bin/sh\necho " + word + "\n" }

func sumOf(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

// entry is a file, or with a kind a link whose content is its target.
type entry struct {
	name, content string
	kind          byte
}

func tarGz(entries ...entry) []byte {
	var out bytes.Buffer
	packed := gzip.NewWriter(&out)
	archive := tar.NewWriter(packed)
	for _, e := range entries {
		header := &tar.Header{Name: e.name, Mode: 0o755, Typeflag: cmp.Or(e.kind, tar.TypeReg), Size: int64(len(e.content))}
		if e.kind != 0 {
			header.Linkname, header.Size, e.content = e.content, 0, ""
		}
		_ = archive.WriteHeader(header)
		_, _ = archive.Write([]byte(e.content))
	}
	_, _ = archive.Close(), packed.Close()
	return out.Bytes()
}

func zipOf(entries ...entry) []byte {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, e := range entries {
		header := &zip.FileHeader{Name: e.name, Method: zip.Deflate}
		if e.kind == tar.TypeSymlink {
			header.SetMode(fs.ModeSymlink | 0o777)
		}
		file, _ := archive.CreateHeader(header)
		_, _ = file.Write([]byte(e.content))
	}
	_ = archive.Close()
	return out.Bytes()
}
