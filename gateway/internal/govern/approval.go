package govern

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/labels"
)

const (
	pending  = "pending"
	approved = "approved"
	denied   = "denied"
)

// approval is the stored side of a waiting call: all but its arguments, and a Name that is a private URI.
type approval struct {
	User   string `json:"user"`
	Actor  string `json:"actor,omitzero"`
	Client string `json:"client,omitzero"`
	MCP    string `json:"mcp"`
	Name   string `json:"name"`
	Target string `json:"target,omitzero"`
	Device string `json:"device,omitzero"`
	// CatalogVersion is the version that asked for the approval.
	CatalogVersion int64 `json:"catalog_version"`
	// Gateway holds the call.
	Gateway     string    `json:"gateway"`
	RequestedAt time.Time `json:"requested_at"`
	ExpiresAt   time.Time `json:"expires_at"`
	// Missing has an entry for each rule that is not yet met: the groups that may meet it, or none for the caller.
	Missing  [][]string `json:"missing"`
	DeniedBy string     `json:"denied_by,omitzero"`
	// ApprovedBy is only for showing, since an older gateway drops it.
	ApprovedBy []string `json:"approved_by,omitempty"`
	// After holds the sightings that have made its rules apply.
	After []labels.Sighting `json:"after,omitempty"`
}

func newApproval(call Call, gateway string, now time.Time) approval {
	a := approval{
		User: call.Subject.ID, Actor: call.Actor, Client: call.Client, MCP: call.MCP, Name: call.Name, Target: call.Target, Device: call.Device,
		CatalogVersion: call.CatalogVersion, Gateway: gateway, RequestedAt: now, After: Causes(call.Seen, call.Decision.Approvals...),
	}
	if call.PrivateURI {
		a.Name = ""
	}
	timeout := call.Decision.Approvals[0].Timeout
	for _, rule := range call.Decision.Approvals {
		a.Missing, timeout = append(a.Missing, rule.By), min(timeout, rule.Timeout)
	}
	a.ExpiresAt = now.Add(time.Duration(timeout))
	return a
}

// Expiry implements records.Expiring.
func (a approval) Expiry() time.Time { return a.ExpiresAt }

func (a approval) state() string {
	switch {
	case a.DeniedBy != "":
		return denied
	case len(a.Missing) == 0:
		return approved
	}
	return pending
}

// awaited names who can give the next approval of a call that is pending.
func (a approval) awaited() string { return cmp.Or(strings.Join(a.Missing[0], " or "), a.User) }

// Approver is someone who looks at waiting calls.
type Approver struct {
	catalog.Subject
	Credential, Client string
	// Admin may see and deny every call, but approves only as the rules say.
	Admin bool
}

func (a approval) isCaller(user string) bool { return user == a.User || user == a.Actor }

// meets reports whether the approver may give the approval that a rule asks of these groups.
func (a approval) meets(by []string, approver Approver) bool {
	if len(by) == 0 {
		return approver.ID == a.User
	}
	return !a.isCaller(approver.ID) && slices.ContainsFunc(by, func(group string) bool { return slices.Contains(approver.Groups, group) })
}

func (a approval) approvableBy(approver Approver) bool {
	return slices.ContainsFunc(a.Missing, func(by []string) bool { return a.meets(by, approver) })
}

func (a approval) isOpenTo(approver Approver) bool {
	return a.state() == pending && (approver.Admin || approver.ID == a.User || a.approvableBy(approver))
}

// ErrNotWaiting refuses a verdict that comes too late, or from someone whose business the call is not.
var ErrNotWaiting = errors.New("no such call is waiting")

// decide returns the approval after an approver's verdict.
func (a approval) decide(approver Approver, approve bool) (approval, error) {
	switch {
	case !a.isOpenTo(approver):
		return a, ErrNotWaiting
	case !approve:
		a.DeniedBy = approver.ID
	case a.approvableBy(approver):
		a.Missing = slices.DeleteFunc(slices.Clone(a.Missing), func(by []string) bool { return a.meets(by, approver) })
		a.ApprovedBy = append(slices.Clone(a.ApprovedBy), approver.ID)
	case a.isCaller(approver.ID):
		return a, fmt.Errorf("no one approves their own call: ask someone else in %s", a.awaited())
	default:
		return a, fmt.Errorf("only %s may approve this call", a.awaited())
	}
	return a, nil
}
