package console

import (
	"maps"
	"slices"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

type overview struct {
	Origin string
	// Status is nil for someone with no role.
	Status                   *adminapi.Status
	Servers                  []server
	Devices, Online, Waiting int
}

type server struct {
	Name, Description string
	Targets           []string
}

func (c *console) overview(v *visit) (page, error) {
	shown := overview{Origin: c.Auth.Origin(), Servers: c.servers(v)}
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

// servers lists every MCP with all its targets for someone with a role, and otherwise the visitor's own.
func (c *console) servers(v *visit) []server {
	snapshot := c.Catalog.Current()
	targets := map[string][]string{}
	if v.who.Role == "" {
		subject := c.Auth.Subject(snapshot, v.who.User)
		for _, mcp := range snapshot.Policy.For(subject).MCPs() {
			targets[mcp] = snapshot.Placement.Choices(subject, mcp)
		}
	} else {
		for _, placement := range snapshot.Catalog.Placements {
			targets[placement.MCP] = append(append(targets[placement.MCP], placement.Target), placement.Alternatives...)
		}
		for mcp := range snapshot.Catalog.MCPs {
			if targets[mcp] == nil {
				targets[mcp] = []string{catalog.Cloud}
			}
		}
	}
	var servers []server
	for _, name := range slices.Sorted(maps.Keys(targets)) {
		if declared := snapshot.Catalog.MCPs[name]; declared != nil {
			servers = append(servers, server{name, declared.Description, slices.Compact(slices.Sorted(slices.Values(targets[name])))})
		}
	}
	return servers
}
