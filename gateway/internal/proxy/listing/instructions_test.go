package listing

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"
)

func TestWhatAClientKeepsOfTheInstructionsHasTheNoticesAndEachServer(t *testing.T) {
	for _, servers := range []int{1, 2, 30} {
		in := instructions{merged: true, notices: []string{"Server z awaits setup."}, advice: []advice{{"brief", "Be brief."}}}
		for i := range servers {
			in.advice = append(in.advice, advice{fmt.Sprint("s", i), fmt.Sprintf("First of %d. %s End.", i, strings.Repeat("😀", 3000))})
		}
		all := in.text()
		kept := string(utf16.Decode(utf16.Encode([]rune(all))[:keptLength]))
		if !strings.HasPrefix(kept, in.notices[0]) || strings.Count(all, "Be brief.") != 1 {
			t.Errorf("it begins %.200q", kept)
		}
		for _, a := range in.advice {
			if first, _, _ := strings.Cut(a.text, "."); !strings.Contains(kept, first+".") || !strings.Contains(all, a.text) {
				t.Errorf("among %d servers, %s loses its share or its end", servers, a.mcp)
			}
		}
	}
}
