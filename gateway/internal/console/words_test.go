package console

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

func TestEveryErrorCodeHasWords(t *testing.T) {
	source, err := os.ReadFile("../../../engine/fault/fault.go")
	codes := regexp.MustCompile(`Code = "(\w+)"`).FindAllSubmatch(source, -1)
	if err != nil || len(codes) < 20 {
		t.Fatalf("found %d codes: %v", len(codes), err)
	}
	for _, code := range codes {
		if !slices.ContainsFunc(outcomes, func(o outcome) bool { return string(o.Code) == string(code[1]) }) {
			t.Errorf("%s has no words", code[1])
		}
	}
}

func TestAMessageIsDrawnWithoutBackticksAndStaysText(t *testing.T) {
	for message, want := range map[string]string{
		"run `a <b>` on \"x\".":      "Run <code>a &lt;b&gt;</code> on &#34;x&#34;.",
		"at 2027-01-01T13:11:41Z, x": "at 2027-01-01 13:11:41 UTC, x",
		"open https://own.example/_fentaris/console/accounts/a?for=1\"x in": `open <a href="/_fentaris/console/accounts/a?for=1%22x">this page</a> in`,
		"open https://other.example/_fentaris/console/accounts/a":           "open https://other.example/_fentaris/console/accounts/a",
		"2027-01-01T13:11:41+09:00 " + strings.Repeat("字", 60):              "2027-01-01T13:11:41+09:00 " + strings.Repeat("字", 60),
		"git is not `closed": "git is not `closed",
		"\u202e<i>":          `\u202e&lt;i&gt;`,
	} {
		if got := prose("https://own.example", message); string(got) != want {
			t.Errorf("%q: got %s", message, got)
		}
	}
}

func TestProblemsComeWorstFirstAndAHealthyGatewayHasNone(t *testing.T) {
	state := adminapi.Status{Checks: []telemetry.Check{{Name: "store", Status: telemetry.Healthy}, {Name: "gateway", Status: telemetry.Degraded}}}
	if problems := gatewayProblems(state); problems != nil {
		t.Errorf("local mode has %+v", problems)
	}
	state.Checks = append(state.Checks, telemetry.Check{Name: "pools", Status: telemetry.Degraded, Detail: "1 of 1"}, telemetry.Check{Name: "new", Status: telemetry.Unhealthy})
	state.FailingServers = slices.Repeat([]adminapi.Server{{MCP: "asleep", ServerState: adminapi.ServerState{Waiting: true}}}, 30)
	state.FailingServers = append(state.FailingServers, adminapi.Server{MCP: "git", RunsOn: "cloud"})
	var titles []string
	for _, p := range gatewayProblems(state) {
		titles = append(titles, p.Title)
	}
	got := strings.Join(titles, "; ")
	if !strings.HasPrefix(got, "git is failing in the cloud; The check new fails; asleep") || !strings.HasSuffix(got, "And 23 more servers; A pool has no device online") {
		t.Error(got)
	}
}
