//go:build unix

package e2e

import (
	"sync"
	"sync/atomic"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

const (
	ledgerLabels = `
  tool "read" { labels = ["private"] }
  tool "post" { labels = ["outbound"] }`
	noLeaks = `
policy "no leaks" {
  deny "*" {
    labels = ["outbound"]
    after  = ["private"]
  }
}`
)

// labelledLedgers have ledgerLabels. One is on a device, and one in the cloud.
var labelledLedgers = []string{"ledger", "common"}

// soakLabels is what a user's clients know of their label.
type soakLabels struct {
	// seen is set from a labelled result until the next clearing.
	seen atomic.Bool
	// clearing waits for the posts under way, which it would otherwise let through.
	clearing sync.RWMutex

	reads, ran, stopped atomic.Int64
}

func stoppedByLabel(a answer) bool {
	return a.failure.Code == "POLICY_DENIED" && a.failure.Details.Reason == "labels"
}

// post makes a guarded call, which must not run if either client has had a labelled result.
func (c *caller) post(server string) answer {
	c.labels.clearing.RLock()
	defer c.labels.clearing.RUnlock()
	id := c.newID()
	if c.labels.seen.Load() {
		id = "leak-" + id
	}
	a := c.call(server+"__post", id)
	if a.succeeded() {
		c.labels.ran.Add(1)
	} else if stoppedByLabel(a) {
		c.labels.stopped.Add(1)
	}
	return a
}

// read makes a labelled call, and reports whether its result came.
func (c *caller) read(server string) bool {
	if !c.call(server+"__read", c.newID()).succeeded() {
		return false
	}
	c.labels.seen.Store(true)
	c.labels.reads.Add(1)
	return true
}

// clearLabels returns once a guarded call has run again, which shows that only the label had stopped it.
func (u *soaker) clearLabels() {
	u.labels.clearing.Lock()
	u.labels.seen.Store(false)
	u.labels.clearing.Unlock()
	ask(u.front.shell, adminapi.ClearLabels, adminapi.LabelQuery{User: u.name})
	c, server := u.callers()[u.random.IntN(2)], labelledLedgers[u.random.IntN(2)]
	u.await("can post again", func() bool { return c.post(server).succeeded() })
}

// relabel has one client see the label anew, and the other post at once, most likely at another gateway.
func (u *soaker) relabel() {
	u.clearLabels()
	reader, server := u.random.IntN(2), labelledLedgers[u.random.IntN(2)]
	u.await("has a labelled result", func() bool { return u.callers()[reader].read(server) })
	u.callers()[1-reader].post("common")
}

func (u *soaker) checkLabels() {
	u.wantExercised(map[string]int64{
		"labelled results": u.labels.reads.Load(), "posts that ran": u.labels.ran.Load(), "posts that a label stopped": u.labels.stopped.Load(),
	})
}
