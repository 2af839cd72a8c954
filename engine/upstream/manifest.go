package upstream

import (
	"cmp"
	"context"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/redact"
)

// maxPages ends a list whose pages never do.
const maxPages = 2 * MaxManifestItems

// listShapes gives, for each list, the member of a result that holds it and the member that names an item.
var listShapes = map[string]struct{ list, name string }{
	mcpwire.MethodListTools:     {"tools", "name"},
	mcpwire.MethodListPrompts:   {"prompts", "name"},
	mcpwire.MethodListResources: {"resources", "uri"},
	mcpwire.MethodListTemplates: {"resourceTemplates", "uriTemplate"},
}

// Probe reads all that a server offers. Only the tools must be readable: a server that answers another list with an
// error offers none of that kind. The error is a *fault.Error.
func Probe(ctx context.Context, s Server) (*Manifest, error) {
	reply, err := s.Call(ctx, Request{Method: mcpwire.MethodDiscover, Client: ownClient})
	if err != nil {
		return nil, err
	}
	if reply.Error != nil {
		return nil, listFault(s, mcpwire.MethodDiscover, reply.Error)
	}
	m := &Manifest{
		Info:         mcpwire.Get(reply.Result, mcpwire.Meta, mcpwire.MetaServerInfo),
		Capabilities: mcpwire.Get(reply.Result, "capabilities"),
		Instructions: mcpwire.GetString(reply.Result, "instructions"),
	}
	room := MaxManifestBytes - len(reply.Result)
	for _, list := range []struct {
		capability, method string
		items              *[]Item
	}{
		{"tools", mcpwire.MethodListTools, &m.Tools},
		{"prompts", mcpwire.MethodListPrompts, &m.Prompts},
		{"resources", mcpwire.MethodListResources, &m.Resources},
		{"resources", mcpwire.MethodListTemplates, &m.Templates},
	} {
		if mcpwire.Get(m.Capabilities, list.capability) == nil {
			continue
		}
		*list.items, err = readList(ctx, s.Call, ownClient, list.method, &room)
		if _, refused := errors.AsType[*mcpwire.Error](err); err != nil && (!refused || list.method == mcpwire.MethodListTools) {
			return nil, listFault(s, list.method, err)
		}
	}
	if room < 0 {
		return nil, listFault(s, mcpwire.MethodDiscover, manifestTooLarge())
	}
	return m, nil
}

// List reads every page of one list, which is empty if the server lacks the method. The client may be nil. The error
// is a *fault.Error.
func List(ctx context.Context, s Server, client *Client, method string) ([]Item, error) {
	items, _, err := ListIncarnation(ctx, s, client, method)
	return items, err
}

// ListIncarnation is List that also says which incarnation gave the list. It is never zero.
func ListIncarnation(ctx context.Context, s Server, client *Client, method string) ([]Item, Incarnation, error) {
	var of Incarnation
	room := MaxManifestBytes
	items, err := readList(ctx, func(ctx context.Context, page Request) (Reply, error) {
		page.Incarnation = of
		reply, err := s.Call(ctx, page)
		of = max(reply.Incarnation, Untracked)
		return reply, err
	}, cmp.Or(client, ownClient), method, &room)
	if err != nil {
		return nil, 0, listFault(s, method, err)
	}
	return items, of, nil
}

// readList takes the size of the items from room. A server's own error comes back as an *mcpwire.Error.
func readList(ctx context.Context, call func(context.Context, Request) (Reply, error), client *Client, method string, room *int) ([]Item, error) {
	shape := listShapes[method]
	var items []Item
	var params, lastCursor jsontext.Value
	for range maxPages {
		reply, err := call(ctx, Request{Method: method, Params: params, Client: client})
		switch {
		case err != nil:
			return nil, err
		case reply.Error != nil && reply.Error.Code == mcpwire.CodeMethodNotFound:
			return nil, nil
		case reply.Error != nil:
			return nil, reply.Error
		}
		for definition := range mcpwire.Elements(mcpwire.Get(reply.Result, shape.list)) {
			if *room -= len(definition); *room < 0 {
				return nil, manifestTooLarge()
			}
			if name := mcpwire.GetString(definition, shape.name); name != "" && len(name) <= MaxNameBytes {
				items = append(items, Item{Name: name, Definition: definition.Clone()})
			}
		}
		if method == mcpwire.MethodListTools && len(items) > MaxManifestItems {
			return nil, failuref(reasonManifest, "lists more than the limit of %d tools", MaxManifestItems)
		}
		cursor := mcpwire.Get(reply.Result, "nextCursor")
		if mcpwire.String(cursor) == "" {
			return items, nil
		}
		if string(cursor) == string(lastCursor) {
			break
		}
		params, lastCursor = mcpwire.Object(mcpwire.Member{Name: "cursor", Value: cursor}), cursor
	}
	return nil, failuref(reasonProtocol, "gives pages of %s without end", method)
}

func manifestTooLarge() *failure {
	return failuref(reasonManifest, "has lists that are larger than the limit of %d MiB", MaxManifestBytes>>20)
}

// listFault names the server and redacts its words, if it is one of this package's own.
func listFault(s Server, method string, err error) *fault.Error {
	if refusal, ok := errors.AsType[*mcpwire.Error](err); ok {
		err = failuref(reasonList, "refused %s: %s", method, refusal)
	}
	config, redactor := &Config{Code: fault.UpstreamUnavailable}, (*redact.Redactor)(nil)
	switch own := s.(type) {
	case *masked:
		config.Name, config.Code = own.config.Name, cmp.Or(own.config.Code, config.Code)
	case *server:
		config = &own.config
		if c := own.current.Load(); c != nil {
			redactor = c.launch.Redactor
		}
	}
	if f, ok := errors.AsType[*failure](err); ok {
		f.text = redact.Clip(redact.Line(redactor.String(f.text)), 300)
	}
	return config.fault(err)
}
