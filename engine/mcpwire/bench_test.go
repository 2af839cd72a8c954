package mcpwire

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

// table returns about a mebibyte of objects with so many members, whose values differ from row to row.
func table(columns int) string {
	random, out := rand.New(rand.NewPCG(3, 4)), []byte("[")
	for len(out) < 1<<20 {
		members := make([]Member, columns)
		for i := range members {
			text := strings.Repeat("word ", random.IntN(5)) + []string{"", "x", "café", `a "quote"`}[random.IntN(4)]
			values := []string{fmt.Sprint(random.IntN(20_000)), string(Quote(text)), fmt.Sprint(random.IntN(2) == 0), `["a",1.5]`, string(Quote(text + "!"))}
			members[i] = Member{fmt.Sprint([]string{"id", "name", "is_shown"}[i%3], i), jsontext.Value(values[i%len(values)])}
		}
		out = append(AppendEdit(out, nil, members...), ',')
	}
	return string(out[:len(out)-1]) + "]"
}

func BenchmarkParse(b *testing.B) {
	indented := jsontext.Value(table(7))
	if err := indented.Indent(); err != nil {
		b.Fatal(err)
	}
	for _, c := range []struct{ name, value string }{
		{"64B", `"` + strings.Repeat("x", 64) + `"`},
		{"plain", `"` + strings.Repeat("x", 1<<20) + `"`},
		{"code", `"` + strings.Repeat(`\tfmt.Println(\"é, a line of code\")\n`, 1<<20/39) + `"`},
		{"rows", table(7)},
		{"wide-rows", table(40)},
		{"rows-in-text", string(Quote(table(7)))},
		{"indented-rows-in-text", string(Quote(string(indented)))},
	} {
		data := []byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{"value":` + c.value + `}}}`)
		b.Run(c.name+"/ours", func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := Parse(data); err != nil {
					b.Fatal(err)
				}
			}
		})
		b.Run(c.name+"/jsontext", func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				if !jsontext.Value(data).IsValid() {
					b.Fatal("invalid")
				}
			}
		})
	}
}
