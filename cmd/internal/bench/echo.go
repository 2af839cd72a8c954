package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// lineBuffer holds the largest message of any measurement but the flood.
const lineBuffer = 2 << 20

// serveEcho is a stdio MCP server that does as little as it can, so that what stands in front of it shows. Its
// argument is how many tools it lists.
func serveEcho(args []string) error {
	count := 1
	if len(args) > 0 {
		count, _ = strconv.Atoi(args[0])
	}
	return echoServer{tools: echoTools(count), text: textFor}.serveStdio()
}

func serveStatelessEcho([]string) error {
	return echoServer{tools: echoTools(1), text: textFor, era: mcpwire.Stateless}.serveStdio()
}

// echoServer is what the servers of all measurements have in common.
type echoServer struct {
	tools string
	// text returns a call's result, as a JSON string, unless the call asks for rows.
	text func(arguments []byte) []byte
	era  mcpwire.Era
}

func (e echoServer) serveStdio() error {
	var out []byte
	for in := bufio.NewReaderSize(os.Stdin, lineBuffer); ; {
		line, err := in.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			var rest []byte
			line = bytes.Clone(line)
			rest, err = in.ReadBytes('\n')
			line = append(line, rest...)
		}
		if err != nil {
			return nil
		}
		request, err := mcpwire.Parse(line)
		if err != nil || !request.IsRequest() {
			continue
		}
		out = e.appendAnswer(out[:0], request)
		if _, err := os.Stdout.Write(out); err != nil {
			return err
		}
	}
}

func echoTools(count int) string {
	tools := make([]string, count)
	for i := range tools {
		tools[i] = fmt.Sprintf(`{"name":"echo%d","description":"Returns the text that it is given, unchanged, as one piece of text content.",`+
			`"inputSchema":{"type":"object","properties":{"text":{"type":"string","description":"Any text."}},"required":["text"]}}`, i)
	}
	return strings.Join(tools, ",")
}

// appendAnswer adds the answer to a request, as one line.
func (e echoServer) appendAnswer(out []byte, request mcpwire.Message) []byte {
	out = append(append(out, `{"jsonrpc":"2.0","id":`...), request.ID...)
	start := len(out)
	if out = append(out, `,"result":{`...); e.era == mcpwire.Stateless {
		out = append(out, `"resultType":"complete",`...)
	}
	switch method := request.Method; {
	case method == mcpwire.MethodCallTool:
		out = e.appendContent(out, mcpwire.Get(request.Params, "arguments"))
	case method == mcpwire.MethodListTools:
		out = append(out, `"tools":[`+e.tools+`]`...)
	case method == mcpwire.MethodInitialize && e.era == mcpwire.Legacy:
		out = append(out, `"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"echo","version":"1"}`...)
	case method == mcpwire.MethodDiscover && e.era == mcpwire.Stateless:
		out = append(out, `"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}`...)
	default:
		out = append(out[:start], `,"error":{"code":-32601,"message":"no such method"`...)
	}
	return append(out, "}}\n"...)
}

func (e echoServer) appendContent(out, arguments []byte) []byte {
	if size, asked := bytes.CutPrefix(arguments, []byte(`{"rows":`)); asked {
		length, _ := strconv.Atoi(strings.TrimSuffix(string(size), "}"))
		return append(out, rowsResult(length)...)
	}
	return append(append(append(out, `"content":[{"type":"text","text":`...), e.text(arguments)...), `}]`...)
}

// textFor returns the argument "text", or if that is a number, a text of so many bytes. Without it, it says that it is done.
func textFor(arguments []byte) []byte {
	text := mcpwire.Get(arguments, "text")
	if text == nil {
		return []byte(`"Done."`)
	}
	if text.Kind() != '0' {
		return text
	}
	size, _ := strconv.Atoi(string(text))
	return []byte(`"` + strings.Repeat("x", size) + `"`)
}
