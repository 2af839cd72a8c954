package process

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// headroom is how much garbage may gather between two collections of a small heap. With Go's default, a daemon that
// holds a few megabytes collects every few hundred calls.
const headroom = 12 << 20

// CollectForDaemon returns to the system what loading took, and gives the process its headroom, unless the operator has
// set GOGC.
func CollectForDaemon() {
	debug.FreeOSMemory()
	if os.Getenv("GOGC") == "" {
		keepHeadroom(0)
	}
}

// keepHeadroom runs again after every collection.
func keepHeadroom(percent int) {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(heap)
	wanted := garbagePercent(max(heap[0].Value.Uint64(), 1), heap[1].Value.Uint64())
	if wanted != percent {
		debug.SetGCPercent(wanted)
	}
	runtime.AddCleanup(new(*byte), keepHeadroom, wanted)
}

// garbagePercent lets the garbage be one to three times what is live. A heap with many large messages or much ciphertext is
// cheaper to collect, since they hold no pointers, and gets less.
func garbagePercent(live, scanned uint64) int {
	switch {
	case live > 8*headroom && live > 4*scanned:
		return 25
	case live > 2*headroom && 2*live > 3*scanned:
		return 50
	}
	return 100 * int(min(max(headroom/live, 1), 3))
}

// CollectForBatch trades memory for time: with Go's default, a large plan spends a third of its time collecting.
func CollectForBatch() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(200)
	}
}
