//go:build unix

package installs

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/sandbox"
	"github.com/fentaris/fentaris-go/gateway/internal/cloudsandbox"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
)

// rig is a gateway's installations, and a server whose downloads hold their own path.
type rig struct {
	testing.TB
	*Installs
	served  atomic.Pointer[catalog.Catalog]
	url     string
	fetches atomic.Int32
	// gate, while locked, holds downloads back. With down they fail.
	gate sync.RWMutex
	down atomic.Bool

	logging sync.Mutex
	log     bytes.Buffer
}

func newRig(t testing.TB) *rig {
	r := &rig{TB: t}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.fetches.Add(1)
		r.gate.RLock()
		defer r.gate.RUnlock()
		if r.down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprint(w, request.URL.Path[1:])
	}))
	t.Cleanup(server.Close)
	confinement, err := cloudsandbox.Open(cloudsandbox.Options{StateDir: t.TempDir(), Current: r.served.Load, Lenient: true, Support: sandbox.Support})
	r.must(err)
	t.Cleanup(confinement.Close)
	r.url = server.URL
	r.served.Store(catalog.New())
	r.Installs = Open(Options{
		Sandbox: confinement, Current: r.served.Load, Observer: observe.New(slog.New(slog.NewTextHandler(r, nil)), nil, nil),
		Secret: func(*catalog.Catalog, string) (string, error) { return "correct-horse", nil },
	})
	t.Cleanup(func() { r.Close() })
	return r
}

func (r *rig) Write(line []byte) (int, error) {
	r.logging.Lock()
	defer r.logging.Unlock()
	return r.log.Write(line)
}

func (r *rig) logged() string {
	r.logging.Lock()
	defer r.logging.Unlock()
	return r.log.String()
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) restart() {
	r.Close()
	r.Installs = Open(r.Options)
}

func (r *rig) download(word string) *catalog.Install {
	download := catalog.Download{URL: r.url + "/" + word, SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(word))), Format: catalog.FormatFile}
	return &catalog.Install{Binary: map[string]catalog.Download{runtime.GOOS + "/" + runtime.GOARCH: download}, Outputs: map[string]string{"server": "bin/server"}}
}

func scripted(script string) *catalog.Install {
	return &catalog.Install{Custom: &catalog.Custom{Inline: map[string]string{"server": ""}, Steps: []catalog.Step{{Name: "build", Script: script}}}, Outputs: map[string]string{"server": "server"}}
}

// apply serves a catalog in which the MCPs and their installations are named 0, 1 and so on.
func (r *rig) apply(recipes ...*catalog.Install) {
	cat := catalog.New()
	cat.Secrets["token"] = catalog.Secret{Env: "TOKEN"}
	for n, recipe := range recipes {
		cat.MCPs[fmt.Sprint(n)] = &catalog.MCP{CloudSandbox: true, Recipe: catalog.Recipe{Installs: map[string]*catalog.Install{fmt.Sprint(n): recipe}}}
	}
	r.served.Store(cat)
	r.Prune()
}

// start returns the use and the output of the MCP 0, which must hold a word.
func (r *rig) start(word string) (*Use, string) {
	r.Helper()
	use, err := r.Acquire(r.Context(), r.Current(), "0")
	r.must(err)
	path := use.Outputs[catalog.Part{Install: "0", Output: "server"}]
	if got, _ := os.ReadFile(path); string(got) != word {
		r.Fatalf("want %q, got %q", word, got)
	}
	return use, path
}

func (r *rig) run(word string) (path string) {
	r.Helper()
	use, path := r.start(word)
	use.Release()
	return path
}

func (r *rig) refuses(within time.Duration, mcp, words string) fault.Error {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), within)
	defer cancel()
	_, err := r.Acquire(ctx, r.Current(), mcp)
	if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), r.Sandbox.StateDir) {
		r.Fatalf("want an error with %q and no path, got %v", words, err)
	}
	return *fault.From(err, "")
}

func (r *rig) eventually(what string, done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("waited in vain until %s:\n%s", what, r.logged())
		}
	}
}

func (r *rig) folder() string {
	slot, err := r.Sandbox.Slot()
	r.must(err)
	return filepath.Join(slot, "installs")
}

// keeps waits until the folder holds just these versions, each with its record.
func (r *rig) keeps(words ...string) {
	r.Helper()
	r.eventually(fmt.Sprint("it keeps ", words), func() bool {
		entries, _ := os.ReadDir(r.folder())
		servers, _ := filepath.Glob(filepath.Join(r.folder(), "*", "bin", "server"))
		found := map[string]bool{}
		for _, server := range servers {
			word, _ := os.ReadFile(server)
			found[string(word)] = true
		}
		for _, word := range words {
			if !found[word] {
				return false
			}
		}
		return len(entries) == 2*len(words)
	})
}

