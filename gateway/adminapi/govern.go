package adminapi

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// The routes about approvals and the lock. A user sees the approvals that they asked for or may decide.
const (
	ListApprovals  Route[None, []Approval]              = "approvals/list"
	DecideApproval Route[ApprovalVerdict, Approval]     = "approvals/decide"
	ReviewTools    Route[ToolReviewRequest, ToolReview] = "lock/review"
)

// Approval is a call that waits for a person.
type Approval struct {
	ID   string `json:"id"`
	User string `json:"user"`
	// Client is the one that the caller's token was issued to. A key has none.
	Client string `json:"client,omitzero"`
	MCP    string `json:"mcp"`
	// Name is the tool, the prompt or the resource, as its server names it.
	Name string `json:"name"`
	// Target and Device are where the call will run, and the approval holds only there. The cloud has no device, and an
	// edge__ tool has neither.
	Target string `json:"target,omitzero"`
	Device string `json:"device,omitzero"`
	// Arguments are exactly those that the call will run with.
	Arguments jsontext.Value `json:"arguments,omitzero"`
	// By lists the groups that may give the approval which is still missing. It is empty when the caller confirms.
	By          []string  `json:"by"`
	RequestedAt time.Time `json:"requested_at"`
	ExpiresAt   time.Time `json:"expires_at"`
	// Needs has such a list for each approval that is missing, and ApprovedBy names those who have given the others.
	Needs      [][]string `json:"needs,omitempty"`
	ApprovedBy []string   `json:"approved_by,omitempty"`
	// After holds the labels that the caller had seen, and that are why the call waits.
	After []SeenLabel `json:"after,omitempty"`
	// State is "pending", or after a decision "approved" or "denied".
	State string `json:"state"`
	// CanApprove says whether whoever asked for the list may approve it.
	CanApprove bool `json:"can_approve"`
}

// Awaited names, in words, all who must still approve. An older gateway names only the next.
func (a Approval) Awaited() string {
	if len(a.Needs) == 0 {
		a.Needs = [][]string{a.By}
	}
	var names []string
	for _, groups := range a.Needs {
		names = append(names, cmp.Or(strings.Join(groups, " or "), a.User))
	}
	return strings.Join(slices.Compact(names), ", and for ")
}

// ApprovalVerdict approves or denies one waiting call.
type ApprovalVerdict struct {
	ID      string `json:"id"`
	Approve bool   `json:"approve"`
	// As is the user for whom an administrator decides.
	As string `json:"as,omitzero"`
}

// ToolReviewRequest holds the lock to compare the servers' tools with.
type ToolReviewRequest struct {
	Lock map[string]catalog.LockedMCP `json:"lock"`
	// As is the user whose own accounts list the servers that need one, if not the caller. It needs the admin role.
	As string `json:"as,omitzero"`
}

// ToolReview is what the servers offer now. It needs a role.
type ToolReview struct {
	// Lock is the lock that would accept every tool as it is. An MCP under Unknown keeps the entry that it had.
	Lock    map[string]catalog.LockedMCP `json:"lock"`
	Changes []ToolChange                 `json:"changes"`
	// Unknown says, for each MCP whose tools could not be settled, why not.
	Unknown map[string]string `json:"unknown"`
	// Uncovered lists what Lock adds to the entries that covered tools alone. None of it is withheld meanwhile.
	Uncovered []ToolChange `json:"uncovered,omitempty"`
	// Unasked lists the MCPs of which some device was not asked for its resource templates.
	Unasked []string `json:"unasked,omitempty"`
}
