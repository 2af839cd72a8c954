package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
)

func (s *Server) listApprovals(ctx context.Context, who auth.Principal, _ adminapi.None) ([]adminapi.Approval, error) {
	return s.Gate.Waiting(ctx, s.approver(who, ""))
}

func (s *Server) decideApproval(ctx context.Context, who auth.Principal, verdict adminapi.ApprovalVerdict) (adminapi.Approval, error) {
	// A remote admin who could decide as anyone could approve their own call.
	local := who.Method == auth.ByOperator
	if verdict.As != "" && !local {
		return adminapi.Approval{}, refuse(http.StatusForbidden, "only the operator of the local daemon may decide for another user")
	}
	if verdict.As != "" {
		if err := s.Auth.ShutOut(verdict.As); err != nil {
			return adminapi.Approval{}, err
		}
	}
	decided, err := s.Gate.Decide(ctx, s.approver(who, verdict.As), verdict.ID, verdict.Approve)
	if err != nil && local && verdict.As == "" {
		err = fmt.Errorf("%w (--as user:NAME says who decides)", err)
	}
	return decided, err
}

func (s *Server) approver(who auth.Principal, as string) govern.Approver {
	return govern.Approver{Subject: s.Auth.Subject(s.Catalog.Current(), cmp.Or(as, who.User)), Credential: who.Credential, Client: who.Client, Admin: who.IsAdmin()}
}
