package upstream

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

func TestRootsStayInsideWhatIsAllowed(t *testing.T) {
	folder, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(filepath.Dir(folder), filepath.Join(folder, "out")); err != nil {
		t.Skip("needs symbolic links")
	}
	whole, inner := string(rootAt(folder, nil)), string(rootAt(filepath.Join(folder, "inner"), nil))
	for offered, want := range map[string]string{
		inner: inner, `{"uri":"file:///"},` + inner: inner,
		`{"uri":"/"}`: whole, `{"uri":"~"}`: whole, `7`: whole, ``: whole,
		string(rootAt(folder+"/..", nil)):                              whole,
		string(rootAt(folder+"/out", nil)):                             whole,
		string(rootAt(folder+"-beside", nil)):                          whole,
		string(rootAt(folder+strings.Repeat("/a", maxRootDepth), nil)): whole,
		strings.Repeat(`{},`, maxRoots) + inner:                        whole,
	} {
		filter := rootFilter{allowed: []string{folder}}
		if got := string(filter.confine(jsontext.Value(`{"roots":[` + offered + `]}`))); got != `{"roots":[`+want+`]}` {
			t.Errorf("%.200s became %s", offered, got)
		}
	}
	if got := string(new(rootFilter).confine(jsontext.Value(`{"roots":[{"uri":"file:///"}]}`))); got != `{"roots":[]}` {
		t.Errorf("a server with no folder got %s", got)
	}
}

func TestAStatelessClientsRootsAreConfinedToo(t *testing.T) {
	folder := t.TempDir()
	confined := `{"roots":[` + string(rootAt(folder, nil)) + `]}`
	var many []string
	for i := range 100 {
		many = append(many, fmt.Sprintf(`"%d":{"action":"accept"}`, i))
	}
	untouched := `{"inputResponses":{` + strings.Join(many, ",") + `},"arguments":{"roots":["/"]}}`
	const refused = ""
	for params, want := range map[string]string{
		`{"name":"x","inputResponses":{"a":{"roots":[{"uri":"file:///"}]},"b":{"action":"accept"}}}`: `{"name":"x","inputResponses":{"a":` + confined + `,"b":{"action":"accept"}}}`,
		`{"InputResponses":{"a":{"ROOTS":[{"uri":"file:///"}]}}}`:                                    `{"InputResponses":{"a":` + confined + `}}`,
		`{"inputResponses":{},"InputResponses":{"a":{"roots":[{"uri":"file:///"}]}}}`:                refused,
		strings.ReplaceAll(untouched, `"action":"accept"`, `"roots":[]`):                             refused,
		`{"inputResponses":7}`: `{"inputResponses":7}`,
		untouched:              untouched,
	} {
		got, refusal := (&rootFilter{allowed: []string{folder}}).confineResponses(jsontext.Value(params), mcpwire.Outline{})
		if string(got) != want || (refusal != nil) != (want == refused) {
			t.Errorf("%.200s became %.200s, error %v", params, got, refusal)
		}
	}
}
