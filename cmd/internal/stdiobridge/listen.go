package stdiobridge

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

const resourceFilter = "resourceSubscriptions"

// listFilters gives, for each list change, the member of a subscription's filter that asks for it.
var listFilters = map[string]string{
	mcpwire.NotifyToolsChanged:     "toolsListChanged",
	mcpwire.NotifyPromptsChanged:   "promptsListChanged",
	mcpwire.NotifyResourcesChanged: "resourcesListChanged",
}

// listen serves a stateless client's subscription until it is cancelled.
func (b *bridge) listen(ctx context.Context, m mcpwire.Message, client *upstream.Client) (upstream.Reply, error) {
	if _, err := b.gateway.Call(ctx, upstream.Request{Method: mcpwire.MethodDiscover, Client: client}); err != nil {
		return upstream.Reply{}, err
	}
	filter := mcpwire.Get(m.Params, "notifications")
	var accepted []jsontext.Value
	for uri := range mcpwire.Elements(mcpwire.Get(filter, resourceFilter)) {
		request := upstream.Request{Method: mcpwire.MethodSubscribe, Client: client, Params: mcpwire.Object(mcpwire.Member{Name: "uri", Value: uri})}
		if reply, err := b.gateway.Call(ctx, request); err == nil && reply.Error == nil {
			accepted = append(accepted, uri)
			request.Method = mcpwire.MethodUnsubscribe
			defer func() { _, _ = b.gateway.Call(context.WithoutCancel(ctx), request) }()
		}
	}
	if mcpwire.Get(filter, resourceFilter) != nil {
		filter = mcpwire.Edit(filter, mcpwire.Member{Name: resourceFilter, Value: mcpwire.Array(accepted...)})
	}
	b.mu.Lock()
	b.Notify(mcpwire.NotifyAcknowledged, tagged(mcpwire.Object(mcpwire.Member{Name: "notifications", Value: filter}), m.ID))
	b.listens[string(m.ID)] = filter
	b.mu.Unlock()

	select {
	case <-ctx.Done():
	case <-b.inputEnded:
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.listens, string(m.ID))
	return upstream.Reply{Result: tagged(mcpwire.Object(mcpwire.Member{Name: "resultType", Value: mcpwire.Quote(mcpwire.ResultComplete)}), m.ID)}, nil
}

func tagged(object, subscription jsontext.Value) jsontext.Value {
	return mcpwire.EditMeta(object, mcpwire.Member{Name: mcpwire.MetaSubscriptionID, Value: subscription})
}

// session takes what belongs to no call. A legacy client gets all of it, a stateless one what it listens for.
type session struct{ *bridge }

func (s session) Notify(method string, params jsontext.Value) {
	if s.legacy.Load() != nil {
		s.bridge.Notify(method, params)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, filter := range s.listens {
		if wants(filter, method, params) {
			s.bridge.Notify(method, tagged(params, jsontext.Value(id)))
		}
	}
}

func wants(filter jsontext.Value, method string, params jsontext.Value) bool {
	if name, ok := listFilters[method]; ok {
		return mcpwire.Get(filter, name).Kind() == 't'
	}
	for uri := range mcpwire.Elements(mcpwire.Get(filter, resourceFilter)) {
		if method == mcpwire.NotifyResourceUpdated && mcpwire.String(uri) == mcpwire.GetString(params, "uri") {
			return true
		}
	}
	return false
}
