package upstream

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/redact"
)

// wedgedAfter is how many times Config.Patience a server that has read server/discover may stay silent before it is
// taken to have choked on it.
const wedgedAfter = 5

// ownClient stands for Fentaris itself. It declares all that a client can, since some servers list a tool only for
// clients that could use it.
var ownClient = &Client{
	Version: mcpwire.LegacyVersion,
	Info:    jsontext.Value(`{"name":"fentaris","version":"1"}`),
	Capabilities: jsontext.Value(`{"elicitation":{"form":{},"url":{}},"sampling":{"tools":{}},"roots":{},` +
		`"extensions":{"io.modelcontextprotocol/ui":{"mimeTypes":["text/html;profile=mcp-app"]}}}`),
}

// greeting is what a server said of itself.
type greeting struct {
	era                              mcpwire.Era
	version                          string
	info, capabilities, instructions jsontext.Value
}

func (g *greeting) offers(path ...string) bool {
	return isOffered(mcpwire.Get(g.capabilities, path...))
}

// isOffered reads a capability. PHP writes an empty object as an empty array.
func isOffered(capability jsontext.Value) bool {
	kind := capability.Kind()
	return kind == '{' || kind == 't' || kind == '['
}

// result returns the greeting in the shape of a result of server/discover.
func (g *greeting) result() jsontext.Value {
	return mcpwire.Object(
		mcpwire.Member{Name: "supportedVersions", Value: mcpwire.Array(mcpwire.Quote(g.version))},
		mcpwire.Member{Name: "capabilities", Value: or(g.capabilities, emptyObject)},
		mcpwire.Member{Name: "instructions", Value: g.instructions},
		mcpwire.MetaWith(nil, mcpwire.Member{Name: mcpwire.MetaServerInfo, Value: g.info}))
}

// greeter is one way to greet a server that has just been started.
type greeter func(*conn, context.Context, *Client) (*greeting, error)

// greetLegacyFirst tries initialize and then, if that is refused, server/discover.
func (c *conn) greetLegacyFirst(ctx context.Context, client *Client) (*greeting, error) {
	g, err := c.initialize(ctx, client)
	if err == nil || c.ctx.Err() != nil || ctx.Err() != nil || asFailure(err).reason == reasonUnreachable || asFailure(err).isFinal() {
		return g, err
	}
	// A server that refuses initialize for a reason of its own may well ignore this.
	ctx, cancel := context.WithTimeout(ctx, 3*wedgedAfter*c.config.Patience)
	defer cancel()
	if g, discoverErr := c.discover(ctx, client); discoverErr == nil || asFailure(discoverErr).reason == reasonNoToken {
		return g, discoverErr
	}
	return nil, err
}

// greetStatelessFirst tries server/discover, and initialize as well once that has failed or is slow. The first to
// succeed wins, so a slow stateless server is not taken for a legacy one.
func (c *conn) greetStatelessFirst(ctx context.Context, client *Client) (*greeting, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type attempt struct {
		greeting *greeting
		err      error
	}
	attempts := make(chan attempt, 2)
	started, ended, silences := 0, 0, 0
	tryNext := func() {
		if ways := []func(context.Context, *Client) (*greeting, error){c.discover, c.initialize}; started < len(ways) {
			way := ways[started]
			started++
			go func() {
				g, err := way(ctx, client)
				attempts <- attempt{g, err}
			}()
		}
	}
	tryNext()
	ticker := time.NewTicker(c.config.Patience)
	defer ticker.Stop()
	for {
		select {
		case a := <-attempts:
			if ended++; a.err == nil || ended == cap(attempts) || asFailure(a.err).status == http.StatusTooManyRequests {
				return a.greeting, a.err
			}
			tryNext()
		case <-ticker.C:
			tryNext()
			if ended > 0 || !c.transport.heard() {
				continue
			}
			if silences++; silences > wedgedAfter {
				return nil, failuref(reasonProtocol, "fell silent after server/discover")
			}
		}
	}
}

