package proxy

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
)

// address is what a request names, and the members of its params that the gateway reads.
type address struct {
	kind policy.Kind
	// asked is the client's name or URI. mcp and name are what it stands for.
	asked, mcp, name string

	arguments, meta, ref, state, responses, task jsontext.Value
}

// readMembers are those on which the gateway and a server must agree, whatever the server makes of letter case.
var readMembers = []string{"name", "uri", "arguments", "ref", "type", mcpwire.Meta, "requestState", "inputResponses", "task"}

func checkCase(name []byte) error {
	for _, member := range readMembers {
		if string(name) != member && bytes.EqualFold(name, []byte(member)) {
			return mcpwire.Errorf(mcpwire.CodeInvalidParams, "the key %q differs from %q only in letter case", name, member)
		}
	}
	return nil
}

// read finds the server and the server's own name for what the request names.
func (c *call) read(ctx context.Context) error {
	var name, uri jsontext.Value
	for member, value := range mcpwire.Members(c.params) {
		switch string(member) {
		case "name":
			name = value
		case "uri":
			uri = value
		case "arguments":
			c.arguments = value
		case mcpwire.Meta:
			c.meta = value
		case "ref":
			c.ref = value
		case "requestState":
			c.state = value
		case "inputResponses":
			c.responses = value
		case "task":
			c.task = value
		default:
			if err := checkCase(member); err != nil {
				return err
			}
		}
	}
	switch c.method {
	case mcpwire.MethodCallTool:
		c.kind = policy.Tool
	case mcpwire.MethodGetPrompt:
		c.kind = policy.Prompt
	case mcpwire.MethodComplete:
		for member := range mcpwire.Members(c.ref) {
			if err := checkCase(member); err != nil {
				return err
			}
		}
		c.kind, name, uri = policy.Prompt, mcpwire.Get(c.ref, "name"), mcpwire.Get(c.ref, "uri")
		if mcpwire.GetString(c.ref, "type") == "ref/resource" {
			c.kind = policy.Resource
		}
	default:
		c.kind, c.arguments = policy.Resource, nil
	}
	if c.asked = mcpwire.String(name); c.kind == policy.Resource {
		c.asked = mcpwire.String(uri)
	}
	switch kind := c.arguments.Kind(); {
	case c.asked == "":
		return mcpwire.Errorf(mcpwire.CodeInvalidParams, "%s needs a %q that is a string", c.method, c.nameMember())
	case kind == 'n':
		c.arguments = nil
	case kind != 0 && kind != '{':
		return mcpwire.Errorf(mcpwire.CodeInvalidParams, `"arguments" must be an object`)
	}
	if err := c.address.checkSizes(); err != nil {
		return err
	}
	c.resolve(ctx)
	return nil
}

func (c *call) nameMember() string {
	if c.kind == policy.Resource {
		return "uri"
	}
	return "name"
}

func (c *call) listOf() list {
	if c.kind == policy.Prompt {
		return prompts
	}
	return tools
}

// resolve leaves mcp empty, which no policy allows, when the name is no one's.
func (c *call) resolve(ctx context.Context) {
	switch {
	case c.Endpoint != "":
		c.mcp, c.name = c.Endpoint, c.asked
	case c.kind == policy.Resource:
		var exposed bool
		if c.mcp, c.name, exposed = splitURI(c.asked); !exposed {
			c.mcp, c.name = c.ownerOf(ctx, c.asked), c.asked
		}
	default:
		c.mcp, c.name = splitName(c.Catalog, c.asked)
		if mayBeShort(c.name) && c.view.Reaches(c.mcp) {
			c.name = cmp.Or(c.lengthen(ctx), c.name)
		}
	}
	if c.name == "" {
		c.mcp, c.name = "", c.asked
	}
}

// lengthen returns the own name of the item that is exposed under the asked name, or "".
func (c *call) lengthen(ctx context.Context) string {
	for _, it := range merge(c.tablesOf(ctx, c.proxy.survey(ctx, c.viewer, []string{c.mcp}, awaited)[0], c.listOf()), c.asked) {
		return it.own.name
	}
	return ""
}

