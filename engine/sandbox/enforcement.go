package sandbox

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// Enforcement says what the operating system enforces on this machine.
type Enforcement struct {
	// Files is true when a process cannot read or write outside its Spec.
	Files bool
	// Network is true when network = false takes effect, Hosts when hosts do, and Limits when memory and processes do.
	Network, Hosts, Limits bool
	// Mechanism names what does the enforcing, such as "Landlock ABI 6".
	Mechanism string
	// Gaps lists what a confined process can still do, or why nothing is enforced.
	Gaps []string

	// noHosts and noLimits say why not, where files are guarded.
	noHosts, noLimits string
}

// Covers reports whether all that a sandbox block promises is enforced.
func (e Enforcement) Covers(declared catalog.Sandbox) bool {
	return e.Files && (e.Network || !declared.NoNetwork) && e.Check(declared) == nil
}

// Check says why a server with this block must not start here. Unlike grants and network = false, its hosts and limits
// are never left unenforced.
func (e Enforcement) Check(declared catalog.Sandbox) error {
	refuse := func(setting, cause string) error {
		return fmt.Errorf("its sandbox block sets %s, which this machine cannot enforce: %s. Run it on a machine that can, or leave the setting out",
			setting, cmp.Or(cause, strings.Join(e.Gaps, "; ")))
	}
	switch {
	case declared.FiltersHosts() && !e.Hosts:
		return refuse("hosts", e.noHosts)
	case declared.Memory > 0 && !e.Limits:
		return refuse("memory", e.noLimits)
	case declared.Processes > 0 && !e.Limits:
		return refuse("processes", e.noLimits)
	}
	return nil
}

// String is "enforced by …" or "not enforced: …".
func (e Enforcement) String() string {
	if !e.Files {
		return "not enforced: " + strings.Join(e.Gaps, "; ")
	}
	return "enforced by " + e.Mechanism
}
