package config

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/fentaris/fentaris-go/engine/syncs"
)

// pace holds the watcher's waits.
type pace struct {
	// settle is the time between two reads that must agree.
	settle time.Duration
	// doubt replaces settle when a file was emptied or removed, as editors do on their way to saving it.
	doubt time.Duration
	// staleLock is how long Git's lock is believed. A Git that crashed leaves it behind.
	staleLock time.Duration
	// poll finds changes on file systems that send no events, and past the system's limit on watches.
	poll time.Duration
}

var defaultPace = pace{settle: 100 * time.Millisecond, doubt: 1500 * time.Millisecond, staleLock: 30 * time.Second, poll: 10 * time.Second}

// Watch calls changed with the folder's sources, or with why they cannot be read: at once, whenever they have changed
// and two reads agree, and for each value from reread even if nothing changed. Calls never overlap. It returns when
// ctx ends.
func Watch(ctx context.Context, dir string, options Options, reread <-chan struct{}, changed func(*Sources, error)) {
	watch(ctx, dir, options, reread, changed, defaultPace)
}

func watch(ctx context.Context, dir string, options Options, reread <-chan struct{}, changed func(*Sources, error), pace pace) {
	w := &watcher{dir: dir, options: options, pace: pace}
	var events <-chan fsnotify.Event
	failed := syncs.NewSignal()
	if notifier, err := fsnotify.NewWatcher(); err == nil { // Without one, polling still finds every change.
		defer notifier.Close()
		w.notifier, events = notifier, notifier.Events
		go func() { // It holds its lock while it reports an error, so this cannot wait for a read, which needs that lock.
			for range notifier.Errors {
				failed.Raise()
			}
		}()
	}
	poll := time.NewTicker(pace.poll)
	defer poll.Stop()

	var last reading
	refresh := func(always bool) {
		if next, ok := w.settled(ctx, last); ok && (always || !next.equal(last)) {
			last = next
			changed(next.sources, next.err)
		}
	}
	refresh(true)
	for {
		select {
		case <-ctx.Done():
			return
		case <-reread:
			refresh(true)
		case <-poll.C:
			refresh(false)
		case <-failed:
			refresh(false)
		case event := <-events:
			if w.matters(event) && w.absorb(ctx, events) {
				refresh(false)
			}
		}
	}
}

type watcher struct {
	dir      string
	options  Options
	pace     pace
	notifier *fsnotify.Watcher
	// folders holds the real paths of the configuration's folders, and named the attachments and the paths that were given to Watch.
	folders, named map[string]bool
}

// reading is one look at the folder.
type reading struct {
	sources *Sources
	err     error
}

func (r reading) equal(other reading) bool {
	return r.sources.Equal(other.sources) && fmt.Sprint(r.err) == fmt.Sprint(other.err)
}

// lost reports whether a file that had text in an earlier reading now has none.
func (r reading) lost(earlier reading) bool {
	was, now := earlier.sources, r.sources
	if was == nil || now == nil {
		return was != nil
	}
	for name, text := range was.Files {
		if text != "" && now.Files[name] == "" {
			return true
		}
	}
	for name, text := range was.Attachments {
		if text != "" && now.Attachments[name] == "" {
			return true
		}
	}
	for i, file := range was.VarFiles {
		if file.Text != "" && now.VarFiles[i].Text == "" {
			return true
		}
	}
	return was.Lock != nil && now.Lock == nil
}

// settled reads until nothing has changed since last, or two reads agree while Git is idle.
func (w *watcher) settled(ctx context.Context, last reading) (reading, bool) {
	for previous := w.read(); ; {
		if previous.equal(last) {
			return last, true
		}
		wait := w.pace.settle
		if previous.lost(last) {
			wait = w.pace.doubt
		}
		select {
		case <-ctx.Done():
			return reading{}, false
		case <-time.After(wait):
		}
		busy := w.gitIsWriting()
		next := w.read()
		if !busy && next.equal(previous) && !w.gitIsWriting() {
			return next, true
		}
		previous = next
	}
}

// read looks at the folder, and watches the folders that it now has.
func (w *watcher) read() reading {
	var r reader
	sources, err := r.read(w.dir, w.options)
	if w.notifier == nil {
		return reading{sources, err}
	}
	w.folders, w.named = r.folders, map[string]bool{}
	maps.Copy(w.named, r.attached)
	wanted := map[string]bool{}
	maps.Copy(wanted, r.folders)
	// The folder itself may be replaced, or be a link that is pointed elsewhere.
	for _, name := range append([]string{w.dir}, w.options.VarFiles...) {
		name, _ = filepath.Abs(name)
		if parent, err := filepath.EvalSymlinks(filepath.Dir(name)); err == nil {
			wanted[parent], w.named[filepath.Join(parent, filepath.Base(name))] = true, true
		}
	}
	for _, folder := range w.notifier.WatchList() {
		if !wanted[folder] {
			_ = w.notifier.Remove(folder) // It may be gone already.
		}
		delete(wanted, folder)
	}
	added := false
	for folder := range wanted {
		added = w.notifier.Add(folder) == nil || added // Polling covers a folder that cannot be watched.
	}
	if added { // What was written before the watch began sent no event.
		sources, err = Read(w.dir, w.options)
	}
	return reading{sources, err}
}

// matters leaves out writes to other files, such as a log, and what happens beside the folder.
func (w *watcher) matters(event fsnotify.Event) bool {
	if w.named[event.Name] || strings.HasSuffix(event.Name, "..data") {
		return true
	}
	ours := strings.HasSuffix(event.Name, ".hcl") || filepath.Base(event.Name) == LockFileName
	return w.folders[filepath.Dir(event.Name)] && (ours || event.Has(fsnotify.Create|fsnotify.Remove|fsnotify.Rename))
}

// absorb lets a burst of events pass, so that it costs one read. It reports false when ctx ends.
func (w *watcher) absorb(ctx context.Context, events <-chan fsnotify.Event) bool {
	for end := time.After(w.pace.settle / 2); ; {
		select {
		case <-events:
		case <-end:
			return true
		case <-ctx.Done():
			return false
		}
	}
}

// gitIsWriting reports whether the repository that holds the folder is in the middle of a checkout.
func (w *watcher) gitIsWriting() bool {
	folder, _ := filepath.Abs(w.dir)
	if real, err := filepath.EvalSymlinks(folder); err == nil {
		folder = real
	}
	for {
		gitDir := filepath.Join(folder, ".git")
		if info, err := os.Stat(gitDir); err == nil {
			if info.Mode().IsRegular() { // A linked work tree or a submodule says where its repository is.
				text, _ := os.ReadFile(gitDir)
				if gitDir = strings.TrimSpace(strings.TrimPrefix(string(text), "gitdir:")); !filepath.IsAbs(gitDir) {
					gitDir = filepath.Join(folder, gitDir)
				}
			}
			lock, err := os.Stat(filepath.Join(gitDir, "index.lock"))
			return err == nil && time.Since(lock.ModTime()).Abs() < w.pace.staleLock
		}
		parent := filepath.Dir(folder)
		if parent == folder {
			return false
		}
		folder = parent
	}
}
