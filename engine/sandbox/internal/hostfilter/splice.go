package hostfilter

import (
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"time"
)

const (
	// largeBody is the size from which a download is worth a connection of its own.
	largeBody = 4 << 20
	spliceFor = time.Second
)

// splicing has an element for each transfer that the kernel makes by itself, at half the cost of copying. They are few
// because each holds a large pipe, and a user whose pipes hold too much is given tiny ones in every program.
var splicing = make(chan struct{}, 4)

// splice moves up to limit bytes, for as long as it is let, and returns how many. Its error is nil if more may follow.
func splice(to, from net.Conn, limit int64) (int64, error) {
	target, source := tcpOf(to), tcpOf(from)
	if target == nil || source == nil {
		return 0, nil
	}
	select {
	case splicing <- struct{}{}:
		defer func() { <-splicing }()
	default:
		return 0, nil
	}
	_ = source.SetReadDeadline(time.Now().Add(spliceFor)) // One that is closed fails below.
	moved, err := io.CopyN(target, source, limit)
	if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, io.EOF) { // The next read meets the end again.
		err = nil
	}
	return moved, errors.Join(err, source.SetReadDeadline(time.Time{}))
}

// tcpOf returns nil for a connection that changes or holds some of its bytes.
func tcpOf(conn net.Conn) *net.TCPConn {
	switch conn := conn.(type) {
	case *net.TCPConn:
		return conn
	case *slot:
		return conn.TCPConn
	case *oneConnection:
		return tcpOf(conn.Conn)
	case *earlyBytes:
		if len(conn.early) == 0 {
			return tcpOf(conn.Conn)
		}
	}
	return nil
}

// isLargeDownload reports whether a response's body is many bytes that lie on its connection as they are.
func isLargeDownload(response *http.Response, far net.Conn) bool {
	return response.Request.Method == http.MethodGet && response.Request.Body == nil && response.StatusCode/100 == 2 &&
		response.StatusCode != http.StatusNoContent && response.ContentLength >= largeBody && tcpOf(far) != nil
}

// download takes both connections from net/http, which can only copy. Neither serves another request.
func download(w http.ResponseWriter, response *http.Response, far net.Conn) {
	maps.Copy(w.Header(), response.Header)
	w.Header().Set("Connection", "close")
	w.WriteHeader(response.StatusCode)
	near, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer near.Close()
	go func() { // A server that leaves ends it.
		_, _ = io.Copy(io.Discard, near)
		_ = far.Close()
	}()
	buffer := largeBuffers.Get()
	defer largeBuffers.Put(buffer)
	size, _ := response.Body.Read(buffer) // This is all that was read with the header. A failure comes again below.
	if _, err := near.Write(buffer[:size]); err == nil {
		_ = copyUpTo(near, far, response.ContentLength-int64(size), func() {}) // The server sees that the body is short.
	}
}
