package mcpwire

import (
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// The error codes of JSON-RPC, of MCP, and of Fentaris itself.
const (
	CodeParse              = -32700
	CodeInvalidRequest     = -32600
	CodeMethodNotFound     = -32601
	CodeInvalidParams      = -32602
	CodeInternal           = -32603
	CodeResourceNotFound   = -32002 // legacy; the stateless era uses CodeInvalidParams
	CodeHeaderMismatch     = -32020
	CodeMissingCapability  = -32021
	CodeUnsupportedVersion = -32022
	CodeFentaris           = -31000
)

// Error is the error of a JSON-RPC response.
type Error struct {
	Code    int            `json:"code"`
	Message string         `json:"message"`
	Data    jsontext.Value `json:"data,omitzero"`
}

// Errorf returns an Error with a formatted message.
func Errorf(code int, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return fmt.Sprintf("%s (error %d)", e.Message, e.Code) }

// Append appends e as a JSON object.
func (e *Error) Append(dst []byte) []byte {
	dst = strconv.AppendInt(append(dst, `{"code":`...), int64(e.Code), 10)
	dst = AppendQuote(append(dst, `,"message":`...), e.Message)
	if len(e.Data) > 0 {
		dst = append(append(dst, `,"data":`...), e.Data...)
	}
	return append(dst, '}')
}

// ParseError reads an error object from valid JSON. It returns nil if the value is not one.
func ParseError(object jsontext.Value) *Error {
	code, err := strconv.Atoi(string(Get(object, "code")))
	if err != nil {
		return nil
	}
	return &Error{Code: code, Message: GetString(object, "message"), Data: Get(object, "data")}
}
