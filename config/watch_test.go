package config

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// watched is a folder under watch. Polling is off unless a test asks, so that only events can wake the watcher.
type watched struct {
	t      *testing.T
	seen   chan string
	reread chan struct{}
}

var testPace = pace{settle: 10 * time.Millisecond, doubt: time.Second, staleLock: time.Hour, poll: time.Hour}

func startWatch(t *testing.T, dir string, options Options, pace pace) *watched {
	w := &watched{t: t, seen: make(chan string, 100), reread: make(chan struct{})}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		watch(ctx, dir, options, w.reread, func(sources *Sources, err error) {
			if err != nil {
				w.seen <- "error"
				return
			}
			state := fmt.Sprint(sources.Files)
			for _, file := range sources.VarFiles {
				state += " " + file.Text
			}
			w.seen <- state
		}, pace)
	}()
	t.Cleanup(func() { cancel(); <-done })
	return w
}

// next checks the very next state that the watcher reports.
func (w *watched) next(want string) {
	w.t.Helper()
	select {
	case got := <-w.seen:
		if got != want {
			w.t.Fatalf("saw %s, want %s", got, want)
		}
	case <-time.After(time.Minute):
		w.t.Fatalf("never saw %s", want)
	}
}

// quiet gives the watcher many chances to report a state that it must not.
func (w *watched) quiet() {
	w.t.Helper()
	select {
	case got := <-w.seen:
		w.t.Fatalf("saw %s, which is not a whole change", got)
	case <-time.After(10 * testPace.settle):
	}
}

// save replaces a file as careful editors do.
func save(t *testing.T, dir, name, text string) {
	t.Helper()
	write(t, dir, ".saving", text)
	must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
	must(t, os.Rename(filepath.Join(dir, ".saving"), filepath.Join(dir, name)))
}

func TestWatchSeesRenamesNewFoldersAndVariableFiles(t *testing.T) {
	t.Parallel()
	dir, elsewhere := t.TempDir(), t.TempDir()
	save(t, dir, "a.hcl", "1")
	save(t, elsewhere, "prod.vars.hcl", "x")
	w := startWatch(t, dir, Options{VarFiles: []string{filepath.Join(elsewhere, "prod.vars.hcl")}}, testPace)
	w.next("map[a.hcl:1] x")
	for _, text := range []string{"2", "3"} {
		save(t, dir, "new/er/b.hcl", text)
		w.next("map[a.hcl:1 new/er/b.hcl:" + text + "] x")
	}
	save(t, dir, "a.hcl", "1")
	save(t, dir, "notes.md", "no change")
	w.quiet()
	save(t, elsewhere, "prod.vars.hcl", "y")
	w.next("map[a.hcl:1 new/er/b.hcl:3] y")
	w.reread <- struct{}{}
	w.next("map[a.hcl:1 new/er/b.hcl:3] y")
}

func TestWatchOutlivesFoldersThatAreMovedAndRemoved(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	save(t, dir, "a.hcl", "start")
	w := startWatch(t, dir, Options{}, testPace)
	w.next("map[a.hcl:start]")
	for round := range 20 {
		must(t, os.Mkdir(filepath.Join(dir, "scratch"), 0o700))
		save(t, dir, "a.hcl", fmt.Sprint(round))
		w.next(fmt.Sprintf("map[a.hcl:%d]", round))
		must(t, os.Rename(filepath.Join(dir, "scratch"), filepath.Join(dir, "old")))
		must(t, os.Remove(filepath.Join(dir, "old")))
	}
}

func TestWatchSeesEverySwapOfAConfigMap(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	swap := func(version int) {
		folder := fmt.Sprintf("..%d", version)
		write(t, dir, folder+"/a.hcl", fmt.Sprint(version))
		link(t, folder, dir, "..data_tmp")
		must(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
		must(t, os.RemoveAll(filepath.Join(dir, fmt.Sprintf("..%d", version-1))))
	}
	swap(0)
	link(t, "..data/a.hcl", dir, "a.hcl")
	w := startWatch(t, dir, Options{}, testPace)
	for version := range 5 {
		w.next(fmt.Sprintf("map[a.hcl:%d]", version))
		swap(version + 1)
	}
}

func TestWatchFollowsAFolderThatIsReplaced(t *testing.T) {
	t.Parallel()
	parent := t.TempDir()
	dir := filepath.Join(parent, "current")
	write(t, dir, "a.hcl", "1")
	w := startWatch(t, dir, Options{}, testPace)
	w.next("map[a.hcl:1]")
	must(t, os.Rename(dir, filepath.Join(parent, "old")))
	w.next("error")
	write(t, parent, "release/a.hcl", "2")
	link(t, "release", parent, "current")
	w.next("map[a.hcl:2]")
	save(t, dir, "a.hcl", "3")
	w.next("map[a.hcl:3]")
}

func TestWatchWaitsForAnEditorThatTruncates(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write(t, dir, "allow.hcl", "1")
	write(t, dir, "deny.hcl", "1")
	slow := testPace
	slow.doubt = 3 * time.Second
	w := startWatch(t, dir, Options{}, slow)
	w.next("map[allow.hcl:1 deny.hcl:1]")
	write(t, dir, "deny.hcl", "")
	w.quiet()
	write(t, dir, "deny.hcl", "2")
	w.next("map[allow.hcl:1 deny.hcl:2]")
}

func TestWatchWaitsForACheckoutButNotForAStaleLock(t *testing.T) {
	t.Parallel()
	repository := t.TempDir()
	dir, lock := filepath.Join(repository, "tree", "config"), filepath.Join(repository, "git", "index.lock")
	write(t, repository, "tree/.git", "gitdir: ../git\n")
	write(t, dir, "a.hcl", "1")
	w := startWatch(t, dir, Options{}, testPace)
	w.next("map[a.hcl:1]")

	write(t, repository, "git/index.lock", "")
	save(t, dir, "a.hcl", "2")
	w.quiet()
	save(t, dir, "b.hcl", "2")
	must(t, os.Remove(lock))
	w.next("map[a.hcl:2 b.hcl:2]")

	write(t, repository, "git/index.lock", "")
	must(t, os.Chtimes(lock, time.Time{}, time.Now().Add(-2*testPace.staleLock)))
	save(t, dir, "a.hcl", "3")
	w.next("map[a.hcl:3 b.hcl:2]")
}

func TestWatchPollsForAChangeThatSendsNoEvent(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write(t, dir, ".unwatched/a.hcl", "1")
	link(t, ".unwatched/a.hcl", dir, "a.hcl")
	polling := testPace
	polling.poll = 20 * time.Millisecond
	w := startWatch(t, dir, Options{}, polling)
	w.next("map[a.hcl:1]")
	save(t, filepath.Join(dir, ".unwatched"), "a.hcl", "2")
	w.next("map[a.hcl:2]")
}
