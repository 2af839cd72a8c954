package e2e

import (
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fentaris/fentaris-go/engine/telemetry"
)

func TestEverythingIsReportedAndNothingPrivateIs(t *testing.T) {
	t.Parallel()
	const (
		deviceSecret, cloudSecret = "MARKER-DEVICE-SECRET", "MARKER-CLOUD-SECRET"
		granted, argument, result = "MARKER-GRANTED", "MARKER-ARGUMENT", "MARKER-RESULT"
		traceID                   = "4bf92f3577b34da6a3ce929d0e0e4736"
	)
	spans := &transcript{}
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(spans, r.Body) }))
	t.Cleanup(collector.Close)
	tracing := []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL, "OTEL_BSP_SCHEDULE_DELAY=20", "FENTARIS_LOG_LEVEL=debug"}

	// The second server fails at once, and complains of the secret that it takes for a folder.
	g := newGateway(t, filesOnDevice("personal", t.TempDir())+`
secret "cloud" { env = "CLOUD_SECRET" }
mcp "broken" {
  stdio {
    command = "fentaris"
    args    = ["mcp", "files", secret.cloud]
  }
}
policy "more" {
  allow "broken" {}
}`)
	g.env = append(append(g.env, tracing...), "CLOUD_SECRET="+cloudSecret)
	g.start()
	laptop := g.newDevice("laptop")
	laptop.env = append(laptop.env, tracing...)
	laptop.join("--subject", "alice")
	laptop.start()
	folder := noteFolder(t, granted, result)
	laptop.setup("files", "workspace="+folder, "token="+deviceSecret)

	key := g.key("alice", "--role", "admin")
	session := g.connect(key, dial{})
	params := &mcp.CallToolParams{Name: "files__read_file", Arguments: map[string]string{"path": "note.txt"}}
	params.Meta = mcp.Meta{"traceparent": "00-" + traceID + "-00f067aa0ba902b7-01"}
	if _, err := session.CallTool(t.Context(), params); err != nil {
		t.Fatal(err)
	}
	session.attempt("files__read_file", `{"path":"`+folder+"/"+argument+`"}`)
	failure := session.callFails("UPSTREAM_UNAVAILABLE", "broken__read_file", "")

	rawID, _ := hex.DecodeString(traceID)
	eventually(t, "gateway and agent have each exported a span of the client's trace", func() bool {
		return strings.Count(spans.String(), string(rawID)) == 2 && strings.Contains(spans.String(), "fentaris-edge")
	})
	audit := g.run("audit", "--json")
	if !strings.Contains(audit, traceID) {
		t.Errorf("the audit log does not name the trace: %s", audit)
	}

	for token, want := range map[string]int{"": http.StatusUnauthorized, g.key("bob"): http.StatusForbidden} {
		if status, _, _ := g.fetch(http.MethodGet, "/metrics", "", "Authorization", "Bearer "+token); status != want {
			t.Errorf("metrics with no role gave %d, want %d", status, want)
		}
	}
	_, _, metrics := g.fetch(http.MethodGet, "/metrics", "", "Authorization", "Bearer "+key)
	for _, line := range []string{
		`fentaris_call_duration_seconds_count{mcp="files",outcome="ok",target="personal"} 1`,
		`fentaris_health{check="gateway",status="degraded"} 1`, `fentaris_events_total{name="device.connected"} 1`,
	} {
		if !strings.Contains(metrics, line) {
			t.Errorf("the metrics lack %s", line)
		}
	}
	for _, event := range []string{"target.resolved", "session.bound", "device.connected", "workload.started", "request.completed", "request.failed"} {
		if !strings.Contains(g.log(), "msg="+event+" ") {
			t.Errorf("the log lacks the event %s", event)
		}
	}
	_, _, health := g.fetch(http.MethodGet, "/healthz", "")
	ready, _, _ := g.fetch(http.MethodGet, "/readyz", "")
	if whole := decode[struct{ Status telemetry.Status }](t, health); whole.Status != telemetry.Degraded || !strings.Contains(health, "single process") || ready != http.StatusOK {
		t.Errorf("local mode should be degraded and ready, and gave %d with %s", ready, health)
	}
	expectNoMarker(t, map[string]string{"public health": health}, "alice", "laptop")

	expectNoMarker(t, map[string]string{
		"gateway's state": folderBytes(t, g.state), "gateway's log": g.log(), "agent's log": laptop.log(), "audit log": audit,
		"metrics": metrics, "traces": spans.String(), "health": health, "console": g.visit(key).everyPage("/history", "/history/1"),
		"inventory": g.run("edge", "get", "laptop", "--json"), "status": g.run("status", "--json"), "error": failure.text,
	}, deviceSecret, cloudSecret, granted, argument, result, key)
}
