package gatewayclient

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// Found is the answer to a search.
type Found struct {
	// Tools are definitions, best first.
	Tools []jsontext.Value
	// Waiting names each MCP that awaits an account or setup, with what to do.
	Waiting []string
}

// Search ranks the endpoint's tools against a query. It teaches the ranking nothing.
func (s *Session) Search(ctx context.Context, query string, limit int) (Found, error) {
	result, err := s.request(ctx, mcpwire.MethodSearch, nil, mcpwire.Object(
		mcpwire.Member{Name: "query", Value: mcpwire.Quote(query)}, mcpwire.Member{Name: "limit", Value: jsontext.Value(strconv.Itoa(limit))}))
	switch refusal, refused := errors.AsType[*mcpwire.Error](err); {
	case refused && refusal.Code == mcpwire.CodeMethodNotFound:
		return Found{}, errors.New("this gateway is too old to search: have it upgraded, or leave out --search to list all tools")
	case refused && refusal.Code == mcpwire.CodeInvalidParams:
		return Found{}, fmt.Errorf("the gateway refused the search: %s", refusal.Message)
	case err != nil:
		return Found{}, err
	}
	found := Found{Tools: slices.Collect(mcpwire.Elements(mcpwire.Get(result, "tools")))}
	for waiting := range mcpwire.Elements(mcpwire.Get(result, "waiting")) {
		found.Waiting = append(found.Waiting, mcpwire.GetString(waiting, "reason"))
	}
	return found, nil
}
