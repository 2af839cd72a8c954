package process

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// NewLogger returns the log of a long-running command, as FENTARIS_LOG_LEVEL and FENTARIS_LOG_FORMAT describe it.
func NewLogger(w io.Writer, level slog.Level) (*slog.Logger, error) {
	if text := os.Getenv("FENTARIS_LOG_LEVEL"); text != "" && level.UnmarshalText([]byte(text)) != nil {
		return nil, fmt.Errorf("FENTARIS_LOG_LEVEL is %q: use debug, info, warn or error", text)
	}
	options := &slog.HandlerOptions{Level: level}
	switch format := os.Getenv("FENTARIS_LOG_FORMAT"); format {
	case "", "text":
		return slog.New(slog.NewTextHandler(w, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(w, options)), nil
	default:
		return nil, fmt.Errorf("FENTARIS_LOG_FORMAT is %q: use text or json", format)
	}
}

// NewTraces returns a provider that exports over OTLP/HTTP, or nil when the standard variables name no endpoint.
// Call flush before the program ends.
func NewTraces(ctx context.Context, service string) (provider trace.TracerProvider, flush func(), err error) {
	if cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")) == "" {
		return nil, func() {}, nil
	}
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("set up tracing: %w", err)
	}
	described, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", service)), resource.WithFromEnv())
	if err != nil {
		return nil, nil, fmt.Errorf("set up tracing: %w", err)
	}
	exporting := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(described))
	return exporting, func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_ = exporting.Shutdown(ctx) // The exporter has already logged why spans were lost.
	}, nil
}
