package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestThePlanInTheREADMEIsWhatTheCommandPrints(t *testing.T) {
	t.Parallel()
	read := func(name string) string {
		data, err := os.ReadFile(filepath.Join("..", "..", "..", name))
		if err != nil {
			t.Fatal(err)
		}
		return strings.ReplaceAll(string(data), "\r\n", "\n")
	}
	_, rest, found := strings.Cut(read("README.md"), "$ fentaris plan pr --base main\n")
	if !found {
		t.Fatal("the README shows no plan")
	}
	shown, _, _ := strings.Cut(rest, "```")

	servers, chat := read("examples/leak/1-servers.hcl"), read("examples/leak/2-chat.hcl")
	printed := newShell(t).run("plan", configDir(t, servers+chat), "--base", configDir(t, servers))
	if strings.TrimSpace(printed) != strings.TrimSpace(shown) {
		t.Errorf("the README shows:\n%s\nReplace that with what the command prints:\n%s", shown, printed)
	}
}
