package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// headroom is how much garbage may gather between two collections of a small heap. With Go's default, a daemon that
// holds a few megabytes collects every few hundred calls.
const headroom = 12 << 20

// collectForDaemon gives the process its headroom, unless the operator has set GOGC.
func collectForDaemon() {
	if os.Getenv("GOGC") == "" {
		keepHeadroom(0)
	}
}

// keepHeadroom runs again after every collection. The garbage stays between one and three times what is live.
func keepHeadroom(percent int) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	times := headroom / max(live[0].Value.Uint64(), 1)
	wanted := 100 * int(min(max(times, 1), 3))
	if wanted != percent {
		debug.SetGCPercent(wanted)
	}
	runtime.AddCleanup(new(*byte), keepHeadroom, wanted)
}

// collectForBatch trades memory for time: with Go's default, a large plan spends a third of its time collecting.
func collectForBatch() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(200)
	}
}
