package console

import (
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/gateway/internal/auth"
)

// section is an entry of the menu.
type section struct {
	Path, Title string
	// Group is the heading that it stands under, and Icon the outline of its picture, in a square of 24.
	Group, Icon string
	shown       func(auth.Principal) bool
}

func anyone(auth.Principal) bool      { return true }
func hasRole(who auth.Principal) bool { return who.Role != "" }

var sections = []section{
	{"/", "Overview", "", "M3 12h4l3-8 4 16 3-8h4", hasRole},
	{"/home", "Home", "", "M4 11l8-7 8 7v9h-5v-6H9v6H4z", auth.Principal.ActsAsUser},
	{"/approvals", "Approvals", "", "M12 3l8 3v6c0 4-3 7.5-8 9-5-1.5-8-5-8-9V6zM8.5 12l2.5 2.5 4.5-5", auth.Principal.ActsAsUser},
	{"/servers", "Servers", "Gateway", "M4 4h16v7H4zM4 13h16v7H4zM8 7.5h.01M8 16.5h.01", anyone},
	{"/devices", "Devices", "Gateway", "M5 5h14v11H5zM2 19h20", auth.Principal.ActsAsUser},
	{"/sessions", "Sessions", "Gateway", "M4 8h15l-4-4M20 16H5l4 4", auth.Principal.ActsAsUser},
	{"/access", "Access", "Gateway", "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3", anyone},
	{"/audit", "Audit", "Gateway", "M6 3h9l4 4v14H6zM9.5 12h6M9.5 16h6", auth.Principal.ActsAsUser},
	{"/history", "History", "Gateway", "M12 3a9 9 0 1 0 .01 0M12 7v5l3 2", auth.Principal.IsAdmin},
	{"/accounts", "Accounts", "Yours", "M12 4a4 4 0 1 0 .01 0M4 21c1-4 4-5.5 8-5.5s7 1.5 8 5.5", auth.Principal.ActsAsUser},
	{"/keys", "Keys", "Yours", "M8 11.5a4.5 4.5 0 1 0 .01 0M11.5 12.5L20 4M16.5 7.5l3 3", auth.Principal.ActsAsUser},
	{"/clients", "Clients", "Yours", "M4 5h16v12H10l-4 3.5V17H4z", auth.Principal.ActsAsUser},
}

// sectionOf returns the one that a path lies in, or nil.
func sectionOf(path string) *section {
	rest, inConsole := strings.CutPrefix(path, Root+"/")
	first, _, _ := strings.Cut(rest, "/")
	if first == "device" || first == "verify" {
		first = "devices"
	}
	if at := slices.IndexFunc(sections, func(s section) bool { return s.Path == "/"+first }); inConsole && at >= 0 {
		return &sections[at]
	}
	return nil
}

type menuGroup struct {
	Title    string
	Sections []section
}

// menu returns the sections that someone sees.
func menu(who auth.Principal) (groups []menuGroup) {
	for _, s := range sections {
		if !s.shown(who) {
			continue
		}
		if len(groups) == 0 || groups[len(groups)-1].Title != s.Group {
			groups = append(groups, menuGroup{Title: s.Group})
		}
		last := &groups[len(groups)-1]
		last.Sections = append(last.Sections, s)
	}
	return groups
}

// start is the first page: what is wrong for an operator, and their own things for anyone else.
func (c *console) start(v *visit) (page, error) {
	if hasRole(v.who) {
		return c.overview(v)
	}
	return c.home(v)
}