// ownerOf finds the server of a URI that does not name one, as when a model read it in a text: the server that handed
// it out as a link, or the only one that lists it, or the only one with resources.
func (c *call) ownerOf(ctx context.Context, uri string) string {
	if mcp := c.session.ownerOfLink(uri); mcp != "" {
		return mcp
	}
	var possible, listing []string
	mcps := slices.DeleteFunc(c.view.MCPs(), func(mcp string) bool { return !c.view.Visible(mcp, policy.Resource, uri) })
	for _, offered := range c.proxy.survey(ctx, c.viewer, mcps, awaited) {
		if !slices.ContainsFunc(offered.sources, func(from source) bool { return from.offer.hasResources() }) {
			continue
		}
		possible = append(possible, offered.mcp)
		if slices.ContainsFunc(c.tablesOf(ctx, offered, resources), func(t *table) bool { return t.byName[uri] != nil }) ||
			slices.ContainsFunc(merge(c.tablesOf(ctx, offered, templates), ""), func(it *item) bool { return yields(it.own.name, uri) }) {
			listing = append(listing, offered.mcp)
		}
	}
	if len(listing) > 0 {
		possible = listing
	}
	if len(possible) == 1 {
		return possible[0]
	}
	return ""
}

// maxLinkBytes bounds the links that a session remembers. Further ones are handed out with their server's name.
const (
	maxLinks     = 256
	maxLinkBytes = 2 << 10
)

// noteLink reports whether a link can be told to belong to the MCP, from now on, without naming it.
func (s *Session) noteLink(uri, mcp string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.links[uri] == "" && len(s.links) < maxLinks && len(uri) <= maxLinkBytes && s.identity.kind != childSession {
		if s.links == nil {
			s.links = map[string]string{}
		}
		s.links[uri] = mcp
	}
	return s.links[uri] == mcp
}

func (s *Session) ownerOfLink(uri string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.links[uri]
}

// unknown is the one answer for what does not exist and for what the caller may not know of.
func (c *call) unknown() error {
	asked := redact.Clip(c.asked, maxLinkBytes)
	if c.kind != policy.Resource {
		return mcpwire.Errorf(mcpwire.CodeInvalidParams, "Unknown %s %q: see %s for those that you may use", c.kind, asked, lists[c.listOf()].method)
	}
	return &mcpwire.Error{
		Code: mcpwire.CodeResourceNotFound, Message: "Resource not found: see resources/list for those that you may read",
		Data: mcpwire.Object(mcpwire.Member{Name: "uri", Value: mcpwire.Quote(asked)}),
	}
}

// relayedParams returns the params as the server gets them: the client's own bytes, unless something must change.
func (c *call) relayedParams(ctx context.Context) jsontext.Value {
	changes := make([]mcpwire.Member, 0, 4)
	if c.name != c.asked {
		renamed := mcpwire.Member{Name: c.nameMember(), Value: mcpwire.Quote(c.name)}
		if c.method == mcpwire.MethodComplete {
			renamed = mcpwire.Member{Name: "ref", Value: mcpwire.Edit(c.ref, renamed)}
		}
		changes = append(changes, renamed)
	}
	if c.task != nil {
		// Tasks are not offered: the work would go on past the call, where no policy, limit or audit follows it.
		changes = append(changes, mcpwire.Member{Name: "task"})
	}
	if c.resumed != nil {
		changes = append(changes, mcpwire.Member{Name: "requestState", Value: c.resumed.Server})
	}
	if c.proxy.Observer.Tracing() {
		if parent := observe.TraceParent(ctx); parent != "" {
			changes = append(changes, mcpwire.MetaWith(c.meta, mcpwire.Member{Name: "traceparent", Value: mcpwire.Quote(parent)}))
		}
	}
	if len(changes) == 0 {
		return c.params
	}
	return mcpwire.Edit(c.params, changes...)
}
