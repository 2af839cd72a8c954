package upstream

import (
	"context"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// rejected handles a status that is not a success. It returns reasonSessionLost, on which a request is sent again, only
// for one that provably did not run: a server's words prove nothing, since a tool's own error may use any.
func (h *streamable) rejected(ctx context.Context, response *http.Response, header http.Header, body []byte, c *call) *failure {
	text, _ := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	m, err := mcpwire.Parse(text)
	hasError, status := err == nil && m.Error != nil, response.StatusCode
	// An error with the request's id comes from a server that has read the request, and may have acted on it.
	_, onlyReads := listShapes[c.Method]
	mayHaveRun := hasError && numberOf(m.ID) == c.id && !onlyReads
	switch {
	case status == http.StatusUnauthorized:
		// The next call reads its secrets afresh.
		h.conn.retire()
		return statusFailure(status)
	case header.Get(mcpwire.HeaderSession) != "" && mayMeanUnknownSession(status):
		lost := h.rejectsSession(ctx, status)
		if lost {
			h.conn.retire()
		}
		if lost && !mayHaveRun {
			return failuref(reasonSessionLost, "does not know its own session")
		}
		if !hasError {
			return statusFailure(status).afterSending() // The session lives, so the status may be a tool's.
		}
	case hasError && m.Error.Code == mcpwire.CodeHeaderMismatch && h.needsOtherHeaders(ctx, header, body, c):
		return failuref(reasonSessionLost, "changed the headers that its tools need")
	}
	if !hasError {
		return statusFailure(status)
	}
	h.conn.finish(c.id, outcome{reply: Reply{Error: m.Error}})
	return nil
}

func statusFailure(status int) *failure {
	f := failuref(reasonRefused, "answered HTTP %d %s", status, http.StatusText(status))
	if status >= http.StatusInternalServerError {
		f.reason, f.sent = reasonUnreachable, true
	}
	return f
}

func mayMeanUnknownSession(status int) bool {
	return status == http.StatusBadRequest || status == http.StatusNotFound || status == http.StatusGone
}

// rejectsSession reports whether a ping gets the same status as a request did.
func (h *streamable) rejectsSession(ctx context.Context, status int) bool {
	ping := mcpwire.Message{ID: mcpwire.Quote("session-check"), Method: mcpwire.MethodPing}
	response, f := h.do(ctx, http.MethodPost, h.header(nil), ping.Append(nil))
	if f != nil {
		return false
	}
	defer response.Body.Close()
	if response.StatusCode != status {
		return false
	}
	text, _ := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	m, _ := mcpwire.Parse(text)
	return m.Error == nil || m.Error.Code != mcpwire.CodeMethodNotFound // A server that knows no ping has let it in.
}

// needsOtherHeaders reads the tools again, and reports whether the call would now be sent with other headers.
func (h *streamable) needsOtherHeaders(ctx context.Context, sent http.Header, body []byte, c *call) bool {
	if !c.mirrorsArguments() {
		return false
	}
	h.headerParams.Store(nil)
	needed := http.Header{}
	h.mirrorArguments(ctx, needed, mcpwire.Get(body, "params"))
	sent = maps.Clone(sent)
	maps.DeleteFunc(sent, func(name string, _ []string) bool { return !strings.HasPrefix(name, "Mcp-Param-") })
	return !maps.EqualFunc(needed, sent, slices.Equal)
}
