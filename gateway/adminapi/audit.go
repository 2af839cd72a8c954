package adminapi

import (
	"time"

	"github.com/fentaris/fentaris-go/gateway/store"
)

// ReadAudit returns one page of the audit log. A caller who is no admin gets only their own entries.
const ReadAudit Route[AuditQuery, []store.AuditEntry] = "audit"

// MaxAuditPage is the most entries in one answer.
const MaxAuditPage = 1000

// AuditQuery selects entries. A zero field selects all.
type AuditQuery struct {
	User   string    `json:"user,omitzero"`
	Client string    `json:"client,omitzero"`
	MCP    string    `json:"mcp,omitzero"`
	Action string    `json:"action,omitzero"`
	Since  time.Time `json:"since,omitzero"`
	// AfterID and BeforeID are exclusive, and page through the log.
	AfterID     int64 `json:"after_id,omitzero"`
	BeforeID    int64 `json:"before_id,omitzero"`
	NewestFirst bool  `json:"newest_first,omitzero"`
	Limit       int   `json:"limit,omitzero"`
}
