package cloudsandbox

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/sandbox"
)

// shortfall says what a machine cannot enforce of a sandbox block, or is nil.
func shortfall(declared catalog.Sandbox, e sandbox.Enforcement) error {
	switch {
	case !e.Files:
		return fmt.Errorf("it is to be confined, and %s. Run the gateway on Linux with Landlock, or set cloud = false in its sandbox block and leave out any hosts, memory and processes", strings.Join(e.Gaps, "; "))
	case declared.NoNetwork && !e.Network:
		return errors.New("its sandbox block sets network = false, which this machine cannot enforce without seccomp. Run it on a machine that can, or leave the setting out")
	}
	return e.Check(declared)
}

// enforceable leaves out the settings for which sandbox.Wrap would refuse.
func enforceable(declared catalog.Sandbox, e sandbox.Enforcement) catalog.Sandbox {
	if !e.Hosts {
		declared.Hosts, declared.NoHosts = nil, false
	}
	if !e.Limits {
		declared.Memory, declared.Processes = 0, 0
	}
	return declared
}

// enforced names what a machine enforces.
func enforced(e sandbox.Enforcement) []string {
	is := map[string]bool{"files": e.Files, "network": e.Network, "hosts": e.Hosts, "memory": e.Limits, "processes": e.Limits}
	return slices.DeleteFunc([]string{"files", "network", "hosts", "memory", "processes"}, func(setting string) bool { return !is[setting] })
}
