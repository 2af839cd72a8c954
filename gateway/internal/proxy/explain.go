package proxy

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
)

// Explain takes a tool call through the stages of a new session's first call, and says which is the first to fail. It
// sends nothing, pins nothing and counts against no limit.
func (p *Proxy) Explain(ctx context.Context, asker auth.Principal, question adminapi.Question) adminapi.Explanation {
	who := auth.Principal{User: question.User}
	s := p.newSession(identity{kind: childSession, user: who.User}, sessionRecord{Principal: who}, &account{}, nil)
	x := &exchange{Request: &Request{Caller: Caller{Principal: who}}, session: s, client: s.client.Load()}
	c := x.newCall(mcpwire.MethodCallTool, nil)
	if question.Claims != nil {
		c.subject = c.Policy.Subject(who.User, question.Claims)
		c.view = c.Policy.For(c.subject)
	}
	c.kind, c.asked, c.arguments = policy.Tool, question.Tool, question.Args
	c.resolve(ctx)

	e := adminapi.Explanation{Explanation: config.Explain(c.Catalog, c.Policy, c.Placement, config.Question{
		Subject: c.subject, Tool: c.mcp + separator + c.name, Args: c.arguments, Now: time.Now(),
	})}
	e.Version = c.Version
	if !e.Hidden {
		tables := c.tablesOf(ctx, p.survey(ctx, c.viewer, []string{c.mcp}, awaited)[0], tools)
		e.Listed = len(slices.Collect(p.shown(c.viewer, c.mcp, tools, tables, exposedName(c.mcp, c.name)))) > 0
	}
	var err error
	switch e.Stage, err = c.rehearse(ctx); {
	case err == nil, e.Stage == adminapi.StagePolicy:
	case e.Stage == adminapi.StageManifest:
		e.Code, e.Problem = "", fmt.Sprintf("%s offers no tool named %q there, or offers two. The caller is told that it is unknown.", c.mcp, c.name)
	default:
		failure := toldTo(asker, err)
		e.Code, e.Problem = failure.Code, failure.Message
	}
	e.Device = c.place.device
	return e
}

// rehearse returns the first stage that would fail the call, and its error.
func (c *call) rehearse(ctx context.Context) (stage adminapi.Stage, err error) {
	if err := c.judge(); err != nil {
		return adminapi.StagePolicy, err
	}
	var offered *offer
	if c.mcp != catalog.Edge {
		if c.place, err = c.foresee(c.viewer, c.mcp); c.place.target == "" {
			return adminapi.StagePlacement, err
		} else if err != nil {
			return adminapi.StageDevice, err
		}
		if offered, err = c.offerInPlace(ctx); err != nil {
			return adminapi.StageServer, err
		}
	} else if c.proxy.Provider != nil {
		offered = c.proxy.offerOf(c.mcp, c.proxy.Provider.Manifest())
	}
	if offered == nil || offered.tables[tools].byName[c.name] == nil {
		return adminapi.StageManifest, c.unknown()
	}
	if err := c.checkDefinition(offered.tables[tools].byName[c.name]); err != nil {
		return adminapi.StageLock, err
	}
	return "", nil
}
