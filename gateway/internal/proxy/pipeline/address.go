package pipeline

import (
	"bytes"
	"context"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/endpoint"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/input"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/notify"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/respond"
)

const (
	// MaxTokenBytes bounds a request's id and its progress token, which come back with every notification.
	MaxTokenBytes = 1 << 10
	// maxQuotedName bounds a name or a URI in an error or a record.
	maxQuotedName = 2 << 10
)

// address is what a request names, and the members of its params that the gateway reads.
type address struct {
	list manifest.List
	// asked is the client's name or URI. mcp and name are what it stands for.
	asked, mcp, name string
	// wrapper is the tool that the client called to have this one called, if any.
	wrapper string

	arguments, meta, ref, state, responses, task jsontext.Value
}

func (a *address) kind() policy.Kind { return manifest.Lists[a.list].Kind }

func (a *address) nameMember() string {
	if a.kind() == policy.Resource {
		return "uri"
	}
	return "name"
}

func (a *address) subscription() notify.Subscription {
	return notify.Subscription{MCP: a.mcp, URI: a.name}
}

func (c *call) identity() input.Call {
	id := input.Call{Client: c.Principal.Client, Method: c.method, MCP: c.mcp, Name: c.name, Arguments: c.arguments}
	if c.mayBeShort() { // What it stands for may be known only in the next request, when an account has been connected.
		id.Method, id.Name = c.method+" by a short name", c.asked
	}
	return id
}

func (c *call) mayBeShort() bool {
	return c.kind() != policy.Resource && endpoint.MayBeShort(c.asked) && c.Endpoint.Merges(c.query.Catalog)
}

// obstacleToShortName is for a name that policy has not recognised. A client may remember a short form while its MCP
// lists nothing, and then hears why, as it would by a full name.
func (c *call) obstacleToShortName(ctx context.Context) error {
	if !c.mayBeShort() || !endpoint.MayBeShort(c.name) || !c.query.Rights.ReachesTools(c.mcp) ||
		slices.ContainsFunc(c.view().Tables(ctx, c.mcp, c.list), func(t *manifest.Table) bool { return !t.Unread }) {
		return nil
	}
	return c.session.pipeline.Router.Obstacle(c.query.Viewer, c.mcp)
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

// parse reads the params, and finds the server and the server's own name for what they name.
func (c *call) parse(ctx context.Context) error {
	var name, uri jsontext.Value
	for member, value := range c.Message.Outline.Members(c.params) {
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
		c.list = manifest.Tools
	case mcpwire.MethodGetPrompt:
		c.list = manifest.Prompts
	case mcpwire.MethodComplete:
		for member := range mcpwire.Members(c.ref) {
			if err := checkCase(member); err != nil {
				return err
			}
		}
		c.list, name, uri = manifest.Prompts, mcpwire.Get(c.ref, "name"), mcpwire.Get(c.ref, "uri")
		if mcpwire.GetString(c.ref, "type") == "ref/resource" {
			c.list = manifest.Templates
		}
	default:
		c.list, c.arguments = manifest.Resources, nil
	}
	if c.asked = mcpwire.String(name); c.kind() == policy.Resource {
		c.asked = mcpwire.String(uri)
	}
	c.ProgressToken = mcpwire.Get(c.meta, mcpwire.MetaProgressToken)
	switch kind := c.arguments.Kind(); {
	case c.asked == "":
		return mcpwire.Errorf(mcpwire.CodeInvalidParams, "%s needs a %q that is a string", c.method, c.nameMember())
	case kind != 0 && kind != 'n' && kind != '{':
		return mcpwire.Errorf(mcpwire.CodeInvalidParams, `"arguments" must be an object`)
	case len(c.asked) > upstream.MaxNameBytes:
		return respond.TooLarge("the name or URI", upstream.MaxNameBytes)
	case len(c.ProgressToken) > MaxTokenBytes:
		return respond.TooLarge("the progress token", MaxTokenBytes)
	case kind == 'n':
		c.arguments = nil
	}
	if err := c.unwrap(); err != nil {
		return err
	}
	c.mcp, c.name = c.view().Resolve(ctx, c.list, c.asked)
	c.query.MCP, c.Filter.MCP = c.mcp, c.mcp
	return nil
}

// argumentsSoFar returns what a completion tells the server, in the form of a call's arguments.
func (c *call) argumentsSoFar() jsontext.Value {
	given, typed := mcpwire.Get(c.params, "context", "arguments"), mcpwire.Get(c.params, "argument")
	if given.Kind() != '{' {
		given = nil
	}
	return mcpwire.Edit(given, mcpwire.Member{Name: mcpwire.GetString(typed, "name"), Value: mcpwire.Get(typed, "value")})
}

// unknown is the one answer for what does not exist and for what the caller may not know of.
func (c *call) unknown() *mcpwire.Error {
	asked, list := redact.Clip(c.asked, maxQuotedName), manifest.Lists[c.list].Method
	if c.list == manifest.Tools && c.toolsetSearch() != nil {
		list = catalog.SearchTool
	}
	if c.kind() != policy.Resource {
		return mcpwire.Errorf(mcpwire.CodeInvalidParams, "Unknown %s %q: see %s for those that you may use", c.kind(), asked, list)
	}
	return &mcpwire.Error{
		Code: mcpwire.CodeResourceNotFound, Message: "Resource not found: see resources/list for those that you may read",
		Data: mcpwire.Object(mcpwire.Member{Name: "uri", Value: mcpwire.Quote(asked)}),
	}
}

// relayedParams returns the params as the server gets them: the client's own bytes, unless something must change.
func (c *call) relayedParams(ctx context.Context) (jsontext.Value, mcpwire.Outline) {
	changes := make([]mcpwire.Member, 0, 4)
	if c.name != c.asked {
		renamed := mcpwire.Member{Name: c.nameMember(), Value: mcpwire.Quote(c.name)}
		if c.method == mcpwire.MethodComplete {
			renamed = mcpwire.Member{Name: "ref", Value: mcpwire.Edit(c.ref, renamed)}
		}
		changes = append(changes, renamed)
	}
	if c.wrapper != "" {
		inner := c.arguments
		if inner == nil { // Some servers fail a call that has no arguments at all.
			inner = mcpwire.Object()
		}
		changes = append(changes, mcpwire.Member{Name: "arguments", Value: inner})
	}
	if c.task != nil {
		// Tasks are not offered: the work would go on past the call, where no policy, limit or audit follows it.
		changes = append(changes, mcpwire.Member{Name: "task"})
	}
	if c.resumed != nil {
		changes = append(changes, mcpwire.Member{Name: "requestState", Value: c.resumed.Server})
	}
	if c.invited {
		changes = append(changes, mcpwire.Member{Name: "requestState"}, mcpwire.Member{Name: "inputResponses"})
	}
	if c.session.pipeline.Router.Observer.Tracing() {
		if parent := observe.TraceParent(ctx); parent != "" {
			changes = append(changes, mcpwire.MetaWith(c.meta, mcpwire.Member{Name: "traceparent", Value: mcpwire.Quote(parent)}))
		}
	}
	if len(changes) == 0 {
		return c.params, c.Message.Outline
	}
	return c.Message.Outline.Edit(c.params, changes...)
}
