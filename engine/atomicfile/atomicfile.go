// Package atomicfile replaces a file whole or not at all: a reader, and a restart after a crash, find the old content
// or the new.
package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// WriteFile is Write for content that is in memory.
func WriteFile(path string, data []byte, perm fs.FileMode) error {
	return Write(path, perm, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Write makes path a new file with what content writes. If that fails, it leaves nothing behind. A symbolic link at
// path is replaced, not followed.
func Write(path string, perm fs.FileMode, content func(io.Writer) error) error {
	dir := filepath.Dir(path)
	temp, err := os.CreateTemp(dir, ".fentaris-*")
	if err != nil {
		return &fs.PathError{Op: "write", Path: path, Err: errors.Unwrap(err)}
	}
	defer os.Remove(temp.Name())
	// It starts as the owner's alone, and some file systems refuse any change of mode.
	if err = content(temp); err == nil && perm != 0o600 {
		err = temp.Chmod(perm)
	}
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if err := os.Rename(temp.Name(), path); err != nil {
		return err
	}
	if folder, err := os.Open(dir); err == nil {
		_ = folder.Sync() // Windows cannot flush a folder, and its rename needs no flush.
		_ = folder.Close()
	}
	return nil
}
