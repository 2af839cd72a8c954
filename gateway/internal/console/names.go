package console

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/admin"
	"github.com/fentaris/fentaris-go/gateway/internal/didyoumean"
)

// doubt is a name in a form that nothing has. Link asks again with the Suggestion, if there is one.
type doubt struct{ Text, Suggestion, Link string }

func (v *visit) doubt(field, text, suggestion string) *doubt {
	return &doubt{text, suggestion, v.with(field, suggestion, "page", "", "before", "", "after", "")}
}

// doubtUser is nil for a name that is known, or empty. The name is taken as typed, since one may end in a space.
func (c *console) doubtUser(v *visit, name string) (*doubt, error) {
	if name == "" || name == v.who.User {
		return nil, nil
	}
	check, err := invoke(c, v, admin.CheckUser, name)
	if err != nil || check.Known {
		return nil, err
	}
	return v.doubt("user", fmt.Sprintf("No one named %.100q is known.", name), check.Suggestion), nil
}

// knownMCPs returns those that the visitor may know of, sorted.
func (c *console) knownMCPs(v *visit) []string {
	viewer := c.viewerOf(v.who)
	if !hasRole(v.who) {
		return viewer.Rights.MCPs()
	}
	mcps := slices.Collect(maps.Keys(viewer.Catalog.MCPs))
	if viewer.Catalog.EdgeControl.Enabled {
		mcps = append(mcps, catalog.Edge)
	}
	slices.Sort(mcps)
	return mcps
}

func (c *console) doubtMCP(v *visit, name string) *doubt {
	known := c.knownMCPs(v)
	if name == "" || slices.Contains(known, name) {
		return nil
	}
	text := fmt.Sprintf("There is no MCP named %.100q.", name)
	if !hasRole(v.who) {
		text = fmt.Sprintf("You may use no MCP named %.100q.", name)
	}
	mcp, _, _ := strings.Cut(strings.TrimPrefix(name, "mcp."), "__") // It may be a tool's full name.
	return v.doubt("mcp", text, didyoumean.Nearest(mcp, known))
}
