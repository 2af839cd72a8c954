package glob

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzMatch(f *testing.F) {
	f.Add("read_*_v*", "*_file*", "read_file_v2")
	f.Fuzz(func(t *testing.T, a, b, name string) {
		if !utf8.ValidString(a+" "+name) || strings.ContainsRune(a, utf8.RuneError) || len(a) > 200 {
			t.Skip("the reference cannot read it")
		}
		reference := regexp.MustCompile("(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(a), `\*`, ".*") + "$")
		var index Index[bool]
		found := false
		*index.At(b), *index.At(a) = false, true
		index.Each(name, func(isA *bool) { found = found || *isA })
		if want := reference.MatchString(name); Match(a, name) != want || found != want || want && Match(b, name) && !Overlap(a, b) {
			t.Fatalf("%q and %q with %q: want %v", a, b, name, want)
		}
	})
}

func TestPathAlternatives(t *testing.T) {
	for pattern, want := range map[string][2]int{
		"a/*": {1, 3}, "{a,bb}{c,d,e}": {6, 3}, "{a,{b,c}d}": {3, 2}, `\{a,b}`: {1, 6}, "{[,]a,b}": {2, 4}, "[]{]{a,b}": {2, 5}, "[!]{]{a,b}": {2, 6},
	} {
		if count, longest := PathAlternatives(pattern); int(count) != want[0] || longest != want[1] {
			t.Errorf("%s: got %v patterns of up to %d bytes", pattern, count, longest)
		}
	}
}
