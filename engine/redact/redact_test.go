package redact

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestJSONRemovesAValueHoweverItIsEscaped(t *testing.T) {
	r := New(`s3"cr/é`, "4242")
	for input, want := range map[string]string{
		`{"a":"x s3\"cr/é y"}`:               `{"a":"x [redacted] y"}`,
		`{"a":"\u00733\u0022cr\/\u00e9"}`:    `{"a":"[redacted]"}`,
		`{"a":"{\"b\":\"s3\\\"cr/é\"}"}`:     `{"a":"{\"b\":\"[redacted]\"}"}`,
		`["https://h/?k=s3%22cr%2F%C3%A9"]`:  `["https://h/?k=[redacted]"]`,
		`{"n":4242,"ends":"\\","4242":true}`: `{"n":4242,"ends":"\\","[redacted]":true}`,
		`{"a":"nothing\nhere"}`:              `{"a":"nothing\nhere"}`,
	} {
		if got := string(r.JSON([]byte(input))); got != want {
			t.Errorf("%s became %s, want %s", input, got, want)
		}
	}
}

func TestJSONStaysValidAndHoldsNoValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secret := "S" + rapid.StringOf(rapid.RuneFrom([]rune("X\"\\\n<é"))).Draw(t, "secret") + "S"
		around := rapid.StringOf(rapid.RuneFrom([]rune("y\"\\ ")))
		input, _ := json.Marshal([]string{around.Draw(t, "before") + secret + around.Draw(t, "after"), around.Draw(t, "other")})
		var output []string
		if err := json.Unmarshal(New(secret).JSON(input), &output); err != nil {
			t.Fatal(err)
		}
		if strings.Contains(output[0], secret) || !strings.Contains(output[0], Mask) {
			t.Fatalf("got %q", output)
		}
	})
}

func TestTheLongerOfTwoValuesIsRemovedWhole(t *testing.T) {
	if got := New("/home/a", "/home/a/private", "").String("in /home/a/private."); got != "in [redacted]." {
		t.Errorf("got %q", got)
	}
}

func TestTextCannotSteerATerminal(t *testing.T) {
	const hostile = "é\x1b[2J\r\n\u202e\u009b\t"
	if got, want := Line(hostile), `é\x1b[2J\r\n\u202e\u009b\t`; got != want {
		t.Errorf("Line: got %q, want %q", got, want)
	}
	if got, want := Text(hostile), "é\\x1b[2J\n\\u202e\\u009b\t"; got != want {
		t.Errorf("Text: got %q, want %q", got, want)
	}
}

func TestTextHidesNothingFromItsReader(t *testing.T) {
	if got, want := Line("add\U000e0041\u200b\U000e0100\u3164"), `add\U000e0041\u200b\U000e0100\u3164`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if ordinary := "می\u200cروم 👩\u200d💻 ❤\ufe0f"; Line(ordinary) != ordinary {
		t.Errorf("got %q", Line(ordinary))
	}
}

func TestClipCutsBetweenCharacters(t *testing.T) {
	if got := Clip("aéééé", 7); got != "aé…" {
		t.Errorf("got %q", got)
	}
}

func TestEachLineOfAKeyIsLookedForButNoCommonWord(t *testing.T) {
	r := New(Pieces("-----BEGIN KEY-----\r\nabcdefghijklmnopqrst\r\nuvw=\r\n", "clusters:\n  token: 0123456789abcdef", `{"key":"first-line-of-the-key\nsecond-line-of-the-key\n"}`, "abc")...)
	for text, want := range map[string]string{
		"uvw=": Mask, "  token: 0123456789abcdef": "  " + Mask, "second-line-of-the-key": Mask, "clusters: abc": "clusters: abc",
	} {
		if got := r.String(text); got != want {
			t.Errorf("%q became %q", text, got)
		}
	}
}

// FuzzJSON holds the redactor's own reading of strings to that of encoding/json.
func FuzzJSON(f *testing.F) {
	f.Add(`["a S\u0058\"S", {"\\": "SX\"S\\"}]`)
	f.Fuzz(func(t *testing.T, text string) {
		const secret = `SX"S`
		if !json.Valid([]byte(text)) {
			return
		}
		cleaned := New(secret).JSON([]byte(text))
		if !json.Valid(cleaned) {
			t.Fatalf("got %q", cleaned)
		}
		tokens := json.NewDecoder(bytes.NewReader(cleaned))
		tokens.UseNumber()
		for token, err := tokens.Token(); err == nil; token, err = tokens.Token() {
			if value, _ := token.(string); strings.Contains(value, secret) {
				t.Fatalf("got %q", cleaned)
			}
		}
	})
}
