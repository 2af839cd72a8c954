//go:build unix

package consent

import "golang.org/x/sys/unix"

func accessible(path string, write bool) error {
	if unix.Access(path, unix.R_OK) != nil {
		return errRead
	}
	if write && unix.Access(path, unix.W_OK) != nil {
		return errWrite
	}
	return nil
}
