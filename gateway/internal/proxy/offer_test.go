package proxy

import (
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/engine/upstream"
)

func TestAManifestsNameOverTheLimitIsLeftOut(t *testing.T) {
	longest := strings.Repeat("a", upstream.MaxNameBytes)
	listed := newTable("one", tools, []upstream.Item{{Name: longest + "a", Definition: emptyResult}, {Name: longest, Definition: emptyResult}})
	if len(listed.items) != 1 || listed.byName[longest] == nil {
		t.Errorf("%d items are listed", len(listed.items))
	}
}
