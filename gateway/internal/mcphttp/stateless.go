package mcphttp

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy"
)

// isStateless reports whether a message is of the stateless era, even if it is a malformed one.
func (x *exchange) isStateless() bool {
	if x.header(mcpwire.HeaderVersion) == mcpwire.StatelessVersion {
		// A client that offers its newest version in the handshake is still asking for a session.
		return x.request.Message.Method != mcpwire.MethodInitialize || x.namesVersion()
	}
	return x.header(mcpwire.HeaderSession) == "" && (x.request.Message.Method == mcpwire.MethodDiscover || x.namesVersion())
}

func (x *exchange) namesVersion() bool {
	return mcpwire.Get(x.meta(), mcpwire.MetaVersion) != nil
}

func (x *exchange) meta() jsontext.Value {
	return x.request.Message.Outline.Get(x.request.Message.Params, mcpwire.Meta)
}

func (x *exchange) postStateless() {
	if !x.request.Message.IsRequest() {
		// This era has no notification over HTTP: closing a stream is how a client cancels.
		x.w.WriteHeader(http.StatusAccepted)
		return
	}
	client, refusal := x.describeClient()
	if refusal != nil {
		x.refuse(http.StatusBadRequest, refusal)
		return
	}
	x.request.Client, x.request.Headers = client, x
	name := x.header(headerSession)
	if len(name) > maxHeaderBytes {
		x.refuse(http.StatusBadRequest, mcpwire.Errorf(mcpwire.CodeInvalidRequest, "%s is longer than %d bytes", headerSession, maxHeaderBytes))
		return
	}
	s, err := x.Proxy.FindOrCreate(x.r.Context(), &x.request, name)
	if err != nil {
		x.fail(err)
		return
	}
	x.serve(s)
}

// describeClient reads what a request says of its client, and checks the headers that mirror the request.
func (x *exchange) describeClient() (*upstream.Client, *mcpwire.Error) {
	message := x.request.Message
	client := &upstream.Client{Era: mcpwire.Stateless}
	for name, value := range mcpwire.Members(x.meta()) {
		switch string(name) {
		case mcpwire.MetaVersion:
			client.Version = mcpwire.String(value)
		case mcpwire.MetaCapabilities:
			client.Capabilities = value.Clone()
		case mcpwire.MetaClientInfo:
			client.Info = value.Clone()
		case mcpwire.MetaLogLevel:
			client.LogLevel = mcpwire.String(value)
		}
	}
	switch {
	case client.Version == "" || client.Capabilities.Kind() != '{':
		return nil, mcpwire.Errorf(mcpwire.CodeInvalidParams, "params._meta must hold %q and %q", mcpwire.MetaVersion, mcpwire.MetaCapabilities)
	case client.LogLevel != "" && mcpwire.Severity(client.LogLevel) < 0:
		return nil, mcpwire.Errorf(mcpwire.CodeInvalidParams, "%.64q is not a log level", client.LogLevel)
	case x.header(mcpwire.HeaderVersion) != client.Version:
		return nil, mismatch(mcpwire.HeaderVersion)
	case client.Version != mcpwire.StatelessVersion:
		return nil, unsupportedVersion(client.Version)
	case x.header(mcpwire.HeaderMethod) != message.Method || len(x.r.Header[mcpwire.HeaderMethod]) > 1:
		return nil, mismatch(mcpwire.HeaderMethod)
	}
	if name, named := message.Outline.NameOf(message.Method, message.Params); named {
		if mirrored, ok := x.decoded(mcpwire.HeaderName); !ok || mirrored != name {
			return nil, mismatch(mcpwire.HeaderName)
		}
	}
	return client, nil
}

// Check implements session.HeaderChecker for the Mcp-Param headers.
func (x *exchange) Check(params []mcpwire.HeaderParam, arguments jsontext.Value) *mcpwire.Error {
	for _, param := range params {
		header := param.Header
		want, inBody := param.Value(arguments)
		got, ok := x.decoded(header)
		if inBody != (len(x.r.Header[header]) > 0) || inBody && (!ok || got != want && !sameInteger(got, want)) {
			return mismatch(header)
		}
	}
	return nil
}

func (x *exchange) decoded(header string) (string, bool) {
	values := x.r.Header[header]
	if len(values) != 1 {
		return "", false
	}
	return mcpwire.DecodeHeader(values[0])
}

// sameInteger reports whether a header spells the body's integer with a fraction of zeros, as in 42.0.
func sameInteger(header, body string) bool {
	whole, fraction, _ := strings.Cut(header, ".")
	_, err := strconv.ParseInt(body, 10, 64)
	return err == nil && whole == body && strings.Trim(fraction, "0") == ""
}

func mismatch(header string) *mcpwire.Error {
	return mcpwire.Errorf(mcpwire.CodeHeaderMismatch, "the %s header is missing or does not match the request's body", header)
}

func unsupportedVersion(requested string) *mcpwire.Error {
	refusal := mcpwire.Errorf(mcpwire.CodeUnsupportedVersion, "Unsupported protocol version")
	refusal.Data = mcpwire.Object(
		mcpwire.Member{Name: "supported", Value: proxy.Versions()},
		mcpwire.Member{Name: "requested", Value: mcpwire.Quote(redact.Clip(requested, maxHeaderBytes))})
	return refusal
}

// statelessStatus returns the HTTP status that the stateless era gives an error.
func statelessStatus(code int) int {
	switch code {
	case mcpwire.CodeMethodNotFound:
		return http.StatusNotFound
	case mcpwire.CodeHeaderMismatch, mcpwire.CodeMissingCapability, mcpwire.CodeUnsupportedVersion:
		return http.StatusBadRequest
	}
	return http.StatusOK
}
