package admin

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/audit"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/store"
)

// largePage is the size of arguments from which a page keeps its user's turn until it has been sent.
const largePage = 1 << 20

const turnWait = 5 * time.Second

var errReading = errors.New("a user reads one page of the audit log at a time, and another of yours has taken over 5 s: try again when it is done")

// readAuditInTurn lets each user read one page at a time. A page can take a scan of the whole log, and 64 MiB of memory.
func (s *Server) readAuditInTurn(ctx context.Context, who auth.Principal, query adminapi.AuditQuery) ([]store.AuditEntry, error) {
	if who.IsAdmin() {
		return s.readAudit(ctx, who, query)
	}
	done, err := s.takeTurn(ctx, who.User)
	if err != nil {
		return nil, refuse(http.StatusTooManyRequests, "%v", err)
	}
	entries, err := s.readAudit(ctx, who, query)
	size := 0
	for _, entry := range entries {
		size += len(entry.Arguments)
	}
	if size < largePage {
		done()
	} else {
		context.AfterFunc(ctx, done)
	}
	return entries, err
}

// takeTurn waits a moment for the user's turn, which lasts until done is called.
func (s *Server) takeTurn(ctx context.Context, user string) (done func(), err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, turnWait, errReading)
	defer cancel()
	for mine := make(chan struct{}); ; {
		turn, taken := s.auditReaders.LoadOrStore(user, mine)
		if !taken {
			return func() {
				s.auditReaders.Delete(user)
				close(mine)
			}, nil
		}
		select {
		case <-turn.(chan struct{}):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (s *Server) readAudit(ctx context.Context, who auth.Principal, query adminapi.AuditQuery) ([]store.AuditEntry, error) {
	if query.Limit <= 0 || query.Limit > adminapi.MaxAuditPage {
		query.Limit = adminapi.MaxAuditPage
	}
	search, err := s.auditSearch(ctx, who, query)
	if err != nil {
		return nil, err
	}
	if query.Client != "" || !who.IsAdmin() && (query.MCP != "" || query.Action == "") {
		search.Limit = 0 // Some that the store finds are left out, and a short page would pass for the last, or tell of them.
	}
	var entries []store.AuditEntry
	for entry, err := range s.DB.Store().Audit(ctx, search.AuditQuery) {
		if err != nil {
			return nil, err
		}
		if entry, kept := search.Keep(entry); kept {
			if entries = append(entries, entry); len(entries) == query.Limit {
				break
			}
		}
	}
	return entries, nil
}

// auditSearch confines a query to what its asker may read, and brings the log up to date for it.
func (s *Server) auditSearch(ctx context.Context, who auth.Principal, query adminapi.AuditQuery) (search audit.Search, _ error) {
	search.AuditQuery = store.AuditQuery{
		User: query.User, MCP: query.MCP, Action: query.Action, Since: query.Since,
		AfterID: query.AfterID, BeforeID: query.BeforeID, NewestFirst: query.NewestFirst, Limit: query.Limit,
	}
	var view *policy.View
	switch {
	case who.IsAdmin():
		s.Audit.EndMerging()
		if query.AfterID == 0 && query.BeforeID == 0 { // One who follows the log would undo the counting.
			s.Audit.EndCounting()
		}
	case query.Action == store.ActionHost:
		return search, refuse(http.StatusForbidden, "reading which hosts servers have tried needs the admin role")
	case query.User != "" && query.User != who.User:
		return search, refuse(http.StatusForbidden, "reading another user's entries needs the admin role")
	default:
		view, search.User = s.viewerOf(who.User).Rights, who.User
	}
	search.Keep = func(entry store.AuditEntry) (store.AuditEntry, bool) {
		if query.Client != "" && entry.Client != query.Client {
			return entry, false
		}
		if view == nil {
			return entry, true
		}
		entry = audit.Own(entry, view)
		return entry, entry.User == who.User && (query.MCP == "" || entry.MCP == query.MCP)
	}
	_ = s.Audit.Flush(ctx) // A log that cannot be written can still be read, and status says that it is behind.
	return search, nil
}
