package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expectOnly checks that path holds text, and that its folder holds nothing else.
func expectOnly(t *testing.T, path, text string) {
	t.Helper()
	data, _ := os.ReadFile(path)
	if entries, _ := os.ReadDir(filepath.Dir(path)); string(data) != text || len(entries) != 1 {
		t.Errorf("the file holds %q, and its folder %v", data, entries)
	}
}

func TestAFileHasTheModeThatIsAskedForWhateverItHad(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	for _, perm := range []fs.FileMode{0o664, 0o600} {
		must(t, WriteFile(path, []byte(perm.String()), perm))
		expectOnly(t, path, perm.String())
		info, err := os.Stat(path)
		if must(t, err); info.Mode() != perm && runtime.GOOS != "windows" {
			t.Errorf("got %s, want %s", info.Mode(), perm)
		}
	}
}

func TestAFailureHalfWayKeepsTheOldFileAndItsCause(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	must(t, WriteFile(path, []byte("old"), 0o600))
	err := Write(path, 0o600, func(w io.Writer) error {
		_, err := io.WriteString(w, "half")
		return errors.Join(err, syscall.ENOSPC)
	})
	if !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("got %v", err)
	}
	expectOnly(t, path, "old")
}

func TestALinkIsReplacedNotFollowed(t *testing.T) {
	link, target := filepath.Join(t.TempDir(), "link"), filepath.Join(t.TempDir(), "target")
	must(t, WriteFile(target, []byte("old"), 0o600))
	if err := os.Symlink(target, link); err != nil {
		t.Skip(err)
	}
	must(t, WriteFile(link, []byte("new"), 0o600))
	expectOnly(t, link, "new")
	expectOnly(t, target, "old")
}

func TestAMissingFolderIsReportedUnderTheFilesOwnName(t *testing.T) {
	path := filepath.Join(t.TempDir(), "missing", "file")
	if err := WriteFile(path, nil, 0o600); !errors.Is(err, fs.ErrNotExist) || !strings.HasPrefix(err.Error(), "write "+path+": ") {
		t.Errorf("got %v", err)
	}
}
