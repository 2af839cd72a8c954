package admin

import (
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// blankEvery is well within any load balancer's patience with a silent request.
const blankEvery = 2 * time.Second

// handleSlow is handle for an operation that may have nothing to say for minutes. Out must take a late refusal in its
// member "error".
func handleSlow[In, Out any](s *Server, route adminapi.Route[In, Out], allowed callers, serve handler[In, Out]) {
	handleWith(s, route, allowed, serve, answerSlowly[Out])
}

// answerSlowly sends blank lines, which JSON ignores, until run returns. A prompt refusal still has its status.
func answerSlowly[Out any](w http.ResponseWriter, run func() (Out, error)) {
	stop := sendBlanks(w)
	defer stop() // After a panic too, since w dies with the handler.
	out, err := run()
	if begun := stop(); !begun {
		answer(w, func() (Out, error) { return out, err })
		return
	}
	var value any = out
	if err != nil {
		value = map[string]*adminapi.Error{"error": refusalOf(err)}
	}
	_ = json.MarshalWrite(w, value, jsontext.AllowInvalidUTF8(true)) // The caller has gone, or sees a cut answer.
}

// sendBlanks has w to itself until stop returns, which reports whether the answer has begun.
func sendBlanks(w http.ResponseWriter) (stop func() (begun bool)) {
	done, begun := make(chan struct{}), false
	var sending sync.WaitGroup
	sending.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(blankEvery):
			}
			if !begun {
				w.Header().Set("X-Accel-Buffering", "no")
				writeHead(w, http.StatusOK)
				begun = true
			}
			// A caller who has gone ends the request's context.
			_, _ = io.WriteString(w, "\n")
			_ = http.NewResponseController(w).Flush()
		}
	})
	return sync.OnceValue(func() bool {
		close(done)
		sending.Wait()
		return begun
	})
}
