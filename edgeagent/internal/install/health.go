package install

import (
	"errors"
	"fmt"
	"time"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/telemetry"
)

// staleAfter is how long an approved, needed recipe may wait for an attempt before that counts as a fault.
const staleAfter = 15 * time.Minute

// Health returns the six checks of managed installation. It changes nothing.
func (c *Coordinator) Health(now time.Time) []telemetry.Check {
	var interrupted, stale, orphaned, newer int
	names, err := c.Store.Names()
	if err != nil {
		stale++
	}
	for _, name := range names {
		r, err := c.load(name)
		if errors.Is(err, errNewer) {
			newer++
			continue
		} else if err != nil {
			stale++
			continue
		}
		for _, v := range r.Versions {
			state, _ := r.state(v.Digest)
			last, recipe := lastAttempt(v), recipeOf(v)
			switch {
			case recipe == nil:
				newer++
			case running(v) && !c.working(name), last.Interrupted && approved(v) && len(v.RetainedBy) > 0 && r.serving(v.Digest) == nil:
				interrupted++
			case running(v) && now.Sub(last.Started) > recipe.TimeLimit()+time.Minute,
				state == adapter.InstallApproved && len(v.RetainedBy) > 0 && now.Sub(v.Approval.At) > staleAfter:
				stale++
			}
		}
	}
	folders, _ := namesIn(c.path("artifacts"), "") // A folder that cannot be listed fails the next attempt, with its cause.
	for _, name := range folders {
		if r, err := c.load(name); err == nil {
			orphans, _ := c.orphans(r)
			orphaned += len(orphans)
		}
	}
	counted := func(name string, count int, detail string) telemetry.Check {
		if count == 0 {
			return telemetry.Check{Name: name, Status: telemetry.Healthy}
		}
		return telemetry.Check{Name: name, Status: telemetry.Degraded, Detail: fmt.Sprintf("%d %s", count, detail)}
	}
	return []telemetry.Check{
		counted("interrupted_attempts", interrupted, "cut short: start the agent, or run `fentaris edge installation retry`"),
		counted("stale_lifecycle", stale, "stuck or unreadable: see `fentaris edge installation status`, and that the agent runs"),
		c.storageCheck(),
		c.isolationCheck(),
		counted("orphaned_artifacts", orphaned, "left over: run `fentaris edge installation cleanup`"),
		counted("agent_upgrade", newer, "written by a newer Fentaris: upgrade this agent"),
	}
}

func (c *Coordinator) working(name string) bool {
	unlock, err := c.Lock.TryLock(workKey(name), true)
	if unlock != nil {
		unlock()
	}
	return unlock == nil && err == nil
}

func (c *Coordinator) storageCheck() telemetry.Check {
	check := telemetry.Check{Name: "storage_pressure", Status: telemetry.Healthy}
	if free, err := freeBytes(c.options.StateDir); err != nil {
		check.Status, check.Detail = telemetry.Degraded, "free space is unknown: "+err.Error()
	} else if free < c.options.FreeBytes {
		check.Status, check.Detail = telemetry.Degraded, fmt.Sprintf("%d MiB free: run `fentaris edge installation cleanup`", free>>20)
	}
	return check
}

func (c *Coordinator) isolationCheck() telemetry.Check {
	support := c.options.Support()
	check := telemetry.Check{Name: "isolation_support", Status: telemetry.Healthy, Detail: support.String()}
	if !support.Covers(catalog.Sandbox{NoNetwork: true}) {
		check.Status = telemetry.Degraded
	}
	return check
}
