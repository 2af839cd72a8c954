package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// serveBaseline prints its address and serves until it is killed. Its echo servers end when their input closes.
func serveBaseline(handler http.Handler) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Printf("http://%s\n", listener.Addr())
	return http.Serve(listener, handler)
}

// pipe is one session's echo server, with buffers that every call reuses.
type pipe struct {
	in      io.WriteCloser
	server  *exec.Cmd
	out     *bufio.Reader
	request bytes.Buffer
}

// serveFloor is the least that a bridge from HTTP to stdio can do: it parses nothing and checks nothing. Each session
// makes one call at a time, and marks its one notification with a header.
func serveFloor([]string) error {
	var pipes sync.Map
	return serveBaseline(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		known, found := pipes.Load(r.Header.Get("Mcp-Session-Id"))
		if !found {
			server := exec.Command(os.Args[0], "echo")
			in, _ := server.StdinPipe()
			out, _ := server.StdoutPipe()
			if err := server.Start(); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
				return
			}
			id := rand.Text()
			known = &pipe{server: server, in: in, out: bufio.NewReaderSize(out, lineBuffer)}
			pipes.Store(id, known)
			w.Header().Set("Mcp-Session-Id", id)
		}
		p := known.(*pipe)
		if r.Method == http.MethodDelete {
			pipes.Delete(r.Header.Get("Mcp-Session-Id"))
			_, _ = p.in.Close(), p.server.Wait()
			return
		}
		p.request.Reset()
		_, _ = p.request.ReadFrom(r.Body) // The client checks every answer.
		p.request.WriteByte('\n')
		_, _ = p.in.Write(p.request.Bytes())
		if r.Header.Get(notificationHeader) != "" {
			w.WriteHeader(http.StatusAccepted)
			return
		}
		answer, _ := p.out.ReadSlice('\n')
		writeJSON(w, answer)
	}))
}

func writeJSON(w http.ResponseWriter, answer []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(answer)))
	_, _ = w.Write(answer) // The client checks every answer.
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func borrow() *bytes.Buffer {
	buffer := buffers.Get().(*bytes.Buffer)
	buffer.Reset()
	return buffer
}

// serveHTTPFloor is the floor in front of the HTTP server at the address that it is given.
func serveHTTPFloor(args []string) error {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: parallelSessions, DisableCompression: true}}
	return serveBaseline(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		in, out := borrow(), borrow()
		defer buffers.Put(in)
		defer buffers.Put(out)
		_, _ = in.ReadFrom(r.Body) // The client checks every answer.
		request, _ := http.NewRequestWithContext(r.Context(), http.MethodPost, args[0], in)
		request.Header = r.Header
		response, err := client.Do(request)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer response.Body.Close()
		_, _ = out.ReadFrom(response.Body)
		writeJSON(w, out.Bytes())
	}))
}

// serveSDKBridge is a bridge as one would write it with the official Go SDK: a server and a client for each session.
func serveSDKBridge([]string) error {
	return serveBaseline(mcp.NewStreamableHTTPHandler(func(r *http.Request) *mcp.Server {
		about := &mcp.Implementation{Name: "bridge", Version: "1"}
		connect := sync.OnceValues(func() (*mcp.ClientSession, error) {
			return mcp.NewClient(about, nil).Connect(context.Background(), &mcp.CommandTransport{Command: exec.Command(os.Args[0], "echo")},
				&mcp.ClientSessionOptions{ProtocolVersion: mcpwire.LegacyVersion})
		})
		server := mcp.NewServer(about, nil)
		server.AddTool(&mcp.Tool{Name: "echo0", InputSchema: json.RawMessage(`{"type":"object"}`)},
			func(ctx context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				upstream, err := connect()
				if err != nil {
					return nil, err
				}
				return upstream.CallTool(ctx, &mcp.CallToolParams{Name: call.Params.Name, Arguments: call.Params.Arguments})
			})
		return server
	}, &mcp.StreamableHTTPOptions{JSONResponse: true}))
}
