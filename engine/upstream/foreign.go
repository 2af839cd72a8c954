package upstream

import (
	"context"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// Foreign wraps an adapter's Server. No outline goes in or comes out, since the adapter may rewrite a message in place.
func Foreign(s Server) Server { return foreign{s} }

type foreign struct{ Server }

func (f foreign) Call(ctx context.Context, request Request) (Reply, error) {
	request.Outline = mcpwire.Outline{}
	reply, err := f.Server.Call(ctx, request)
	reply.Outline = mcpwire.Outline{}
	return reply, err
}
