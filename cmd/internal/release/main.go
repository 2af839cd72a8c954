// Command release builds an archive of both programs for each platform, and a file of their checksums. Run it from the
// root of the checkout.
package main

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func main() {
	out := flag.String("out", "dist", "the folder for the archives")
	platforms := flag.String("platforms", "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64,windows/amd64,windows/arm64", "what to build for")
	flag.Parse()
	if err := release(*out, strings.Split(*platforms, ",")); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func release(out string, platforms []string) error {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var checksums strings.Builder
	for _, platform := range platforms {
		name, sum, err := buildArchive(out, platform)
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		fmt.Fprintf(&checksums, "%x  %s\n", sum, name)
		fmt.Println(filepath.Join(out, name))
	}
	return os.WriteFile(filepath.Join(out, "checksums.txt"), []byte(checksums.String()), 0o644)
}

func buildArchive(out, platform string) (name string, sum []byte, err error) {
	system, arch, _ := strings.Cut(platform, "/")
	staging, err := os.MkdirTemp("", "fentaris-release")
	if err != nil {
		return "", nil, err
	}
	defer os.RemoveAll(staging)
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", staging, "./cmd/fentaris", "./cmd/fentaris-edge")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+arch), os.Stderr
	if err := build.Run(); err != nil {
		return "", nil, err
	}

	name, pack := fmt.Sprintf("fentaris_%s_%s.tar.gz", system, arch), packTar
	if system == "windows" {
		name, pack = fmt.Sprintf("fentaris_%s_%s.zip", system, arch), packZip
	}
	file, err := os.Create(filepath.Join(out, name))
	if err != nil {
		return "", nil, err
	}
	hash := sha256.New()
	err = errors.Join(pack(io.MultiWriter(file, hash), os.DirFS(staging)), file.Close())
	return name, hash.Sum(nil), err
}

func packTar(w io.Writer, files fs.FS) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	return errors.Join(archive.AddFS(files), archive.Close(), compressed.Close())
}

func packZip(w io.Writer, files fs.FS) error {
	archive := zip.NewWriter(w)
	return errors.Join(archive.AddFS(files), archive.Close())
}
