package console

import (
	"log/slog"
	"slices"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/admin"
	"github.com/fentaris/fentaris-go/gateway/internal/traffic"
)

// The bounds of a server's page.
const maxOutputShown, maxDevicesShown, maxFindingsShown, maxToolDescription = 200, 5, 50, 400

type serverDetail struct {
	server
	Declared *catalog.MCP
	Tools    list[tool]
	// ToolsKnown is false while no place has listed them.
	ToolsKnown bool
	Findings   []adminapi.Finding
	// Traffic is for someone with a role, and Output for an admin.
	Traffic *trafficCharts
	Output  *adminapi.Logs
}

type tool struct {
	Name, Description  string
	Labels             []string
	ReadOnly, Withheld bool
}

func (c *console) server(v *visit) (page, error) {
	name := v.PathValue("mcp")
	servers, err := c.listServers(v, name)
	shown := serverDetail{Declared: c.Catalog.Current().Catalog.MCPs[name]}
	if err == nil && (len(servers) == 0 || shown.Declared == nil) {
		err = notFound("This server has just been removed.")
	}
	if err != nil {
		return page{}, err
	}
	shown.server = servers[0]
	for i, place := range shown.Places {
		shown.Places[i].Devices, shown.Findings = place.Devices[:min(len(place.Devices), maxDevicesShown)], append(shown.Findings, place.Findings...)
	}
	shown.Findings = shown.Findings[:min(len(shown.Findings), maxFindingsShown)]
	if hasRole(v.who) {
		shown.Traffic = c.traffic(v, name)
	}
	err = c.addTools(v, &shown)
	if err == nil && v.who.IsAdmin() {
		shown.Output = &adminapi.Logs{}
		*shown.Output, err = invoke(c, v, adminapi.ReadLogs, adminapi.LogQuery{MCP: name, Limit: maxOutputShown})
	}
	return page{"server", name, shown}, err
}

func (c *console) addTools(v *visit, shown *serverDetail) error {
	listed, err := c.toolsOf(v, shown.Name)
	rules := c.Catalog.Current().Policy
	items, pages := paginate(v, listed.Items)
	shown.ToolsKnown, shown.Tools.Pager = listed.Known, pages
	for _, it := range items {
		shown.Tools.Items = append(shown.Tools.Items, tool{
			Name: it.Own.Name, Description: redact.Clip(mcpwire.GetString(it.Own.Definition, "description"), maxToolDescription),
			Labels: rules.Labels(shown.Name, policy.Tool, it.Own.Name), ReadOnly: it.ReadOnly, Withheld: listed.Withheld[it.Own.Name],
		})
	}
	return err
}

func (c *console) toolsOf(v *visit, mcp string) (admin.ServerTools, error) {
	if hasRole(v.who) {
		return invoke(c, v, admin.AllTools, mcp)
	}
	own, err := invoke(c, v, admin.OwnTools, []string{mcp})
	return admin.ServerTools{Tools: own[mcp]}, err
}

// traffic does not fail the page, which is wanted most when the database is in trouble.
func (c *console) traffic(v *visit, mcp string) *trafficCharts {
	names, spans := []string{"hour", "day", "week"}, []traffic.Span{traffic.Hour, traffic.Day, traffic.Week}
	chosen := max(0, slices.Index(names, v.query("span")))
	series, err := invoke(c, v, admin.ReadTraffic, admin.TrafficQuery{MCP: mcp, Span: spans[chosen]})
	if err != nil {
		c.Observer.Warn("console.failed", slog.Any("error", err))
		return &trafficCharts{}
	}
	charts := chartsOf(series)
	for i, name := range names {
		charts.Spans = append(charts.Spans, filter{Title: "last " + name, Address: v.with("span", name) + "#traffic", Current: i == chosen})
	}
	return charts
}

// tryServer starts or contacts a server and lists its tools, as `fentaris servers MCP` does.
func (c *console) tryServer(v *visit) (string, notice, error) {
	places, err := invoke(c, v, adminapi.ListServers, adminapi.ServerQuery{MCP: v.PathValue("mcp")})
	if err == nil && len(places) > 0 && placeState(slices.MinFunc(places, byUrgency)) == working {
		return "", done("It answered, and listed its tools."), nil
	}
	return "", notice{Tone: warn, Text: "It was tried just now, and does not work everywhere. The cause is below."}, err
}
