// Package mcpwire reads and writes MCP messages without rebuilding them. A message is checked in one scan; its parts
// are slices of the input, which are read and edited in place of being decoded.
package mcpwire

import "slices"

// The limits of one message.
const (
	MaxMessageBytes = 32 << 20
	MaxDepth        = 256
)

// Era is one of MCP's two families of versions.
type Era uint8

const (
	// Legacy is MCP up to 2025-11-25, with sessions and requests from server to client.
	Legacy Era = iota
	// Stateless is MCP from 2026-07-28, where each request stands alone.
	Stateless
)

func (e Era) String() string {
	if e == Stateless {
		return "stateless"
	}
	return "legacy"
}

// The newest version of each era.
const (
	LegacyVersion    = "2025-11-25"
	StatelessVersion = "2026-07-28"
)

// Versions returns the protocol versions that Fentaris speaks, newest first.
func Versions() []string {
	return []string{StatelessVersion, LegacyVersion, "2025-06-18", "2025-03-26", "2024-11-05"}
}

// EraOf returns the era of a version, and whether Fentaris speaks that version.
func EraOf(version string) (Era, bool) {
	if version == StatelessVersion {
		return Stateless, true
	}
	return Legacy, slices.Contains(Versions(), version)
}

// The requests of a client.
const (
	MethodInitialize    = "initialize"
	MethodDiscover      = "server/discover"
	MethodPing          = "ping"
	MethodListTools     = "tools/list"
	MethodCallTool      = "tools/call"
	MethodListPrompts   = "prompts/list"
	MethodGetPrompt     = "prompts/get"
	MethodListResources = "resources/list"
	MethodListTemplates = "resources/templates/list"
	MethodReadResource  = "resources/read"
	MethodSubscribe     = "resources/subscribe"
	MethodUnsubscribe   = "resources/unsubscribe"
	MethodListen        = "subscriptions/listen"
	MethodComplete      = "completion/complete"
	MethodSetLevel      = "logging/setLevel"
)

// MethodSearch is the gateway's own request, which ranks the tools of any endpoint against a query.
const MethodSearch = "fentaris/search"

// The requests of a server.
const (
	MethodElicit    = "elicitation/create"
	MethodSample    = "sampling/createMessage"
	MethodListRoots = "roots/list"
)

// The notifications.
const (
	NotifyInitialized      = "notifications/initialized"
	NotifyCancelled        = "notifications/cancelled"
	NotifyProgress         = "notifications/progress"
	NotifyMessage          = "notifications/message"
	NotifyToolsChanged     = "notifications/tools/list_changed"
	NotifyPromptsChanged   = "notifications/prompts/list_changed"
	NotifyResourcesChanged = "notifications/resources/list_changed"
	NotifyResourceUpdated  = "notifications/resources/updated"
	NotifyRootsChanged     = "notifications/roots/list_changed"
	NotifyAcknowledged     = "notifications/subscriptions/acknowledged"
)

// The member _meta, and the keys within it that the protocol defines.
const (
	Meta               = "_meta"
	MetaProgressToken  = "progressToken"
	MetaVersion        = "io.modelcontextprotocol/protocolVersion"
	MetaClientInfo     = "io.modelcontextprotocol/clientInfo"
	MetaCapabilities   = "io.modelcontextprotocol/clientCapabilities"
	MetaLogLevel       = "io.modelcontextprotocol/logLevel"
	MetaServerInfo     = "io.modelcontextprotocol/serverInfo"
	MetaSubscriptionID = "io.modelcontextprotocol/subscriptionId"
)

// The values of a stateless result's resultType.
const (
	ResultComplete      = "complete"
	ResultInputRequired = "input_required"
)

// The headers of Streamable HTTP, in the form that net/http keeps them.
const (
	HeaderSession     = "Mcp-Session-Id"
	HeaderVersion     = "Mcp-Protocol-Version"
	HeaderMethod      = "Mcp-Method"
	HeaderName        = "Mcp-Name"
	headerParamPrefix = "Mcp-Param-"
)

var logLevels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

// Severity ranks a log level from 0, for debug, upwards. It is -1 for any other text.
func Severity(level string) int { return slices.Index(logLevels, level) }

// CapabilityFor returns the client capability that a server's request needs, or "" if it needs none.
func CapabilityFor(method string) string {
	switch method {
	case MethodElicit:
		return "elicitation"
	case MethodSample:
		return "sampling"
	case MethodListRoots:
		return "roots"
	}
	return ""
}
