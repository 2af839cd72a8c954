package install

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Measure digests the names, kinds, contents and link targets below a folder, or one file.
func (l Limits) Measure(ctx context.Context, root string) (string, error) {
	type entry struct{ name, content string }
	var entries []*entry
	var size int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	err := filepath.WalkDir(root, func(path string, found fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := found.Info()
		if err != nil {
			return err
		}
		e := &entry{name: fmt.Sprintf("%q %v", filepath.ToSlash(path[len(root):]), info.Mode().Type())}
		entries = append(entries, e)
		switch {
		case info.Mode().IsRegular():
			size += info.Size()
			e.name += fmt.Sprint(info.Mode()&0o100 != 0)
			group.Go(func() (err error) {
				e.content, err = hashFile(path)
				return err
			})
		case info.Mode()&fs.ModeSymlink != 0:
			e.content, err = os.Readlink(path)
		}
		return errors.Join(err, ctx.Err(), l.admit(len(entries), size))
	})
	if err := cmp.Or(group.Wait(), err); err != nil {
		return "", err
	}
	hash := sha256.New()
	for _, e := range entries {
		fmt.Fprintf(hash, "%s %q\n", e.name, e.content)
	}
	return "sha256:" + hex.EncodeToString(hash.Sum(nil)), nil
}

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

func hashFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	buffer := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buffer)
	hash := sha256.New()
	_, err = io.CopyBuffer(hash, struct{ io.Reader }{file}, buffer[:]) // The wrapper hides WriteTo, which would allocate.
	return hex.EncodeToString(hash.Sum(nil)), err
}

// Usage counts what is below a folder that may be changing.
func Usage(dir string) (files int, size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if files++; err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return files, size
}

func (l Limits) admit(files int, size int64) error {
	switch {
	case files > l.Files:
		return fmt.Errorf("it has more than the limit of %d files", l.Files)
	case size > l.InstalledBytes:
		return fmt.Errorf("it is larger than the limit of %d MiB", l.InstalledBytes>>20)
	}
	return nil
}
