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
	return answerCalls(echoTools(count), textFor)
}

// answerCalls serves stdio until it ends. Text returns a call's result, as a JSON string.
func answerCalls(tools string, text func(arguments []byte) []byte) error {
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
		out = appendEcho(out[:0], request, tools, text)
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

// appendEcho adds the answer to a request, as one line.
func appendEcho(out []byte, request mcpwire.Message, tools string, text func([]byte) []byte) []byte {
	out = append(append(out, `{"jsonrpc":"2.0","id":`...), request.ID...)
	switch request.Method {
	case "tools/call":
		out = append(out, `,"result":{"content":[{"type":"text","text":`...)
		out = append(append(out, text(mcpwire.Get(request.Params, "arguments"))...), `}]}`...)
	case "initialize":
		out = append(out, `,"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"echo","version":"1"}}`...)
	case "tools/list":
		out = append(out, `,"result":{"tools":[`+tools+`]}`...)
	default:
		out = append(out, `,"error":{"code":-32601,"message":"no such method"}`...)
	}
	return append(out, "}\n"...)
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
