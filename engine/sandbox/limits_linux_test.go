package sandbox

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// limited serves MCP with a script's function act, and returns how a call to it failed, or nil.
func (d *device) limited(script string) *fault.Error {
	d.Helper()
	path := d.script(`
import json, subprocess, threading, time
def fill(mebibytes): return b"x" * (mebibytes << 20)
` + script + `
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "tools/call": act()
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": {"protocolVersion": "2025-06-18", "capabilities": {}}}), flush=True)
`)
	server := upstream.Open(upstream.Config{Name: "limited", Launch: func(context.Context) (upstream.Launch, error) { return d.launch("python3", path), nil }})
	defer server.Close()
	_, err := server.Call(d.Context(), upstream.Request{Method: mcpwire.MethodCallTool, Client: &upstream.Client{Era: mcpwire.Legacy}})
	failure, _ := errors.AsType[*fault.Error](err)
	return failure
}

func TestLimitsEndATreeThatPassesThem(t *testing.T) {
	t.Parallel()
	const detach = `
def detached(work):
    if os.fork() == 0:
        os.setsid()
        if os.fork() == 0:
            kept = work()
            time.sleep(60)
        os._exit(0)
    os.wait()
`
	for name, c := range map[string]struct{ script, says string }{
		"one process":       {"def act(): kept = fill(100); time.sleep(60)", "more memory than its limit of 64 MiB"},
		"at the start":      {"kept = fill(100); time.sleep(60)", "did not start: it was ended for using more memory"},
		"detached children": {detach + "def act(): [detached(lambda: fill(25)) for _ in range(3)]; time.sleep(60)", "more memory"},
		"shared memory":     {"import mmap\ndef act():\n kept = mmap.mmap(-1, 100 << 20)\n for _ in range(100): kept.write(fill(1))\n time.sleep(60)", "more memory"},
		"a stopped broker":  {"def act():\n try: os.killpg(os.getppid(), 0); [__import__('ctypes').CDLL(None).tgkill(os.getppid(), int(t), 19) for t in os.listdir(f'/proc/{os.getppid()}/task')]\n except OSError: pass\n kept = fill(100); time.sleep(60)", "more memory"},
		"no first thread":   {"def late(): time.sleep(0.1); kept = fill(100); time.sleep(60)\ndef act(): threading.Thread(target=late).start(); __import__('ctypes').CDLL(None).pthread_exit(0)", "more memory"},
		"beside a spawn": {`def act():
    fifo = os.environ["TMPDIR"] + "/fifo"
    os.mkfifo(fifo)
    if os.fork() == 0:
        time.sleep(0.2); kept = fill(100); time.sleep(10); os.open(fifo, os.O_WRONLY); os._exit(0)
    os.posix_spawn("/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 9, fifo, os.O_RDONLY, 0)])`, "more memory"},
		"one process too many": {detach + "def act(): [detached(int) for _ in range(8)]; time.sleep(60)", "more processes than its limit of 8"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDevice(t)
			d.spec.Declared.Memory, d.spec.Declared.Processes = 64<<20, 8
			if strings.Contains(c.says, "processes") {
				d.spec.Declared.Memory = 0
			}
			if failure := d.limited(c.script); failure == nil || failure.Details.Reason != "resource_limit" || !strings.Contains(failure.Message, c.says) {
				t.Errorf("the call gave %+v", failure)
			}
		})
	}
}

func TestLimitsLeaveATreeWithinThemAlone(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"forks that share": "def act():\n kept = fill(70)\n for _ in range(7):\n  if os.fork() == 0: time.sleep(1); os._exit(0)\n for _ in range(7): os.wait()",
		"many short ones":  "def act():\n kept = fill(70)\n for _ in range(300): subprocess.run('true')",
		"a slow spawn": `def act():
    kept, fifo = fill(70), os.environ["TMPDIR"] + "/fifo"
    os.mkfifo(fifo)
    subprocess.Popen(["sh", "-c", 'sleep 0.5; : > "$0"', fifo])
    os.posix_spawn("/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 9, fifo, os.O_RDONLY, 0)])`,
		"threads":       "def act():\n for _ in range(50): threading.Thread(target=time.sleep, args=[1]).start()\n time.sleep(0.5)",
		"unused memory": "import mmap\ndef act(): kept = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE); time.sleep(0.3)",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			self := uintptr(os.Getpid())
			if _, _, errno := unix.Syscall6(unix.SYS_KCMP, self, self, 1, 0, 0, 0); errno != 0 && name == "a slow spawn" && os.Getenv("CI") == "" {
				t.Skip("kcmp is forbidden here")
			}
			d := newDevice(t)
			d.spec.Declared.Memory, d.spec.Declared.Processes = 128<<20, 8
			if failure := d.limited(script); failure != nil {
				t.Error(failure)
			}
		})
	}
}

func TestLimitsAreKeptByTheKernelInADelegatedCgroup(t *testing.T) {
	delegated := os.Getenv("FENTARIS_TEST_CGROUP")
	if delegated == "" {
		t.Skip("this needs a delegated cgroup of version 2, which .ci/kernel gives it")
	}
	d := newDevice(t)
	d.spec.Declared.Memory, d.spec.Declared.Processes = 64<<20, 8
	// No look at the process shows a file in memory that it has not mapped.
	failure := d.limited(`
def act():
    own = "/sys/fs/cgroup" + open("/proc/self/cgroup").read().strip().removeprefix("0::")
    assert open(own + "/pids.max").read() == "1024\n"
    refused(open, own + "/memory.max", "w")
    libc = __import__("ctypes").CDLL(None)
    into_cgroup = __import__("struct").pack("11Q", 1 << 33, 0, 0, 0, 17, 0, 0, 0, 0, 0, os.open(own + "/../fentaris", os.O_RDONLY))
    assert libc.syscall(435, into_cgroup, len(into_cgroup)) == -1
    hoard = os.memfd_create("hoard")
    for _ in range(100): os.write(hoard, fill(1))
`)
	if failure == nil || failure.Details.Reason != "resource_limit" {
		t.Errorf("the call gave %+v", failure)
	}
	if left, _ := filepath.Glob(delegated + "/server-*"); len(left) > 0 {
		t.Errorf("left behind: %s", left)
	}
}
