// Package stdiobridge lets a client that only speaks stdio use a gateway, in either era. Its sessions outlast a restart
// of the gateway.
package stdiobridge

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

const maxRequests = 1024

type bridge struct {
	gateway upstream.Server
	// legacy is the client that sent initialize, if one has.
	legacy atomic.Pointer[upstream.Client]
	// calls counts the requests that are worth waiting for once the input has ended.
	calls sync.WaitGroup

	writing sync.Mutex
	output  io.Writer

	mu sync.Mutex
	// requests holds the way to cancel each of the client's requests, and listens the filters among them, by id.
	requests map[string]*context.CancelFunc
	listens  map[string]jsontext.Value
	// answers holds the gateway's questions that wait for the client, by id.
	answers      map[string]chan upstream.Reply
	lastQuestion int64
	inputEnded   chan struct{}
}

// Run relays between a client, on input and output, and the server that config describes. It returns when the input
// has ended and its requests are answered, or when ctx ends.
func Run(ctx context.Context, config upstream.Config, input io.Reader, output io.Writer) error {
	b := &bridge{
		output: output, inputEnded: make(chan struct{}),
		requests: map[string]*context.CancelFunc{}, listens: map[string]jsontext.Value{}, answers: map[string]chan upstream.Reply{},
	}
	config.Session = session{b}
	b.gateway = upstream.Open(config)
	defer func() { _ = b.gateway.Close() }()
	ended := make(chan error, 1)
	go func() {
		err := b.read(ctx, bufio.NewReader(input))
		close(b.inputEnded)
		b.calls.Wait()
		ended <- err
	}()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return nil
	}
}

func (b *bridge) read(ctx context.Context, input *bufio.Reader) error {
	var line []byte
	for {
		piece, more, err := input.ReadLine()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if len(line) <= mcpwire.MaxMessageBytes {
			line = append(line, piece...)
		}
		if !more {
			b.receive(ctx, bytes.TrimPrefix(line, []byte("\ufeff")))
			line = nil
		}
	}
}

func (b *bridge) receive(ctx context.Context, line []byte) {
	if len(bytes.TrimSpace(line)) == 0 {
		return
	}
	m, err := mcpwire.Parse(line[:min(len(line), mcpwire.MaxMessageBytes)])
	if len(line) > mcpwire.MaxMessageBytes {
		err = mcpwire.TooLarge()
	}
	if refusal, refused := errors.AsType[*mcpwire.Error](err); refused {
		b.write(mcpwire.Message{ID: m.ID, Error: refusal})
		return
	}
	switch {
	case m.IsRequest():
		b.begin(ctx, m)
	case m.IsResponse():
		b.mu.Lock()
		defer b.mu.Unlock()
		select {
		case b.answers[string(m.ID)] <- upstream.Reply{Result: m.Result, Error: m.Error}:
		default:
		}
	case m.Method == mcpwire.NotifyCancelled:
		b.mu.Lock()
		defer b.mu.Unlock()
		if cancel := b.requests[string(mcpwire.Get(m.Params, "requestId"))]; cancel != nil {
			(*cancel)()
		}
	default:
		b.gateway.Notify(m.Method, m.Params)
	}
}

func (b *bridge) begin(ctx context.Context, m mcpwire.Message) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.requests) >= maxRequests {
		b.write(mcpwire.Message{ID: m.ID, Error: mcpwire.Errorf(mcpwire.CodeInvalidRequest, "the limit of %d requests in flight is reached", maxRequests)})
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	b.requests[string(m.ID)] = &cancel
	client := b.clientOf(m)
	b.calls.Go(func() {
		defer cancel()
		reply, err := b.serve(ctx, m, client)
		b.mu.Lock()
		if b.requests[string(m.ID)] == &cancel {
			delete(b.requests, string(m.ID))
		}
		b.mu.Unlock()
		if err != nil {
			failure := fault.From(err, fault.UpstreamUnavailable)
			data, _ := json.Marshal(failure, jsontext.AllowInvalidUTF8(true))
			reply = upstream.Reply{Error: &mcpwire.Error{Code: mcpwire.CodeFentaris, Message: failure.Error(), Data: data}}
		}
		if ctx.Err() == nil {
			b.write(mcpwire.Message{ID: m.ID, Result: reply.Result, Error: reply.Error})
		}
	})
}

