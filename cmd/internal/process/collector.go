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
		live, scanned := heapSize()
		keepHeadroom(collector{loadedBulk: live > scanned+headroom})
	}
}

// collector is how the daemon collects now.
type collector struct {
	percent int
	// loadedBulk is set if it began with much that holds no pointers, such as the ciphertext of many accounts.
	loadedBulk bool
}

func heapSize() (live, scanned uint64) {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(heap)
	return max(heap[0].Value.Uint64(), 1), heap[1].Value.Uint64()
}

// keepHeadroom runs again after every collection.
func keepHeadroom(c collector) {
	if wanted := c.garbagePercent(heapSize()); wanted != c.percent {
		c.percent = wanted
		debug.SetGCPercent(wanted)
	}
	runtime.AddCleanup(new(*byte), keepHeadroom, c)
}

// garbagePercent lets the garbage be one to three times what is live. A heap that is mostly large messages or ciphertext is
// cheap to collect, since they hold no pointers, and gets less.
func (c collector) garbagePercent(live, scanned uint64) int {
	switch {
	case live > 8*headroom && live > 4*scanned:
		return 25
	case c.loadedBulk && 2*live > 3*scanned:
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
