package mcpwire

import (
	"encoding/base64"
	"net/textproto"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	encodedPrefix = "=?base64?"
	encodedSuffix = "?="
)

// EncodeHeader returns text as the value of Mcp-Name or of an Mcp-Param header.
func EncodeHeader(text string) string {
	if _, ambiguous := encodedPart(text); !ambiguous && isPlain(text) && strings.TrimSpace(text) == text {
		return text
	}
	return encodedPrefix + base64.StdEncoding.EncodeToString([]byte(text)) + encodedSuffix
}

// DecodeHeader undoes EncodeHeader, and reports whether the value was well formed.
func DecodeHeader(value string) (string, bool) {
	encoded, ok := encodedPart(value)
	if !ok {
		return value, isPlain(value)
	}
	text, err := base64.StdEncoding.Strict().DecodeString(encoded)
	return string(text), err == nil
}

func encodedPart(value string) (string, bool) {
	rest, ok := strings.CutPrefix(value, encodedPrefix)
	if !ok {
		return "", false
	}
	return strings.CutSuffix(rest, encodedSuffix)
}

func isPlain(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return (r < ' ' && r != '\t') || r > '~' })
}

// NameOf returns the name or URI that a request's Mcp-Name header repeats, and whether its method has that header.
func NameOf(method string, params jsontext.Value) (string, bool) {
	return Outline{}.NameOf(method, params)
}

// NameOf is the function [NameOf].
func (o Outline) NameOf(method string, params jsontext.Value) (string, bool) {
	switch method {
	case MethodCallTool, MethodGetPrompt:
		return String(o.Get(params, "name")), true
	case MethodReadResource:
		return String(o.Get(params, "uri")), true
	}
	return "", false
}

// HeaderParam is an argument that a tool wants repeated in a header.
type HeaderParam struct {
	// Header is the whole name, in the form that net/http keeps it.
	Header string
	Path   []string
}

// HeaderParams returns the arguments that a tool's definition marks with a usable x-mcp-header.
func HeaderParams(tool jsontext.Value) []HeaderParam {
	return appendHeaderParams(nil, Get(tool, "inputSchema"), nil)
}

func appendHeaderParams(found []HeaderParam, schema jsontext.Value, path []string) []HeaderParam {
	for name, property := range Members(Get(schema, "properties")) {
		inner := append(path[:len(path):len(path)], string(name))
		if header := GetString(property, "x-mcp-header"); isToken(header) {
			found = append(found, HeaderParam{textproto.CanonicalMIMEHeaderKey(headerParamPrefix + header), inner})
		}
		found = appendHeaderParams(found, property, inner)
	}
	return found
}

func isToken(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool {
		return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
	})
}

// Value returns the argument as its header spells it before EncodeHeader, and whether the call has it.
func (p HeaderParam) Value(arguments jsontext.Value) (string, bool) {
	switch value := Get(arguments, p.Path...); value.Kind() {
	case '"':
		return String(value), true
	case 't', 'f':
		return string(value), true
	case '0':
		if number, err := strconv.ParseFloat(string(value), 64); err == nil && strings.ContainsAny(string(value), ".eE") {
			return strconv.FormatFloat(number, 'f', -1, 64), true
		}
		return string(value), true
	default:
		return "", false
	}
}
