package proxy

import (
	"cmp"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

func TestExposedNamesAreSafeAndRouteBack(t *testing.T) {
	safe := regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)
	rapid.Check(t, func(t *rapid.T) {
		mcp := rapid.StringMatching(`[a-z][a-z0-9-]{0,40}(_[a-z]{1,40})?`).Draw(t, "mcp")
		name := rapid.OneOf(rapid.StringN(1, 100, -1), rapid.StringMatching(`[a-z_]{1,70}`)).Draw(t, "name")
		cat := &catalog.Catalog{MCPs: map[string]*catalog.MCP{mcp: {}, mcp + "x": {}}}
		exposed := exposedName(mcp, name)
		owner, rest := splitName(cat, exposed)
		if !safe.MatchString(exposed) || owner != mcp || rest != name && !mayBeShort(rest) {
			t.Fatalf("exposed as %q, which splits into %q and %q", exposed, owner, rest)
		}
		if exposed == exposedName(mcp, name+".") || exposed == exposedName(mcp+"x", name) {
			t.Fatalf("%q is also another's name", exposed)
		}
	})
}

// Clients keep permissions under these names, so they must never change.
func TestShortFormsAreStable(t *testing.T) {
	if got := exposedName("one", "ns:with/odd.name"); got != "one__ns_with_odd_name_029717e6" {
		t.Error(got)
	}
}

func TestANameThatImitatesAShortFormIsWithheldWithIt(t *testing.T) {
	of := func(names ...string) *table {
		var items []upstream.Item
		for _, name := range names {
			items = append(items, upstream.Item{Name: name, Definition: emptyResult})
		}
		return newTable("one", tools, items)
	}
	const odd, imitation = "ns:with/odd.name", "ns_with_odd_name_029717e6"
	for _, tables := range [][]*table{{of(odd, imitation, "plain")}, {of(odd, "plain"), of(imitation, "plain")}} {
		if union := merge(tables, ""); len(union) != 1 || union[0].own.name != "plain" {
			t.Errorf("%d of %d tables' items are listed", len(union), len(tables))
		}
		if found := merge(tables, "one__"+imitation); len(found) != 0 {
			t.Errorf("the short form resolves to %q", found[0].own.name)
		}
	}
}

func TestExposedURIsRouteBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		uri := rapid.SampledFrom([]string{"", "ui://", "file:///", uiPrefix + "other/", uriPrefix + "other/"}).Draw(t, "start") + rapid.String().Draw(t, "rest")
		exposed := exposedURI("one", uri)
		if mcp, own, ok := splitURI(exposed); !ok || mcp != "one" || own != uri || strings.HasPrefix(exposed, uiScheme) != strings.HasPrefix(uri, uiScheme) {
			t.Fatalf("%q splits into %q and %q", exposed, mcp, own)
		}
	})
}

func TestOnlyTheProtocolsOwnURIsAreRewritten(t *testing.T) {
	for given, want := range map[string]string{
		`{"structuredContent":{"uri":"a://b"},"content":[{"type":"text","text":"ui://page"}]}`: "",
		`{"inputSchema":{"properties":{"uri":{"default":"a://b"}}},"uri":7}`:                   "",
		`{"content":[ {"uri":"a://b","n":1.0} , {"resource":{"uri":"ui://p"}} ]}`:              `{"content":[{"uri":"fentaris://m/a://b","n":1.0},{"resource":{"uri":"ui://fentaris/m/p"}}]}`,
		`{"_meta":{"x": ["ui:\/\/p", 9007199254740993, "\ud83d"], "y":"ui://q"}}`:              `{"_meta":{"x": ["ui://fentaris/m/p", 9007199254740993, "\ud83d"], "y":"ui://fentaris/m/q"}}`,
	} {
		if got := (uriRewriter{mcp: "m"}).object([]byte(given)); string(got) != cmp.Or(want, given) {
			t.Errorf("%s became %s", given, got)
		}
	}
}
