package install

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/realpath"
)

var fuzzLimits = Limits{InstalledBytes: 1 << 20, Files: 50, Expansion: 200}

// checkUnpacking holds what an archive leaves, accepted or not, to the folder and the limits.
func checkUnpacking(t *testing.T, format catalog.Format, content []byte, strip int) {
	root, _ := filepath.EvalSymlinks(t.TempDir())
	archive, dir := filepath.Join(root, "archive"), filepath.Join(root, "in")
	if os.WriteFile(archive, content, 0o600) != nil || os.Mkdir(dir, 0o700) != nil {
		t.Fatal("the folder could not be prepared")
	}
	refused := unpack(t.Context(), archive, dir, format, strip, fuzzLimits)
	if beside, _ := os.ReadDir(root); len(beside) != 2 {
		t.Errorf("beside the installation: %v", beside)
	}
	var files, size int64
	_ = filepath.WalkDir(dir, func(path string, found fs.DirEntry, _ error) error {
		info, err := found.Info()
		if err != nil || path == dir {
			return nil //nolint:nilerr // A name may be too long to look up.
		}
		if files++; info.Mode().IsRegular() {
			size += info.Size()
		}
		if info.Mode()&^(fs.ModePerm|fs.ModeDir|fs.ModeSymlink) != 0 {
			t.Errorf("%s has the mode %s", path, info.Mode())
		}
		if target, err := filepath.EvalSymlinks(path); refused == nil && err == nil && !realpath.Within(target, dir) {
			t.Errorf("%s leads to %s", path, target)
		}
		return nil
	})
	if files > int64(fuzzLimits.Files) || size > fuzzLimits.InstalledBytes {
		t.Errorf("it left %d files and %d bytes (%v)", files, size, refused)
	}
}

// A checksum stops most changes to an archive's bytes, so this one changes its entries.
func FuzzArchiveEntries(f *testing.F) {
	f.Add("a/up", "..", "out", "a/up/..", "out/file", uint8(0b0101), uint8(0))
	f.Add("top/bin/server", "text", "top/link", "top/bin/server", "top/dir/", uint8(0b1000), uint8(1))
	f.Add(string(bytes.Repeat([]byte("a/"), 60))+"file", "", "b", "", "c", uint8(0), uint8(0))
	f.Fuzz(func(t *testing.T, first, firstContent, second, secondContent, third string, kinds, strip uint8) {
		var packed bytes.Buffer
		writer, zipped := tar.NewWriter(&packed), []entry{}
		for i, e := range []entry{{name: first, content: firstContent}, {name: second, content: secondContent}, {name: third}} {
			e.kind = []byte{tar.TypeReg, tar.TypeSymlink, tar.TypeLink, tar.TypeDir}[kinds>>(2*i)&3]
			if len(e.name) > 4096 || !e.writeTo(writer) {
				return
			}
			zipped = append(zipped, e)
		}
		_ = writer.Close()
		checkUnpacking(t, catalog.FormatTarGz, gzipped(packed.Bytes()), int(strip%3))
		checkUnpacking(t, catalog.FormatZip, zipOf(zipped...), int(strip%3))
	})
}

func FuzzArchiveBytes(f *testing.F) {
	entries := []entry{{name: "bin/server", content: "text", kind: tar.TypeReg}, {name: "link", content: "bin/server", kind: tar.TypeSymlink}}
	var plain bytes.Buffer
	writer := tar.NewWriter(&plain)
	for _, e := range entries {
		e.writeTo(writer)
	}
	_ = writer.Close()
	f.Add(plain.Bytes(), false)
	f.Add(zipOf(entries...), true)
	f.Fuzz(func(t *testing.T, content []byte, isZip bool) {
		if isZip {
			checkUnpacking(t, catalog.FormatZip, content, 0)
		} else {
			checkUnpacking(t, catalog.FormatTarGz, gzipped(content), 0)
		}
	})
}

func gzipped(content []byte) []byte {
	var out bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&out, gzip.NoCompression)
	_, _ = writer.Write(content)
	_ = writer.Close()
	return out.Bytes()
}

// entry is a file, or a link whose content is its target.
type entry struct {
	name, content string
	kind          byte
}

func (e entry) writeTo(writer *tar.Writer) bool {
	header := &tar.Header{Name: e.name, Typeflag: e.kind, Mode: 0o4755, Linkname: e.content}
	if e.kind == tar.TypeReg {
		header.Linkname, header.Size = "", int64(len(e.content))
	}
	if writer.WriteHeader(header) != nil {
		return false
	}
	_, _ = io.WriteString(writer, e.content[:header.Size])
	return true
}

func zipOf(entries ...entry) []byte {
	var packed bytes.Buffer
	writer := zip.NewWriter(&packed)
	for _, e := range entries {
		header := &zip.FileHeader{Name: e.name, Method: zip.Deflate}
		header.SetMode(map[byte]fs.FileMode{tar.TypeSymlink: fs.ModeSymlink}[e.kind] | fs.ModeSetuid | 0o755)
		if file, err := writer.CreateHeader(header); err == nil {
			_, _ = io.WriteString(file, e.content)
		}
	}
	_ = writer.Close()
	return packed.Bytes()
}
