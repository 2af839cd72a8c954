package sandbox

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// python runs a script in the sandbox, which must succeed, and returns what it printed.
func (d *device) python(script string, args ...string) string {
	d.Helper()
	return strings.TrimSpace(d.allowed("python3", slices.Concat([]string{d.script(script)}, args)...))
}

// script saves a Python script where the sandbox can read it. In it, refused(f, …) checks that f(…) is not permitted.
func (d *device) script(text string) string {
	if _, err := exec.LookPath("python3"); err != nil && os.Getenv("CI") == "" {
		d.Skip("python3 is not installed")
	}
	d.write("read/script.py", `import os, sys
def refused(f, *args):
    try: f(*args)
    except PermissionError: return
    sys.exit(f"{f.__name__}{args} was allowed")
`+text)
	return d.at("read/script.py")
}

// hold starts a command in the sandbox, and returns its first line. It runs until the test closes its input.
func (d *device) hold(command string, args ...string) string {
	d.Helper()
	cmd := d.wrap(command, args...)
	input, err := cmd.StdinPipe()
	d.must(err)
	output, err := cmd.StdoutPipe()
	d.must(err)
	cmd.Stderr = d.Output()
	d.must(cmd.Start())
	d.Cleanup(func() { d.must(errors.Join(input.Close(), cmd.Wait())) })
	line, err := bufio.NewReader(output).ReadString('\n')
	d.must(err)
	return strings.TrimSpace(line)
}

