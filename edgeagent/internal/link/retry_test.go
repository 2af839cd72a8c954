package link

import (
	"io"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
)

func TestPausesGrowAreCappedAndAreSpread(t *testing.T) {
	for name, c := range map[string]struct {
		failures    int
		cause       error
		least, most time.Duration
	}{
		"at first":          {0, io.EOF, 250 * time.Millisecond, 500 * time.Millisecond},
		"after a week":      {1 << 20, io.EOF, 8 * time.Second, 16 * time.Second},
		"as a clone":        {0, &edgeproto.Refusal{Reason: edgeproto.ReasonClone}, 16 * time.Second, 32 * time.Second},
		"evicted again":     {9, &edgeproto.Refusal{Reason: edgeproto.ReasonReplaced}, 128 * time.Second, 256 * time.Second},
		"as asked":          {0, &edgeproto.Refusal{RetryAfter: 5000}, 5 * time.Second, 5 * time.Second},
		"asked for forever": {0, &edgeproto.Refusal{RetryAfter: 1 << 60}, longestAsked, longestAsked},
	} {
		seen := map[time.Duration]bool{}
		for range 50 {
			wait := pause(500*time.Millisecond, c.failures, c.cause)
			if seen[wait] = true; wait < c.least || wait > c.most {
				t.Fatalf("%s: %v", name, wait)
			}
		}
		if c.least < c.most && len(seen) == 1 {
			t.Errorf("%s: every agent would return at the same moment", name)
		}
	}
}
