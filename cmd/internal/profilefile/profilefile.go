// Package profilefile names and saves the files of `fentaris profile`.
package profilefile

import (
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"

	"github.com/fentaris/fentaris-go/engine/atomicfile"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// maxInflated is far more than any profile of a gateway.
const maxInflated = 64 << 20

// NewName returns a name that no file in the working folder has.
func NewName(profile adminapi.Profile) string {
	stem := "fentaris-" + profile.Kind
	if len(profile.OtherGateways) > 0 {
		stem += "-" + profile.Gateway
	}
	stem = url.QueryEscape(stem) + profile.Started.Local().Format("-20060102-150405") // No answer may choose a folder.
	for name, n := stem+".pprof", 2; ; name, n = fmt.Sprintf("%s-%d.pprof", stem, n), n+1 {
		if _, err := os.Lstat(name); err != nil {
			return name
		}
	}
}

// Check finds out whether Save would work, and leaves nothing behind.
func Check(path string) error {
	if err := checkReplaceable(path); err != nil {
		return err
	}
	errOnlyTrying := errors.New("only trying")
	if err := atomicfile.Write(path, 0o600, func(io.Writer) error { return errOnlyTrying }); !errors.Is(err, errOnlyTrying) {
		return err
	}
	return nil
}

// Save replaces a file only with a whole profile, and only if it is an earlier profile.
func Save(path string, data []byte) error {
	if err := checkReplaceable(path); err != nil {
		return err
	}
	return atomicfile.WriteFile(path, data, 0o600)
}

// checkReplaceable refuses a link too, such as /dev/stdout, since it would be replaced and not followed.
func checkReplaceable(path string) error {
	existing, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !existing.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file", path)
	case existing.Size() == 0:
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if !isProfile(file) {
		return fmt.Errorf("%s exists and is not a profile", path)
	}
	return nil
}

// isProfile looks for gzip around a protocol buffer with the unit "count" in its table of strings, as every kind has.
func isProfile(r io.Reader) bool {
	const number, bytes, stringTable = 0, 2, 6<<3 | 2
	inflated, err := gzip.NewReader(r)
	if err != nil {
		return false
	}
	rest, err := io.ReadAll(io.LimitReader(inflated, maxInflated))
	counts := false
	for len(rest) > 0 {
		tag := rest[0]
		value, width := binary.Uvarint(rest[1:])
		if width <= 0 {
			return false
		}
		switch rest = rest[1+width:]; {
		case tag&7 == bytes && value <= uint64(len(rest)):
			counts = counts || tag == stringTable && string(rest[:value]) == "count"
			rest = rest[value:]
		case tag&7 != number:
			return false
		}
	}
	return counts && err == nil
}