func TestOrdinaryMultiprocessingWorks(t *testing.T) {
	t.Parallel()
	d := newDevice(t)
	temp, err := os.MkdirTemp("/tmp", "fentaris-") // The test's own folder is too long for the name of a socket.
	d.must(err)
	defer os.RemoveAll(temp)
	d.spec.Temp = temp
	got := d.python(`
import multiprocessing
from multiprocessing import shared_memory
def work(lock, count, name):
    memory = shared_memory.SharedMemory(name)
    with lock:
        count.value += 1
        memory.buf[0] += 2
if __name__ == "__main__":
    for method in "fork", "spawn", "forkserver":
        mp = multiprocessing.get_context(method)
        lock, count, memory = mp.Lock(), mp.Value("i"), shared_memory.SharedMemory(create=True, size=1 << 20)
        child = mp.Process(target=work, args=(lock, count, memory.name))
        child.start()
        child.join()
        with mp.Pool(1) as pool:
            print(count.value, memory.buf[0], pool.map(abs, [-3]), end=" ")
        memory.unlink()
    with multiprocessing.Manager() as manager:
        print(manager.list([4]))
`)
	if want := "1 2 [3] 1 2 [3] 1 2 [3] [4]"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOrdinarySharedMemoryIsOneServersAlone(t *testing.T) {
	t.Parallel()
	d, other := newDevice(t), newDevice(t)
	owners, err := os.CreateTemp("/dev/shm", "fentaris-test-")
	d.must(err)
	defer os.Remove(owners.Name())
	_, err = owners.WriteString("the owner's")
	d.must(errors.Join(err, owners.Close()))
	others := other.hold("python3", other.script(`
from multiprocessing import shared_memory
memory = shared_memory.SharedMemory(create=True, size=8)
print(memory.name, flush=True)
sys.stdin.read()
memory.unlink()`))

	d.python(`
import errno
owners, others, own = sys.argv[1], "/dev/shm/" + sys.argv[2], sys.argv[1] + "-own"
os.write(os.open(own, os.O_RDWR | os.O_CREAT), b"own")
for flags in os.O_RDONLY, os.O_RDONLY | os.O_NOFOLLOW, os.O_RDWR, os.O_WRONLY | os.O_CREAT | os.O_TRUNC:
    refused(os.open, owners, flags)
refused(os.unlink, owners)
refused(os.listdir, "/dev/shm")
for f, args in (os.open, [others, os.O_RDWR]), (os.link, [owners, own + "2"]), (os.link, [own, owners]), (os.rename, [own, owners]):
    try: f(*args)
    except OSError: continue
    sys.exit(f"{f.__name__}{args} was allowed")
assert os.read(os.open(own, os.O_RDONLY | os.O_NOFOLLOW), 9) == b"own"
try:
    for i in range(5000): os.close(os.open(f"{own}{i}", os.O_RDWR | os.O_CREAT))
    sys.exit("there is no bound")
except OSError as e:
    assert e.errno == errno.ENOSPC, e
os.unlink(own)
os.open(own, os.O_RDWR | os.O_CREAT | os.O_EXCL)
`, owners.Name(), others)
	left, _ := filepath.Glob(owners.Name() + "*")
	if content, _ := os.ReadFile(owners.Name()); string(content) != "the owner's" || len(left) != 1 {
		t.Errorf("the owner's object holds %q, and %d are there", content, len(left))
	}
}

func TestOrdinaryTerminalsWork(t *testing.T) {
	t.Parallel()
	got := newDevice(t).python(`
import fcntl, pty
for _ in range(300):
    master, slave = os.openpty()
    for fd in os.open(os.ttyname(slave), os.O_RDWR), fcntl.ioctl(master, 0x5441, os.O_RDWR): # TIOCGPTPEER
        os.write(fd, b"x")
        assert os.read(master, 1) == b"x"
        os.close(fd)
    os.close(master)
    assert os.read(slave, 1) == b"", "the terminal was not hung up"
    os.close(slave)
pid, master = pty.fork()
if pid == 0:
    os.execvp("sh", ["sh", "-c", "stty rows 7 && echo $(stty size < /dev/tty) > /dev/stdout"])
print(os.read(master, 99).decode())
`)
	if got != "7 0" {
		t.Errorf("the shell said %q", got)
	}
}

func TestOrdinaryTerminalsOfOthersStayClosed(t *testing.T) {
	d := newDevice(t)
	// The owner's terminal gets the number that the server's had, unless another program is quicker.
	cmd := d.wrap("python3", d.script(`
master, slave = os.openpty()
os.close(master)
os.close(slave)
print(flush=True)
path = input()
handle = os.open(path, os.O_PATH)
for name in path, f"/proc/self/fd/{handle}", "/dev/tty":
    for flags in os.O_RDONLY, os.O_WRONLY, os.O_RDWR:
        refused(os.open, name, flags)
`))
	// It starts from a terminal of the owner's, too.
	console, consoleSide, err := pty.Open()
	d.must(err)
	defer console.Close()
	defer consoleSide.Close()
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{consoleSide}, &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: 3}
	input, err := cmd.StdinPipe()
	d.must(err)
	output, err := cmd.StdoutPipe()
	d.must(err)
	cmd.Stderr = t.Output()
	d.must(cmd.Start())
	_, err = bufio.NewReader(output).ReadString('\n')
	d.must(err)
	owners, side, err := pty.Open()
	d.must(err)
	defer owners.Close()
	defer side.Close()
	fmt.Fprintln(input, side.Name())
	d.must(cmd.Wait())
}

// withFiles grants one file for writing and one for reading, among neighbours.
func withFiles(t *testing.T) *device {
	d := newDevice(t)
	for _, name := range []string{"notes.json", "settings", "neighbour", "notes.json.9.tmp", "notes.json-journal", "notes.json.lock"} {
		d.write("my é/"+name, name)
	}
	d.spec.Write, d.spec.Read = append(d.spec.Write, d.at("my é/notes.json")), append(d.spec.Read, d.at("my é/settings"))
	return d
}

func (d *device) wantFiles(folder string, want ...string) {
	d.Helper()
	entries, err := os.ReadDir(d.at(folder))
	d.must(err)
	var got []string
	for _, entry := range entries {
		content, err := os.ReadFile(d.at(folder + "/" + entry.Name()))
		d.must(err)
		if got = append(got, entry.Name()); string(content) != entry.Name() {
			got[len(got)-1] += "=" + string(content)
		}
	}
	if !slices.Equal(got, want) {
		d.Errorf("the folder holds %q, want %q", got, want)
	}
}

