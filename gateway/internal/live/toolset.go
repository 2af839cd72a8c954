package live

// MCPsIn returns the MCPs that the viewer reaches through a toolset, sorted. It is nil if there is no such toolset, and
// if policy leaves them nothing in it: they must not tell the two apart.
func (v Viewer) MCPsIn(toolset string) []string {
	if mcps := v.Rights.Within(toolset).MCPs(); len(mcps) > 0 {
		return mcps
	}
	return nil
}
