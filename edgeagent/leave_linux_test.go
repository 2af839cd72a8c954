package edgeagent

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// withoutRootsPowers makes permissions bind the rest of the calling test, whose thread ends with it.
func withoutRootsPowers(t *testing.T) {
	runtime.LockOSThread()
	var none [2]unix.CapUserData
	must(t, unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]))
}

func TestLeavingErasesFoldersThatAServerMadeReadOnly(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	cache := filepath.Join(r.serve(recipe()).call("env", "TMPDIR"), "..", "home", "go", "pkg")
	if !filepath.IsAbs(cache) || !strings.HasPrefix(cache, r.options.StateDir) {
		t.Fatalf("the private home is %s", cache)
	}
	must(t, os.MkdirAll(filepath.Join(cache, "module"), 0o700))
	must(t, os.Chmod(cache, 0o500))
	withoutRootsPowers(t)
	must(t, r.Leave(t.Context(), false))
	if _, err := os.Stat(cache); !os.IsNotExist(err) {
		t.Errorf("the private home is still there: %v", err)
	}
}
