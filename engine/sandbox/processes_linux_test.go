package sandbox

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fentaris/fentaris-go/engine/upstream"
)

// launched runs a script under the launcher, as a server is run, and returns once its whole tree has ended.
func (d *device) launched(script string, args ...string) string {
	d.Helper()
	var said strings.Builder
	if err := upstream.Run(d.Context(), d.launch("python3", append([]string{d.script(script)}, args...)...), &said, &said); err != nil {
		d.Errorf("%v: %s", err, &said)
	}
	return strings.TrimSpace(said.String())
}

// bystander is a process of the same user, confined too: the kernel keeps one without capabilities from one that has some.
func (d *device) bystander() string { return d.hold("sh", "-c", "echo $$; cat") }

const processHelpers = `
import ctypes, fcntl, resource, signal, subprocess, threading
def parent(pid): return int(open(f"/proc/{pid}/stat").read().rsplit(")")[-1].split()[1])
libc = ctypes.CDLL(None, use_errno=True)
def checked(result):
    if result < 0: raise OSError(ctypes.get_errno(), "failed")
def ioprio(which, pid): checked(libc.syscall({"x86_64": 251}.get(os.uname().machine, 30), which, pid, 3 << 13))
changes = [
    lambda pid: resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0)),
    lambda pid: os.setpriority(os.PRIO_PROCESS, pid, 19),
    lambda pid: os.sched_setaffinity(pid, os.sched_getaffinity(0)),
    lambda pid: os.sched_setscheduler(pid, os.SCHED_BATCH, os.sched_param(0)),
    lambda pid: os.sched_setparam(pid, os.sched_param(0)),
    lambda pid: ioprio(1, pid),
]
`

func TestProcessesOutsideTheTreeCannotBeTouched(t *testing.T) {
	onEachABI(t, func(d *device) {
		d.launched(processHelpers+`
broker = os.getppid()
launcher, bystander = parent(broker), int(sys.argv[1])
for pid in broker, launcher, bystander:
    for change in changes: refused(change, pid)
for pid in launcher, bystander:
    refused(os.kill, pid, signal.SIGCONT)
    refused(lambda: checked(libc.sigqueue(pid, signal.SIGCONT, 0)))
    refused(lambda: checked(libc.tgkill(pid, pid, signal.SIGCONT)))
    try: signal.pidfd_send_signal(os.pidfd_open(pid), signal.SIGCONT)
    except OSError: pass
    else: sys.exit("a signal went by descriptor")
    refused(open, f"/proc/{pid}/oom_score_adj", "w")
refused(os.killpg, launcher, signal.SIGCONT)
refused(os.setpriority, os.PRIO_PGRP, launcher, 19)
refused(ioprio, 2, launcher)
assert libc.syscall(435, 0, 0) == -1 and ctypes.get_errno() == 38, "clone3 can enter another cgroup"
if sys.argv[2] == "true":
    refused(os.setpgid, 0, launcher)
    refused(fcntl.fcntl, os.pipe()[0], fcntl.F_SETOWN, launcher)
`, d.bystander(), strconv.FormatBool(d.abi != 0 || landlockABI() < abiScopes))
	})
}

func TestProcessesInsideTheTreeCanBe(t *testing.T) {
	onEachABI(t, func(d *device) {
		d.launched(processHelpers + `
child = subprocess.Popen(["sleep", "600"], start_new_session=True)
for pid in 0, os.getpid(), child.pid:
    for change in changes: change(pid)
thread = threading.Thread(target=lambda: print(changes[2](threading.get_native_id())))
thread.start()
thread.join()
signal.pthread_kill(threading.get_ident(), signal.SIGCONT)
fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, os.getpid())
os.killpg(child.pid, signal.SIGTERM)
assert child.wait() == -signal.SIGTERM
try: os.kill(child.pid, 0)
except ProcessLookupError: pass
leader = subprocess.Popen("sleep 600 &", shell=True, start_new_session=True)
leader.wait()
os.killpg(leader.pid, signal.SIGKILL)
`)
	})
}

func TestProcessesWithoutABrokerChangeOnlyThemselves(t *testing.T) {
	t.Parallel()
	d := newDevice(t)
	cmd := d.wrap("python3", d.script(processHelpers+`
for change in changes:
    change(0)
    refused(change, int(sys.argv[1]))
`), d.bystander())
	cmd.Stderr = d.Output()
	d.startWithoutListener(cmd)
	d.must(cmd.Wait())
}

func TestProcessesThatDetachAndKeepMovingEndWithTheirServer(t *testing.T) {
	onEachABI(t, func(d *device) {
		d.write("write é/lock", "")
		d.launched(processHelpers + `
import time
try: resource.prlimit(parent(os.getppid()), resource.RLIMIT_NOFILE, (0, 0))
except PermissionError: pass
lock = open("write é/lock")
fcntl.flock(lock, fcntl.LOCK_EX)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
for moves in False, True:
    if os.fork() == 0:
        os.closerange(0, 3)
        os.setsid()
        until = time.time() + 20
        while time.time() < until:
            if not moves: time.sleep(1)
            elif os.fork(): break
            else: os.setsid()
        os._exit(0)
`)
		lock, err := os.Open(d.at("write é/lock"))
		d.must(err)
		defer lock.Close()
		if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
			d.Errorf("a process still holds the server's lock: %v", err)
		}
	})
}

func TestProcessesOfAnotherArchitectureAreEnded(t *testing.T) {
	t.Parallel()
	d := newDevice(t)
	// mov eax, 20; int 0x80; ret: getpid(2), as a program of 32 bits calls it.
	script := d.script(`
import ctypes, mmap
if os.uname().machine != "x86_64": sys.exit(1)
code = mmap.mmap(-1, 4096, prot=7)
code.write(b"\xb8\x14\0\0\0\xcd\x80\xc3")
ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(code)))()
`)
	if exec.Command("python3", script).Run() != nil {
		t.Skip("this machine runs no such code")
	}
	ended, ok := errors.AsType[*exec.ExitError](d.wrap("python3", script).Run())
	if !ok || ended.Sys().(syscall.WaitStatus).Signal() != unix.SIGSYS {
		t.Errorf("it ended with %v", ended)
	}
}
