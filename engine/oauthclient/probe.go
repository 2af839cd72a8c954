package oauthclient

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/netguard"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

const probeTimeout = 10 * time.Second

// probed is how a server takes a client with no token.
type probed struct {
	challenge
	// answered is set if it spoke HTTP, challenged if it said 401 or 403, and public if it ever did so at a public address.
	answered, challenged, public bool
	// err is any other failure.
	err error
}

// probe asks for the server's tools, since some servers greet anyone.
func (s *Server) probe(ctx context.Context) probed {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	p := &prober{guard: s.guard}
	server := upstream.Open(upstream.Config{
		Name: s.Name, HTTPClient: &http.Client{Transport: p}, CallTimeout: probeTimeout, StartTimeout: probeTimeout,
		Launch: func(context.Context) (upstream.Launch, error) {
			return upstream.Launch{Launch: s.Launch, Redactor: s.redactor(), Tokens: p}, nil
		},
	})
	client := &upstream.Client{Version: mcpwire.LegacyVersion, Capabilities: jsontext.Value("{}")}
	_, err := server.Call(ctx, upstream.Request{Method: mcpwire.MethodListTools, Client: client})
	_ = server.Close() // This ends any session.
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.result.challenged {
		p.result.err = err
	}
	return p.result
}

// prober is the transport and the token source of a probe.
type prober struct {
	guard  netguard.Guard
	mu     sync.Mutex
	result probed
}

func (p *prober) RoundTrip(request *http.Request) (*http.Response, error) {
	response, found, err := p.guard.Send(request, netguard.Anywhere) // The operator chose this address.
	if err == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.result.answered, p.result.public = true, p.result.public || found == netguard.Public
	}
	return response, err
}

func (*prober) Token(context.Context) (string, error) { return "", nil }
func (*prober) Accepted()                             {}

func (p *prober) Refused(_ context.Context, refusal upstream.Refusal) (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.result.challenged, p.result.challenge = true, parseChallenge(refusal.Challenges)
	return "", fault.New(fault.AccountRequired, "The server wants a token.")
}