func TestOrdinaryWaysToReplaceAGrantedFileWork(t *testing.T) {
	t.Parallel()
	d := withFiles(t)
	d.python(`
import shutil, subprocess, tempfile
target = os.path.abspath("my é/notes.json")
def add(temporary, text, replace=os.replace):
    with open(temporary, "w") as f: f.write(open(target).read() + text)
    replace(temporary, target)
for i in range(100): add(f"{target}.{i:032x}.tmp", "")
add(tempfile.mkstemp(dir="my é")[1], " a")
add(tempfile.mkstemp()[1], " b", shutil.move)
os.chdir("my é")
subprocess.run("sed -i 's/b/b c/' notes.json && printf ' d' >> notes.json", shell=True, check=True)
os.umask(0o077)
add("../my é/notes.tmp", " e")
open("notes.json.new", "x").close()
os.unlink("notes.json.new")
`)
	d.wantFiles("my é", "neighbour", "notes.json=notes.json a b c d e", "notes.json-journal", "notes.json.9.tmp", "notes.json.lock", "settings")
	if info, err := os.Stat(d.at("my é/notes.json")); err != nil || info.Mode() != 0o600 {
		t.Errorf("the server's umask was not kept: %v, %v", info, err)
	}
}

func TestOrdinaryNeighboursOfAGrantedFileStayClosed(t *testing.T) {
	t.Parallel()
	d := withFiles(t)
	d.must(os.Symlink("neighbour", d.at("my é/notes.json.1.tmp")))
	said := d.python(`
os.chdir("my é")
open("notes.tmp", "w").close()
for name in "neighbour", "notes.json.9.tmp", "notes.json-journal", "notes.json.lock", "notes.json.1.tmp":
    for mode in "r", "w", "a":
        refused(open, name, mode)
    refused(os.unlink, name)
    refused(os.rename, "notes.tmp", name)
    refused(os.rename, name, "notes.json")
    refused(os.rename, name, "notes.json.2.tmp")
for name in "new", "secret.json.tmp", ".profile", "notes.py", "settings", "settings-wal", "settings.lock", "../notes.json.tmp":
    refused(open, name, "w")
    refused(os.rename, "notes.tmp", name)
refused(os.open, "settings", os.O_RDONLY | os.O_TRUNC)
refused(os.unlink, "notes.json")
refused(os.listdir, ".")
refused(os.mkdir, "notes.json.3.tmp")
refused(os.symlink, "neighbour", "notes.json.4.tmp")
os.unlink("notes.tmp")
`)
	d.wantFiles("my é", "neighbour", "notes.json", "notes.json-journal", "notes.json.1.tmp=neighbour", "notes.json.9.tmp", "notes.json.lock", "settings")
	if strings.Count(said, "path.data") != 1 || strings.Contains(said, "my é") {
		t.Errorf("the log must say once what to do, with no path: %q", said)
	}
	d.spec.Write = nil
	d.refused("touch", "my é/settings.tmp")
}

func TestOrdinaryEditsByTheOwnerReachARunningServer(t *testing.T) {
	t.Parallel()
	d := withFiles(t)
	d.hold("sh", "-ec", `echo started; cat; test "$(cat "my é/settings")" = edited; ! cat "my é/notes.json"`)
	d.write("edited", "edited")
	d.must(os.Rename(d.at("edited"), d.at("my é/settings")))
	d.must(errors.Join(os.Remove(d.at("my é/notes.json")), os.Symlink("neighbour", d.at("my é/notes.json"))))
}

func TestOrdinarySQLiteWorksOnAGrantedFile(t *testing.T) {
	t.Parallel()
	d := newDevice(t)
	d.spec.Write = nil
	for _, mode := range []string{"delete", "persist", "wal"} {
		d.write("db/"+mode, "")
		d.spec.Write = append(d.spec.Write, d.at("db/"+mode))
	}
	const script = `
import sqlite3
dbs = {mode: sqlite3.connect("db/" + mode, isolation_level=None) for mode in ("delete", "persist", "wal")}
for mode, db in dbs.items():
    if sys.argv[1:]:
        db.executescript(f"pragma journal_mode={mode}; create table if not exists t(a); insert into t values (1)")
    print(*db.execute("select count(*) from t").fetchone(), end="")
print(flush=True)
sys.stdin.read()`
	// The second and third find the journals of the first.
	first, second := d.hold("python3", d.script(script), "write"), d.python(script, "write")
	d.spec.Read, d.spec.Write = append(d.spec.Read, d.spec.Write...), nil
	if third := d.python(script); first != "111" || second != "222" || third != "222" {
		t.Errorf("the counts are %s, %s and %s", first, second, third)
	}
}

