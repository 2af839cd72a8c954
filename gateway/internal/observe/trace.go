package observe

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/fentaris/fentaris-go/engine/telemetry"
)

// Tracing reports whether spans are exported. When they are not, a client's trace context passes through untouched.
func (o *Observer) Tracing() bool { return o.tracer != nil }

// Trace starts the span of a request, which Call ends. Its parent is the W3C traceparent if that is valid, and
// otherwise the span in ctx.
func (o *Observer) Trace(ctx context.Context, method, traceparent string) context.Context {
	if o.tracer == nil {
		return ctx
	}
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": traceparent})
	ctx, _ = o.tracer.Start(ctx, telemetry.CleanText(method), trace.WithSpanKind(trace.SpanKindServer))
	return ctx
}

// TraceParent returns the W3C traceparent that makes later work a child of the span in ctx, or "".
func TraceParent(ctx context.Context) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier["traceparent"]
}

// TraceID returns the id of the trace in ctx, or "".
func TraceID(ctx context.Context) string {
	if span := trace.SpanContextFromContext(ctx); span.HasTraceID() {
		return span.TraceID().String()
	}
	return ""
}

func (o *Observer) endSpan(ctx context.Context, call Call) {
	if o.tracer == nil {
		return
	}
	span := trace.SpanFromContext(ctx)
	text := func(key, value string) attribute.KeyValue { return attribute.String(key, telemetry.CleanText(value)) }
	span.SetAttributes(text("user.id", call.User), text("fentaris.mcp", call.MCP), text("fentaris.name", call.Name),
		text("fentaris.target", call.Target), text("fentaris.device", call.Device), text("fentaris.outcome", call.Outcome))
	if call.Outcome != OK {
		span.SetStatus(codes.Error, call.Outcome)
	}
	span.End()
}
