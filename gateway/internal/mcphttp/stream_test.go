package mcphttp_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

const slowWithProgress = `"arguments":{"seconds":10},"_meta":{"progressToken":"mine"}`

func TestAQuickAnswerIsPlainJSON(t *testing.T) {
	inBothEras(t, func(_ *testing.T, r *rig, call func(string) *http.Request) {
		for _, size := range []int{0, 5 << 10, 100 << 10} {
			r.send(call(fmt.Sprintf(`"arguments":{"seconds":14,"bytes":%d}`, size))).
				wantHeader("Content-Type", "application/json").want(http.StatusOK, `"id":7`, `"done`+strings.Repeat(".", size)+`"`)
		}
	})
}

func TestASlowAnswerBecomesAStreamThatIsKeptAlive(t *testing.T) {
	inBothEras(t, func(t *testing.T, r *rig, call func(string) *http.Request) {
		request, began := call(`"arguments":{"seconds":50}`), time.Now()
		stream := r.send(request).wantHeader("Content-Type", "text/event-stream").wantHeader("Cache-Control", "no-store").wantHeader("X-Accel-Buffering", "no")
		if silence := time.Since(began); silence != 15*time.Second {
			t.Errorf("it began after %s", silence)
		}
		stream.wantEvent(0, ": keepalive")
		stream.wantEvent(15*time.Second, ": keepalive")
		stream.wantEvent(15*time.Second, ": keepalive")
		stream.wantEvent(5*time.Second, `"done"`)
		stream.wantEnd()
	})
}

func TestProgressComesAtOnceAndBeforeTheResponse(t *testing.T) {
	inBothEras(t, func(_ *testing.T, r *rig, call func(string) *http.Request) {
		stream := r.send(call(slowWithProgress)).wantHeader("Content-Type", "text/event-stream")
		stream.wantEvent(0, `"progressToken":"mine"`)
		stream.wantEvent(10*time.Second, "event: message\ndata: "+`{"jsonrpc":"2.0","id":7,"result":`)
		stream.wantEnd()
	})
}

func TestAClientHasThirtySecondsToReadEachMebibyte(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		const size = 2<<20 + 100<<10
		for pause, whole := range map[time.Duration]bool{29 * time.Second: true, 31 * time.Second: false} {
			body := r.send(r.stateless("tools/call", fmt.Sprintf(`{"name":"web__work","arguments":{"bytes":%d}}`, size))).body
			var read, n int64
			for err := error(nil); err == nil; read += n {
				time.Sleep(pause)
				n, err = io.CopyN(io.Discard, body, 1<<20+8<<10)
			}
			if read > size != whole {
				t.Errorf("with pauses of %s the client got %d bytes", pause, read)
			}
		}
	})
}
