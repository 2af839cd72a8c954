package sqlite

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fentaris/fentaris-go/gateway/store"
)

func smallDisk(t *testing.T) string {
	dir := t.TempDir()
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=4m"); err != nil && os.Getenv("CI") == "" {
		t.Skip("needs the right to mount a tmpfs")
	} else {
		check(t, err)
	}
	t.Cleanup(func() { check(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}

// The write-ahead log takes all the room, and then holds pages for which the database would have to grow.
func TestWritesGoOnWhenTheLogHasTakenTheRoomThatACheckpointNeeds(t *testing.T) {
	dir := smallDisk(t)
	check(t, mustOpen(t, dir, "default").Close())
	s := mustOpen(t, dir, "default")
	before, _ := disk{dir}.measure()
	check(t, os.WriteFile(filepath.Join(dir, "filler"), make([]byte, before.free-200<<10), 0o600))

	_, err := s.Commit(t.Context(), store.Write{Kind: "k", Key: "new pages", Value: make([]byte, 40<<10)})
	check(t, err)
	for i := range 100 {
		if _, err := s.Commit(t.Context(), store.Write{Kind: "k", Key: "same page", Value: []byte(strconv.Itoa(i))}); err != nil {
			t.Fatalf("write %d: %v", i, err)
		}
	}
	if after, _ := (disk{dir}).measure(); after.reserved != before.reserved || before.reserved == 0 {
		t.Errorf("the reserve went from %d to %d bytes", before.reserved, after.reserved)
	}
}
