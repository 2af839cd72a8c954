package edgeproto

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"sync"

	"github.com/coder/websocket"
)

// socket carries each frame as one binary WebSocket message. It passes no context that can end, because that would
// close the connection and cost a goroutine hop.
type socket struct {
	conn *websocket.Conn
	cork *cork
}

func newSocket(conn *websocket.Conn, cork *cork) Conn {
	conn.SetReadLimit(MaxFrame)
	return socket{conn, cork}
}

// AcceptWebSocket upgrades a request. On failure it has answered it.
func AcceptWebSocket(w http.ResponseWriter, r *http.Request) (Conn, error) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return nil, err
	}
	return newSocket(conn, nil), nil
}

func (s socket) NextFrame() (io.Reader, error) {
	_, reader, err := s.conn.Reader(context.Background())
	return reader, err
}

func (s socket) WriteFrame(frame []byte) error {
	if s.cork == nil {
		return s.conn.Write(context.Background(), websocket.MessageBinary, frame)
	}
	return s.cork.gather(func() error { return s.conn.Write(context.Background(), websocket.MessageBinary, frame) })
}

func (s socket) Close() error { return s.conn.CloseNow() }

// cork makes a frame one write. A WebSocket client masks what it sends 4 KiB at a time, and would write each piece.
type cork struct {
	io.ReadWriteCloser
	next http.RoundTripper

	mu       sync.Mutex
	gathered *bytes.Buffer
}

// RoundTrip puts the cork between the library and the upgraded connection.
func (c *cork) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := c.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusSwitchingProtocols {
		if upgraded, ok := response.Body.(io.ReadWriteCloser); ok {
			c.ReadWriteCloser, response.Body = upgraded, c
		}
	}
	return response, err
}

func (c *cork) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.gathered == nil {
		return c.ReadWriteCloser.Write(data)
	}
	return c.gathered.Write(data)
}

func (c *cork) gather(write func() error) error {
	buffer := borrowBuffer()
	defer frameBuffers.Put(buffer)
	c.mu.Lock()
	c.gathered = buffer
	c.mu.Unlock()
	err := write()
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		_, err = c.ReadWriteCloser.Write(buffer.Bytes())
	}
	c.gathered = nil
	return err
}
