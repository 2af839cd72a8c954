package upstream

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fentaris/fentaris-go/engine/budget"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// allOfAShare is what one user may have in flight.
const allOfAShare = 96 << 20

func TestAnAnswerWaitsForRoomAndStaysCountedUntilItsCallerIsDone(t *testing.T) {
	t.Parallel()
	const size = 1 << 20
	large := func(events bool) Launch {
		return httpLaunch(t, intercepted(sdkHandler(&sdkCounts{}, mcp.StreamableHTTPOptions{}), func(w http.ResponseWriter, _ *http.Request, m mcpwire.Message) bool {
			if m.Method != mcpwire.MethodCallTool {
				return false
			}
			answer := mcpwire.Message{ID: m.ID, Result: mcpwire.Get(m.Params, "arguments")}.Append(nil)
			if events {
				w.Header().Set("Content-Type", eventStreamType)
				answer = fmt.Appendf(nil, "data: %s\n\n", answer)
			}
			_, _ = w.Write(answer)
			return true
		}))
	}
	for name, c := range map[string]struct {
		launch Launch
		shared bool
	}{"stdio": {fakeLaunch(), false}, "shared stdio": {fakeLaunch(), true}, "json": {large(false), true}, "events": {large(true), false}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, answers := open(t, c.launch, Config{Shared: c.shared}), budget.ForAnswers()
			request := toolCall(clientOf("alice", "a"), nil, "echo", `"`+strings.Repeat("x", size)+`"`)
			others := answers.Lease("alice")
			if request.Answer = answers.Lease("alice"); others.TryReserve(allOfAShare) != nil {
				t.Fatal("a share is smaller than this test thinks")
			}
			var freed atomic.Bool
			defer time.AfterFunc(300*time.Millisecond, func() { freed.Store(true); others.Release() }).Stop()
			if result := s.must(request); len(result) < size || !freed.Load() {
				t.Fatalf("got %d bytes, with room made for them: %v", len(result), freed.Load())
			}
			if answers.Lease("alice").TryReserve(allOfAShare-size+1) == nil {
				t.Fatal("the answer is not counted")
			}
			request.Answer.Release()
			eventually(t, "all the room is back", func() bool { return answers.Lease("alice").TryReserve(allOfAShare) == nil })
		})
	}
}

func TestASharedProcessWaitsForNoOnesRoom(t *testing.T) {
	t.Parallel()
	s, answers := open(t, fakeLaunch(), Config{Shared: true}), budget.ForAnswers()
	s.must(toolCall(clientOf("bob", "b"), nil, "echo", "1"))
	request := toolCall(clientOf("alice", "a"), nil, "echo", `"`+strings.Repeat("x", 1<<20)+`"`)
	if request.Answer = answers.Lease("alice"); answers.Lease("alice").TryReserve(allOfAShare) != nil {
		t.Fatal("a share is smaller than this test thinks")
	}
	_, err := s.Call(t.Context(), request)
	wantFault(t, err, reasonBusy, true, "96 MiB for one user")
	s.must(toolCall(clientOf("bob", "b"), nil, "echo", "1"))
}

func TestAnAnswerTakesRoomForWhatHasArrivedAndNotForWhatIsAnnounced(t *testing.T) {
	t.Parallel()
	launch := httpLaunch(t, intercepted(sdkHandler(&sdkCounts{}, mcp.StreamableHTTPOptions{}), func(w http.ResponseWriter, r *http.Request, m mcpwire.Message) bool {
		if m.Method != mcpwire.MethodCallTool {
			return false
		}
		w.Header().Set("Content-Length", fmt.Sprint(mcpwire.MaxMessageBytes))
		_, _ = w.Write(make([]byte, 3<<20))
		<-r.Context().Done()
		return true
	}))
	s, answers := open(t, launch, Config{}), budget.ForAnswers()
	request := toolCall(clientOf("alice", "a"), nil, "echo", `""`)
	request.Answer = answers.Lease("alice")
	go func() { _, _ = s.Call(t.Context(), request) }()
	fits := func(size int) bool {
		other := answers.Lease("alice")
		defer other.Release()
		return other.TryReserve(size) == nil
	}
	eventually(t, "what has arrived is counted", func() bool { return !fits(allOfAShare - 2<<20) })
	if !fits(allOfAShare - 4<<20) {
		t.Error("what has not arrived is counted too")
	}
}
