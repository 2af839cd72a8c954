package cli

import (
	"fmt"
	"os"
)

// checkReplaceable keeps a command's output from taking the place of anything but an empty file, or earlier output of its
// kind. A link to an empty file, as /dev/stdout may be, is not one: the link would be replaced.
func checkReplaceable(path, kind string, isOfKind func(*os.File) bool) error {
	if own, err := os.Lstat(path); err != nil || own.Mode().IsRegular() && own.Size() == 0 {
		return nil //nolint:nilerr // Writing reports a path that cannot be used.
	}
	existing, err := os.Stat(path)
	if err != nil {
		return nil //nolint:nilerr // A link to nothing holds nothing.
	}
	if existing.Mode().IsRegular() {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		if isOfKind(file) {
			return nil
		}
	}
	return fmt.Errorf("%s exists and is not %s: choose another name", path, kind)
}
