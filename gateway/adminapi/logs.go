package adminapi

import "time"

// ReadLogs returns what an MCP's servers in the cloud have lately written, on all gateways. It needs the admin role.
const ReadLogs Route[LogQuery, Logs] = "logs"

// LogQuery selects output.
type LogQuery struct {
	MCP string `json:"mcp"`
	// After is the Next of an earlier answer, and selects what has been written since.
	After string `json:"after,omitzero"`
	// Limit, if set, selects only that many of the newest lines.
	Limit int `json:"limit,omitzero"`
}

// Logs is a stretch of an MCP's output.
type Logs struct {
	// Lines are in order of time.
	Lines []LogLine `json:"lines"`
	Next  string    `json:"next"`
	// Missed is set if lines that came after the query's After are no longer kept.
	Missed bool `json:"missed,omitzero"`
	// Note says where the output is, if some or all of it is not at the gateway.
	Note string `json:"note,omitzero"`
	// SilentGateways counts those that did not answer, and whose lines are missing.
	SilentGateways int `json:"silent_gateways,omitzero"`
}

// LogLine is one line that a server wrote and that was not MCP. Secrets are masked in it.
type LogLine struct {
	Time time.Time `json:"time"`
	// User and Session are those that the server runs for. Each is empty if it serves several, or only lists its tools.
	User    string `json:"user"`
	Session string `json:"session"`
	Gateway string `json:"gateway"`
	Text    string `json:"text"`
}
