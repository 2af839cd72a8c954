package mcpwire

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

func TestParseKeepsEveryPartAsWritten(t *testing.T) {
	for _, text := range []string{
		`{"jsonrpc":"2.0","id":9007199254740993,"method":"tools/call","params":{"n": 1.50e3,"future":["\u00e9"]}}`,
		`{"jsonrpc":"2.0","id":"1","result":{"text":"half a pair: \ud83d"}}`,
		`{"jsonrpc":"2.0","method":"notifications/initialized"}`,
		`{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"no","data":[1, 2]}}`,
	} {
		m, err := Parse([]byte(text))
		if got := string(m.Append(nil)); err != nil || got != text {
			t.Errorf("%s came back as %s, error %v", text, got, err)
		}
	}
}

func TestParseRefusesWhatCouldBeReadTwoWays(t *testing.T) {
	var many strings.Builder
	for i := range 40 {
		fmt.Fprintf(&many, `"k%d":0,`, i)
	}
	request := func(params string) string { return `{"jsonrpc":"2.0","id":7,"method":"m","params":` + params + `}` }
	nested := func(depth int) string {
		return `{"a":` + strings.Repeat("[", depth-2) + strings.Repeat("]", depth-2) + `}`
	}
	if _, err := Parse([]byte(request(nested(MaxDepth)))); err != nil {
		t.Errorf("at the depth limit: %v", err)
	}
	for name, c := range map[string]struct {
		text, says string
		code       int
		id         string
	}{
		"duplicate":         {request(`{"a":{"b":1,"b":2}}`), "twice", CodeInvalidRequest, "7"},
		"escaped duplicate": {request(`{"name":1,"n\u0061me":2}`), "twice", CodeInvalidRequest, "7"},
		"late duplicate":    {request(`{` + many.String() + `"k30":1}`), "twice", CodeInvalidRequest, "7"},
		"too deep":          {request(nested(MaxDepth + 1)), "256", CodeInvalidRequest, "7"},
		"endless nesting":   {strings.Repeat("[", 1<<20), "256", CodeInvalidRequest, ""},
		"too large":         {request(`{"a":"` + strings.Repeat("x", MaxMessageBytes) + `"}`), "32 MiB", CodeInvalidRequest, ""},
		"not UTF-8":         {request("{\"a\":\"caf\xe9\"}"), "UTF-8", CodeParse, "7"},
		"cut short":         {`{"jsonrpc":"2.0","id":7,"method":"m`, "malformed", CodeParse, "7"},
		"two values":        {request(`{}`) + `{}`, "malformed", CodeParse, "7"},
		"empty":             {``, "malformed", CodeParse, ""},
		"batch":             {`[` + request(`{}`) + `]`, "one JSON object", CodeInvalidRequest, ""},
		"params by place":   {request(`[1]`), "object", CodeInvalidRequest, "7"},
		"null id":           {`{"jsonrpc":"2.0","id":null,"method":"m"}`, `"id"`, CodeInvalidRequest, ""},
		"both outcomes":     {`{"jsonrpc":"2.0","id":7,"result":{},"error":{"code":1}}`, `"error"`, CodeInvalidRequest, "7"},
		"capital method":    {`{"jsonrpc":"2.0","id":7,"Method":"m"}`, `"method"`, CodeInvalidRequest, "7"},
	} {
		m, err := Parse([]byte(c.text))
		refusal, ok := errors.AsType[*Error](err)
		if !ok || refusal.Code != c.code || !strings.Contains(refusal.Message, c.says) || string(m.ID) != c.id {
			t.Errorf("%s: id %q, error %v", name, m.ID, err)
		}
	}
}

func TestTheEndOfAStringIsFoundAmongAnyEscapes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		var text string
		for range random.IntN(40) {
			text += []string{`"`, `"`, `\`, "a", "é¢", strings.Repeat("b", random.IntN(200))}[random.IntN(6)]
		}
		quoted := Quote(text)
		if got := Len(append(quoted, `,"next\"":"\\"      ]`...)); got != len(quoted) {
			t.Fatalf("%s is taken to end at %d", quoted, got)
		}
	}
}

func TestEditChangesOnlyWhatItNames(t *testing.T) {
	object := jsontext.Value(` { "big" : 9007199254740993, "n\u0061me":"a\\", "_meta":{"k":"}\""}, "drop":[{}] } `)
	got := Edit(object, Member{"name", Quote("b")}, Member{Name: "drop"}, Member{"new", Array(Quote("é"), jsontext.Value("1"))})
	if want := `{"big":9007199254740993,"n\u0061me":"b","_meta":{"k":"}\""},"new":["é",1]}`; string(got) != want {
		t.Errorf("got %s", got)
	}
	if got := EditMeta(jsontext.Value(`{"_meta":{"k":1},"a":2}`), Member{Name: "k"}); string(got) != `{"a":2}` {
		t.Errorf("an emptied _meta stays: %s", got)
	}
}

func TestHeaderValuesSurviveEncoding(t *testing.T) {
	for text, plain := range map[string]bool{"us-west1": true, "a b": true, "": true, "世界": false, " x": false, "a\r\nb": false, "=?base64?eA==?=": false} {
		encoded := EncodeHeader(text)
		if decoded, ok := DecodeHeader(encoded); !ok || decoded != text || (encoded == text) != plain {
			t.Errorf("%q became %q and then %q", text, encoded, decoded)
		}
	}
	if _, ok := DecodeHeader("=?base64?eA?="); ok {
		t.Error("base64 without its padding was accepted")
	}
}

func TestHeaderParamsFollowNestedProperties(t *testing.T) {
	params := HeaderParams(jsontext.Value(`{"inputSchema":{"properties":{
		"bad":{"x-mcp-header":"a b"},"unset":{"x-mcp-header":"unset"},
		"place":{"properties":{"zone":{"x-mcp-header":"zone"},"rack":{"x-mcp-header":"Rack"}}}}}}`))
	got := map[string]string{}
	for _, param := range params {
		if value, ok := param.Value(jsontext.Value(`{"bad":"x","unset":null,"place":{"zone":"eu","rack":42.0}}`)); ok {
			got[param.Header] = value
		}
	}
	if want := map[string]string{"Mcp-Param-Zone": "eu", "Mcp-Param-Rack": "42"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}