func TestOrdinaryShellHabitsWork(t *testing.T) {
	t.Parallel()
	newDevice(t).allowed("bash", "-ec", `
		echo a > /dev/stderr 2>&- | cat /dev/stdin <(echo b) <<< c > /dev/null
		ls /dev/fd /proc/self/fd > "$(mktemp)"
		cd "write é"; git init -q; git add .; git -c user.name=a -c user.email=a@example.com commit -qm a; git gc -q`)
}

func TestOrdinaryEndingsAreReportedAsTheyWere(t *testing.T) {
	t.Parallel()
	d := newDevice(t)
	for script, want := range map[string]string{"exit 7": "exit status 7", "kill -KILL $$": "signal: killed", "kill -SEGV $$": "signal: segmentation fault"} {
		if err := d.wrap("sh", "-c", "ulimit -c 0; "+script).Run(); fmt.Sprint(err) != want {
			t.Errorf("%s: %v", script, err)
		}
	}
	// When the tree is asked to end, a server whose wrapper has gone first can still save its work.
	cmd := d.wrap("sh", "-c", `(trap 'while kill -0 $$; do :; done; echo saved > "write é/file"; exit' TERM; sleep 60 & echo ready; wait) & wait`)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	output, err := cmd.StdoutPipe()
	d.must(errors.Join(err, cmd.Start()))
	_, err = bufio.NewReader(output).ReadString('\n')
	d.must(errors.Join(err, syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM)))
	if err := cmd.Wait(); fmt.Sprint(err) != "signal: terminated" {
		t.Error(err)
	}
	d.wantFiles("write é", "file=saved\n")
}

func TestOrdinaryServersCannotLookIntoTheirBroker(t *testing.T) {
	t.Parallel()
	newDevice(t).python(`
threads = os.listdir(f"/proc/{os.getppid()}/task")
assert len(threads) > 1
for thread in threads:
    for name in "mem", "environ", "fd/2":
        refused(open, f"/proc/{thread}/{name}", "rb")
`)
}

func TestWithoutABrokerAServerIsConfinedAndItsLogSaysWhy(t *testing.T) {
	t.Parallel()
	d := withFiles(t)
	cmd := d.wrap("sh", "-c", `cd "my é"; echo more >> notes.json && ! cat neighbour && ! touch notes.tmp`)
	var said strings.Builder
	cmd.Stderr = &said
	d.startWithoutListener(cmd)
	if err := cmd.Wait(); err != nil || !strings.Contains(said.String(), "no seccomp listener") || !strings.Contains(said.String(), "path.data") {
		t.Errorf("%v: %s", err, &said)
	}
}

// startWithoutListener does as a container's manager may: a process has one listener at most, and that has taken it.
func (d *device) startWithoutListener(cmd *exec.Cmd) {
	var taken int
	d.must(onOwnThread(func() (err error) {
		if err = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err == nil {
			taken, err = setFilter([]unix.SockFilter{answer(unix.SECCOMP_RET_ALLOW)}, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
		}
		return errors.Join(err, cmd.Start())
	}, func() {}))
	d.Cleanup(func() { unix.Close(taken) })
}

// The broker needs no privilege, which tests that run as root would not show.
func TestAllOfItHoldsForAnOrdinaryUser(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("the other tests show it")
	}
	t.Parallel()
	const nobody = 65534
	cmd := exec.Command("/proc/self/exe", "-test.run=^Test(Ordinary(SharedMemory|Terminals|Ways|Neighbours|Servers)|Hosts|Processes|Limits)")
	cmd.Dir, cmd.Env = "/", []string{"PATH=/usr/local/bin:/usr/bin:/bin", "CI=" + os.Getenv("CI")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}