func (r *rig) fetched(want int32) {
	r.Helper()
	if got := r.fetches.Load(); got != want {
		r.Fatalf("%d downloads, not %d", got, want)
	}
}

// skipBackOff returns how long the next attempt would have waited.
func (r *rig) skipBackOff() (wait time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, v := range r.versions {
		wait, v.retry = max(wait, time.Until(v.retry)), time.Time{}
	}
	return wait.Round(firstRetry)
}

func TestOneBuildOutlivesItsFirstCallerAndServesAll(t *testing.T) {
	r := newRig(t)
	r.apply(r.download("one"))
	if entries, _ := os.ReadDir(r.Sandbox.StateDir); len(entries) > 0 {
		t.Errorf("before any need there is %v", entries)
	}
	r.gate.Lock()
	r.refuses(time.Millisecond, "0", "is still being made")
	r.eventually("it downloads", func() bool { return r.fetches.Load() == 1 })
	r.refuses(time.Millisecond, "0", "(Downloading from")
	var starts sync.WaitGroup
	for range 20 {
		starts.Go(func() { r.run("one") })
	}
	r.gate.Unlock()
	starts.Wait()
	r.restart()
	r.run("one")
	r.fetched(1)
	for _, event := range []string{"attempt", "source", "verification", "activation"} {
		if !strings.Contains(r.logged(), "msg=installation."+event+" installation=0 digest=sha256:") {
			t.Errorf("no event %s in\n%s", event, r.logged())
		}
	}
}

func TestBuildsTakeTurnsAndEndWhenTheCatalogDropsThem(t *testing.T) {
	r := newRig(t)
	r.gate.Lock()
	defer r.gate.Unlock()
	r.apply(r.download("a"), r.download("b"), r.download("c"))
	r.refuses(time.Millisecond, "0", "is still being made")
	r.refuses(time.Millisecond, "1", "is still being made")
	r.eventually("two download", func() bool { return r.fetches.Load() == 2 })
	r.refuses(100*time.Millisecond, "2", "Waiting for other installations")
	r.fetched(2)
	r.apply()
	r.keeps()
}

func TestAFailureIsRememberedForLongerEachTime(t *testing.T) {
	r := newRig(t)
	r.apply(r.download("one"))
	r.down.Store(true)
	for n, want := range []int{5, 10, 20, 40, 80, 160, 300, 300} {
		for range 2 {
			if r.refuses(time.Minute, "0", "answered 503").Details.RetryAfterMs <= 0 {
				t.Error("it does not say when to try again")
			}
		}
		if r.fetched(int32(n + 1)); r.skipBackOff() != time.Duration(want)*time.Second {
			t.Fatalf("failure %d was not kept for %d s", n, want)
		}
	}
	r.keeps()
	r.down.Store(false)
	r.run("one")
}

func TestAStepsOutputGoesOnlyToTheLogAndIsMasked(t *testing.T) {
	r := newRig(t)
	r.apply(scripted("echo no compiler at https://me:hunter2@a.example for correct-horse; exit 3"))
	if refusal := r.refuses(time.Minute, "0", `the step "build": sh failed: exit status 3`); strings.Contains(refusal.Message+refusal.Private, "compiler") {
		t.Error(refusal)
	}
	if log := r.logged(); !strings.Contains(log, "no compiler") || strings.Contains(log, "hunter2") || strings.Contains(log, "horse") {
		t.Error(log)
	}
}

// The sandbox lets every step read the etc of a toolchain.
func TestWhatIsHiddenFromServersIsHiddenFromSteps(t *testing.T) {
	if !sandbox.Support().Files && os.Getenv("CI") == "" {
		t.Skip("the sandbox is", sandbox.Support())
	}
	r, toolchain := newRig(t), t.TempDir()
	for _, name := range []string{"bin/uv", "etc/secret", "etc/data/diary", "etc/other"} {
		r.must(os.MkdirAll(filepath.Dir(filepath.Join(toolchain, name)), 0o700))
		r.must(os.WriteFile(filepath.Join(toolchain, name), []byte(name), 0o700))
	}
	t.Setenv("PATH", toolchain+"/bin:"+os.Getenv("PATH"))
	r.Sandbox.DataDir = toolchain + "/etc/data"
	r.apply(scripted(fmt.Sprintf("cat %s/etc/secret %[1]s/etc/data/diary %[1]s/etc/other > server || true", toolchain)))
	cat := *r.Current()
	cat.Secrets = map[string]catalog.Secret{"token": {File: toolchain + "/etc/secret"}}
	r.served.Store(&cat)
	r.run("etc/other")
}

