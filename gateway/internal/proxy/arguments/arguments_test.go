package arguments

import (
	"encoding/json"
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"pgregory.net/rapid"
)

// Every run draws the same cases. Pass -rapid.seed=0 for new ones.
var _ = flag.Set("rapid.seed", "1")

func TestMistakes(t *testing.T) {
	const schema = `{"type":"object","additionalProperties":false,"required":["title","state"],"properties":{
		"title":{"type":"string"}, "state":{"enum":["open","closed",1],"default":"open"}, "dry_run":{"type":"boolean"},
		"count":{"type":["integer","string"],"minimum":1,"maximum":9}, "odd":{"type":"text"}, "ref":{"$ref":"#/x","type":"string"},
		"rows":{"type":"array","items":{"type":"object","required":["id"],"properties":{"id":{"type":"number"}}}}}}`
	for given, want := range map[string]string{
		``:                                   `"title" is required`,
		`{"title":"a"}`:                      ``,
		`{"t\u0069tle":"a","dry_run":false}`: ``,
		`{"title":"a","dry_run":null,"count":2.0,"odd":1,"ref":1,"state":1}`: ``,
		`{"title":1,"dry_run":"secret"}`:                                     `"title" must be of type string; "dry_run" must be of type boolean`,
		`{"title":"a","dryrun":true,"colour":1}`:                             `"dryrun" is not a parameter (did you mean "dry_run"?); "colour" is not a parameter`,
		`{"title":"a","state":"secret"}`:                                     `"state" must be one of the values of its enum`,
		`{"title":"a","count":1.5}`:                                          `"count" must be of type integer or string`,
		`{"title":"a","count":0}`:                                            `"count" must be at least 1`,
		`{"title":"a","count":1e1}`:                                          `"count" must be at most 9`,
		`{"title":"a","rows":[{"id":1},{"id":"2"},{}]}`:                      `"rows.1.id" must be of type number; "rows.2.id" is required`,
	} {
		var arguments []byte
		if given != "" {
			arguments = []byte(given)
		}
		if got := strings.Join(Mistakes([]byte(schema), arguments), "; "); got != want {
			t.Errorf("%s: got %q, want %q", given, got, want)
		}
	}
	if got := Mistakes([]byte(schema), []byte(`{"rows":[`+strings.Repeat("1,", 1000)+`1]}`)); len(got) != maxMistakes {
		t.Errorf("%d mistakes are named", len(got))
	}
}

func drawSchema(t *rapid.T, depth int) string {
	sub := func() string {
		if depth == 0 {
			return rapid.SampledFrom([]string{"true", "false", "{}"}).Draw(t, "leaf")
		}
		return drawSchema(t, depth-1)
	}
	one := func(options ...string) func() string {
		return func() string { return rapid.SampledFrom(options).Draw(t, "value") }
	}
	keywords := []struct {
		name  string
		value func() string
	}{
		{"type", one(`"object"`, `"array"`, `"integer"`, `"number"`, `"boolean"`, `["string","null"]`)},
		{"required", one(`["a"]`, `["a","b"]`)}, {"enum", one(`["a",1]`, `[{},[]]`)}, {"minimum", one("1")}, {"maximum", one("1.5")},
		{"properties", func() string { return `{"a":` + sub() + `}` }}, {"patternProperties", func() string { return `{"^b":` + sub() + `}` }},
		{"additionalProperties", sub}, {"items", sub}, {"prefixItems", func() string { return "[" + sub() + "]" }},
		{"anyOf", func() string { return "[" + sub() + "," + sub() + "]" }},
	}
	var members []string
	for _, keyword := range keywords {
		if rapid.IntRange(0, 3).Draw(t, keyword.name) == 1 {
			members = append(members, fmt.Sprintf("%q:%s", keyword.name, keyword.value()))
		}
	}
	return "{" + strings.Join(members, ",") + "}"
}

func TestWhatASchemaAllowsIsNoMistake(t *testing.T) {
	values := rapid.SampledFrom([]string{`"a"`, `"c"`, "0", "1", "1.0", "1.5", "2", "true", "null", "[]", `[1,"a"]`, `["a",1]`, "{}", `{"a":1}`, `{"b":"a"}`})
	rapid.Check(t, func(t *rapid.T) {
		text := drawSchema(t, 2)
		var schema jsonschema.Schema
		if err := json.Unmarshal([]byte(text), &schema); err != nil {
			t.Fatal(err)
		}
		validator, err := schema.Resolve(nil)
		if err != nil {
			t.Fatal(err)
		}
		for range 20 {
			given := fmt.Sprintf(`{"a":%s,%q:%s}`, values.Draw(t, "a"), rapid.SampledFrom([]string{"b", "c"}).Draw(t, "name"), values.Draw(t, "b"))
			var decoded map[string]any
			if err := json.Unmarshal([]byte(given), &decoded); err != nil {
				t.Fatal(err)
			}
			if mistakes := Mistakes([]byte(text), []byte(given)); len(mistakes) > 0 && validator.Validate(decoded) == nil {
				t.Fatalf("%s allows %s, and yet: %s", text, given, mistakes)
			}
		}
	})
}
