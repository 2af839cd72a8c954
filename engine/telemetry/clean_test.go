package telemetry

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
)

func TestTheLogHoldsNoCredentialOrSensitiveAttribute(t *testing.T) {
	type node struct{ Next *node }
	circular := &node{}
	circular.Next = circular

	var out strings.Builder
	log := CleanLogger(slog.New(slog.NewTextHandler(&out, nil))).With("refresh_token", "MARKER")
	log.Info("refused fnt_MARKER0123456789abc", "error", errors.New("dial postgres://app:MARKER@db/x"),
		"header", "Bearer MARKER", "seen", "eyJMARKER.MARKER.MARKER", "graph", circular,
		slog.Group("grant", "path", "/MARKER", "access", "read"))

	if got := out.String(); strings.Contains(got, "MARKER") {
		t.Errorf("leaked: %s", got)
	}
	for _, kept := range []string{"grant.access=read", "postgres://[redacted]@db/x", "graph=[omitted]"} {
		if !strings.Contains(out.String(), kept) {
			t.Errorf("want %s in %s", kept, &out)
		}
	}
}

func TestAnEventIsBounded(t *testing.T) {
	deep := slog.String("bottom", "reached")
	for range maxDepth {
		deep = slog.GroupAttrs("level", deep)
	}
	event := Event{Attrs: []slog.Attr{deep}}
	for range 1000 {
		event.Attrs = append(event.Attrs, slog.String(strings.Repeat("k", 1000), strings.Repeat("v", 100_000)))
	}
	text := slog.GroupValue(Clean(event).Attrs...).String()
	if len(text) > maxAttrs*(maxKey+maxString+2) || strings.Contains(text, "reached") {
		t.Errorf("%d bytes remain, starting %.200s", len(text), text)
	}
}

func TestWorstTakesAnUnknownStatusForUnhealthy(t *testing.T) {
	for want, checks := range map[Status][]Check{
		Healthy:   {{Status: Healthy}},
		Degraded:  {{Status: Degraded}, {Status: Healthy}},
		Unhealthy: {{Status: Degraded}, {Status: "odd"}},
	} {
		if got := Worst(checks); got != want {
			t.Errorf("%v: got %s, want %s", checks, got, want)
		}
	}
}
