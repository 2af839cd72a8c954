package main

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/syncs"
)

// simulatedAgent speaks the real protocol and reconnects as the real agent does, but runs no server. It consents to
// every recipe at once, so each change costs the gateway a manifest as well as a status.
type simulatedAgent struct {
	edgeproto.Client
	tokens edgeproto.Tokens
	hello  edgeproto.Hello
}

// simulatedManifest has about the size of the npm filesystem server's.
var simulatedManifest = func() jsontext.Value {
	var tools []string
	for i := range 14 {
		tools = append(tools, fmt.Sprintf(`{"name":"tool_%d","definition":{"name":"tool_%[1]d","description":%q,"inputSchema":{"type":"object"}}}`,
			i, strings.Repeat("What it does. ", 60)))
	}
	return jsontext.Value(`{"tools":[` + strings.Join(tools, ",") + `]}`)
}()

func enrolSimulated(ctx context.Context, client *http.Client, baseURL, token, name string) (*simulatedAgent, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	a := &simulatedAgent{
		Client: edgeproto.Client{HTTP: client, BaseURL: baseURL, Key: key},
		hello:  edgeproto.Hello{Instance: rand.Text(), Facts: edgeproto.Facts{Platform: "linux/amd64", Capacity: 32}},
	}
	enrolled, err := a.Enrol(ctx, edgeproto.EnrolRequest{JoinToken: token, Profile: edgeproto.Profile{Name: name}})
	a.tokens = enrolled.Tokens
	return a, err
}

// run keeps the agent connected until ctx ends, and counts it in connected while it is.
func (a *simulatedAgent) run(ctx context.Context, connected *atomic.Int64) {
	for failures := 0; ctx.Err() == nil; failures++ {
		if a.serve(ctx, connected) {
			failures = 0
		}
		longest := syncs.Backoff(500*time.Millisecond, 16*time.Second, failures)
		select {
		case <-ctx.Done():
		case <-time.After(longest/2 + mathrand.N(longest/2)):
		}
	}
}

func (a *simulatedAgent) serve(ctx context.Context, connected *atomic.Int64) (wasWelcomed bool) {
	conn, err := a.Dial(ctx, a.tokens.Access)
	if edgeproto.Refused(err, edgeproto.ReasonBadToken) {
		a.tokens, _ = a.Refresh(ctx, a.tokens.Refresh) // The next attempt tells.
	}
	if err != nil {
		return false
	}
	link, err := edgeproto.Greet(ctx, conn, a.Key, a.hello, func(edgeproto.Welcome) func(*edgeproto.Stream) { return nil })
	if err != nil {
		return false
	}
	defer link.Close()
	a.hello.Generation = link.Welcome.Generation
	connected.Add(1)
	defer connected.Add(-1)
	for beat := time.Now().Add(link.Welcome.Heartbeat.Duration()); err == nil && ctx.Err() == nil; {
		waiting, cancel := context.WithDeadline(ctx, beat)
		var message edgeproto.Message
		message, err = link.Recv(waiting)
		if err != nil && waiting.Err() != nil {
			beat, err = beat.Add(link.Welcome.Heartbeat.Duration()), link.Send(ctx, edgeproto.Message{Heartbeat: &edgeproto.Heartbeat{}})
		} else if message.Desired != nil {
			a.hello.DesiredVersion, err = message.Desired.Version, acknowledgeAll(ctx, link, message.Desired)
		}
		cancel()
	}
	return true
}

func acknowledgeAll(ctx context.Context, link *edgeproto.Link, desired *edgeproto.Desired) error {
	status := &edgeproto.Status{DesiredVersion: desired.Version}
	for _, d := range desired.Deployments {
		if err := d.Verify(); err != nil {
			return err
		}
		if err := link.Send(ctx, edgeproto.Message{Manifest: &edgeproto.Manifest{MCP: d.MCP, Digest: d.Digest, Content: simulatedManifest}}); err != nil {
			return err
		}
		status.Deployments = append(status.Deployments, edgeproto.DeploymentStatus{MCP: d.MCP, Digest: d.Digest, Readiness: edgeproto.Ready})
	}
	return link.Send(ctx, edgeproto.Message{Status: status})
}
