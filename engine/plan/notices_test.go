package plan

import (
	"strings"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

func noticesBetween(t *testing.T, both, edit func(*catalog.Catalog)) []Notice {
	t.Helper()
	from, to := team(), team()
	both(from)
	both(to)
	edit(to)
	p, err := Between(from.Seal(), to.Seal(), World{})
	if err != nil {
		t.Fatal(err)
	}
	return p.Notices
}

func TestOnlyANewRecipeOfALockedMCPOutdatesTheLock(t *testing.T) {
	got := noticesBetween(t, func(cat *catalog.Catalog) {
		cat.Lock = map[string]catalog.LockedMCP{"git": {}, "tracker": {}}
	}, func(cat *catalog.Catalog) {
		cat.MCPs["git"], cat.MCPs["files"] = server(catalog.Text("v2")), server(catalog.Text("v2"))
		cat.MCPs["tracker"].CallTimeout = catalog.Duration(time.Hour)
	})
	if len(got) != 1 || got[0].Kind != OutdatesLock || got[0].Address != "mcp.git" {
		t.Errorf("%+v", got)
	}
}

func TestANewOperatorClientOpensAccess(t *testing.T) {
	got := noticesBetween(t, func(cat *catalog.Catalog) {
		cat.OIDC = map[string]*catalog.OIDC{"company": {Issuer: "https://id.example", ClientID: "console", OperatorClients: []string{"old"}}}
	}, func(cat *catalog.Catalog) { cat.OIDC["company"].OperatorClients = []string{"old", "ci"} })
	if len(got) != 1 || got[0].Kind != OpensAccess || !strings.HasSuffix(got[0].Message, "issues to ci.") {
		t.Errorf("%+v", got)
	}
}
