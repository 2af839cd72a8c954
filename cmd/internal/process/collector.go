package process

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// headroom is how much garbage may gather between two collections of a small heap. With Go's default, a daemon that
// holds a few megabytes collects every few hundred calls.
const headroom = 12 << 20

// A stream of large messages fills that in milliseconds. After so many collections in a row have come in a hurry, the daemon
// is busy and gets more, until they come calmly again. If none comes at all, it gives the memory back.
const (
	busyHeadroom  = 64 << 20
	busyAfter     = 8
	hurried, calm = 100 * time.Millisecond, 2 * time.Second
)

// CollectForDaemon returns to the system what loading took, and gives the process its headroom, unless the operator has
// set GOGC.
func CollectForDaemon() {
	debug.FreeOSMemory()
	if os.Getenv("GOGC") == "" {
		live, scanned := heapSize()
		idle := time.AfterFunc(calm, debug.FreeOSMemory)
		idle.Stop()
		keepHeadroom(collector{loadedBulk: live > scanned+headroom, idle: idle})
	}
}

// leastHeap is what Go takes the live heap to be at least, when it applies a percentage.
const leastHeap = 4 << 20

// collector is how the daemon collects now.
type collector struct {
	percent int
	// loadedBulk is set if it began with much that holds no pointers, such as the ciphertext of many accounts.
	loadedBulk bool
	// hurries counts the collections in a row that came in a hurry, the latest of them at last.
	hurries int
	last    time.Time
	idle    *time.Timer
}

func (c collector) busy() bool { return c.hurries >= busyAfter }

// after returns how the daemon collects after one more collection.
func (c collector) after(now time.Time) collector {
	if since := now.Sub(c.last); since < hurried || c.busy() && since < calm {
		c.hurries = min(c.hurries+1, busyAfter)
	} else {
		c.hurries = 0
	}
	c.last = now
	return c
}

func heapSize() (live, scanned uint64) {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(heap)
	return max(heap[0].Value.Uint64(), 1), heap[1].Value.Uint64()
}

// keepHeadroom runs again after every collection.
func keepHeadroom(c collector) {
	if c = c.after(time.Now()); c.busy() {
		c.idle.Reset(calm)
	}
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
	case c.busy() && scanned < headroom:
		return int(max(100*busyHeadroom/max(live, leastHeap), 100))
	}
	return 100 * int(min(max(headroom/live, 1), 3))
}

// CollectForBatch trades memory for time: with Go's default, a large plan spends a third of its time collecting.
func CollectForBatch() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(200)
	}
}
