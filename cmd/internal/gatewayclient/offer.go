package gatewayclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// offerTime bounds the wait for an offer, which is only needed for advice.
const offerTime = 3 * time.Second

// Offer is what one user's client gets from an endpoint.
type Offer struct {
	// Server is the title or name that the endpoint gives itself.
	Server, Instructions string
	Tools                []Tool
	// Toolset is set if the endpoint is a toolset's.
	Toolset bool
}

// Tool is a tool as an endpoint lists it.
type Tool struct {
	Name, Description string
	// MCP is empty for the tools of a toolset's search.
	MCP        string
	Definition jsontext.Value
}

// Searches reports whether the endpoint lists the tools of a search in place of all others.
func (o Offer) Searches() bool {
	return o.Toolset && slices.ContainsFunc(o.Tools, func(tool Tool) bool { return tool.Name == catalog.SearchTool })
}

var errNoUser = errors.New("this command has no user's credential for that gateway: set FENTARIS_URL and FENTARIS_TOKEN, or run `fentaris login`")

// Offer asks what a client would get with the credential at hand, or if user is set as that user. The error is
// ErrUnknownMCP if the gateway does not know the endpoint's MCP.
func (c Connection) Offer(ctx context.Context, user string) (Offer, error) {
	ctx, cancel := context.WithTimeout(ctx, offerTime)
	defer cancel()
	offer, err := c.readOffer(ctx, user)
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("the gateway did not list them within %s: try again once its servers have started", offerTime)
	}
	return offer, err
}

func (c Connection) readOffer(ctx context.Context, user string) (Offer, error) {
	gateway, err := c.asUser(ctx, user)
	if err != nil {
		return Offer{}, err
	}
	session := c.Endpoint.Connect(gateway, user)
	defer session.Close()
	return session.Offer(ctx)
}

// Offer asks what the session's endpoint offers.
func (s *Session) Offer(ctx context.Context) (Offer, error) {
	greeting, err := s.request(ctx, mcpwire.MethodDiscover, nil, nil)
	if err != nil {
		return Offer{}, err
	}
	info := mcpwire.Get(greeting, mcpwire.Meta, mcpwire.MetaServerInfo)
	offer := Offer{Server: cmp.Or(mcpwire.GetString(info, "title"), mcpwire.GetString(info, "name")), Instructions: mcpwire.GetString(greeting, "instructions")}
	tools, err := s.ListTools(ctx)
	for _, tool := range tools {
		offer.Tools = append(offer.Tools, Tool{Name: mcpwire.GetString(tool, "name"), Description: mcpwire.GetString(tool, "description"), Definition: tool})
	}
	offer.attribute(s.mcp)
	return offer, err
}

// asUser returns a client that the gateway takes for the person who connects. It sends no credential that belongs to
// another gateway.
func (c Connection) asUser(ctx context.Context, user string) (*adminapi.Client, error) {
	if c.Anonymous && user == "" {
		return At(c.Origin, "") // The client will send none either.
	}
	gateway, err := Find(ctx)
	switch token := strings.TrimSpace(os.Getenv("FENTARIS_TOKEN")); {
	case err != nil && token != "" && os.Getenv("FENTARIS_URL") == "": // No other gateway is known, and the client will send this key here.
		return At(c.Origin, token)
	case err != nil:
		return nil, errNoUser
	case gateway.URL() == c.Origin:
		return gateway, nil
	case gateway.URL() != localDaemonURL:
		return nil, errNoUser
	}
	if status, err := adminapi.GetStatus.Call(ctx, gateway, adminapi.None{}); err != nil || status.URL != c.Origin {
		return nil, errNoUser
	}
	if user != "" {
		return gateway, nil
	}
	return nil, cmp.Or(c.checkDeclared(ctx, gateway), errNoUser)
}

// undeclared is ErrUnknownMCP for an operator, from whom no policy hides a name.
type undeclared string

func (u undeclared) Error() string {
	return fmt.Sprintf("%q is no MCP or toolset of this gateway: check the name, or apply it before the client connects", string(u))
}

func (undeclared) Unwrap() error { return ErrUnknownMCP }

// checkDeclared is all that the operator, who is no user, can ask.
func (c Connection) checkDeclared(ctx context.Context, operator *adminapi.Client) error {
	if c.Endpoint.MCP == "" {
		return nil
	}
	question := adminapi.Question{User: "anyone", Tool: c.Endpoint.MCP + Separator + "any"}
	if answer, err := adminapi.Explain.Call(ctx, operator, question); err != nil || !strings.HasPrefix(answer.Reason, "No MCP is named") {
		return nil
	}
	// A gateway refuses this if it has no such toolset, or is too old to have any.
	question.Toolset = c.Endpoint.MCP
	_, err := adminapi.Explain.Call(ctx, operator, question)
	if refusal, refused := errors.AsType[*adminapi.Error](err); refused && refusal.Status == http.StatusBadRequest {
		return undeclared(c.Endpoint.MCP)
	}
	return nil
}
