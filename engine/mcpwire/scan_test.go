package mcpwire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// judge holds the scanner to what jsontext says of the same bytes.
func judge(t *testing.T, data []byte) (valid bool) {
	t.Helper()
	err := Validate(data)
	want := utf8.Valid(data) && jsontext.Value(data).IsValid(jsontext.AllowInvalidUTF8(true))
	if (err == nil) != want && (!want || !strings.Contains(err.Error(), "nested deeper")) {
		t.Fatalf("%.300q: error %v, but valid is %v", data, err, want)
	}
	return err == nil
}

func TestEveryByteIsJudgedAtEveryPlaceInAString(t *testing.T) {
	// The second is read by the automaton, and has each of its states at each place in a word.
	for _, text := range []string{strings.Repeat("x", 40), strings.Repeat(`\n`, fewEscapes) + strings.Repeat(`\"é\u00E9x`, 8)} {
		for place := range len(text) + 1 {
			for b := range 256 {
				quoted := []byte(`"` + text + `"`)
				quoted[1+place] = byte(b)
				judge(t, quoted)
			}
		}
	}
}

// Rows take over the keys of those before them, so each row here is the last one with a small change.
func TestAKeyTwiceIsFoundWhateverTheRowsBeforeHad(t *testing.T) {
	random, verdicts := rand.New(rand.NewPCG(5, 6)), map[bool]int{}
	// The long ones have the same hash, and so have the two ways to write "a".
	names := []string{"a", `\u0061`, "b", "", "ab", "abcde", "prefix__1_____________suffix__", "prefix__2_____________suffix__"}
	if hashOf([]byte(names[6])) != hashOf([]byte(names[7])) {
		t.Fatal("find two other names with one hash")
	}
	for range 5000 {
		var keys, rows []string
		for i := range []int{0, 0, 3, maxHashedKeys - 2}[random.IntN(4)] {
			keys = append(keys, fmt.Sprint("k", i))
		}
		for range 1 + random.IntN(6) {
			name := slices.Concat(names, keys[:min(len(keys), 1)], keys[max(len(keys)-1, 0):])
			keys = slices.Insert(keys, random.IntN(len(keys)+1), name[random.IntN(len(name))])
			if at := random.IntN(2 * len(keys)); at < len(keys) && len(keys) > 1 {
				keys = slices.Delete(keys, at, at+1)
			}
			value := []string{"1", `{"a":1,"b":{"a":2}}`}[random.IntN(2)]
			rows = append(rows, `{"`+strings.Join(keys, `":`+value+`,"`)+`":0}`)
		}
		verdicts[judge(t, []byte("["+strings.Join(rows, ",")+"]"))]++
	}
	if verdicts[true] < 500 || verdicts[false] < 500 {
		t.Errorf("too one-sided: %v", verdicts)
	}
}

func TestAnOutlineLeapsOverLargeValuesOnly(t *testing.T) {
	long := `"` + strings.Repeat("x", outlinedBytes) + `"`
	m, err := Parse([]byte(`{"jsonrpc":"2.0","id":1,"result":{"content":[{"resource":{"text":` + long + `}}], "isError":true}}`))
	if err != nil {
		t.Fatal(err)
	}
	edited, ofEdited := m.Outline.Edit(m.Result, Member{"added", Quote("x")})
	// A reader that passed the text would now take it to end early.
	for _, result := range []jsontext.Value{m.Result, edited} {
		copy(result[bytes.IndexByte(result, 'x')+100:], `"}}]}`)
	}
	resource := m.Outline.Get(slices.Collect(m.Outline.Elements(m.Outline.Get(m.Result, "content")))[0], "resource")
	if m.Outline.Get(m.Result, "isError") == nil || ofEdited.Get(edited, "isError") == nil || len(m.Outline.Get(resource, "text")) != len(long) {
		t.Error("a large value was read through")
	}
	if Get(m.Result, "isError") != nil {
		t.Error("the change does not mislead a reader")
	}
}

func TestAnOutlineIsNotOfAValueThatHasShrunkInPlace(t *testing.T) {
	value := jsontext.Value(`{"a":["` + strings.Repeat("x", outlinedBytes) + `"     ],"b":1,"c":2}`)
	outline, err := Scan(value)
	if err != nil || outline.Of(value).lengths == nil || value.Compact() != nil {
		t.Fatal(err)
	}
	if got := outline.Of(value).Get(value, "b"); string(got) != "1" {
		t.Errorf("got %s", got)
	}
}

// FuzzParse holds the scanner and the readers to what two other JSON libraries say of the same bytes.
func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"jsonrpc":"2.0","id":1,"method":"m","params":{"a":[1,-0.5e+3,true,null,"x\\\"y",{"b":"é\ud83d\ude00"}]}}`))
	f.Add([]byte(`{"result":{"text":"0123456789abcdef0123456789abcdef\n~"}, "jsonrpc":"2.0","id":"a"}`))
	f.Add([]byte(`{"jsonrpc":"2.0","id":1,"error":{"code":-1,"message":"m","data":{"a":1,"\u0061":2}}}`))
	f.Add([]byte(`{"rows":[{"a":"~","b":{"a":1}},{"a":"\n\t\"\\\/\b\u00e9 and more than a word","b":[{"c":2,"a":"~"}]},{"b":0,"a":1}],"~":~1}`))
	f.Add([]byte(`[{"a":`))
	f.Fuzz(func(t *testing.T, data []byte) {
		// Large values, which the outline has, would be rare otherwise.
		data = bytes.Replace(data, []byte("~"), bytes.Repeat([]byte(" "), outlinedBytes), 4)
		edited := Edit(data, Member{"added", Quote("x")})
		for range Elements(data) {
			Get(data, "params", "a")
		}
		if !judge(t, data) {
			return
		}
		if Validate(edited) != nil || GetString(edited, "added") != "x" {
			t.Fatalf("edited to %s", edited)
		}
		outline, _ := Scan(data)
		readAlike(t, outline, data)
		again, ofAgain := outline.Edit(data, Member{"added", Quote("x")})
		if readAlike(t, ofAgain, again); !bytes.Equal(again, edited) {
			t.Fatalf("edited to %s, and with the outline to %s", edited, again)
		}
		if m, err := Parse(data); err == nil {
			again, err := Parse(m.Append(nil))
			if again.Outline = m.Outline; err != nil || !reflect.DeepEqual(again, m) {
				t.Fatalf("%+v came back as %+v, error %v", m, again, err)
			}
		}
	})
}

// readAlike compares every member and element, as it is read with the outline and without, with encoding/json's.
func readAlike(t *testing.T, outline Outline, value jsontext.Value) {
	var members map[string]json.RawMessage
	var elements []json.RawMessage
	switch {
	case value.Kind() == '{' && json.Unmarshal(value, &members) == nil:
		for name, want := range members {
			got := outline.Get(value, name)
			if !bytes.Equal(got, want) || !bytes.Equal(Get(value, name), want) {
				t.Fatalf("member %q is %s, want %s", name, got, want)
			}
			readAlike(t, outline, got)
		}
	case value.Kind() == '[' && json.Unmarshal(value, &elements) == nil:
		got := slices.Collect(outline.Elements(value))
		if !slices.EqualFunc(got, elements, func(a jsontext.Value, b json.RawMessage) bool { return bytes.Equal(a, b) }) {
			t.Fatalf("the elements are %s, want %s", got, elements)
		}
		for _, element := range got {
			readAlike(t, outline, element)
		}
	}
}
