package e2e

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestOneSignalEndsACommandThatIsBusy(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	pipe := filepath.Join(dir, "endless")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	busy := newShell(t).background("validate", dir, "--var-file", pipe)
	eventually(t, "it reads the pipe", func() bool {
		writer, err := os.OpenFile(pipe, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		if err == nil {
			t.Cleanup(func() { _ = writer.Close() })
		}
		return err == nil
	})
	busy.stop()
	if status := busy.wait(); status != 128+int(syscall.SIGTERM) {
		t.Errorf("got status %d", status)
	}
}
