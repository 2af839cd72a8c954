package gatewayclient

import (
	"slices"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

func TestEachToolIsCountedForItsMCP(t *testing.T) {
	for name, c := range map[string]struct {
		endpoint, server string
		tools, want      []string
		toolset          bool
	}{
		"all":                {"", OwnName, []string{"git__log", "files__a__b"}, []string{"git", "files"}, false},
		"one MCP":            {"git", "git", []string{"a__log"}, []string{"git"}, false},
		"Edge Control":       {"edge", OwnName, []string{"list", "call_tool"}, []string{"edge", "edge"}, false},
		"a toolset":          {"coding", OwnName, []string{"search_tools", "git__log"}, []string{"", "git"}, true},
		"a name that is cut": {"coding", OwnName, []string{"a-s-7acf3699__x_029717e6", "a-server-with-a-long-name__x", "b-0123abcd__y"}, []string{"a-server-with-a-long-name", "a-server-with-a-long-name", "b-0123abcd"}, true},
	} {
		offer := Offer{Server: c.server}
		for _, tool := range c.tools {
			offer.Tools = append(offer.Tools, Tool{Name: tool})
		}
		offer.attribute(c.endpoint)
		if offer.Toolset != c.toolset || !slices.EqualFunc(offer.Tools, c.want, func(tool Tool, mcp string) bool { return tool.MCP == mcp }) {
			t.Errorf("%s: got %+v", name, offer)
		}
	}
}

func TestASizeDoesNotDependOnHowAServerSpellsItsJSON(t *testing.T) {
	sizes := Offer{Tools: []Tool{
		{MCP: "plain", Definition: jsontext.Value(`{"name":"搜索<"}`)},
		{MCP: "escaped", Definition: jsontext.Value(`{ "name": "\u641c\u7d22\u003c" }`)},
		{MCP: "two", Definition: jsontext.Value(`{"name":"a"}`)},
		{MCP: "two", Definition: jsontext.Value(`{"name":"b"}`)},
	}}.Sizes()
	want := []Share{{"two", Size{2, 24, 6}}, {"escaped", Size{1, 18, 5}}, {"plain", Size{1, 18, 5}}}
	if !slices.Equal(sizes.MCPs, want) || sizes.Total != (Size{4, 60, 16}) {
		t.Errorf("got %+v", sizes)
	}
}
