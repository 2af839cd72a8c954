package admin

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/audit"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/listing"
	"github.com/fentaris/fentaris-go/gateway/internal/traffic"
	"github.com/fentaris/fentaris-go/gateway/store"
)

// These operations are shaped for the console's pages. They have no address, so they are no part of the API's promise.
const (
	// LookAtServers is adminapi.ListServers that tries nothing.
	LookAtServers adminapi.Route[adminapi.ServerQuery, []adminapi.Server] = "view/servers"
	GetOverview   adminapi.Route[adminapi.None, Overview]                 = "view/overview"
	// OwnTools lists the caller's tools of some MCPs, and AllTools everyone's of one.
	OwnTools       adminapi.Route[[]string, map[string]listing.Tools] = "view/own-tools"
	AllTools       adminapi.Route[string, ServerTools]                = "view/all-tools"
	ReadTraffic    adminapi.Route[TrafficQuery, traffic.Series]       = "view/traffic"
	ReadQueue      adminapi.Route[QueueQuery, Queue]                  = "view/queue"
	SearchAudit    adminapi.Route[AuditSearch, audit.Page]            = "view/audit"
	ListRejections adminapi.Route[adminapi.None, []live.Rejection]    = "view/rejections"
	// CheckUser says whether anything knows a name.
	CheckUser adminapi.Route[string, NameCheck] = "view/user"
)

// viewPatience is how long a page waits for the audit log, before it shows what it has.
const viewPatience = 60 * time.Millisecond

func (s *Server) offerViews() {
	offer(s, LookAtServers, everyone, func(ctx context.Context, who auth.Principal, query adminapi.ServerQuery) ([]adminapi.Server, error) {
		return orNotFound(s.Proxy.Servers.Look(ctx, who, query.MCP))
	})
	offer(s, OwnTools, users, func(ctx context.Context, who auth.Principal, mcps []string) (map[string]listing.Tools, error) {
		rights := s.viewerOf(who.User).Rights
		return s.Proxy.ToolsOf(ctx, who.User, slices.DeleteFunc(slices.Clone(mcps), func(mcp string) bool { return !rights.Reaches(mcp) })), nil
	})
	offer(s, GetOverview, planners, s.overview)
	offer(s, AllTools, planners, s.allTools)
	offer(s, ReadTraffic, planners, s.readTraffic)
	offer(s, ReadQueue, users, s.readQueue)
	offer(s, SearchAudit, users, s.searchAudit)
	offer(s, ListRejections, admins, func(ctx context.Context, _ auth.Principal, _ adminapi.None) ([]live.Rejection, error) {
		return s.Catalog.Rejections(ctx)
	})
	offer(s, CheckUser, planners, s.checkUser)
}

// ServerTools are all that an MCP lists. Withheld marks, by name, those that differ from the lock.
type ServerTools struct {
	listing.Tools
	Withheld map[string]bool
}

func (s *Server) allTools(ctx context.Context, who auth.Principal, mcp string) (ServerTools, error) {
	tools, snapshot := ServerTools{Withheld: map[string]bool{}}, s.Catalog.Current()
	tools.Items, tools.Known = s.Proxy.Servers.Tools(ctx, who, mcp)
	for _, it := range tools.Items {
		tools.Withheld[it.Own.Name] = !s.Gate.Reviewed(snapshot, mcp, it.Definition())
	}
	return tools, nil
}

// TrafficQuery selects one MCP's calls.
type TrafficQuery struct {
	MCP  string
	Span traffic.Span
}

func (s *Server) readTraffic(ctx context.Context, _ auth.Principal, query TrafficQuery) (traffic.Series, error) {
	ctx, cancel := context.WithTimeout(ctx, viewPatience/2)
	defer cancel()
	return s.Traffic.Read(ctx, query.MCP, query.Span)
}

// AuditSearch is an AuditQuery that can also be narrowed by its end, and by a test of each entry.
type AuditSearch struct {
	adminapi.AuditQuery
	Until time.Time
	Wants func(*store.AuditEntry) bool
}

func (s *Server) searchAudit(ctx context.Context, who auth.Principal, query AuditSearch) (audit.Page, error) {
	search, err := s.auditSearch(ctx, who, query.AuditQuery)
	if err != nil {
		return audit.Page{}, err
	}
	if !who.IsAdmin() {
		done, err := s.takeTurn(ctx, who.User)
		if err != nil {
			return audit.Page{}, refuse(http.StatusTooManyRequests, "%v", err)
		}
		defer done()
	}
	readable := search.Keep
	search.Until, search.Patience = query.Until, viewPatience
	search.Keep = func(entry store.AuditEntry) (store.AuditEntry, bool) {
		if !query.Wants(&entry) {
			return entry, false
		}
		return readable(entry)
	}
	return search.Run(ctx, s.DB.Store())
}

// NameCheck has a Suggestion only for a name that is not Known.
type NameCheck struct {
	Known      bool
	Suggestion string
}

// checkUser knows, for a plan key, only the users that a plan could name.
func (s *Server) checkUser(ctx context.Context, who auth.Principal, name string) (check NameCheck, err error) {
	var known []adminapi.User
	if who.IsAdmin() {
		known, err = s.listUsers(ctx, who, adminapi.None{})
	} else {
		for _, user := range s.Catalog.Current().Policy.Directory(s.Auth.Claims()).Users() {
			known = append(known, adminapi.User{User: user})
		}
	}
	if check.Known = slices.ContainsFunc(known, func(user adminapi.User) bool { return user.User == name }); !check.Known {
		check.Suggestion = nearestUser(strings.TrimSpace(name), known)
	}
	return check, err
}
