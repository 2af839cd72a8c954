package process

import (
	"log/slog"
	"strings"
	"testing"
	"time"
)

func TestTheEnvironmentSetsTheLogsLevelAndFormat(t *testing.T) {
	t.Setenv("FENTARIS_LOG_LEVEL", "warn")
	t.Setenv("FENTARIS_LOG_FORMAT", "json")
	var out strings.Builder
	logger, err := NewLogger(&out, slog.LevelDebug)
	if err != nil {
		t.Fatal(err)
	}
	logger.Info("quiet")
	logger.Warn("loud")
	if got := out.String(); strings.Contains(got, "quiet") || !strings.Contains(got, `"msg":"loud"`) {
		t.Errorf("got %q", got)
	}
}

func TestAMistakenLogSettingIsNamed(t *testing.T) {
	for _, variable := range []string{"FENTARIS_LOG_LEVEL", "FENTARIS_LOG_FORMAT"} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv(variable, "loud")
			if _, err := NewLogger(nil, slog.LevelInfo); err == nil || !strings.HasPrefix(err.Error(), variable) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestWithNoEndpointNothingIsTraced(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "")
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "")
	provider, flush, err := NewTraces(t.Context(), "test", slog.Default())
	if provider != nil || err != nil {
		t.Fatalf("got %v, %v", provider, err)
	}
	flush()
}

func TestASmallHeapGetsMoreRoomAndOneOfMessagesLess(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct {
		live, scanned uint64
		want          int
	}{{mib, mib, 300}, {6 * mib, mib, 200}, {40 * mib, 10 * mib, 100}, {500 * mib, 400 * mib, 100}, {500 * mib, 10 * mib, 25}} {
		if got := (collector{}).garbagePercent(c.live, c.scanned); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
	if bulk := (collector{loadedBulk: true}); bulk.garbagePercent(40*mib, 10*mib) != 50 || bulk.garbagePercent(40*mib, 30*mib) != 100 {
		t.Error("a heap that began with many accounts must get less, for as long as they are much of it")
	}
}

func TestADaemonIsBusyFromAStreamOfCollectionsUntilItIsCalm(t *testing.T) {
	const mib = 1 << 20
	c, now := collector{}, time.Now()
	collect := func(times int, every time.Duration) int {
		for range times {
			now = now.Add(every)
			c = c.after(now)
		}
		return c.garbagePercent(8*mib, 3*mib)
	}
	for _, step := range []struct {
		times int
		every time.Duration
		want  int
	}{{100, time.Second, 100}, {busyAfter - 1, time.Millisecond, 100}, {1, time.Millisecond, 800}, {100, time.Second, 800}, {1, calm, 100}} {
		if got := collect(step.times, step.every); got != step.want {
			t.Errorf("after %+v: got %d", step, got)
		}
	}
	collect(busyAfter, time.Millisecond)
	if fleet, flood := c.garbagePercent(30*mib, 20*mib), c.garbagePercent(500*mib, 10*mib); fleet != 100 || flood != 25 {
		t.Errorf("a busy daemon gives a fleet %d and a flood %d", fleet, flood)
	}
}
