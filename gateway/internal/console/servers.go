package console

import (
	"slices"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/admin"
)

// server is one MCP, in every place where it runs.
type server struct {
	Name, Description string
	Places            []adminapi.Server
}

// The states of a server or a device, by which their lists are filtered.
const (
	failing = "failing"
	waiting = "waiting"
	untried = "not tried yet"
	working = "working"
)

var serverStates = []string{failing, waiting, untried, working}

func placeState(place adminapi.Server) string {
	switch {
	case place.Status == adminapi.ServerOK:
		return working
	case place.Waiting, place.Status == adminapi.ServerUnknown && place.RunsOn != catalog.Cloud:
		return waiting
	case place.Status == adminapi.ServerUnknown:
		return untried
	}
	return failing
}

func placeStatus(place adminapi.Server) status {
	state := placeState(place)
	return status{state, map[string]string{failing: bad, waiting: warn, untried: quiet, working: good}[state]}
}

func byUrgency(a, b adminapi.Server) int {
	return slices.Index(serverStates, placeState(a)) - slices.Index(serverStates, placeState(b))
}

// Worst returns the place that most needs a look.
func (s server) Worst() adminapi.Server { return slices.MinFunc(s.Places, byUrgency) }

func (s server) state() string { return placeState(s.Worst()) }

// Calls and Errors are those of all its places.
func (s server) Calls() (calls int) {
	for _, place := range s.Places {
		calls += int(place.Calls)
	}
	return calls
}

func (s server) Errors() (errors int) {
	for _, place := range s.Places {
		errors += int(place.Errors)
	}
	return errors
}

// listServers returns one MCP or all: every one for someone with a role, and otherwise the visitor's own.
func (c *console) listServers(v *visit, named string) ([]server, error) {
	listed, err := invoke(c, v, admin.LookAtServers, adminapi.ServerQuery{MCP: named})
	return c.byMCP(listed), err
}

func (c *console) byMCP(listed []adminapi.Server) (servers []server) {
	declared := c.Catalog.Current().Catalog.MCPs
	for _, place := range listed {
		if last := len(servers) - 1; last >= 0 && servers[last].Name == place.MCP {
			servers[last].Places = append(servers[last].Places, place)
		} else if mcp := declared[place.MCP]; mcp != nil {
			servers = append(servers, server{place.MCP, mcp.Description, []adminapi.Server{place}})
		}
	}
	return servers
}

func (c *console) servers(v *visit) (page, error) {
	servers, err := c.listServers(v, "")
	shown := list[server]{Search: v.query("search")}
	servers = slices.DeleteFunc(servers, func(s server) bool {
		texts := []string{s.Name, s.Description, s.state()}
		for _, place := range s.Places {
			texts = append(texts, place.RunsOn, place.Reason)
		}
		return !hasWords(shown.Search, texts...)
	})
	slices.SortStableFunc(servers, func(a, b server) int { return byUrgency(a.Worst(), b.Worst()) })
	servers, shown.Filters = filterBy(v, servers, func(s server, state string) bool { return s.state() == state }, serverStates...)
	shown.Items, shown.Pager = paginate(v, servers)
	return page{"servers", "Servers", shown}, err
}
