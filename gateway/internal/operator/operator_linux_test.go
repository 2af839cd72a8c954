package operator

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func fullDisk(t *testing.T) string {
	dir := t.TempDir()
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=4k"); err != nil && os.Getenv("CI") == "" {
		t.Skip("needs the right to mount a tmpfs:", err)
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
	if err := os.WriteFile(filepath.Join(dir, "filler"), []byte("x"), 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestAFullDiskDoesNotStopAStart(t *testing.T) {
	state, short := fullDisk(t), os.TempDir()
	for temporary, reachable := range map[string]bool{short: true, state: false} {
		t.Setenv("TMPDIR", temporary)
		listener, err := Listen(t.Context(), state)
		if err != nil {
			t.Fatal(err)
		}
		channel, err := Find(state)
		if (channel.Token == listener.Token) != reachable || (listener.Unpublished == nil) != reachable {
			t.Errorf("with the temporary folder %s: found with error %v, and unpublished with %v", temporary, err, listener.Unpublished)
		}
		_ = listener.Close()
	}
}
