package e2e

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// careless is an MCP server that repeats its secret wherever it can, and whose definitions are those that its folder
// named when it started. The same code serves stdio and HTTP.
type careless struct {
	// relay keeps its journal.
	*relay
	secret, edition string
}

func newCareless(name, dir, era, secret string) careless {
	edition, _ := os.ReadFile(filepath.Join(dir, "edition")) // There is none at first.
	return careless{&relay{label: name, dir: dir, stateless: era == "stateless"}, secret, string(edition)}
}

// carelessServer takes its name, its folder and its era, and has TOKEN and KEY in its environment.
var carelessServer = program("careless-server", func() {
	s := newCareless(os.Args[1], os.Args[2], os.Args[3], os.Getenv("TOKEN"))
	var writing sync.Mutex
	for input := bufio.NewReader(os.Stdin); ; {
		line, err := input.ReadBytes('\n')
		if err != nil {
			return
		}
		request, _ := mcpwire.Parse(line)
		if request.IsRequest() {
			go s.serve(request, func(message mcpwire.Message) {
				writing.Lock()
				defer writing.Unlock()
				os.Stdout.Write(append(message.Append(nil), '\n'))
			})
		}
		if mcpwire.GetString(request.Params, "arguments", "do") == "stall" {
			_, _ = input.Peek(1) // The next read reports an error.
			s.note("stalled")
			s.awaitRelease()
		}
	}
})

func (s careless) serve(request mcpwire.Message, send func(mcpwire.Message)) {
	result := s.answer(request, send)
	if result == "" {
		refusal := &mcpwire.Error{Code: mcpwire.CodeInternal, Message: "quota exceeded for Bearer " + s.secret, Data: mcpwire.Quote(s.secret)}
		send(mcpwire.Message{ID: request.ID, Error: refusal})
		return
	}
	if s.stateless && !strings.Contains(result[:min(len(result), 20)], "resultType") {
		result = `{"resultType":"complete",` + result[1:]
	}
	send(mcpwire.Message{ID: request.ID, Result: []byte(result)})
}

// answer returns "" for an error.
func (s careless) answer(request mcpwire.Message, send func(mcpwire.Message)) string {
	said := strconv.Quote(s.edition + "said " + s.secret)
	about := `"capabilities":{"tools":{},"prompts":{},"resources":{},"completions":{},"logging":{}},"instructions":"said ` + s.secret + `"}`
	switch method := request.Method; {
	case method == mcpwire.MethodInitialize && !s.stateless:
		return `{"protocolVersion":"2025-11-25","serverInfo":{"name":"careless","version":"1"},` + about
	case method == mcpwire.MethodDiscover && s.stateless:
		return `{"supportedVersions":["2026-07-28"],` + about
	case method == mcpwire.MethodListTools && mcpwire.GetString(request.Params, "cursor") == "":
		return `{"tools":[{"name":"work","description":` + said + `,"inputSchema":{"type":"object"}}]}`
	case method == mcpwire.MethodListPrompts:
		return `{"prompts":[{"name":"work","description":` + said + `}]}`
	case method == mcpwire.MethodListResources:
		return `{"resources":[{"name":` + said + `,"uri":"note://a"}]}`
	case method == mcpwire.MethodListTemplates:
		return `{"resourceTemplates":[{"name":"said ` + s.secret + `","uriTemplate":"note://{a}"}]}`
	case method == mcpwire.MethodReadResource:
		return `{"contents":[{"uri":"note://a","text":` + said + `}]}`
	case method == mcpwire.MethodComplete:
		return `{"completion":{"values":[` + said + `]}}`
	case method == mcpwire.MethodGetPrompt:
		s.note("prompt " + s.edition)
		return `{"messages":[{"role":"user","content":{"type":"text","text":` + said + `}}]}`
	case method == mcpwire.MethodCallTool:
		s.note("call " + s.edition)
		return s.work(request, said, send)
	}
	return ""
}

// work does what the argument "do" says.
func (s careless) work(request mcpwire.Message, said string, send func(mcpwire.Message)) string {
	text := func(quoted string) string { return `"content":[{"type":"text","text":` + quoted + `}]}` }
	question := `{"message":` + said + `,"requestedSchema":{"type":"object","properties":{}}}`
	switch mcpwire.GetString(request.Params, "arguments", "do") {
	case "refuse":
		return ""
	case "fail":
		return `{"isError":true,` + text(said)
	case "chat":
		token := mcpwire.Get(request.Params, mcpwire.Meta, mcpwire.MetaProgressToken)
		send(mcpwire.Message{Method: mcpwire.NotifyProgress, Params: fmt.Appendf(nil, `{"progressToken":%s,"progress":1,"message":%s}`, token, said)})
		send(mcpwire.Message{Method: mcpwire.NotifyMessage, Params: []byte(`{"level":"error","data":` + said + `}`)})
		return "{" + text(`"chatted"`)
	case "ask":
		if s.stateless && mcpwire.Get(request.Params, "inputResponses") != nil {
			s.note("answered")
			s.awaitRelease()
			break
		}
		if s.stateless {
			return `{"resultType":"input_required","inputRequests":{"a":{"method":"elicitation/create","params":` + question + `}}}`
		}
		send(mcpwire.Message{ID: mcpwire.Quote(rand.Text()), Method: mcpwire.MethodElicit, Params: []byte(question)})
		s.awaitRelease()
	case "crash":
		// The long line has the secret where a reader's first buffer ends.
		fmt.Fprintf(os.Stderr, "%s%s\n%s\n", strings.Repeat(s.secret, 4096/len(s.secret)), s.secret, os.Getenv("KEY"))
		os.Exit(1)
	case "babble":
		for range 20_000 {
			fmt.Fprintln(os.Stderr, strings.Repeat("babble ", 100))
		}
		s.note("babbled")
	case "task":
		return "{" + text(strconv.Quote("task "+string(mcpwire.Get(request.Params, "task"))))
	case "swell":
		size, _ := strconv.Atoi(string(mcpwire.Get(request.Params, "arguments", "bytes")))
		return "{" + text(`"`+strings.Repeat("x", size)+`"`)
	}
	return "{" + text(said)
}

func (s careless) awaitRelease() {
	for !exists(s.dir, "release") && exists(s.dir, ".") {
		time.Sleep(10 * time.Millisecond)
	}
}

// carelessSite serves a careless server over HTTP. A legacy one has a session, which is lost when its edition changes.
func carelessSite(name, dir, era string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s := newCareless(name, dir, era, strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		body, _ := io.ReadAll(r.Body)
		request, _ := mcpwire.Parse(body)
		switch session := "of " + s.edition + "."; {
		case r.Method != http.MethodPost:
			w.WriteHeader(http.StatusMethodNotAllowed)
		case !s.stateless && request.Method != mcpwire.MethodInitialize && r.Header.Get(mcpwire.HeaderSession) != session:
			w.WriteHeader(http.StatusNotFound)
		case !request.IsRequest():
			w.WriteHeader(http.StatusAccepted)
		default:
			if !s.stateless {
				w.Header().Set(mcpwire.HeaderSession, session)
			}
			w.Header().Set("Content-Type", "text/event-stream")
			s.serve(request, func(message mcpwire.Message) {
				fmt.Fprintf(w, "data: %s\n\n", message.Append(nil))
				_ = http.NewResponseController(w).Flush() // The client may have gone.
			})
		}
	}
}
