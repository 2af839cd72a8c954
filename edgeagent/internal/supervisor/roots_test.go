package supervisor

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

func TestAStatelessClientsRootsAreConfinedToo(t *testing.T) {
	granted := roots{granted: []string{t.TempDir()}}
	confined := `{"roots":[` + string(rootAt(granted.granted[0], nil)) + `]}`
	var many []string
	for i := range 100 {
		many = append(many, fmt.Sprintf(`"%d":{"action":"accept"}`, i))
	}
	untouched := `{"inputResponses":{` + strings.Join(many, ",") + `},"arguments":{"roots":["/"]}}`
	for params, want := range map[string]string{
		`{"name":"x","inputResponses":{"a":{"roots":[{"uri":"file:///"}]},"b":{"action":"accept"}}}`: `{"name":"x","inputResponses":{"a":` + confined + `,"b":{"action":"accept"}}}`,
		`{"InputResponses":{"a":{"ROOTS":[{"uri":"file:///"}]}}}`:                                    `{"InputResponses":{"a":` + confined + `}}`,
		`{"inputResponses":{},"InputResponses":{"a":{"roots":[{"uri":"file:///"}]}}}`:                ``,
		untouched: untouched,
	} {
		if got := string(granted.confineResponses(jsontext.Value(params))); got != want {
			t.Errorf("%s became %s", params, got)
		}
	}
	if got := string(roots{}.confine(jsontext.Value(`{"roots":[{"uri":"file:///"}]}`))); got != `{"roots":[]}` {
		t.Errorf("an unconfined server with no grant got %s", got)
	}
}
