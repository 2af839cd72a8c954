package supervisor

import (
	"context"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/edgeagent/internal/consent"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// shortestSecret is the length below which a value occurs in any text by chance, so that masking it would garble
// every result and give the value away as well.
const shortestSecret = 4

// privacy is what must not leave the device.
type privacy struct {
	// secrets go from everything, and all, which has the granted paths too, from everything but a call's own payload.
	secrets, all *redact.Redactor
}

func newPrivacy(local consent.Resolved, ground consent.Ground) privacy {
	var secrets []string
	for _, secret := range local.Secrets {
		secrets = append(secrets, secret)
		for line := range strings.Lines(secret) { // Standard error is cleaned a line at a time.
			if line = strings.TrimSpace(line); len(line) >= 4*shortestSecret {
				secrets = append(secrets, line)
			}
		}
	}
	secrets = slices.DeleteFunc(secrets, func(secret string) bool { return len(secret) < shortestSecret })
	return privacy{redact.New(secrets...), redact.New(slices.Concat(secrets, local.Read, local.Write, []string{ground.StateDir})...)}
}

func (p privacy) fault(err error, fallback fault.Code) *fault.Error {
	failure := *fault.From(err, fallback)
	failure.Message = p.all.String(failure.Message)
	return &failure
}

func (p privacy) reply(method string, reply upstream.Reply) upstream.Reply {
	switch {
	case reply.Error != nil:
		return upstream.Reply{Error: &mcpwire.Error{Code: reply.Error.Code, Message: p.all.String(reply.Error.Message), Data: p.all.JSON(reply.Error.Data)}}
	case method == mcpwire.MethodListTools || method == mcpwire.MethodListPrompts:
		return upstream.Reply{Result: p.all.JSON(reply.Result)}
	}
	return upstream.Reply{Result: p.secrets.JSON(reply.Result)}
}

// manifest returns what the gateway may store. Resources and their templates name the owner's files, so they are left
// out, and are listed only for a client that asks.
func (p privacy) manifest(m *upstream.Manifest) *upstream.Manifest {
	items := func(list []upstream.Item) (cleaned []upstream.Item) {
		for _, item := range list {
			cleaned = append(cleaned, upstream.Item{Name: p.all.String(item.Name), Definition: p.all.JSON(item.Definition)})
		}
		return cleaned
	}
	return &upstream.Manifest{
		Info: p.all.JSON(m.Info), Capabilities: p.all.JSON(m.Capabilities), Instructions: p.all.String(m.Instructions),
		Tools: items(m.Tools), Prompts: items(m.Prompts),
	}
}

// guardedPeer cleans what a server says to a client.
type guardedPeer struct {
	next    upstream.Peer
	edition *edition
}

func (e *edition) guard(peer upstream.Peer) upstream.Peer {
	if peer == nil {
		return nil
	}
	return guardedPeer{peer, e}
}

func (g guardedPeer) Notify(method string, params jsontext.Value) {
	redactor := g.edition.privacy.secrets
	if method == mcpwire.NotifyMessage {
		redactor = g.edition.privacy.all
	}
	g.next.Notify(method, redactor.JSON(params))
}

func (g guardedPeer) Ask(ctx context.Context, method string, params jsontext.Value) (upstream.Reply, error) {
	return g.next.Ask(ctx, method, g.edition.privacy.secrets.JSON(params))
}