func (c *conn) discover(ctx context.Context, client *Client) (*greeting, error) {
	reply, err := c.exchange(ctx, &call{Request: Request{Method: mcpwire.MethodDiscover, Client: client}, era: mcpwire.Stateless})
	if err != nil {
		return nil, err
	}
	if reply.Error != nil {
		return nil, c.refused(mcpwire.MethodDiscover, reply.Error)
	}
	if !lists(mcpwire.Get(reply.Result, "supportedVersions"), mcpwire.StatelessVersion) {
		return nil, failuref(reasonRefused, "speaks no version of MCP that Fentaris does")
	}
	return newGreeting(mcpwire.Stateless, mcpwire.StatelessVersion, mcpwire.Get(reply.Result, mcpwire.Meta, mcpwire.MetaServerInfo), reply.Result), nil
}

func newGreeting(era mcpwire.Era, version string, info, result jsontext.Value) *greeting {
	return &greeting{
		era: era, version: version, info: info,
		capabilities: mcpwire.Get(result, "capabilities"), instructions: mcpwire.Get(result, "instructions"),
	}
}

func (c *conn) initialize(ctx context.Context, client *Client) (*greeting, error) {
	return c.offer(ctx, offersOf(c.config.declare(client)))
}

// greetPlainly is for a new process, after one that ended or would not be greeted twice.
func greetPlainly(skipped int) greeter {
	return func(c *conn, ctx context.Context, client *Client) (*greeting, error) {
		offers := offersOf(c.config.declare(client))
		return c.offer(ctx, offers[min(skipped, len(offers)-1):])
	}
}

// offer sends initialize until an offer is taken. If none is, the failure is that of the first.
func (c *conn) offer(ctx context.Context, offers []Client) (*greeting, error) {
	var first error
	for range maxOffers {
		reply, err := c.exchange(ctx, &call{Request: Request{Method: mcpwire.MethodInitialize, Client: ownClient, Params: offers[0].params()}})
		if err == nil && reply.Error == nil {
			return legacyGreeting(reply.Result)
		}
		if first = cmp.Or(first, err); first == nil {
			first = c.refused(mcpwire.MethodInitialize, reply.Error)
		}
		if offers = afterRefusal(offers, reply.Error, err); len(offers) == 0 {
			break
		}
	}
	return nil, first
}

// firstVersion is the draft that became 2024-11-05. The earliest servers still name it.
const firstVersion = "2024-10-07"

func legacyGreeting(result jsontext.Value) (*greeting, error) {
	version := mcpwire.GetString(result, "protocolVersion")
	if era, known := mcpwire.EraOf(version); (!known || era != mcpwire.Legacy) && version != firstVersion {
		return nil, failuref(reasonRefused, "speaks MCP %.32q, which Fentaris does not", version)
	}
	return newGreeting(mcpwire.Legacy, version, mcpwire.Get(result, "serverInfo"), result), nil
}

// declare returns the client that a legacy server is told of, once and for all its calls.
func (c *Config) declare(client *Client) Client {
	if c.Shared {
		// Roots are left out because a server keeps them, and would apply one client's to all.
		declared := *ownClient
		declared.Capabilities = mcpwire.Edit(declared.Capabilities, mcpwire.Member{Name: "roots"})
		return declared
	}
	declared := Client{Version: client.Version, Info: or(client.Info, ownClient.Info), Capabilities: or(client.Capabilities, emptyObject)}
	if era, known := mcpwire.EraOf(client.Version); !known || era != mcpwire.Legacy {
		declared.Version = mcpwire.LegacyVersion
	}
	if client.Era == mcpwire.Stateless {
		// Its next request may declare more than this one. Each question is checked against the call that it is for.
		for _, name := range []string{"elicitation", "sampling"} {
			value := or(mcpwire.Get(client.Capabilities, name), mcpwire.Get(ownClient.Capabilities, name))
			declared.Capabilities = mcpwire.Edit(declared.Capabilities, mcpwire.Member{Name: name, Value: value})
		}
	}
	return declared
}

func (c *conn) refused(method string, err *mcpwire.Error) *failure {
	return failuref(reasonRefused, "refused %s: %s", method, c.quote(err.Error()))
}

// quote makes a server's own words fit for an error message.
func (c *conn) quote(text string) string {
	return redact.Clip(redact.Line(c.launch.redactor().String(text)), 300)
}

func lists(array jsontext.Value, text string) bool {
	for element := range mcpwire.Elements(array) {
		if mcpwire.String(element) == text {
			return true
		}
	}
	return false
}
