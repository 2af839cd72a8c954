package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSearchMeasuresARealGateway(t *testing.T) {
	if testing.Short() {
		t.Skip("builds the gateway")
	}
	// No description has the word "umbrella", so those queries are answered only by what was learned.
	queries := "Query,Tool\n"
	for i := range 60 {
		queries += fmt.Sprintf("umbrella %d,Sky&Rain\numbrella %[1]d,Sky&Rain\n", 1000+i)
	}
	dir := t.TempDir()
	for name, content := range map[string]string{
		"toole-tools.json":  `{"Sky&Rain": "Forecasts the weather.", "Abacus": "Adds numbers."}`,
		"toole-queries.csv": queries,
		"livemcpbench-tools.json": `{"My Files": [
			{"name": "read_file", "description": "Reads.", "annotations": null, "inputSchema": {"type": "object", "required": ["path", "lines"],
				"properties": {"path": {"type": "string"}, "lines": {"type": "integer", "minimum": 2}}}},
			{"name": "compress", "description": null, "inputSchema": {"type": "object"}}]}`,
		"livemcpbench-questions.json": `[{"question": "Read my notes` + strings.Repeat(" é", 3000) + `", "tools": ["read_file", "compress"]}]`,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	binary, err := buildGateway(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := printSearch(t.Context(), &out, binary, []string{"--data", dir, "--uses", "20", "--tools", "5"}); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"descriptions only (10 queries) | 0.000 ±", "after 20 uses by 20 people | 1.000 ±", "Recall@5 (1 tasks) | 0.500 ±",
		"one of 2 tools", "A search over 5 tools on 3 servers, LiveMCPBench's tasks",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in\n%s", want, &out)
		}
	}
}
