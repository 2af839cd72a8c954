package hostfilter

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	smallBuffer, largeBuffer = 8 << 10, 256 << 10
	// halfOpenWait is how long one side may be silent after the other has finished.
	halfOpenWait = 5 * time.Minute
)

// largeBuffers is an httputil.BufferPool too.
var largeBuffers buffers

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte {
	if kept, ok := b.pool.Get().(*[largeBuffer]byte); ok {
		return kept[:]
	}
	return make([]byte, largeBuffer)
}

func (b *buffers) Put(buffer []byte) { b.pool.Put((*[largeBuffer]byte)(buffer)) }

// join copies between two connections until both have finished, and closes them.
func join(ctx context.Context, near, far net.Conn) {
	closeBoth := func() { _, _ = near.Close(), far.Close() }
	defer closeBoth()
	defer context.AfterFunc(ctx, closeBoth)()
	var halfOpen atomic.Bool
	pass := func(to, from net.Conn) {
		err := copyUpTo(to, from, math.MaxInt64, func() {
			if halfOpen.Load() {
				_ = from.SetReadDeadline(time.Now().Add(halfOpenWait))
			}
		})
		if !errors.Is(err, io.EOF) || closeWrite(to) != nil {
			closeBoth()
		}
		halfOpen.Store(true)
		_ = to.SetReadDeadline(time.Now().Add(halfOpenWait)) // It fails only for one that is closed.
	}
	var back sync.WaitGroup
	back.Go(func() { pass(near, far) })
	pass(far, near)
	back.Wait()
}

// copyUpTo calls waiting before each read. It holds a large buffer, or splices, only while much is coming.
func copyUpTo(to, from net.Conn, limit int64, waiting func()) error {
	small := make([]byte, smallBuffer)
	for buffer := small; limit > 0; {
		waiting()
		size, err := from.Read(buffer[:min(int64(len(buffer)), limit)])
		if limit -= int64(size); size > 0 {
			if _, err := to.Write(buffer[:size]); err != nil {
				return err
			}
		}
		switch large := len(buffer) == largeBuffer; {
		case err != nil:
			return err
		case !large && size == smallBuffer:
			buffer = largeBuffers.Get()
		case large && size < smallBuffer:
			largeBuffers.Put(buffer)
			buffer = small
		case size == largeBuffer:
			moved, err := splice(to, from, limit)
			if limit -= moved; err != nil {
				return err
			}
		}
	}
	return nil
}

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// earlyBytes is a connection of which some has been read already.
type earlyBytes struct {
	net.Conn
	early []byte
}

func withEarlyBytes(conn net.Conn, reader *bufio.Reader) net.Conn {
	early, _ := reader.Peek(reader.Buffered()) // That much is there.
	return &earlyBytes{conn, early}
}

func (c *earlyBytes) Read(into []byte) (int, error) {
	if len(c.early) == 0 {
		return c.Conn.Read(into)
	}
	size := copy(into, c.early)
	c.early = c.early[size:]
	return size, nil
}

func (c *earlyBytes) CloseWrite() error { return closeWrite(c.Conn) }
