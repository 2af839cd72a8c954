package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/plan"
)

func TestAFloodOfRefusalsTakesFewEntriesAndIsStillCounted(t *testing.T) {
	t.Parallel()
	config := governedFiles(".", "limit \"files\" {\ncalls = 1\nper = \"1h\"\n}")
	g := startGateway(t, config)
	key := g.key("alice")
	alice, flood := g.bare(key, legacyEra, "/mcp"), sized(t, 3200, 640)
	alice.http.Transport.(*http.Transport).MaxIdleConnsPerHost = floodWorkers
	alice.text("files__list_files")
	inParallel(flood, func(i int) {
		// Half meet the limit, some of them under many names, and half are hidden.
		name := []string{"files__list_files", "files__" + strconv.Itoa(i), "absent__same", "absent__" + strconv.Itoa(i)}[i%4]
		alice.start(strconv.Itoa(i), mcpwire.MethodCallTool, fmt.Sprintf(`{"name":%q}`, name)).last()
	})
	g.connect(g.key("bob"), dial{}).attempt("absent__bobs", "")

	entries, calls := g.audit("--user", "alice"), 0
	for _, entry := range entries {
		calls += max(entry.Count, 1)
	}
	if calls != flood+1 || len(entries) > 300 {
		t.Errorf("%d entries count %d of %d calls", len(entries), calls, flood+1)
	}
	if bobs := g.audit("--user", "bob"); len(bobs) != 1 || bobs[0].Count != 0 {
		t.Errorf("another user's refusal: %+v", bobs)
	}
	replay := decode[plan.Plan](t, g.run("plan", configDir(t, governedFiles(".", `deny "files" {}`)), "--replay", "1h", "--json")).Replay
	wantSame(t, "replayed calls", replay.Calls, flood/2+1)
	wantSame(t, "replayed calls that are denied or unjudged", replay.Denied+replay.Unjudged, flood/2+1)
}

func TestAFloodOfCallsToAServerThatDoesNotStartIsMergedToo(t *testing.T) {
	t.Parallel()
	const flood = 320
	g := startGateway(t, "mcp \"absent\" {\n"+stdioBlock("no-such-server")+"\n}"+allowEverything)
	alice := g.bare(g.key("alice"), legacyEra, "/mcp")
	inParallel(flood, func(int) { wantWithin(t, alice.text("absent__x"), "UPSTREAM_UNAVAILABLE") })
	entries, calls := g.audit("--user", "alice"), 0
	for _, entry := range entries {
		calls += max(entry.Count, 1)
	}
	if calls != flood || len(entries) > flood/2 {
		t.Errorf("%d entries count %d of %d calls", len(entries), calls, flood)
	}
}
