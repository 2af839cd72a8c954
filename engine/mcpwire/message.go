package mcpwire

import "github.com/go-json-experiment/json/jsontext"

// Message is a JSON-RPC request, notification or response. A part that is absent is empty.
type Message struct {
	// ID is a string or a number, exactly as it was written.
	ID     jsontext.Value
	Method string
	Params jsontext.Value
	Result jsontext.Value
	Error  *Error
	// Outline is set by Parse.
	Outline Outline `json:"-"`
}

// IsRequest reports whether m awaits a response.
func (m Message) IsRequest() bool { return m.Method != "" && len(m.ID) > 0 }

// IsResponse reports whether m answers a request.
func (m Message) IsResponse() bool { return m.Method == "" }

// envelope holds the members of a message as the scan meets them.
type envelope struct{ version, id, method, params, result, failure jsontext.Value }

func (e *envelope) set(name []byte, value jsontext.Value) {
	switch string(name) {
	case "jsonrpc":
		e.version = value
	case "id":
		e.id = value
	case "method":
		e.method = value
	case "params":
		e.params = value
	case "result":
		e.result = value
	case "error":
		e.failure = value
	}
}

// Parse checks one message as Validate does and returns its parts, which are slices of data. The error is an *Error,
// fit to send back; with it come the ID and Method if the scan got that far.
func Parse(data []byte) (Message, error) {
	e, outline, err := scan(data)
	m := Message{Method: String(e.method), Outline: outline}
	if kind := e.id.Kind(); kind == '"' || kind == '0' {
		m.ID = e.id
	}
	if err != nil {
		return m, err
	}
	if problem := m.fill(&e); problem != "" {
		return Message{ID: m.ID, Method: m.Method}, &Error{Code: CodeInvalidRequest, Message: problem}
	}
	return m, nil
}

// fill completes m, or says what keeps the envelope from being a message.
func (m *Message) fill(e *envelope) (problem string) {
	if string(e.version) != `"2.0"` {
		return `a message is one JSON object with "jsonrpc": "2.0"`
	}
	if e.method != nil {
		switch {
		case m.Method == "":
			return `"method" must be a string that is not empty`
		case e.id != nil && m.ID == nil:
			return `"id" must be a string or a number`
		case e.result != nil || e.failure != nil:
			return `a message with a "method" cannot have a "result" or an "error"`
		case e.params.Kind() == '{':
			m.Params = e.params
		case e.params != nil && e.params.Kind() != 'n':
			return `"params" must be an object`
		}
		return ""
	}
	// Some JSON-RPC libraries write the half of a response that they do not use as null.
	if e.failure != nil && e.failure.Kind() != 'n' {
		if m.Error = ParseError(e.failure); m.Error == nil || (e.result != nil && e.result.Kind() != 'n') {
			return `an "error" must be an object with an integer "code", and come without a "result"`
		}
		return ""
	}
	if e.result == nil || m.ID == nil {
		return `a message needs a "method", or an "id" with a "result" or an "error"`
	}
	m.Result = e.result
	return ""
}

// Append appends m as JSON. An error response with no ID gets the id null.
func (m Message) Append(dst []byte) []byte {
	head, body := m.Split(dst)
	return append(append(grow(head, len(body)+2), body...), '}')
}

// Split is Append for a writer that would not copy a large payload: the message is head, then body, then "}".
func (m Message) Split(dst []byte) (head []byte, body jsontext.Value) {
	dst = append(dst, `{"jsonrpc":"2.0"`...)
	if len(m.ID) > 0 {
		dst = append(append(dst, `,"id":`...), m.ID...)
	} else if m.Method == "" {
		dst = append(dst, `,"id":null`...)
	}
	switch {
	case m.Method != "":
		dst = AppendQuote(append(dst, `,"method":`...), m.Method)
		if len(m.Params) == 0 {
			return dst, nil
		}
		return append(dst, `,"params":`...), m.Params
	case m.Error != nil:
		return m.Error.Append(append(dst, `,"error":`...)), nil
	case len(m.Result) == 0:
		return append(dst, `,"result":{}`...), nil
	}
	return append(dst, `,"result":`...), m.Result
}
