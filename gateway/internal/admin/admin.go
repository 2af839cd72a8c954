// Package admin serves the operator API: it checks the caller's role and hands each operation to the part that owns it.
package admin

import (
	"context"
	"net/http"
	"slices"
	"sync"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/account"
	"github.com/fentaris/fentaris-go/gateway/internal/audit"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/oauth"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/profiler"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/internal/traffic"
	"github.com/fentaris/fentaris-go/gateway/store"
)

// Parts are what the operations act on.
type Parts struct {
	DB       *records.DB
	Observer *observe.Observer
	Audit    *audit.Recorder
	Catalog  *live.Catalog
	Auth     *auth.Service
	OAuth    *oauth.Server
	Accounts *account.Service
	Gate     *govern.Gate
	Fleet    *fleet.Fleet
	Proxy    *proxy.Proxy
	Traffic  *traffic.Meter
	Profiler *profiler.Profiler
	// Spread returns once the other gateways have what this one has written, or have had time to get it.
	Spread func(context.Context)
	// Settle is Spread that waits for as long as a gateway which lacks the change could still serve.
	Settle func(context.Context)
	// Status describes the gateway itself.
	Status func() adminapi.Status
}

// Server serves everything under adminapi.Prefix.
type Server struct {
	Parts
	mux *http.ServeMux
	// operations holds an operation of each route's own types.
	operations map[string]any
	// auditReaders holds, for each user who is reading the audit log, a channel that closes when they are done.
	auditReaders sync.Map
}

// New returns a Server. Each route is listed with who may call it.
func New(parts Parts) *Server {
	s := &Server{Parts: parts, mux: http.NewServeMux(), operations: map[string]any{}}
	s.mux.HandleFunc(adminapi.Prefix, func(w http.ResponseWriter, _ *http.Request) { writeError(w, errUnknownRoute) })
	handle(s, adminapi.GetStatus, planners, s.status)
	handle(s, adminapi.ListServers, everyone, s.listServers)
	handle(s, adminapi.ReadLogs, admins, s.readLogs)
	handleSlow(s, adminapi.TakeProfile, admins, s.takeProfile)
	handle(s, adminapi.Plan, planners, s.plan)
	handle(s, adminapi.ReviewTools, planners, s.reviewTools)
	handle(s, adminapi.Apply, admins, s.apply)
	handle(s, adminapi.History, admins, s.history)
	handle(s, adminapi.Suggest, admins, s.suggest)
	handle(s, adminapi.ListUsers, admins, s.listUsers)
	handle(s, adminapi.RevokeUser, admins, s.revokeUser)
	handle(s, adminapi.BlockUser, admins, s.blockUser)
	handle(s, adminapi.UnblockUser, admins, s.unblockUser)
	handle(s, adminapi.CreateKey, users, s.createKey)
	handle(s, adminapi.ListKeys, users, s.listKeys)
	handle(s, adminapi.RotateKey, users, s.rotateKey)
	handle(s, adminapi.RevokeKey, users, s.revokeKey)
	handle(s, adminapi.WhoAmI, users, s.whoAmI)
	handle(s, adminapi.ListAuthorizations, users, s.listAuthorizations)
	handle(s, adminapi.RevokeAuthorization, users, s.revokeAuthorization)
	handle(s, adminapi.ListAccounts, users, s.listAccounts)
	handle(s, adminapi.ConnectAccount, users, s.connectAccount)
	handle(s, adminapi.DisconnectAccount, users, s.disconnectAccount)
	handle(s, adminapi.ListSessions, users, s.listSessions)
	handle(s, adminapi.EndSession, users, s.endSession)
	handle(s, adminapi.ListLabels, users, s.listLabels)
	handle(s, adminapi.ClearLabels, users, s.clearLabels)
	handle(s, adminapi.Explain, users, s.explain)
	handle(s, adminapi.ReadAudit, users, s.readAuditInTurn)
	handle(s, adminapi.ListApprovals, users, s.listApprovals)
	handle(s, adminapi.DecideApproval, users, s.decideApproval)
	s.serveDevices()
	s.offerViews()
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

// record notes in the audit log that a principal did something to the named object.
func (s *Server) record(who auth.Principal, action, name, detail string) {
	s.Audit.Record(store.AuditEntry{
		Action: action, User: who.User, Credential: who.Credential, Client: who.Client, Name: name, Detail: detail,
		CatalogVersion: s.Catalog.Current().Version, Outcome: observe.OK,
	})
}

func (s *Server) status(ctx context.Context, who auth.Principal, _ adminapi.None) (adminapi.Status, error) {
	seen, err := s.overview(ctx, who, adminapi.None{})
	return seen.Status, err
}

// Overview is a status, with the servers from which its failing ones are taken.
type Overview struct {
	Status  adminapi.Status
	Servers []adminapi.Server
}

func (s *Server) overview(ctx context.Context, who auth.Principal, _ adminapi.None) (Overview, error) {
	all, err := s.Proxy.Servers.Look(ctx, who, "") // It comes first, since it may end failures that the checks count.
	if err != nil {
		return Overview{}, err
	}
	status := s.Status()
	addFailingServers(&status, all)
	status.Devices, status.DevicesOnline = s.Fleet.Counts()
	status.Sessions = s.Proxy.Count()
	status.ChangedTools = s.withheldTools(ctx)
	status.Warnings = slices.Concat(status.Warnings, s.Auth.Providers.Warnings(), s.Accounts.Warnings())
	return Overview{status, all}, nil
}
