package audit

import (
	"cmp"
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/visits"
	"github.com/fentaris/fentaris-go/gateway/store"
)

// hostsFor is the longest that tries at hosts are gathered. It is what a crash can lose of them.
const hostsFor = 5 * time.Minute

// CountHost adds tries to a coming entry, and never blocks.
func (r *Recorder) CountHost(count visits.Count) { r.hosts.Add(count) }

// EndCounting queues all the tries at hosts that have been counted so far.
func (r *Recorder) EndCounting() { r.queueHosts(true) }

func (r *Recorder) queueHosts(all bool) {
	counts, now := r.hosts.Take(all), time.Now()
	slices.SortFunc(counts, func(a, b visits.Count) int {
		return cmp.Or(cmp.Compare(a.MCP, b.MCP), cmp.Compare(a.User, b.User), cmp.Compare(a.Device, b.Device), cmp.Compare(a.Host, b.Host))
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range counts {
		entry := store.AuditEntry{
			Time: now, Action: store.ActionHost, MCP: c.MCP, User: c.User, Device: c.Device, Name: c.Host, Decision: string(catalog.Deny), Count: c.Tries,
		}
		if c.Allowed {
			entry.Decision = string(catalog.Allow)
		}
		if c.Device == "" {
			entry.Target = catalog.Cloud
		}
		if c.Host == "" {
			entry.Detail = "more hosts than there was room to name"
		}
		r.enqueue(entry)
	}
}