// clientOf describes the sender of a request: by the request itself, or else by the handshake.
func (b *bridge) clientOf(m mcpwire.Message) *upstream.Client {
	if m.Method == mcpwire.MethodInitialize {
		b.legacy.Store(&upstream.Client{
			Version:      mcpwire.GetString(m.Params, "protocolVersion"),
			Capabilities: mcpwire.Get(m.Params, "capabilities"), Info: mcpwire.Get(m.Params, "clientInfo"),
		})
	} else if meta := mcpwire.Get(m.Params, mcpwire.Meta); mcpwire.Get(meta, mcpwire.MetaVersion) != nil {
		return &upstream.Client{
			Era: mcpwire.Stateless, Version: mcpwire.GetString(meta, mcpwire.MetaVersion), Session: string(m.ID),
			Capabilities: mcpwire.Get(meta, mcpwire.MetaCapabilities), Info: mcpwire.Get(meta, mcpwire.MetaClientInfo),
			LogLevel: mcpwire.GetString(meta, mcpwire.MetaLogLevel),
		}
	}
	return b.legacy.Load()
}

func (b *bridge) serve(ctx context.Context, m mcpwire.Message, client *upstream.Client) (upstream.Reply, error) {
	switch {
	case m.Method == mcpwire.MethodPing:
		return upstream.Reply{}, nil
	case client == nil:
		return upstream.Reply{Error: mcpwire.Errorf(mcpwire.CodeInvalidParams, "send initialize first, or %q in params._meta", mcpwire.MetaVersion)}, nil
	case client.Era == mcpwire.Stateless && client.Version != mcpwire.StatelessVersion:
		return upstream.Reply{Error: &mcpwire.Error{Code: mcpwire.CodeUnsupportedVersion, Message: "Unsupported protocol version", Data: mcpwire.Object(
			mcpwire.Member{Name: "supported", Value: versions()}, mcpwire.Member{Name: "requested", Value: mcpwire.Quote(client.Version)})}}, nil
	case m.Method == mcpwire.MethodInitialize || m.Method == mcpwire.MethodDiscover:
		reply, err := b.gateway.Call(ctx, upstream.Request{Method: mcpwire.MethodDiscover, Client: client})
		reply.Result = greeting(reply.Result, client)
		return reply, err
	case m.Method == mcpwire.MethodListen:
		return b.listen(ctx, m, client)
	}
	return b.gateway.Call(ctx, upstream.Request{Method: m.Method, Params: m.Params, Client: client, Peer: b})
}

func versions() jsontext.Value {
	list, _ := json.Marshal(mcpwire.Versions())
	return list
}

// greeting gives what the gateway said of itself the shape of the client's era.
func greeting(discovered jsontext.Value, client *upstream.Client) jsontext.Value {
	if client.Era == mcpwire.Stateless {
		return mcpwire.Edit(discovered,
			mcpwire.Member{Name: "supportedVersions", Value: versions()},
			mcpwire.Member{Name: "resultType", Value: mcpwire.Quote(mcpwire.ResultComplete)},
			mcpwire.Member{Name: "ttlMs", Value: jsontext.Value("0")},
			mcpwire.Member{Name: "cacheScope", Value: mcpwire.Quote("private")})
	}
	version := client.Version
	if era, known := mcpwire.EraOf(version); !known || era != mcpwire.Legacy {
		version = mcpwire.LegacyVersion
	}
	return mcpwire.Edit(discovered,
		mcpwire.Member{Name: "protocolVersion", Value: mcpwire.Quote(version)},
		mcpwire.Member{Name: "serverInfo", Value: mcpwire.Get(discovered, mcpwire.Meta, mcpwire.MetaServerInfo)},
		mcpwire.Member{Name: "supportedVersions"}, mcpwire.Member{Name: mcpwire.Meta})
}

func (b *bridge) write(m mcpwire.Message) {
	line := m.Append(nil)
	mcpwire.Flatten(line)
	b.writing.Lock()
	defer b.writing.Unlock()
	// A client that has closed its end will close our input too.
	_, _ = b.output.Write(append(line, '\n'))
}

// Notify implements upstream.Peer. It waits for the client to read, which holds up only that client's own stream.
func (b *bridge) Notify(method string, params jsontext.Value) {
	b.write(mcpwire.Message{Method: method, Params: params})
}

// Ask implements upstream.Peer.
func (b *bridge) Ask(ctx context.Context, method string, params jsontext.Value) (upstream.Reply, error) {
	answer := make(chan upstream.Reply, 1)
	b.mu.Lock()
	b.lastQuestion++
	id := strconv.FormatInt(b.lastQuestion, 10)
	b.answers[id] = answer
	b.mu.Unlock()
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.answers, id)
	}()
	b.write(mcpwire.Message{ID: jsontext.Value(id), Method: method, Params: params})
	select {
	case reply := <-answer:
		return reply, nil
	case <-b.inputEnded:
		return upstream.Reply{}, errors.New("it has left")
	case <-ctx.Done():
		b.Notify(mcpwire.NotifyCancelled, mcpwire.Object(mcpwire.Member{Name: "requestId", Value: jsontext.Value(id)}))
		return upstream.Reply{}, ctx.Err()
	}
}
