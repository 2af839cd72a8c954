//go:build unix && !linux

package rawio

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// WriteNow writes as much of data as a pipe takes without waiting.
func WriteNow(pipe syscall.RawConn, data []byte) (written int, err error) {
	closed := pipe.Write(func(fd uintptr) bool {
		written, err = unix.Write(int(fd), data)
		return true
	})
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
		return 0, nil
	}
	return max(written, 0), errors.Join(closed, err)
}
