package admin

import (
	"context"
	"net/http"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/store"
)

func (s *Server) serveAudit() { handle(s, adminapi.ReadAudit, users, s.readAudit) }

func (s *Server) readAudit(ctx context.Context, who auth.Principal, query adminapi.AuditQuery) ([]store.AuditEntry, error) {
	if !who.IsAdmin() {
		if query.User != "" && query.User != who.User {
			return nil, refuse(http.StatusForbidden, "reading another user's entries needs the admin role")
		}
		query.User = who.User
	}
	if query.Limit <= 0 || query.Limit > adminapi.MaxAuditPage {
		query.Limit = adminapi.MaxAuditPage
	}
	_ = s.Audit.Flush(ctx) // A log that cannot be written can still be read, and status says that it is behind.
	var entries []store.AuditEntry
	for entry, err := range s.DB.Store().Audit(ctx, store.AuditQuery{
		User: query.User, MCP: query.MCP, Action: query.Action, Since: query.Since,
		AfterID: query.AfterID, BeforeID: query.BeforeID, NewestFirst: query.NewestFirst, Limit: query.Limit,
	}) {
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}
