package clientsetup

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/cmd/internal/gatewayclient"
	"github.com/fentaris/fentaris-go/engine/catalog"
)

func client(name string) Client {
	c, _ := Find(name)
	return c
}

func at(endpoint gatewayclient.Endpoint) Entry {
	return Entry{Connection: gatewayclient.Connection{Origin: "https://g", Endpoint: endpoint}}
}

func offering(names ...string) gatewayclient.Offer {
	offer := gatewayclient.Offer{Server: "fentaris"}
	for _, name := range names {
		mcp, _, _ := strings.Cut(name, "__")
		offer.Tools = append(offer.Tools, gatewayclient.Tool{Name: name, MCP: mcp})
	}
	return offer
}

func ofToolset(names ...string) gatewayclient.Offer {
	offer := offering(names...)
	offer.Toolset = true
	return offer
}

func named(length int) string { return "git__" + strings.Repeat("x", length-5) }

// wantOne checks for one warning with each part, and none that is marked with "!".
func wantOne(t *testing.T, warnings []Warning, kind string, parts ...string) {
	t.Helper()
	if len(warnings) != 1 || warnings[0].Kind != kind {
		t.Fatalf("want one %s, got %+v", kind, warnings)
	}
	for _, part := range parts {
		if text, absent := strings.CutPrefix(part, "!"); strings.Contains(warnings[0].Message, text) == absent {
			t.Errorf("want %s in %s", part, warnings[0].Message)
		}
	}
}

func TestANameIsReportedFromOneCharacterPastTheLimit(t *testing.T) {
	for name, longest := range map[string]int{"claude-code": 113, "claude-desktop": 64, "cursor": 51, "vscode": 51, "gemini": 50, "zed": 64, "opencode": 55} {
		warnings := client(name).Check(Entry{}, offering(named(longest), named(longest+1)))
		if wantOne(t, warnings, "name_length", named(longest+1)); !slices.Equal(warnings[0].Tools, []string{named(longest + 1)}) {
			t.Errorf("%s: got %+v", name, warnings)
		}
	}
	for _, name := range []string{"codex", "windsurf"} {
		if warnings := client(name).Check(Entry{}, offering(named(200))); warnings != nil {
			t.Errorf("%s: got %+v", name, warnings)
		}
	}
}

func TestOnlyARemedyThatHelpsIsOffered(t *testing.T) {
	cursor, one := client("cursor"), at(gatewayclient.Endpoint{MCP: "git"})
	wantOne(t, cursor.Check(Entry{}, offering(named(52), named(55))), "name_length", "--name, of length 4 at most", "--mcp git", "max_name_length = 51 in the gateway block")
	if warnings := cursor.Check(Entry{Name: "four"}, offering(named(55))); warnings != nil {
		t.Errorf("with that name: %+v", warnings)
	}
	wantOne(t, cursor.Check(Entry{}, offering(named(60))), "name_length", "!shorter --name", "--mcp git")
	wantOne(t, cursor.Check(Entry{}, offering(named(55)+"_0123abcd")), "name_length", "!shorter --name", "!--mcp git", "max_name_length = 51")
	wantOne(t, client("zed").Check(one, offering(named(65))), "name_length", `include "git" {} and max_name_length = 64`, "leave out --mcp", "!shorter --name")
	wantOne(t, cursor.Check(at(gatewayclient.Endpoint{MCP: "coding"}), ofToolset(named(60))), "name_length", `max_name_length = 53 in toolset "coding".`, "!--mcp", "!--name")
	crowded := at(gatewayclient.Endpoint{MCP: strings.Repeat("n", 40)})
	wantOne(t, cursor.Check(crowded, ofToolset(named(40))), "name_length", "Pass --name fentaris.", "!max_name_length")
	// VS Code takes the name that the server gives itself, and only 13 characters of any.
	wantOne(t, client("vscode").Check(Entry{Name: "f"}, offering(named(52))), "name_length", "!shorter --name", "--mcp git")
	if warnings := client("vscode").Check(Entry{Name: strings.Repeat("n", 40)}, offering(named(46))); warnings != nil {
		t.Errorf("with a long name: %+v", warnings)
	}
	wantOne(t, client("gemini").Check(at(gatewayclient.Endpoint{MCP: "my_git"}), offering()), "server_name", "--name my-git")
}

