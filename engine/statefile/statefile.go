// Package statefile reads and writes the files of a state folder: owner-only, and whole or not at all.
package statefile

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/gofrs/flock"

	"github.com/fentaris/fentaris-go/engine/atomicfile"
)

// Name gives any text, such as an MCP's name or a user's id, a name that is its own on every file system.
func Name(text string) string {
	plain := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' || r == '-' {
			return r
		}
		return '_'
	}, strings.ToLower(text))
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%.40s-%x", plain, sum[:12])
}

// Write replaces the file. After a crash it holds the old content or the new.
func Write(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return atomicfile.WriteFile(path, data, 0o600)
}

// PrivateMark is the file that marks a folder in which servers write.
const PrivateMark = ".fentaris-private"

// MarkPrivate makes a folder for what servers write. No configuration is read from it, or a server whose folders lie
// inside the configuration's could add to that.
func MarkPrivate(folder string) error {
	if IsPrivate(folder) {
		return nil
	}
	return Write(filepath.Join(folder, PrivateMark), []byte("Servers write in this folder, so Fentaris reads no configuration from it.\n"))
}

// IsPrivate reports whether a folder has been marked.
func IsPrivate(folder string) bool {
	_, err := os.Lstat(filepath.Join(folder, PrivateMark))
	return err == nil
}

// Save writes a value as JSON.
func Save[T any](path string, value T) error {
	data, err := json.Marshal(value, json.Deterministic(true), jsontext.WithIndent("  "))
	if err != nil {
		return err
	}
	return Write(path, append(data, '\n'))
}

// Load reads what Save wrote. A file that does not exist gives the zero value.
func Load[T any](path string) (T, error) {
	var value T
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return value, nil
	}
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(data, &value); err != nil {
		var none T
		return none, fmt.Errorf("%s is damaged: restore or remove it: %w", path, err)
	}
	return value, nil
}

// Remove deletes a file, if it exists.
func Remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// RemoveTree also removes folders that a step or a server has made read-only, as Go does with its module cache.
func RemoveTree(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // RemoveAll reports what still resists.
		}
		return nil
	})
	return os.RemoveAll(dir)
}

// ErrLocked means that another holder kept a lock for the whole wait.
var ErrLocked = errors.New("another fentaris command is changing this device's state: try again")

// TryLock takes a lock that excludes other goroutines and processes, and that a crash releases. It never waits: unlock
// is nil when another holder is in the way. Any number may hold a lock shared.
func TryLock(path string, shared bool) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(path, flock.SetPermissions(0o600))
	try := lock.TryLock
	if shared {
		try = lock.TryRLock
	}
	if held, err := try(); !held {
		return nil, err
	}
	return func() { _ = lock.Unlock() }, nil
}

// Lock waits for a lock that is not shared.
func Lock(ctx context.Context, path string, wait time.Duration) (unlock func(), err error) {
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for {
		if unlock, err := TryLock(path, false); unlock != nil || err != nil {
			return unlock, err
		}
		select {
		case <-waiting.Done():
			return nil, cmp.Or(ctx.Err(), ErrLocked)
		case <-time.After(10 * time.Millisecond):
		}
	}
}
