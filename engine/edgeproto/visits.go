package edgeproto

// MaxVisits bounds the counts in one message.
const MaxVisits = 1000

// Visits tells, from version 6, which hosts the servers with a list of hosts have tried since the last such message.
type Visits struct {
	Counts []VisitCount `json:"counts"`
}

// VisitCount is a number of tries at one host.
type VisitCount struct {
	MCP string `json:"mcp"`
	// Subject is that of the server's Route, and empty for a probe.
	Subject string `json:"subject,omitzero"`
	// Host is written as in a sandbox block. It is empty for all that the agent had no room to name.
	Host    string `json:"host,omitzero"`
	Allowed bool   `json:"allowed,omitzero"`
	Tries   int    `json:"tries"`
}
