//go:build !linux

package rawio

import (
	"io"
	"net"
	"os"
)

func wrapConn(conn net.Conn) net.Conn { return conn }

// Reader returns a reader of a pipe.
func Reader(pipe *os.File) io.Reader { return pipe }
