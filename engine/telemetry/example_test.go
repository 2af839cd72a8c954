package telemetry_test

import (
	"fmt"
	"log/slog"

	"github.com/fentaris/fentaris-go/engine/telemetry"
)

func ExampleClean() {
	event := telemetry.Clean(telemetry.Event{Name: "request.failed", Attrs: []slog.Attr{
		slog.String("mcp", "git"),
		slog.String("api_token", "hunter2"),
		slog.String("error", "cannot reach https://alice:hunter2@git.example"),
	}})
	for _, attr := range event.Attrs {
		fmt.Println(attr)
	}
	// Output:
	// mcp=git
	// api_token=[redacted]
	// error=cannot reach https://[redacted]@git.example
}
