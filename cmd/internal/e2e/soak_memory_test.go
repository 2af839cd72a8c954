//go:build unix

package e2e

import (
	"net/http"
	"regexp"
	"strconv"
	"time"
)

// gauges reads a gateway's /metrics.
type gauges struct {
	gateway *daemon
	key     string
}

func (g *daemon) gauges() gauges { return gauges{g, g.key("watcher", "--role", "plan")} }

// scrape returns the way to look up the values of one moment.
func (m gauges) scrape() func(name string) int {
	t := m.gateway.t
	status, _, text := m.gateway.fetch(http.MethodGet, "/metrics", "", "Authorization", "Bearer "+m.key, "Accept-Encoding", "identity")
	return func(name string) int {
		found := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindStringSubmatch(text)
		if found == nil {
			t.Fatalf("/metrics gave %d, with no %s", status, name)
		}
		value, err := strconv.ParseFloat(found[1], 64)
		must(t, err)
		return int(value)
	}
}

// footprint is what a gateway holds on to.
type footprint struct{ heapKiB, goroutines int }

// footprint scrapes until that has caused three collections, which empty every pool, and takes the least that it saw.
func (m gauges) footprint() footprint {
	first := m.scrape()
	least := footprint{first("go_memstats_heap_alloc_bytes") >> 10, first("go_goroutines")}
	for now, began := first, time.Now(); now("go_gc_duration_seconds_count") < first("go_gc_duration_seconds_count")+3; {
		if time.Since(began) > patience {
			m.gateway.t.Fatal("the gateway does not collect its garbage")
		}
		now = m.scrape()
		least = footprint{min(least.heapKiB, now("go_memstats_heap_alloc_bytes")>>10), min(least.goroutines, now("go_goroutines"))}
	}
	return least
}

// keepsMemoryFlat compares the first gateway at rest after one round of common faults, and after many more.
func (s *soak) keepsMemoryFlat(count int, faults []soakFault) {
	allowed := footprint{heapKiB: 256}
	if len(s.gateways) > 1 {
		// Which devices end up on this gateway is chance, as is how many connections the load balancer keeps to it.
		allowed = footprint{heapKiB: 512, goroutines: 16}
	}
	meter := s.gateways[0].gauges()
	s.inflict(1, s.commonFaults())
	s.endSessions()
	s.tracker.closeIdle()
	before, struck := meter.footprint(), s.struck
	if count >= longSoak/2 {
		s.inflict(1, []soakFault{s.freezeDeviceUntilStale()})
	}
	s.inflict(count, faults)
	s.endSessions()
	var after footprint
	defer func() { s.t.Logf("at rest: %+v, and %d faults later: %+v", before, s.struck-struck, after) }()
	eventually(s.t, "the gateway holds no more than before", func() bool {
		s.tracker.closeIdle()
		after = meter.footprint()
		return after.heapKiB <= before.heapKiB+allowed.heapKiB && after.goroutines <= before.goroutines+allowed.goroutines
	})
}

// endSessions ends what would otherwise last until it is idle, and waits until its servers have gone.
func (s *soak) endSessions() {
	for _, session := range s.front.sessions() {
		s.front.try("sessions", "end", session.ID) // Its client's own goodbye may come first.
	}
	s.gateways[0].awaitCheck("sessions", "healthy", "0 open, with 0 workloads")
}