func TestAStepThatCannotBeConfinedRunsOnlyUnderDev(t *testing.T) {
	r := newRig(t)
	r.Sandbox.Support = func() sandbox.Enforcement { return sandbox.Enforcement{Files: true, Gaps: []string{"no seccomp"}} }
	r.apply(scripted("printf built > server"))
	r.run("built")
	r.Sandbox.Lenient = false
	r.apply(scripted("true"))
	r.refuses(time.Minute, "0", "cannot confine its steps (no seccomp)")
}

func TestTheVersionBeforeStaysForARollbackAndAnyOtherWhileItRuns(t *testing.T) {
	r := newRig(t)
	r.apply(r.download("one"))
	running, _ := r.start("one")
	for _, word := range []string{"two", "three", "four"} {
		r.apply(r.download(word))
		r.run(word)
	}
	r.keeps("one", "three", "four")
	running.Release()
	r.keeps("three", "four")
	r.restart()
	r.apply(r.download("three"))
	r.run("three")
	r.fetched(4)
	r.apply(r.download("five"))
	r.keeps("three")
	r.apply()
	r.keeps()
	r.eventually("each removal is told", func() bool { return strings.Count(r.logged(), "msg=installation.cleanup") == 4 })
}

func TestWhatACrashLeftIsRemovedAndNeverRun(t *testing.T) {
	r := newRig(t)
	r.apply(r.download("one"))
	dir := filepath.Dir(filepath.Dir(r.run("one")))
	r.Close()
	r.must(os.Rename(dir+recordSuffix, dir+".scratch"))
	r.must(os.WriteFile(filepath.Join(r.dir, "torn"+recordSuffix), []byte(`{"name":`), 0o600))
	r.Installs = Open(r.Options)
	r.keeps()
	r.run("one")
	r.fetched(2)
}

func TestTwoGatewaysDoNotShareAFolder(t *testing.T) {
	r := newRig(t)
	r.apply(r.download("one"))
	r.run("one")
	first, options := r.Installs, r.Options
	join := func() {
		var err error
		options.Sandbox, err = cloudsandbox.Open(first.Sandbox.Options)
		r.must(err)
		r.Installs = Open(options)
		t.Cleanup(r.Sandbox.Close)
		t.Cleanup(r.Installs.Close)
	}
	join()
	r.run("one")
	r.fetched(2)
	first.Close()
	first.Sandbox.Close()
	join()
	r.run("one")
	r.fetched(2)
}

// settle waits until a start need not read the files.
func (r *rig) settle(word string) (path string) {
	r.eventually("the stamps are taken", func() bool {
		var use *Use
		use, path = r.start(word)
		defer use.Release()
		return runtime.GOOS != "linux" || use.held[0].stamps.hold()
	})
	return path
}

func TestAnAlteredInstallationIsBuiltAgainButNotAtEveryStart(t *testing.T) {
	var cases sync.WaitGroup
	defer cases.Wait()
	for name, alter := range map[string]func(path string) error{
		"same size and time": func(path string) error {
			info, _ := os.Stat(path)
			_ = os.WriteFile(path, []byte("two"), 0)
			return os.Chtimes(path, time.Time{}, info.ModTime())
		},
		"a new file": func(path string) error { return os.WriteFile(path+".new", nil, 0o600) },
		"the mode":   func(path string) error { return os.Chmod(path, 0o400) },
		"all gone":   func(path string) error { return os.RemoveAll(filepath.Dir(filepath.Dir(path))) },
	} {
		cases.Go(func() {
			t.Run(name, func(t *testing.T) {
				r := newRig(t)
				r.apply(r.download("one"))
				r.must(alter(r.settle("one")))
				path := r.run("one")
				r.fetched(2)
				r.keeps("one")
				r.must(alter(path))
				r.refuses(time.Minute, "0", "altered after it was installed")
				r.skipBackOff()
				r.run("one")
			})
		})
	}
}

// BenchmarkAcquire measures what an installation the size of a typical npm server's adds to a start.
func BenchmarkAcquire(b *testing.B) {
	r := newRig(b)
	r.apply(scripted("for i in $(seq 200); do mkdir $i; head -c 122880 /dev/zero | split -b 6144 - $i/; done"))
	r.settle("")
	for b.Loop() {
		r.run("")
	}
}
