package proctree

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

func TestAProcThatHidesProcessesIsOfNoUse(t *testing.T) {
	if options := os.Getenv("PROC_OPTIONS"); options != "" {
		if err := syscall.Mount("proc", "/proc", "proc", 0, options); err == nil && syscall.Setgroups(nil) == nil && syscall.Setgid(65534) == nil && syscall.Setuid(65534) == nil {
			fmt.Println("available:", Available())
		}
		return
	}
	for options, want := range map[string]bool{"hidepid=0": true, "hidepid=1": false, "hidepid=2": false} {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
		child.Env, child.SysProcAttr = append(os.Environ(), "PROC_OPTIONS="+options), &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		said, _ := child.Output()
		if !strings.Contains(string(said), "available:") {
			t.Skip("only root can mount a /proc of the test's own")
		}
		if !strings.Contains(string(said), fmt.Sprint("available: ", want)) {
			t.Errorf("with %s: %s", options, said)
		}
	}
}
