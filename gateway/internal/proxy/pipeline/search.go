package pipeline

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/respond"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/session"
	"github.com/fentaris/fentaris-go/gateway/internal/search"
)

// toolsetSearch is nil unless the endpoint lists the search tools. Whoever may not know of that endpoint is answered as on
// one that does not exist.
func (c *call) toolsetSearch() *catalog.Search {
	if c.query.Toolset == "" {
		return nil
	}
	if block := c.Endpoint.Search(c.query.Catalog); block != nil && c.Endpoint.Exists(c.query.Catalog, c.query.Rights) {
		return block
	}
	return nil
}

// searchBlock is toolsetSearch for a client's own call to a tool, and nil for any other.
func (c *call) searchBlock() *catalog.Search {
	if c.method != mcpwire.MethodCallTool || c.child != nil {
		return nil
	}
	return c.toolsetSearch()
}

// namesSearchTool reports whether the call is to search_tools.
func (c *call) namesSearchTool() bool {
	return c.searchBlock() != nil && mcpwire.String(c.Message.Outline.Get(c.params, "name")) == catalog.SearchTool
}

// advice is what the toolset has learned, as it counts for the caller.
func (c *call) advice() search.Advice {
	if block := c.toolsetSearch(); block == nil || !block.Learn {
		return search.Advice{}
	}
	return c.session.pipeline.Lessons.For(c.query.Toolset, c.Principal.User)
}

// learns is false for an operator who acts as someone else, or one operator could be several people.
func (c *call) learns() bool {
	block := c.searchBlock()
	return block != nil && block.Learn && c.Principal.Actor == ""
}

// searchTools answers search_tools. Like a list it runs nothing, and has no limit, approval or audit entry.
func (c *call) searchTools(ctx context.Context) (reply upstream.Reply, err error) {
	ctx = c.trace(ctx)
	c.asked = catalog.SearchTool
	found, err := c.view().Search(ctx, mcpwire.Get(c.params, "arguments"), c.advice())
	if err == nil {
		reply.Result = mcpwire.Edit(textResult(string(found.Result)), mcpwire.Member{Name: "structuredContent", Value: found.Result})
		err = respond.Reserve(c.Answer, reply.Result)
	}
	if err == nil && c.learns() {
		c.session.trail.Add(c.query.Toolset, found.Query, found.Shown, time.Now())
	}
	ended := observe.Call{User: c.Principal.User, Name: c.asked, Outcome: c.outcome(reply, err), Duration: time.Since(c.Started)}
	c.session.pipeline.Router.Observer.Call(ended)
	c.endSpan(ctx, ended, reply, err)
	return reply, err
}

// Search serves fentaris/search, which is search_tools on any endpoint. It teaches nothing.
func (s *Session) Search(ctx context.Context, r *session.Request) (jsontext.Value, error) {
	c := s.newCall(r, r.Message.Method, r.Message.Params)
	found, err := c.view().Search(ctx, mcpwire.Edit(c.params, mcpwire.Member{Name: mcpwire.Meta}), c.advice())
	if mistake, ok := errors.AsType[*fault.Error](err); ok {
		return nil, mcpwire.Errorf(mcpwire.CodeInvalidParams, "%s", mistake.Message)
	}
	return found.Result, err
}

// teach lets the searches since the session's last call learn from one that has worked.
func (c *call) teach(reply upstream.Reply) {
	if reply.Error != nil || c.connecting || string(reply.Get("isError")) == "true" ||
		mcpwire.String(reply.Get("resultType")) == mcpwire.ResultInputRequired {
		return
	}
	change := c.session.trail.Follow(c.query.Toolset, search.ToolID{MCP: c.mcp, Name: c.name}, c.Started)
	c.session.pipeline.Lessons.Teach(c.query.Toolset, c.Principal, change)
}

func textResult(text string) jsontext.Value {
	return mcpwire.Object(mcpwire.Member{Name: "content", Value: mcpwire.Array(
		mcpwire.Object(mcpwire.Member{Name: "type", Value: mcpwire.Quote("text")}, mcpwire.Member{Name: "text", Value: mcpwire.Quote(text)}))})
}
