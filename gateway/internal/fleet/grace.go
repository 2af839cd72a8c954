package fleet

import (
	"fmt"
	"time"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
)

// Recipes returns the digests of the recipes that may serve an MCP, the newest first.
func (f *Fleet) Recipes(mcp string) []string {
	o := f.currentWorld().offers[mcp]
	if o == nil {
		return nil
	}
	digests := []string{o.digest}
	for _, earlier := range o.grace {
		digests = append(digests, earlier.Digest)
	}
	return digests
}

// UpgradeDue says what is due while a device serves an earlier recipe under upgrade_grace, and is "" otherwise. None
// of its words are the device's.
func (f *Fleet) UpgradeDue(deviceID, mcp string) string {
	e, w := f.roster.get(deviceID), f.currentWorld()
	o := w.offers[mcp]
	if e == nil || o == nil || len(o.grace) == 0 {
		return ""
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	d := assess(o, &e.report)
	for _, earlier := range o.grace {
		if earlier.Digest != d.Serving {
			continue
		}
		next := fmt.Sprintf("The new one is %s: see `fentaris edge status` there.", d.Readiness)
		if d.Readiness == edgeproto.SetupRequired || d.Readiness == edgeproto.InstallRequired {
			next = fmt.Sprintf("Its owner's consent to the new one is due: run `fentaris edge setup %s` there.", mcp)
		}
		return fmt.Sprintf("%q runs an earlier version of %s, until %s. %s", e.name(), mcp, o.graceEnd(earlier).UTC().Format(time.RFC3339), next)
	}
	return ""
}
