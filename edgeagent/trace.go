package edgeagent

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// tracedProcesses continues on the device each trace that the gateway hands it.
type tracedProcesses struct {
	adapter.Processes
	tracer trace.Tracer
}

func (p tracedProcesses) Open(config upstream.Config) upstream.Server {
	return tracedServer{p.Processes.Open(config), p.tracer, config.Name}
}

type tracedServer struct {
	upstream.Server
	tracer trace.Tracer
	mcp    string
}

func (s tracedServer) Call(ctx context.Context, request upstream.Request) (upstream.Reply, error) {
	correlation := edgeproto.CorrelationOf(ctx)
	if correlation.TraceParent == "" {
		return s.Server.Call(ctx, request)
	}
	carrier := propagation.MapCarrier{"traceparent": correlation.TraceParent}
	ctx, span := s.tracer.Start(propagation.TraceContext{}.Extract(ctx, carrier), telemetry.CleanText(request.Method),
		trace.WithSpanKind(trace.SpanKindServer),
		trace.WithAttributes(attribute.String("fentaris.mcp", s.mcp), attribute.String("fentaris.correlation", telemetry.CleanText(correlation.ID))))
	defer span.End()
	propagation.TraceContext{}.Inject(ctx, carrier)
	request.Params = mcpwire.EditMeta(request.Params, mcpwire.Member{Name: "traceparent", Value: mcpwire.Quote(carrier["traceparent"])})
	reply, err := s.Server.Call(ctx, request)
	if err != nil {
		span.SetStatus(codes.Error, string(fault.From(err, fault.Workload).Code))
	}
	return reply, err
}
