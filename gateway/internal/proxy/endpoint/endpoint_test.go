package endpoint

import (
	"cmp"
	"flag"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// Every run draws the same cases. Pass -rapid.seed=0 for new ones.
var _ = flag.Set("rapid.seed", "1")

func TestExposedNamesAreSafeAndRouteBack(t *testing.T) {
	safe := regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
	rapid.Check(t, func(t *rapid.T) {
		mcp := rapid.StringMatching(`[a-z][a-z0-9-]{0,40}(_[a-z]{1,40})?`).Draw(t, "mcp")
		name := rapid.OneOf(rapid.StringN(1, 100, -1), rapid.StringMatching(`[a-z_]{1,70}`)).Draw(t, "name")
		cat := &catalog.Catalog{MCPs: map[string]*catalog.MCP{mcp: {}, mcp + "x": {}}}
		limit := rapid.OneOf(rapid.Just(catalog.DefaultNameLength), rapid.IntRange(catalog.MinNameLength, catalog.MaxNameLength)).Draw(t, "limit")
		exposed := ExposedName(mcp, name, limit)
		owner, rest := SplitName(cat, exposed, limit)
		if !safe.MatchString(exposed) || len(exposed) > limit || owner != mcp || rest != name && !MayBeShort(rest) {
			t.Fatalf("exposed as %q, which splits into %q and %q", exposed, owner, rest)
		}
		if exposed == ExposedName(mcp, name+".", limit) || exposed == ExposedName(mcp+"x", name, limit) {
			t.Fatalf("%q is also another's name", exposed)
		}
	})
}

// Clients keep permissions under these names, so they must never change.
func TestShortFormsAreStable(t *testing.T) {
	if got := ExposedName("one", "ns:with/odd.name", 64); got != "one__ns_with_odd_name_029717e6" {
		t.Error(got)
	}
	if got := ExposedName("a-server-with-a-long-name", "ns:with/odd.name", 32); got != "a-serve-7acf3699__ns_wi_029717e6" {
		t.Error(got)
	}
}

func TestExposedURIsRouteBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		uri := rapid.SampledFrom([]string{"", "ui://", "file:///", uiPrefix + "other/", uriPrefix + "other/"}).Draw(t, "start") + rapid.String().Draw(t, "rest")
		exposed := ExposedURI("one", uri)
		if mcp, own, ok := SplitURI(exposed); !ok || mcp != "one" || own != uri || strings.HasPrefix(exposed, uiScheme) != strings.HasPrefix(uri, uiScheme) {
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
		if got := ExposeURIs("m", []byte(given)); string(got) != cmp.Or(want, given) {
			t.Errorf("%s became %s", given, got)
		}
	}
}

func TestAResultsURIsAreFoundHoweverTheyAreSpeltAndWhereverTheyStand(t *testing.T) {
	// Each level that is searched passes all that lies within it, and the protocol has no URI so deep.
	deep := strings.Repeat(`{"resource":`, 200) + `{"uri":"a://b"}` + strings.Repeat("}", 200)
	long := strings.Repeat(`a \"uri\" `, 500)
	for given, want := range map[string]string{
		`{"content":[{"\u0075ri":"a://b"}]}`:                        `{"content":[{"\u0075ri":"fentaris://m/a://b"}]}`,
		`{"uriTemplate":"a://{b}"}`:                                 `{"uriTemplate":"a://{b}"}`,
		`{"messages":[{"content":[{"resource":{"uri":"a://b"}}]}]}`: `{"messages":[{"content":[{"resource":{"uri":"fentaris://m/a://b"}}]}]}`,
		deep:                            deep,
		`{"_meta":{"x":"\u0075i://p"}}`: `{"_meta":{"x":"ui://fentaris/m/p"}}`,
		`{"contents":[{"text":"` + long + `","uri":"a://b"},{"uri":"a://c"}]}`: `{"contents":[{"text":"` + long + `","uri":"fentaris://m/a://b"},{"uri":"fentaris://m/a://c"}]}`,
	} {
		result := []byte(given)
		outline, err := mcpwire.Scan(result)
		if got := ExposeResultURIs("m", result, outline, nil); err != nil || string(got) != want {
			t.Errorf("%.80s became %.80s, error %v", given, got, err)
		}
	}
}
