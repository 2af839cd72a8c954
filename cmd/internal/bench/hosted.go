package main

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"strings"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// The sizes of a signed token with a few claims, and of an opaque one.
const accessTokenBytes, refreshTokenBytes = 1024, 128

func randomText(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return text.String()[:size]
}

// serveHosted is the echo server over HTTP, with 20 tools, and its own provider. Both take anyone, so that only the
// gateway's work shows.
func serveHosted([]string) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	origin, tools, mux := "http://"+listener.Addr().String(), echoTools(20), http.NewServeMux()
	serve := func(pattern string, answer func() string) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, answer())
		})
	}
	serve("/.well-known/oauth-protected-resource/mcp", func() string {
		return fmt.Sprintf(`{"resource":"%s/mcp","authorization_servers":[%[1]q],"scopes_supported":["read","write"]}`, origin)
	})
	serve("/.well-known/oauth-authorization-server", func() string {
		return fmt.Sprintf(`{"issuer":%q,"authorization_endpoint":"%[1]s/authorize","token_endpoint":"%[1]s/token","revocation_endpoint":"%[1]s/revoke",`+
			`"response_types_supported":["code"],"code_challenge_methods_supported":["S256"]}`, origin)
	})
	serve("/token", func() string {
		return fmt.Sprintf(`{"token_type":"Bearer","expires_in":3600,"access_token":%q,"refresh_token":%q}`, randomText(accessTokenBytes), randomText(refreshTokenBytes))
	})
	mux.HandleFunc("POST /mcp", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		answerEcho(w, r, tools)
	})
	fmt.Println(origin + "/mcp")
	return http.Serve(listener, mux)
}

// answerEcho is the echo server's side of one POST.
func answerEcho(w http.ResponseWriter, r *http.Request, tools string) {
	in, out := borrow(), borrow()
	defer buffers.Put(in)
	defer buffers.Put(out)
	_, _ = in.ReadFrom(r.Body) // Half a message does not parse.
	request, err := mcpwire.Parse(in.Bytes())
	if err != nil || !request.IsRequest() {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	out.Write(echoServer{tools: tools, text: textFor}.appendAnswer(out.AvailableBuffer(), request))
	writeJSON(w, out.Bytes())
}
