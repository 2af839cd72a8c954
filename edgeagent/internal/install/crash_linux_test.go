package install

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
)

// doomedStore kills its process at one of the moments before and after each write.
type doomedStore struct {
	adapter.InstallStore
	left int
}

func (s *doomedStore) Save(record adapter.InstallRecord) error {
	tick := func() {
		if s.left--; s.left < 0 {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
	}
	tick()
	defer tick()
	return s.InstallStore.Save(record)
}

func again(t *testing.T, env ...string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), env...)
	return cmd
}

func TestAKillAtAnyStepLeavesThePreviousVersionWhole(t *testing.T) {
	t.Parallel()
	oldest, previous, next := built("oldest", "true"), built("previous", "true"), built("next", "mkdir lib; touch lib/made")
	if root := os.Getenv("DOOMED_ROOT"); root != "" {
		d := deviceAt(t, root, adapter.Installers{})
		left, _ := strconv.Atoi(os.Getenv("DOOMED_AFTER"))
		d.Store = &doomedStore{d.Store, left}
		d.must(d.install(next))
		return
	}
	for moment := 0; ; moment++ {
		d := newDevice(t)
		d.must(d.install(oldest))
		d.must(d.install(previous))
		child := again(t, "DOOMED_ROOT="+d.root, fmt.Sprint("DOOMED_AFTER=", moment))
		out, err := child.CombinedOutput()
		if err == nil {
			if moment < 12 {
				t.Errorf("only %d moments were tried", moment)
			}
			return
		}
		if child.ProcessState.Exited() {
			t.Fatalf("moment %d: %v: %s", moment, err, out)
		}
		d.prints(previous, "previous")
		d.must(d.Recover(t.Context()))
		r, err := d.load("tool")
		d.must(err)
		if orphans, _ := d.orphans(r); len(orphans) > 0 || running(r.version(next.Digest())) {
			t.Errorf("moment %d: not recovered: %q", moment, orphans)
		}
		if moment == 0 {
			d.is(next, adapter.InstallApprovalRequired)
			continue
		}
		d.must(d.Ensure(t.Context(), "tool", next, nil))
		d.prints(next, "next")
		d.prints(previous, "previous")
	}
}

func TestAFullDiskLeavesThePreviousVersionWhole(t *testing.T) {
	if os.Getenv("OWN_MOUNTS") == "" {
		child := again(t, "OWN_MOUNTS=1")
		child.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		out, err := child.CombinedOutput()
		if (child.ProcessState == nil || child.ProcessState.ExitCode() == noMounts) && os.Getenv("CI") == "" {
			t.Skip("needs a user namespace, for a small disk:", err)
		} else if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return
	}
	root := t.TempDir()
	if syscall.Mount("tmpfs", root, "tmpfs", 0, "size=4m") != nil {
		os.Exit(noMounts)
	}
	defer syscall.Unmount(root, syscall.MNT_DETACH) //nolint:errcheck // The namespace ends with the process.
	d := deviceAt(t, root, adapter.Installers{})
	previous := d.version("previous")
	d.must(d.install(previous))
	noise := make([]byte, 1<<20)
	_, _ = rand.Read(noise)
	next := binary(d.offer(catalog.FormatTarGz, tarGz(entry{name: "server", content: says("next")}, entry{name: "data", content: string(noise)})))
	d.must(d.Approve(t.Context(), "tool", next, ""))

	// The disk fills while unpacking, while downloading, and before anything can be recorded.
	for _, filled := range []string{"2500", "3500", "5000"} {
		d.sh("head -c " + filled + "k /dev/zero > filler || true")
		d.fails(d.Retry(t.Context(), "tool", next, nil), map[bool]string{false: "the disk is full", true: "no space left"}[filled == "5000"])
		d.prints(previous, "previous")
		d.hasFolders(1)
	}
	d.sh("rm filler")
	d.fails(d.install(built("a", "head -c 5000k /dev/zero > big")), "the disk is full")
	if !d.Status("tool", next).Transient {
		t.Error("the next start would not try again")
	}
	d.must(d.Retry(t.Context(), "tool", next, nil))
	d.prints(next, "next")
}

const noMounts = 77
