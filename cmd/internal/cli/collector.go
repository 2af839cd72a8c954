package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// headroom is the garbage that may gather between two collections of a small heap. With Go's default, a daemon that
// holds a few megabytes collects every few hundred calls.
const headroom = 12 << 20

// paceCollector gives a long-running command its headroom, unless the operator has set GOGC.
func paceCollector() {
	if os.Getenv("GOGC") == "" {
		repace(0)
	}
}

// repace runs after every collection.
func repace(current int) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	wanted := 100 * int(min(max(headroom/max(live[0].Value.Uint64(), 1), 1), 3))
	if wanted != current {
		debug.SetGCPercent(wanted)
	}
	runtime.AddCleanup(new(*byte), repace, wanted)
}
