package console

import (
	"slices"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

type overview struct {
	Origin string
	// Status is nil for someone with no role.
	Status                   *adminapi.Status
	Servers                  []server
	Toolsets                 []toolset
	Devices, Online, Waiting int
}

type server struct {
	Name, Description string
	Places            []adminapi.Server
}

func (c *console) overview(v *visit) (page, error) {
	servers, err := c.servers(v)
	if err != nil {
		return page{}, err
	}
	shown := overview{Origin: c.Auth.Origin(), Servers: servers, Toolsets: c.toolsets(v.who)}
	if v.who.Role != "" {
		status, err := invoke(c, v, adminapi.GetStatus, adminapi.None{})
		if err != nil {
			return page{}, err
		}
		shown.Status = &status
	}
	if v.who.ActsAsUser() {
		devices, err := c.enrolled(v)
		if err != nil {
			return page{}, err
		}
		waiting, err := invoke(c, v, adminapi.ListApprovals, adminapi.None{})
		if err != nil {
			return page{}, err
		}
		shown.Devices, shown.Waiting = len(devices), len(waiting)
		shown.Online = len(slices.DeleteFunc(devices, func(device adminapi.Device) bool { return device.Status != "online" }))
	}
	return page{"overview", "Overview", shown}, nil
}

// servers lists every MCP on each of its targets for someone with a role, and otherwise the visitor's own.
func (c *console) servers(v *visit) (servers []server, _ error) {
	listed, err := invoke(c, v, adminapi.ListServers, adminapi.ServerQuery{})
	declared := c.Catalog.Current().Catalog.MCPs
	for _, place := range listed {
		if last := len(servers) - 1; last >= 0 && servers[last].Name == place.MCP {
			servers[last].Places = append(servers[last].Places, place)
		} else if mcp := declared[place.MCP]; mcp != nil {
			servers = append(servers, server{place.MCP, mcp.Description, []adminapi.Server{place}})
		}
	}
	return servers, err
}