func TestTheSettingThatIsAdvisedIsTheLargestThatEndsTheWarning(t *testing.T) {
	for _, name := range Names() {
		c := client(name)
		for _, name := range []string{"c", "coding", strings.Repeat("n", 35), strings.Repeat("n", 36), strings.Repeat("n", 64)} {
			entry := at(gatewayclient.Endpoint{MCP: name})
			warning := c.checkNames(entry, ofToolset(named(200)))
			if c.limits.name.most == 0 {
				continue
			}
			if strings.Contains(warning.Message, "and pass --name fentaris") {
				entry.Name = "fentaris"
			}
			most := warning.MaxNameLength
			if most < catalog.MinNameLength || most > catalog.MaxNameLength ||
				c.checkNames(entry, ofToolset(named(most))).Kind != "" || c.checkNames(entry, ofToolset(named(most+1))).Kind == "" {
				t.Errorf("%s, as %s: %d, in %s", c.Name, name, most, warning.Message)
			}
		}
	}
}

func TestTooManyToolsAreCountedByMCP(t *testing.T) {
	for name, most := range map[string]int{"cursor": 40, "vscode": 128, "gemini": 512, "windsurf": 100, "opencode": 128} {
		var tools []string
		for i := range most {
			tools = append(tools, fmt.Sprint("git__", i))
		}
		if warnings := client(name).Check(Entry{}, offering(tools...)); warnings != nil {
			t.Errorf("%s: got %+v", name, warnings)
		}
		offer := offering(append(tools, "files__read")...)
		wantOne(t, client(name).Check(Entry{}, offer), "tool_count", fmt.Sprint(most+1, " tools"), fmt.Sprintf("git (%d), files (1)", most), "--mcp NAME")
		wantOne(t, client(name).Check(at(gatewayclient.Endpoint{MCP: "git"}), offer), "tool_count", "!--mcp", "declare a toolset")
		coding := at(gatewayclient.Endpoint{MCP: "coding"})
		wantOne(t, client(name).Check(coding, ofToolset(append(tools, "files__read")...)), "tool_count", "files (1)", "add `search {}`", "!--mcp")
		wantOne(t, client(name).Check(coding, ofToolset(append(tools, "search_tools")...)), "tool_count", "`always`", "!search {}")
	}
}

func TestClaudeCodeCountsCharactersAndNotBytes(t *testing.T) {
	text := strings.Repeat("é", 2048)
	if warnings := client("claude-code").Check(Entry{}, gatewayclient.Offer{Instructions: text, Tools: []gatewayclient.Tool{{Name: "a", Description: text}}}); warnings != nil {
		t.Errorf("got %+v", warnings)
	}
	wantOne(t, client("claude-code").Check(Entry{}, gatewayclient.Offer{Instructions: text + "."}), "instructions_length", "2049", "--mcp NAME")
	wantOne(t, client("claude-code").Check(Entry{}, gatewayclient.Offer{Tools: []gatewayclient.Tool{{Name: "wordy", Description: text + "."}}}), "description_length", "wordy")
}

func TestAMessageStaysOneShortLineWhateverAServerCallsItsTools(t *testing.T) {
	tools := slices.Repeat([]string{"\n\x1b[2J" + named(4000)}, 30)
	warnings := client("zed").Check(at(gatewayclient.Endpoint{MCP: "git"}), offering(tools...))
	if wantOne(t, warnings, "name_length", "and 20 more", "!\n", "!\x1b"); len(warnings[0].Message) > 2000 || len(warnings[0].Tools) != 30 {
		t.Errorf("got %d bytes and %d tools", len(warnings[0].Message), len(warnings[0].Tools))
	}
}
