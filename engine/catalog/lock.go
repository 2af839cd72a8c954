package catalog

// LockedMCP maps a tool's own name to its reviewed definition.
type LockedMCP struct {
	Tools map[string]LockedTool `json:"tools"`
}

// LockedTool is the digest of a tool's definition, with a digest for each of its top-level members and its
// description, so that a change can be shown.
type LockedTool struct {
	Digest      string            `json:"digest"`
	Description string            `json:"description,omitzero"`
	Members     map[string]string `json:"members,omitempty"`
}
