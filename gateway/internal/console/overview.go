package console

import (
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/admin"
	"github.com/fentaris/fentaris-go/gateway/internal/console/access"
)

// maxWithheldShown bounds a table whose rows each hold a whole definition.
const maxWithheldShown = 20

type overview struct {
	adminapi.Status
	Problems []problem
	Toolsets []toolset
	// Servers counts MCPs, and the other two those among them that fail somewhere and that no one has tried.
	Servers, Failing, Untried int
	Withheld                  []adminapi.ToolChange
}

func (c *console) overview(v *visit) (page, error) {
	seen, err := invoke(c, v, admin.GetOverview, adminapi.None{})
	state, servers := seen.Status, c.byMCP(seen.Servers)
	shown := overview{
		Status: state, Problems: worstFirst(append(gatewayProblems(state), clashProblems(access.Clashes(c.Catalog.Current(), c.Auth.Claims))...)), Toolsets: c.allToolsets(), Servers: len(servers),
		Withheld: state.ChangedTools[:min(len(state.ChangedTools), maxWithheldShown)],
	}
	for _, server := range servers {
		switch server.state() {
		case failing:
			shown.Failing++
		case untried:
			shown.Untried++
		}
	}
	return page{"overview", "Overview", shown}, err
}
