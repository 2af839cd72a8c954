package edgeproto

import (
	"slices"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// hasMalformedSandbox reports hosts or limits that no configuration compiles to. A host must have its one spelling, so
// that the owner reads the name that is enforced, and a negative limit must not pass for none.
func hasMalformedSandbox(recipe catalog.Recipe) bool {
	s := recipe.Sandbox
	misspelt := func(text string) bool {
		host, err := catalog.ParseHost(text)
		return err != nil || host.String() != text
	}
	switch {
	case s.Strict() && recipe.Stdio == nil, s.FiltersHosts() && s.NoNetwork, s.NoHosts && len(s.Hosts) > 0:
		return true
	case s.Memory != 0 && (s.Memory < catalog.MinMemory || s.Memory > catalog.MaxMemory), s.Processes < 0, s.Processes > catalog.MaxProcesses:
		return true
	}
	return len(s.Hosts) > catalog.MaxHosts || slices.ContainsFunc(s.Hosts, misspelt)
}
