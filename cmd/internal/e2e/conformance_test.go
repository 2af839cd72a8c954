package e2e

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	scenarioSummary = regexp.MustCompile(`(?m)^([✓✗]) (\S+): (\d+) passed`)
	notScored       = regexp.MustCompile(`(?m)^  [✓✗] (\S+) \(`)
)

func TestTheOfficialConformanceSuitePasses(t *testing.T) {
	needNode(t, 22)
	t.Parallel()
	suite := npmFile(t, ".bin/conformance")
	server := filepath.Join(t.TempDir(), "everything-server")
	build := exec.CommandContext(t.Context(), needProgram(t, "go"), "build", "-o", server, "github.com/modelcontextprotocol/go-sdk/conformance/everything-server")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build the server: %v\n%s", err, output)
	}

	inBothPlaces(t, stdioBlock(server), func(t *testing.T, h host) {
		inBothEras(t, func(t *testing.T, era string) {
			ended := newShell(t).tryProgram("node", suite, "server", "--url", h.url+"/mcp/server", "--requirements", era)
			passed := map[string]bool{}
			for _, line := range scenarioSummary.FindAllStringSubmatch(ended.stdout, -1) {
				if line[1] == "✓" && line[3] != "0" {
					passed[line[2]] = true
				} else if !strings.HasPrefix(line[2], "tasks-") {
					t.Log(line[0])
				}
			}
			for _, line := range notScored.FindAllStringSubmatch(ended.stdout, -1) {
				delete(passed, line[1])
			}
			if want := map[string]int{legacyEra: 30, statelessEra: 37}[era]; ended.code != 0 || len(passed) != want {
				_, summary, _ := strings.Cut(ended.stdout, "=== SUMMARY ===")
				t.Errorf("%d of %d scored scenarios passed, exit status %d\n%s%s", len(passed), want, ended.code, summary, ended.stderr)
			}
		})
	})
}
