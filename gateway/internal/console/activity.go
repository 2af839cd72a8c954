package console

import (
	"net/http"
	"strconv"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/store"
)

const auditPage = 100

type approvalList struct {
	Decided *adminapi.Approval
	Waiting []adminapi.Approval
}

func (c *console) approvals(v *visit) (page, error) {
	var shown approvalList
	if v.Method == http.MethodPost {
		verdict := adminapi.ApprovalVerdict{ID: v.PostFormValue("id"), Approve: v.PostFormValue("verdict") == "approve"}
		decided, err := invoke(c, v, adminapi.DecideApproval, verdict)
		if err != nil {
			return page{}, err
		}
		shown.Decided = &decided
	}
	var err error
	shown.Waiting, err = invoke(c, v, adminapi.ListApprovals, adminapi.None{})
	return page{"approvals", "Approvals", shown}, err
}

type auditList struct {
	adminapi.AuditQuery
	Entries []store.AuditEntry
	// Older is the id that the next page starts before, or 0 on the last page.
	Older int64
}

func (c *console) audit(v *visit) (page, error) {
	before, _ := strconv.ParseInt(v.FormValue("before"), 10, 64) // Anything else is the first page.
	query := adminapi.AuditQuery{User: v.FormValue("user"), MCP: v.FormValue("mcp"), Client: v.FormValue("client"), BeforeID: before, NewestFirst: true, Limit: auditPage}
	entries, err := invoke(c, v, adminapi.ReadAudit, query)
	shown := auditList{AuditQuery: query, Entries: entries}
	if len(entries) == auditPage {
		shown.Older = entries[auditPage-1].ID
	}
	return page{"audit", "Audit", shown}, err
}
