package proxy

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
)

const (
	// maxClientBytes bounds what a session stores of its client's description.
	maxClientBytes = 64 << 10
	// maxInstructions bounds one server's share of the instructions of /mcp.
	maxInstructions = 64 << 10
	tasksExtension  = "io.modelcontextprotocol/tasks"
)

// capabilities are the same whatever the servers can do, because the servers change while a session lasts.
var capabilities = jsontext.Value(`{"tools":{"listChanged":true},"prompts":{"listChanged":true},` +
	`"resources":{"subscribe":true,"listChanged":true},"logging":{},"completions":{}}`)

// Versions returns the protocol versions that clients may speak, as a JSON array.
func Versions() jsontext.Value {
	var versions []jsontext.Value
	for _, version := range mcpwire.Versions() {
		versions = append(versions, mcpwire.Quote(version))
	}
	return mcpwire.Array(versions...)
}

// Initialize starts a legacy session. It returns the token that names it, and the result of the handshake.
func (p *Proxy) Initialize(ctx context.Context, caller Caller, params jsontext.Value) (token string, result jsontext.Value, err error) {
	client := upstream.Client{
		Version: mcpwire.GetString(params, "protocolVersion"), Info: mcpwire.Get(params, "clientInfo").Clone(),
		Capabilities: relayedCapabilities(mcpwire.Get(params, "capabilities").Clone()),
	}
	v := p.viewerOf(caller.Principal.User)
	switch {
	case client.Version == "":
		return "", nil, mcpwire.Errorf(mcpwire.CodeInvalidParams, `initialize needs a "protocolVersion"`)
	case len(client.Info)+len(client.Capabilities) > maxClientBytes:
		return "", nil, mcpwire.Errorf(mcpwire.CodeInvalidParams, "clientInfo and capabilities are larger than the limit of %d KiB", maxClientBytes>>10)
	case caller.Endpoint != "" && !v.view.Reaches(caller.Endpoint):
		return "", nil, ErrNoEndpoint
	}
	if era, known := mcpwire.EraOf(client.Version); !known || era != mcpwire.Legacy {
		client.Version = mcpwire.LegacyVersion
	}
	greeting := p.greet(ctx, v, caller.Endpoint)
	if err := ctx.Err(); err != nil {
		return "", nil, err
	}
	token = rand.Text()
	_, err = p.claim(ctx, identity{legacySession, caller.Principal.User, token, caller.Endpoint}, func() sessionRecord {
		return sessionRecord{Principal: caller.Principal, Endpoint: caller.Endpoint, Routing: caller.Routing, Client: client}
	})
	return token, greeting.result(
		mcpwire.Member{Name: "protocolVersion", Value: mcpwire.Quote(client.Version)},
		mcpwire.Member{Name: "serverInfo", Value: greeting.info}), err
}

func (x *exchange) discover(ctx context.Context) jsontext.Value {
	p := x.session.proxy
	greeting := p.greet(ctx, p.viewerOf(x.Principal.User), x.Endpoint)
	return greeting.result(
		mcpwire.Member{Name: "supportedVersions", Value: Versions()},
		mcpwire.MetaWith(nil, mcpwire.Member{Name: mcpwire.MetaServerInfo, Value: greeting.info}))
}

// relayedCapabilities hides a client's support of tasks from servers: policy cannot judge the requests that follow a task.
func relayedCapabilities(offered jsontext.Value) jsontext.Value {
	if offered.Kind() != '{' {
		return emptyResult
	}
	if !bytes.Contains(offered, []byte("tasks")) {
		return offered
	}
	changes := []mcpwire.Member{{Name: "tasks"}}
	if extensions := mcpwire.Get(offered, "extensions"); extensions != nil {
		changes = append(changes, mcpwire.Member{Name: "extensions", Value: mcpwire.Edit(extensions, mcpwire.Member{Name: tasksExtension})})
	}
	return mcpwire.Edit(offered, changes...)
}

// greeting is how an endpoint describes itself to one user.
type greeting struct {
	info, capabilities jsontext.Value
	instructions       []string
}

func (g greeting) result(members ...mcpwire.Member) jsontext.Value {
	members = append(members, mcpwire.Member{Name: "capabilities", Value: g.capabilities})
	if len(g.instructions) > 0 {
		members = append(members, mcpwire.Member{Name: "instructions", Value: mcpwire.Quote(strings.Join(g.instructions, "\n\n"))})
	}
	return mcpwire.Object(members...)
}

// The parts of what a server says of itself.
const (
	aboutInfo = iota
	aboutExtensions
	aboutInstructions
	aboutCount
)

