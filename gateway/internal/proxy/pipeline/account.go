package pipeline

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/account"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
)

const (
	// connectWait is how long a call waits for its caller to connect. Many clients give up after a minute.
	connectWait = 50 * time.Second
	// invitationKey names the gateway's own question among a stateless client's inputResponses.
	invitationKey = "fentaris/account"

	notifyElicitationComplete = "notifications/elicitation/complete"
)

func (c *call) account() account.ID { return account.ID{User: c.query.Subject.ID, MCP: c.mcp} }

// namesConnectTool reports whether the call is to the gateway's connect_account. That also answers once it is no longer
// listed, unless the server has a tool of that name.
func (c *call) namesConnectTool(ctx context.Context) bool {
	if c.name != manifest.ConnectTool || c.method != mcpwire.MethodCallTool || c.query.Direct || !account.Offered(c.query.Viewer, c.mcp) || !c.Filter.MayConnect() {
		return false
	}
	return !slices.ContainsFunc(c.view().Tables(ctx, c.mcp, c.list), func(t *manifest.Table) bool {
		found := t.Find(c.name)
		return found != nil && !found.Builtin
	})
}

// prepareConnect stands in for policy and routing: the tool reaches no server, and tells a person only where to go.
func (c *call) prepareConnect() error {
	cloud := c.session.pipeline.Router.Cloud
	c.decision, c.planned = policy.Decision{Effect: catalog.Allow}, true
	c.plan.Route, _ = cloud.Route(c.query.Viewer, c.mcp)
	if due := cloud.Accounts.Due(c.query.Snapshot, c.account()); due != nil {
		return due
	}
	if failure := cloud.Failure(c.plan.Route); fault.Is(failure, fault.AccountRequired) {
		return failure
	}
	return nil
}

func (c *call) connected() upstream.Reply {
	text := mcpwire.Quote(fmt.Sprintf("The user's account at %s is connected. List the tools again to use it.", c.mcp))
	return upstream.Reply{Result: mcpwire.Object(mcpwire.Member{Name: "content", Value: mcpwire.Array(
		mcpwire.Object(mcpwire.Member{Name: "type", Value: mcpwire.Quote("text")}, mcpwire.Member{Name: "text", Value: text}))})}
}

// mayInvite reports whether a call has failed for want of an account, and its client can open the link for the person.
func (c *call) mayInvite(err error) bool {
	return fault.Is(err, fault.AccountRequired) && c.route.Target == catalog.Cloud && c.resumed == nil &&
		c.method != mcpwire.MethodComplete && c.method != mcpwire.MethodSubscribe && mcpwire.Get(c.Client.Capabilities, "elicitation", "url") != nil
}

// invite asks the client to open the link, and waits a while for the person. A stateless client is asked by the reply,
// and the wait is in its next request.
func (c *call) invite(ctx context.Context) (question upstream.Reply, connected bool) {
	p := c.session.pipeline
	accounts, id := p.Router.Cloud.Accounts, mcpwire.Member{Name: "elicitationId", Value: mcpwire.Quote(rand.Text())}
	params := mcpwire.Object(
		mcpwire.Member{Name: "mode", Value: mcpwire.Quote("url")},
		mcpwire.Member{Name: "url", Value: mcpwire.Quote(accounts.Link(c.account()))},
		mcpwire.Member{Name: "message", Value: mcpwire.Quote(fmt.Sprintf("Connect your own account to use %s.", c.mcp))})
	answer := c.invitationAnswer()
	if c.Stateless() && answer == nil {
		request := mcpwire.Object(mcpwire.Member{Name: "method", Value: mcpwire.Quote(mcpwire.MethodElicit)}, mcpwire.Member{Name: "params", Value: params})
		return upstream.Reply{Result: mcpwire.Object(
			mcpwire.Member{Name: "resultType", Value: mcpwire.Quote(mcpwire.ResultInputRequired)},
			mcpwire.Member{Name: "inputRequests", Value: mcpwire.Object(mcpwire.Member{Name: invitationKey, Value: request})})}, false
	}

	// The call must not run for a client that has gone, nor hold up a gateway that is stopping.
	ctx, cancel := context.WithTimeout(ctx, connectWait)
	defer cancel()
	go func() {
		defer cancel()
		select {
		case <-c.Stream.Gone():
		case <-p.Hub.Stopping.Done():
		case <-ctx.Done():
		}
	}()
	if !c.Stateless() {
		reply, _ := c.Ask(ctx, mcpwire.MethodElicit, mcpwire.Edit(params, id)) // No answer is no consent.
		answer = reply.Result
	}
	if mcpwire.GetString(answer, "action") != "accept" {
		return question, false
	}
	if accounts.Await(ctx, c.account()); ctx.Err() != nil || !p.Users.Valid(c.Principal) {
		return question, false
	}
	if !c.Stateless() {
		c.Stream.Send(mcpwire.Message{Method: notifyElicitationComplete, Params: mcpwire.Object(id)})
	}
	return question, true
}

// invitationAnswer is nil unless a stateless client has come back from the gateway's own question.
func (c *call) invitationAnswer() jsontext.Value {
	if c.responses == nil || c.resumed != nil {
		return nil
	}
	return mcpwire.Get(c.responses, invitationKey)
}
