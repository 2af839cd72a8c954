package catalog

// LockedMCP is what was reviewed of one MCP.
type LockedMCP struct {
	// Complete is unset in an entry that covers tools alone, as those of lock format 1 do.
	Complete bool `json:"complete,omitzero"`
	// Tools and Prompts are keyed by the server's own names.
	Tools   map[string]LockedTool `json:"tools"`
	Prompts map[string]LockedTool `json:"prompts,omitempty"`
	// Templates is keyed by URI template or, for one that only devices list, by a digest of that.
	Templates map[string]LockedTool `json:"templates,omitempty"`
	// Server holds what the server says of itself: "instructions", "info" and "extensions".
	Server map[string]LockedTool `json:"server,omitempty"`
	// Earlier holds, by the digest of a recipe that devices still ran under upgrade_grace, what it defines differently.
	Earlier map[string]LockedMCP `json:"earlier,omitempty"`
}

// LockedTool is the digest of a definition, with a digest for each of its top-level members and its description, so
// that a change can be shown.
type LockedTool struct {
	Digest      string            `json:"digest"`
	Description string            `json:"description,omitzero"`
	Members     map[string]string `json:"members,omitempty"`
}
