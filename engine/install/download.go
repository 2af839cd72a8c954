package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

const thisPlatform = runtime.GOOS + "/" + runtime.GOARCH

func (a *Attempt) installBinary(ctx context.Context) error {
	download, ok := a.Recipe.Binary[thisPlatform]
	if !ok {
		return fmt.Errorf("it has no download for %s, only for %s", thisPlatform, strings.Join(slices.Sorted(maps.Keys(a.Recipe.Binary)), ", "))
	}
	return a.fetch(ctx, download)
}

func (a *Attempt) fetch(ctx context.Context, download catalog.Download) error {
	return a.Receive(ctx, download, func(file io.Writer) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, download.URL, nil)
		if err != nil {
			return err
		}
		// Otherwise a .tar.gz that is served with Content-Encoding: gzip would arrive unpacked, with another digest.
		request.Header.Set("Accept-Encoding", "identity")
		host := request.URL.Host
		a.Progress("Downloading from " + host)
		client, err := a.Client()
		if err != nil {
			return err
		}
		request.Close = true
		response, err := client.Do(request)
		if err != nil {
			// The outer error is a *url.Error, whose address may hold a signature.
			return TransientError{fmt.Errorf("download from %s: %w", host, errors.Unwrap(err))}
		}
		defer response.Body.Close()
		switch {
		case response.StatusCode >= 500 || response.StatusCode == http.StatusTooManyRequests:
			return TransientError{fmt.Errorf("%s answered %s", host, response.Status)}
		case response.StatusCode != http.StatusOK:
			return fmt.Errorf("%s answered %s", host, response.Status)
		case response.ContentLength > a.Limits.DownloadBytes:
			return a.Limits.downloadTooLarge()
		}
		size, err := io.Copy(file, response.Body)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return TransientError{fmt.Errorf("the download was cut short after %d bytes", size)}
		}
		return err
	})
}

func (l Limits) downloadTooLarge() error {
	return fmt.Errorf("the download is larger than the limit of %d MiB", l.DownloadBytes>>20)
}

// Receive stores what produce writes, and unpacks it only once its digest is known to be right.
func (a *Attempt) Receive(ctx context.Context, download catalog.Download, produce func(io.Writer) error) error {
	path := filepath.Join(a.Scratch, "download")
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out := &bounded{to: file, left: a.Limits.DownloadBytes, tooMuch: a.Limits.downloadTooLarge()}
	err = produce(out)
	if err = cmp.Or(out.failure, err, file.Close()); err != nil {
		return err
	}
	sum, err := hashFile(path)
	if err != nil {
		return err
	}
	if sum != download.SHA256 {
		return fmt.Errorf("the download has sha256 %s, and the recipe pins %s", sum, download.SHA256)
	}
	if download.Format != catalog.FormatFile {
		a.Progress("Unpacking")
		return unpack(ctx, path, a.Dir, download.Format, download.StripComponents, a.Limits)
	}
	target := filepath.Join(a.Dir, slices.Collect(maps.Values(a.Recipe.Outputs))[0])
	if runtime.GOOS == "windows" && filepath.Ext(target) == "" {
		target += ".exe"
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	return os.Rename(path, target)
}
