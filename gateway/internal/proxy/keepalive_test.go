package proxy_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/gateway/internal/mcphttp"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy"
)

func TestASilentSessionStreamGetsKeepalives(t *testing.T) {
	r := newRig(t, proxy.Limits{}, newWebServer(t).as("web"))
	header := http.Header{"Authorization": {"Bearer " + r.key("alice")}, "Content-Type": {"application/json"}}
	send := func(method, body string) *http.Response {
		request := must(http.NewRequestWithContext(t.Context(), method, r.url+mcphttp.Path, strings.NewReader(body)))
		request.Header = header.Clone()
		return must((&http.Client{Timeout: time.Minute}).Do(request))
	}
	greeted := send(http.MethodPost, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":`+
		`{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`)
	defer greeted.Body.Close()
	header.Set(mcpwire.HeaderSession, greeted.Header.Get(mcpwire.HeaderSession))
	stream := send(http.MethodGet, "")
	defer stream.Body.Close()
	r.want(string(must(io.ReadAll(io.LimitReader(stream.Body, 256)))), strings.Repeat(": keepalive\n\n", 3))
}
