package listing

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/conform"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/endpoint"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
)

// maxPartBytes bounds the capabilities of a greeting, and one server's share of the instructions of /mcp.
const maxPartBytes = 64 << 10

// capabilities are the same whatever the servers can do, because the servers change while a session lasts.
var capabilities = jsontext.Value(`{"tools":{"listChanged":true},"prompts":{"listChanged":true},` +
	`"resources":{"subscribe":true,"listChanged":true},"logging":{},"completions":{}}`)

var ownInfo = sync.OnceValue(func() jsontext.Value {
	return mcpwire.Object(mcpwire.Member{Name: "name", Value: mcpwire.Quote("fentaris")}, mcpwire.Member{Name: "version", Value: mcpwire.Quote(telemetry.Version())})
})

// Greeting is how an endpoint describes itself to one user.
type Greeting struct {
	Info         jsontext.Value
	capabilities jsontext.Value
	instructions string
}

// Result returns the greeting after the members that an era adds.
func (g Greeting) Result(members ...mcpwire.Member) jsontext.Value {
	members = append(members, mcpwire.Member{Name: "capabilities", Value: g.capabilities})
	if g.instructions != "" {
		members = append(members, mcpwire.Member{Name: "instructions", Value: mcpwire.Quote(g.instructions)})
	}
	return mcpwire.Object(members...)
}

// Greet describes an endpoint.
func (l *Lister) Greet(ctx context.Context, v live.Viewer, e endpoint.Endpoint) Greeting {
	g := Greeting{Info: ownInfo(), capabilities: capabilities}
	said := instructions{merged: e.Merges(v.Catalog)}
	if toolset := v.Catalog.Toolsets[v.Toolset]; toolset != nil {
		said.purpose, said.searched = toolset.Description, toolset.Search != nil
	}
	for _, r := range l.gather(ctx, v, e.MCPs(v.Catalog, v.Rights), backend.Awaited) {
		filter := l.filter(v, r.mcp)
		if !slices.ContainsFunc(r.sources, func(s backend.Source) bool { return !s.Index.Tables[manifest.Tools].Unread }) {
			said.notices = append(said.notices, l.absence(v, r.mcp))
		}
		if len(r.sources) == 0 {
			continue
		}
		extensions, _ := filter.About(r.sources, manifest.Extensions)
		g.extend(extensions)
		if info, _ := filter.About(r.sources, manifest.Info); !said.merged && info != nil {
			g.Info = conform.Info(info, nil)
		}
		if text, passes := filter.About(r.sources, manifest.Instructions); !passes {
			said.notices = append(said.notices, fmt.Sprintf("The instructions of server %q are withheld until an operator has reviewed them with `fentaris lock`.", r.mcp))
		} else if text != nil {
			said.advice = append(said.advice, advice{r.mcp, mcpwire.String(text)})
		}
		if due := r.sources[0].Notice(); due != "" {
			said.notices = append(said.notices, due)
		}
	}
	g.instructions = said.text()
	return g
}

// extend adds a server's extensions, such as MCP Apps, to the capabilities.
func (g *Greeting) extend(extensions jsontext.Value) {
	for group, offered := range mcpwire.Members(extensions) {
		for name, value := range mcpwire.Members(offered) {
			if known := mcpwire.Get(g.capabilities, string(group)); mcpwire.Get(known, string(name)) == nil && len(g.capabilities) < maxPartBytes {
				extended := mcpwire.Edit(known, mcpwire.Member{Name: string(name), Value: conform.Extension(value)})
				g.capabilities = mcpwire.Edit(g.capabilities, mcpwire.Member{Name: string(group), Value: extended})
			}
		}
	}
}

// absence says why an MCP that the user may use offers nothing yet.
func (l *Lister) absence(v live.Viewer, mcp string) string {
	obstacle := l.filter(v, mcp).Failure(l.Router.Obstacle(v, mcp), false)
	switch {
	case obstacle == nil:
		return fmt.Sprintf("Server %q is starting. Its tools will be listed when it is ready.", mcp)
	case fault.Is(obstacle, fault.SetupRequired):
		return fmt.Sprintf("Server %q awaits setup, and has no tools until then. %v", mcp, obstacle)
	case fault.Is(obstacle, fault.AccountRequired) && fault.From(obstacle, "").Details.Device == "":
		return fmt.Sprintf("Server %q needs the user's own account, and offers its tools once they have connected at %s", mcp, fault.From(obstacle, "").Details.URL)
	case fault.From(obstacle, fault.Unavailable).Message == "":
		return fmt.Sprintf("Server %q has no tools for now (%s). A call to it, or `fentaris explain --live`, says why.", mcp, fault.From(obstacle, fault.Unavailable).Code)
	}
	return fmt.Sprintf("Server %q has no tools for now. %v", mcp, obstacle)
}
