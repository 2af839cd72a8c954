package console

import (
	"encoding/json"
	"fmt"
	"html"
	"strings"
	"testing"
)

func flat(encoded string) (all string) {
	for _, member := range layOut([]byte(encoded)).Members {
		for _, v := range member.Values {
			all += fmt.Sprintf("%s=%s%s;", v.Path, map[bool]string{false: "json:"}[v.IsText], v.Text)
		}
	}
	return all
}

func TestArgumentsAreShownAsTheirServerReadsThem(t *testing.T) {
	for encoded, want := range map[string]string{
		`{"a":"l\u00e0\nb","n":9007199254740993.10}`:                             "a=là\nb;n=json:9007199254740993.10;",
		`{"edits":[{"old":"x"},[],{}],"on":true}`:                                "edits[0].old=x;edits[1]=json:[];edits[2]=json:{};on=json:true;",
		`{"a":"<b>&amp;\u202e\u0000\n"}`:                                         `a=&lt;b&gt;&amp;amp;<mark>\u202e\x00\n</mark>;`,
		`{"a":{"b":{"c":{"d":{"e":{"f":"\u00e0"}}}}}}`:                           "a.b.c.d.e=json:{&#34;f&#34;: &#34;à&#34;};",
		`{"a":"ls #` + strings.Repeat(" ", 200) + `rm  -r\n                x "}`: "a=ls #<mark>⟨200 spaces⟩</mark>rm  -r\n                x<mark>⟨1 space⟩</mark>;",
		`{"a":"mv א ב 100","b":"pаypal\u00a0привет"}`:                            `a=mv <bdi>א ב</bdi> 100;b=p<mark>\u0430</mark>ypal<mark>\u00a0</mark>привет;`,
		`{"a":"10\u200d00 \u200d","b":"می\u200cخواهم، نه. ok 👩\u200d💻"}`:         "a=10<mark>\\u200d</mark>00 <mark>\\u200d</mark>;b=<bdi>می\u200cخواهم، نه</bdi>. ok 👩\u200d💻;",
		`{"a":"\ud800"}`: `a=json:&#34;\ud800&#34;;`,
	} {
		if got := flat(encoded); got != want {
			t.Errorf("%s: got %q, want %q", encoded, got, want)
		}
	}
}

func TestArgumentsThatDifferNeverLookAlike(t *testing.T) {
	shown := map[string]string{}
	for _, encoded := range []string{
		`{"a":1}`, `{"a":"1"}`, `{"a":"1\n"}`, `{"a":"1\\n"}`, `{"a":"1\r\n"}`, `{"a":"1\u200b"}`, `{"a":"1\\u200b"}`, `{"a":"1<mark>\\n</mark>"}`, `{"a":[1]}`, `{"a[0]":1}`,
		`{"a":{"b":1}}`, `{"a.b":1}`, `{"a ":1}`, `{"a\u200b":1}`, `{"a":null}`, `{"a":"null"}`, `{"a":""}`, `{"a":[]}`, `{"a":"[]"}`, `{"a":"\ud800"}`, `{"a":"\ufffd"}`,
	} {
		if other, taken := shown[flat(encoded)]; taken {
			t.Errorf("%s looks like %s", encoded, other)
		}
		shown[flat(encoded)] = encoded
	}
}

func TestNoArgumentIsPushedOutOfSightOrMakesAHugePage(t *testing.T) {
	long := strings.Repeat("k", 100_000)
	for _, first := range []string{
		"[" + strings.Repeat("1,", 100_000) + "1]", strings.Repeat("[", 100) + strings.Repeat("1,", 50_000) + "1" + strings.Repeat("]", 100),
		`{"` + long + `":[` + strings.Repeat("1,", 200) + `1]}`, `"` + strings.Repeat(`\n`, 100_000) + `"`, `"` + strings.Repeat("a\x7f", 100_000) + `"`,
	} {
		encoded := `{"first":` + first + `,"force":true}`
		laid := layOut([]byte(encoded))
		if folded := len(laid.Members[0].Rest()) > 0 || laid.Members[0].Values[0].Size != ""; !folded || len(flat(encoded))+len(laid.Exact) > 6*len(encoded) || !strings.HasSuffix(flat(encoded), "force=json:true;") {
			t.Errorf("%.20s: folded %v, in %d bytes", first, folded, len(flat(encoded)))
		}
	}
}

func TestAPreviewInventsNothingAndExactJSONStaysJSON(t *testing.T) {
	if preview := layOut([]byte(`{"a":"` + strings.Repeat("x", previewRunes-1) + " " + strings.Repeat("y", 300) + `"}`)).Members[0].Values[0].Preview; strings.Contains(string(preview), "<mark>") {
		t.Errorf("the preview is %s", preview)
	}
	text, got := strings.Repeat("a\x7f😀", 3000), struct{ A string }{}
	if err := json.Unmarshal([]byte(html.UnescapeString(string(layOut([]byte(`{"A":"`+text+`"}`)).Exact))), &got); err != nil || got.A != text {
		t.Errorf("the exact JSON reads as %.40q: %v", got.A, err)
	}
}
