// Package control is the channel from the owner's commands to a running agent: one question and one answer on a Unix
// socket. A workload may be able to reach the socket, so each question needs a token from the state folder.
package control

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/statefile"
)

const (
	addressFile = "control.json"
	// longestPath is what every platform allows a socket.
	longestPath = 100
	maxQuestion = 4 << 10
	maxCallers  = 32
	// patience is how long a caller may take to ask, or to read the answer.
	patience = 2 * time.Second
)

// ErrNoAgent means that nothing listens for this state folder.
var ErrNoAgent = errors.New("the agent is not running")

type address struct {
	Socket string `json:"socket"`
	Token  string `json:"token"`
}

type question[Request any] struct {
	Token   string  `json:"token"`
	Request Request `json:"request"`
}

type answer[Reply any] struct {
	Reply Reply  `json:"reply"`
	Error string `json:"error,omitzero"`
}

// Serve answers questions until stop is called. The caller holds the state folder's run lock.
func Serve[Request, Reply any](stateDir string, handle func(context.Context, Request) (Reply, error)) (stop func(), err error) {
	published := address{Socket: filepath.Join(stateDir, "control.sock"), Token: rand.Text()}
	spare := ""
	if len(published.Socket) > longestPath {
		if spare, err = os.MkdirTemp("", "fentaris-edge-"); err != nil {
			return nil, err
		}
		published.Socket = filepath.Join(spare, "control.sock")
	}
	if err := statefile.Remove(published.Socket); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", published.Socket)
	if err != nil {
		cancel()
		return nil, fmt.Errorf("open the control socket: %w", err)
	}
	var running sync.WaitGroup
	running.Go(func() {
		places := make(chan struct{}, maxCallers)
		for ctx.Err() == nil {
			conn, err := listener.Accept()
			if err != nil {
				select { // Descriptors may have run out.
				case <-ctx.Done():
				case <-time.After(100 * time.Millisecond):
				}
				continue
			}
			places <- struct{}{}
			running.Go(func() {
				respond(ctx, conn, published.Token, handle)
				<-places
			})
		}
	})
	stop = func() {
		cancel()
		_ = statefile.Remove(filepath.Join(stateDir, addressFile)) // If it stays, it names a dead socket.
		_ = listener.Close()
		running.Wait()
		if spare != "" {
			_ = os.Remove(spare)
		}
	}
	if err := statefile.Save(filepath.Join(stateDir, addressFile), published); err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

func respond[Request, Reply any](ctx context.Context, conn net.Conn, token string, handle func(context.Context, Request) (Reply, error)) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience))
	var asked question[Request]
	var given answer[Reply]
	err := json.UnmarshalDecode(jsontext.NewDecoder(io.LimitReader(conn, maxQuestion)), &asked)
	if err != nil || subtle.ConstantTimeCompare([]byte(asked.Token), []byte(token)) != 1 {
		given.Error = "refused: the request lacks the token from the agent's state folder"
	} else if given.Reply, err = handle(ctx, asked.Request); err != nil {
		given.Error = err.Error()
	}
	_ = conn.SetDeadline(time.Now().Add(patience))
	_ = json.MarshalWrite(conn, given, jsontext.AllowInvalidUTF8(true)) // The caller may have left.
}

// Ask puts one question to the agent of a state folder.
func Ask[Request, Reply any](ctx context.Context, stateDir string, request Request) (Reply, error) {
	var given answer[Reply]
	published, err := statefile.Load[address](filepath.Join(stateDir, addressFile))
	if err != nil {
		return given.Reply, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", published.Socket)
	if err != nil {
		return given.Reply, ErrNoAgent
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err = json.MarshalWrite(conn, question[Request]{published.Token, request}); err == nil {
		err = json.UnmarshalDecode(jsontext.NewDecoder(conn), &given)
	}
	switch {
	case err != nil:
		return given.Reply, fmt.Errorf("the agent did not answer: %w", errors.Join(ctx.Err(), err))
	case given.Error != "":
		return given.Reply, errors.New(given.Error)
	}
	return given.Reply, nil
}
