package servers

import (
	"fmt"
	"slices"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
)

// OutputElsewhere tells an admin where an MCP's output is, unless all of it is at the gateways.
func (m *Monitor) OutputElsewhere(who auth.Principal, mcp string) (note string, _ error) {
	s := m.catalogScope(who)
	if _, err := s.mcps(mcp); err != nil {
		return "", err
	}
	targets := s.targets(mcp)
	switch {
	case s.Catalog.MCPs[mcp].Recipe.Stdio == nil:
		return fmt.Sprintf("%s is reached over HTTP, so its output stays where it is hosted. `fentaris servers %[1]s` says why calls to it fail.", mcp), nil
	case !slices.Contains(targets, catalog.Cloud):
		return fmt.Sprintf("%s runs only on devices, and its output stays there: run `fentaris edge logs %[1]s` on the device.", mcp), nil
	case len(targets) > 1:
		return fmt.Sprintf("%s also runs on devices. That output stays there: run `fentaris edge logs %[1]s` on the device.", mcp), nil
	}
	return "", nil
}
