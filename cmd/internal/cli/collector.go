package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// A headroom is how much garbage may gather between two collections of a small heap. With Go's default, a daemon that
// holds a few megabytes collects every few hundred calls, and a large plan spends a third of its time collecting.
const (
	daemonHeadroom = 12 << 20
	planHeadroom   = 160 << 20
)

// paceCollector gives the process its headroom, unless the operator has set GOGC.
func paceCollector(headroom uint64) {
	if os.Getenv("GOGC") == "" {
		pace{headroom: headroom}.adjust()
	}
}

type pace struct {
	headroom uint64
	percent  int
}

// adjust runs again after every collection. The garbage stays between one and three times what is live.
func (p pace) adjust() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	times := p.headroom / max(live[0].Value.Uint64(), 1)
	if wanted := 100 * int(min(max(times, 1), 3)); wanted != p.percent {
		p.percent = wanted
		debug.SetGCPercent(wanted)
	}
	runtime.AddCleanup(new(*byte), pace.adjust, p)
}