// aboutServer returns what a greeting passes on from a manifest. A part that the server leaves out has no value.
func aboutServer(manifest *upstream.Manifest) (about [aboutCount]govern.Definition) {
	for part, name := range [aboutCount]string{govern.Info, govern.Extensions, govern.Instructions} {
		about[part] = govern.Definition{Kind: govern.Server, Name: name}
	}
	if manifest.Info.Kind() == '{' {
		about[aboutInfo].Value = manifest.Info
	}
	if manifest.Instructions != "" {
		about[aboutInstructions].Value = mcpwire.Quote(manifest.Instructions)
	}
	for _, group := range []string{"extensions", "experimental"} {
		offered := mcpwire.Get(relayedCapabilities(manifest.Capabilities), group)
		for range mcpwire.Members(offered) { // An empty group says nothing.
			about[aboutExtensions].Value = mcpwire.Edit(about[aboutExtensions].Value, mcpwire.Member{Name: group, Value: offered})
			break
		}
	}
	return about
}

func (p *Proxy) greet(ctx context.Context, v viewer, endpoint string) greeting {
	g := greeting{info: p.info, capabilities: capabilities}
	for _, offered := range p.survey(ctx, v, v.mcpsOn(endpoint), awaited) {
		if len(offered.sources) == 0 {
			g.instructions = append(g.instructions, p.absence(v, offered.mcp))
			continue
		}
		extensions, _ := p.reviewedAbout(v, offered, aboutExtensions)
		g.extend(extensions)
		if info, _ := p.reviewedAbout(v, offered, aboutInfo); endpoint != "" && info != nil {
			g.info = info
		}
		switch instructions, reviewed := p.reviewedAbout(v, offered, aboutInstructions); {
		case !reviewed:
			g.instructions = append(g.instructions, fmt.Sprintf("The instructions of server %q are withheld until an operator has reviewed them with `fentaris lock`.", offered.mcp))
		case instructions == nil:
		case endpoint != "":
			g.instructions = append(g.instructions, mcpwire.String(instructions))
		default:
			g.instructions = append(g.instructions, fmt.Sprintf("# Server %q, whose tools and prompts are named %s%sNAME\n\n%s",
				offered.mcp, offered.mcp, separator, redact.Clip(mcpwire.String(instructions), maxInstructions)))
		}
		if due := p.upgradeDue(v, offered.sources[0].device.ID, offered.mcp); due != "" {
			g.instructions = append(g.instructions, due)
		}
	}
	return g
}

// reviewedAbout returns one part of what a server says of itself, from the first source whose words the lock lets pass.
func (p *Proxy) reviewedAbout(v viewer, offered offering, part int) (value jsontext.Value, reviewed bool) {
	for _, from := range offered.sources {
		if said := from.offer.about[part]; said.Value == nil || p.Gate.Reviewed(v.Snapshot, offered.mcp, said) {
			return said.Value, true
		}
	}
	return nil, false
}

// extend adds a server's extensions, such as MCP Apps, to the capabilities.
func (g *greeting) extend(extensions jsontext.Value) {
	for group, offered := range mcpwire.Members(extensions) {
		for name, value := range mcpwire.Members(offered) {
			if known := mcpwire.Get(g.capabilities, string(group)); mcpwire.Get(known, string(name)) == nil && len(g.capabilities) < maxClientBytes {
				extended := mcpwire.Edit(known, mcpwire.Member{Name: string(name), Value: value})
				g.capabilities = mcpwire.Edit(g.capabilities, mcpwire.Member{Name: string(group), Value: extended})
			}
		}
	}
}

// absence says why an MCP that the user may use offers nothing yet.
func (p *Proxy) absence(v viewer, mcp string) string {
	placed, err := v.Placement.Resolve(v.subject, mcp, "")
	switch {
	case err != nil:
	case placed.Target == catalog.Cloud:
		err = p.cloud.problem(mcp)
	default:
		_, err = p.propose(v, placed.Target, mcp, "", 0)
	}
	switch {
	case err == nil:
		return fmt.Sprintf("Server %q is starting. Its tools will be listed when it is ready.", mcp)
	case fault.Is(err, fault.SetupRequired):
		return fmt.Sprintf("Server %q awaits setup, and has no tools until then. %v", mcp, err)
	case v.Catalog.Lock[mcp].Complete:
		// The cause may quote the server or its device, and no one has reviewed those words.
		return fmt.Sprintf("Server %q has no tools for now (%s). A call to it, or `fentaris explain --live`, says why.", mcp, fault.From(err, fault.Unavailable).Code)
	}
	return fmt.Sprintf("Server %q has no tools for now. %v", mcp, err)
}
