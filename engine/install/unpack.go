package install

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

const (
	// freeExpansion is what any archive may unpack to: small ones are mostly padding, which compresses very well.
	freeExpansion = 1 << 20
	// maxPathBytes bounds an entry's name and a link's target, as the kernel bounds a path.
	maxPathBytes = 4096
)

// unpacker writes entries that it does not trust into one folder. The Root keeps every write inside it.
type unpacker struct {
	root   *os.Root
	limits Limits
	strip  int
	// allowed is the size that the archive's own size permits.
	allowed, size int64
	files         int
	// folders holds those that count among the files, whether they have an entry or are only part of a name.
	folders map[string]bool
	// links are made last, so that nothing is written through one.
	links [][2]string
}

// unpackWith runs read, which hands entries to the unpacker, and then makes and checks the links.
func unpackWith(dir string, limits Limits, read func(*unpacker) error) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	u := &unpacker{root: root, limits: limits, allowed: limits.InstalledBytes, folders: map[string]bool{".": true}}
	if err := read(u); err != nil {
		return err
	}
	for _, link := range u.links {
		if err := root.MkdirAll(filepath.Dir(link[0]), 0o755); err != nil {
			return err
		}
	}
	for _, link := range u.links {
		if err := root.Symlink(link[1], link[0]); err != nil {
			return fmt.Errorf("the link %q cannot be made: %w", link[0], err)
		}
	}
	// Links that each look harmless can lead out together, so follow them for real.
	for _, link := range u.links {
		if _, err := root.Stat(link[0]); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("the link %q points outside the installation, or at itself", link[0])
		}
	}
	return nil
}

func unpack(ctx context.Context, archive, dir string, format catalog.Format, strip int, limits Limits) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	err = unpackWith(dir, limits, func(u *unpacker) error {
		u.strip, u.allowed = strip, max(info.Size()*limits.Expansion, freeExpansion)
		if format == catalog.FormatZip {
			return u.zip(ctx, file, info.Size())
		}
		return u.tarGz(ctx, file)
	})
	if err != nil {
		return fmt.Errorf("unpack the %s archive: %w", format, err)
	}
	return nil
}

func (u *unpacker) tarGz(ctx context.Context, file io.Reader) error {
	plain, err := gzip.NewReader(file)
	if err != nil {
		return err
	}
	archive := tar.NewReader(plain)
	for ctx.Err() == nil {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
		case header.Typeflag == tar.TypeXGlobalHeader:
		case header.Typeflag == tar.TypeLink:
			err = u.hardLink(header.Name, header.Linkname)
		case header.Typeflag == tar.TypeSymlink:
			err = u.add(header.Name, fs.ModeSymlink, 0, strings.NewReader(header.Linkname))
		default:
			err = u.add(header.Name, header.FileInfo().Mode(), header.Size, archive)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (u *unpacker) zip(ctx context.Context, file io.ReaderAt, size int64) error {
	archive, err := zip.NewReader(file, size)
	if err != nil {
		return err
	}
	for _, entry := range archive.File {
		content, err := entry.Open() // It fails a read past the declared size.
		if err != nil {
			return err
		}
		err = u.add(entry.Name, entry.Mode(), int64(min(entry.UncompressedSize64, 1<<60)), content)
		if err = errors.Join(err, content.Close(), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// place returns where an entry goes, or "" for one that is stripped away.
func (u *unpacker) place(name string) (string, error) {
	if len(name) > maxPathBytes {
		return "", fmt.Errorf("the name of the entry %.64q is over the limit of %d bytes", name, maxPathBytes)
	}
	slashed := strings.ReplaceAll(name, `\`, "/")
	if slices.Contains(strings.Split(slashed, "/"), "..") || !filepath.IsLocal(filepath.FromSlash(slashed)) {
		return "", fmt.Errorf("the entry %q would be written outside the installation", name)
	}
	parts := strings.Split(path.Clean(slashed), "/")
	if len(parts) <= u.strip || parts[0] == "." {
		return "", nil
	}
	return filepath.Join(parts[u.strip:]...), nil
}

// add takes one entry. A link's content is its target.
func (u *unpacker) add(name string, mode fs.FileMode, size int64, content io.Reader) error {
	place, err := u.place(name)
	if err != nil {
		return err
	}
	for folder := filepath.Dir(place); !u.folders[folder]; folder = filepath.Dir(folder) {
		u.folders[folder] = true
		u.files++
	}
	u.files, u.size = u.files+1, u.size+min(size, u.limits.InstalledBytes+1)
	if err := u.limits.admit(u.files, u.size); err != nil {
		return err
	}
	if u.size > u.allowed {
		return fmt.Errorf("it expands to more than the limit of %d times its size", u.limits.Expansion)
	}
	switch {
	case place == "":
		return nil
	case mode.IsDir():
		u.folders[place] = true
		return u.root.MkdirAll(place, 0o755)
	case mode&fs.ModeSymlink != 0:
		target, err := io.ReadAll(io.LimitReader(content, maxPathBytes))
		if text := string(target); path.IsAbs(text) || filepath.IsAbs(text) || !filepath.IsLocal(filepath.Join(filepath.Dir(place), text)) {
			return fmt.Errorf("the link %q points outside the installation", name)
		}
		u.links = append(u.links, [2]string{place, string(target)})
		return err
	case !mode.IsRegular():
		return fmt.Errorf("the entry %q is a device, pipe or socket", name)
	}
	if err := u.root.MkdirAll(filepath.Dir(place), 0o755); err != nil {
		return err
	}
	file, err := u.root.OpenFile(place, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644|mode&0o111)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("the entry %q occurs twice", name)
	} else if err != nil {
		return err
	}
	_, err = io.CopyN(file, content, size)
	return errors.Join(err, file.Close())
}

// hardLink makes a copy, which counts against the limits as it will when it is verified.
func (u *unpacker) hardLink(name, target string) error {
	place, err := u.place(target)
	if err != nil || place == "" {
		return fmt.Errorf("the link %q points outside the installation", name)
	}
	return u.copy(name, u.root, place)
}

func (u *unpacker) copy(name string, from *os.Root, source string) error {
	info, err := from.Lstat(source)
	if err != nil {
		return err
	}
	if info.Mode()&fs.ModeSymlink != 0 {
		target, err := from.Readlink(source)
		return errors.Join(err, u.add(name, info.Mode(), 0, strings.NewReader(target)))
	}
	if !info.Mode().IsRegular() {
		return u.add(name, info.Mode(), 0, nil)
	}
	file, err := from.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	return u.add(name, info.Mode(), info.Size(), file)
}
