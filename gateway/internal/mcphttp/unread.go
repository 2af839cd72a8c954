package mcphttp

import (
	"log/slog"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/gateway/internal/observe"
)

const (
	// maxUnread is how much may wait for one user's clients before further answers get only shortStall for each piece.
	// A client that reads loses nothing by it, and one that does not cannot fill the gateway's memory.
	maxUnread  = 64 << 20
	shortStall = 2 * time.Second
	// uncounted is the size of a write that is not worth the lock.
	uncounted = 64 << 10
)

// unread counts the bytes that are being written to each user.
type unread struct {
	observer *observe.Observer
	mu       sync.Mutex
	byUser   map[string]int
}

// add reports whether the user is over the bound afterwards.
func (u *unread) add(user string, bytes int) (over bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	total := u.byUser[user] + bytes
	if u.byUser[user] = total; total == 0 {
		delete(u.byUser, user)
	}
	return total > maxUnread
}

// write sends data in pieces, each of which the client must take within the stall time.
func (s *stream) write(data []byte) {
	stall := s.stall
	if size := len(data); size > uncounted {
		if s.unread.add(s.user, size) {
			stall = min(stall, shortStall)
		}
		defer s.unread.add(s.user, -size)
	}
	for len(data) > 0 && !s.broken {
		_ = s.control.SetWriteDeadline(time.Now().Add(stall)) // A forwarded request has its own bounds.
		n, err := s.w.Write(data[:min(len(data), piece)])
		if data, s.broken = data[n:], err != nil; os.IsTimeout(err) {
			s.unread.observer.Warn("client.disconnected", slog.String("user", s.user), slog.Duration("read_limit", stall))
		}
	}
}

// relayed writes another gateway's answer under the same bounds as one of this gateway's own.
type relayed struct {
	http.ResponseWriter
	stream *stream
}

func (r relayed) Write(data []byte) (int, error) {
	if r.stream.write(data); r.stream.broken {
		return 0, http.ErrAbortHandler
	}
	return len(data), nil
}

func (r relayed) Unwrap() http.ResponseWriter { return r.ResponseWriter }
