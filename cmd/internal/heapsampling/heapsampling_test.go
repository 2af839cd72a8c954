package heapsampling

import (
	"runtime"
	"testing"
)

func TestSamplingIsOffUntilItIsResumed(t *testing.T) {
	if runtime.MemProfileRate != 0 {
		t.Errorf("at the start, the rate is %d", runtime.MemProfileRate)
	}
	t.Cleanup(func() { runtime.MemProfileRate = 0 })
	if Resume(); runtime.MemProfileRate == 0 {
		t.Error("Resume left it off")
	}
}
