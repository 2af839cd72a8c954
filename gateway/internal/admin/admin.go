// Package admin serves the operator API: it checks the caller's role and hands each operation to the part that owns it.
package admin

import (
	"context"
	"net/http"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/audit"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/store"
)

// Parts are what the operations act on.
type Parts struct {
	DB       *records.DB
	Observer *observe.Observer
	Audit    *audit.Recorder
	Catalog  *live.Catalog
	Auth     *auth.Service
	Gate     *govern.Gate
	Fleet    *fleet.Fleet
	Proxy    *proxy.Proxy
	// Spread returns once the other gateways have what this one has written, or have had time to get it.
	Spread func(context.Context)
	// Status describes the gateway itself.
	Status func() adminapi.Status
}

// Server serves everything under adminapi.Prefix.
type Server struct {
	Parts
	mux *http.ServeMux
	// operations holds an operation of each route's own types.
	operations map[string]any
}

// New returns a Server.
func New(parts Parts) *Server {
	s := &Server{Parts: parts, mux: http.NewServeMux(), operations: map[string]any{}}
	s.mux.HandleFunc(adminapi.Prefix, func(w http.ResponseWriter, _ *http.Request) { writeError(w, errUnknownRoute) })
	s.serveStatus()
	s.serveCatalog()
	s.serveKeys()
	s.serveDevices()
	s.serveSessions()
	s.serveAudit()
	s.serveApprovals()
	s.serveLock()
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

// record notes in the audit log that a principal did something to the named object.
func (s *Server) record(who auth.Principal, action, name, detail string) {
	s.Audit.Record(store.AuditEntry{
		Action: action, User: who.User, Credential: who.Credential, Name: name, Detail: detail,
		CatalogVersion: s.Catalog.Current().Version, Outcome: observe.OK,
	})
}
