package upstream

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// intercepted passes a request on to next, unless intercept answers it.
func intercepted(next http.Handler, intercept func(http.ResponseWriter, *http.Request, mcpwire.Message) bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if m, _ := mcpwire.Parse(body); !m.IsRequest() || !intercept(w, r, m) {
			next.ServeHTTP(w, r)
		}
	})
}

func reject(w http.ResponseWriter, status int, id []byte, code int, message string) {
	w.WriteHeader(status)
	_, _ = w.Write(mcpwire.Message{ID: id, Error: &mcpwire.Error{Code: code, Message: message}}.Append(nil))
}

func TestARequestIsSentAgainOnlyIfItProvablyDidNotRun(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		status int
		// withID says whether the error has the request's id, and lost whether the session is really gone.
		withID, lost bool
		message      string
		sent         int32
	}{
		{400, true, false, "unknown browser session id 7", 1},
		{400, false, false, "unknown browser session id 7", 1},
		{400, true, false, "Server not initialized", 1},
		{404, true, false, "no such page", 1},
		{404, false, false, "order 7 not found", 1},
		{410, false, false, "that page is gone", 1},
		{400, true, true, "No valid session ID provided", 1},
		{404, true, true, "Session not found", 1},
		{400, false, true, "wie bitte?", 2},
		{404, false, true, "Session not found", 2},
		{410, false, true, "expired", 2},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			var sent atomic.Int32
			var rejected atomic.Value
			s := open(t, httpLaunch(t, intercepted(sdkHandler(&sdkCounts{}, mcp.StreamableHTTPOptions{}), func(w http.ResponseWriter, r *http.Request, m mcpwire.Message) bool {
				session, first := r.Header.Get(mcpwire.HeaderSession), m.Method == mcpwire.MethodCallTool && sent.Add(1) == 1
				if first && c.lost {
					rejected.Store(session)
				}
				if !first && rejected.Load() != session {
					return false
				}
				if !c.withID {
					m.ID = nil
				}
				reject(w, c.status, m.ID, -32000, c.message)
				return true
			})), Config{})
			reply, err := s.Call(t.Context(), toolCall(legacyClient, nil, "version", `""`))
			if got := sent.Load(); err != nil || got != c.sent || (got == 1) != (reply.Error != nil && reply.Error.Message == c.message) {
				t.Errorf("sent %d times: %v, error %v", got, reply.Error, err)
			}
			s.tool("version", `""`)
			if starts := s.starts.Load(); (starts == 2) != c.lost {
				t.Errorf("%d sessions were opened", starts)
			}
		})
	}
}

func TestAHeaderMismatchIsSentAgainOnlyWithOtherHeaders(t *testing.T) {
	t.Parallel()
	var sent atomic.Int32
	var needed atomic.Value
	needed.Store("A")
	s := open(t, httpLaunch(t, intercepted(sdkHandler(&sdkCounts{}, mcp.StreamableHTTPOptions{Stateless: true}), func(w http.ResponseWriter, r *http.Request, m mcpwire.Message) bool {
		result := `{"content":[]}`
		switch {
		case m.Method == mcpwire.MethodListTools:
			result = fmt.Sprintf(`{"tools":[{"name":"t","inputSchema":{"properties":{"a":{"type":"string","x-mcp-header":%q}}}}]}`, needed.Load())
		case m.Method != mcpwire.MethodCallTool:
			return false
		case sent.Add(1) > 0 && r.Header.Get("Mcp-Param-"+needed.Load().(string)) != "good":
			reject(w, http.StatusBadRequest, m.ID, mcpwire.CodeHeaderMismatch, "mismatch")
			return true
		}
		_, _ = w.Write(mcpwire.Message{ID: m.ID, Result: []byte(result)}.Append(nil))
		return true
	})), Config{})
	if reply, err := s.Call(t.Context(), toolCall(statelessClient, nil, "t", `"bad"`)); err != nil || reply.Error == nil || sent.Load() != 1 {
		t.Errorf("with the same headers, it was sent %d times: %v, error %v", sent.Load(), reply.Error, err)
	}
	needed.Store("B")
	if s.must(toolCall(statelessClient, nil, "t", `"good"`)); sent.Load() != 3 {
		t.Errorf("it was sent %d times in all", sent.Load())
	}
}

func TestABareErrorStatusFromALiveSessionMayHaveRun(t *testing.T) {
	t.Parallel()
	var sent atomic.Int32
	s := open(t, httpLaunch(t, intercepted(sdkHandler(&sdkCounts{}, mcp.StreamableHTTPOptions{}), func(w http.ResponseWriter, _ *http.Request, m mcpwire.Message) bool {
		if m.Method == mcpwire.MethodCallTool {
			sent.Add(1)
			http.Error(w, `{"detail":"Order 7 not found"}`, http.StatusNotFound)
		}
		return m.Method == mcpwire.MethodCallTool
	})), Config{})
	_, err := s.Call(t.Context(), toolCall(legacyClient, nil, "version", `""`))
	if wantFault(t, err, reasonRefused, true, "404"); sent.Load() != 1 {
		t.Errorf("it was sent %d times", sent.Load())
	}
}
