package gateway

import (
	"crypto/subtle"
	"fmt"
	"net/http"
	"os/user"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/account"
	"github.com/fentaris/fentaris-go/gateway/internal/admin"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/console"
	"github.com/fentaris/fentaris-go/gateway/internal/mcphttp"
	"github.com/fentaris/fentaris-go/gateway/internal/oauth"
)

// bodyTimeout is how long a request to the operator API, the console or the authorisation server may take to arrive.
const bodyTimeout = 2 * time.Minute

func (g *Gateway) routes() http.Handler {
	api := admin.New(g.parts)
	mux := http.NewServeMux()
	mux.Handle(adminapi.Prefix, withBodyTimeout(api))
	pages := withBodyTimeout(console.New(console.Options{
		API: api, Accounts: g.parts.Accounts, Auth: g.parts.Auth, SignIn: g.signIn, OAuth: g.parts.OAuth, Catalog: g.parts.Catalog, Observer: g.parts.Observer,
	}))
	mux.Handle(console.Root+"/", pages)
	mux.Handle(oauth.AuthorizePath, pages)
	mux.Handle(account.CallbackPath, pages)
	mux.HandleFunc(account.MetadataPath, g.serveClientMetadata)
	mux.Handle(oauth.Root+"/", withBodyTimeout(g.parts.OAuth))
	mux.Handle(adminapi.AuthorizationServerPath, g.parts.OAuth)
	mux.HandleFunc(adminapi.ResourceMetadataPath+"/", g.parts.Auth.ServeMetadata)
	mux.HandleFunc("GET /healthz", g.serveHealth)
	mux.HandleFunc("GET /readyz", g.serveReadiness)
	mux.Handle("GET /metrics", g.forRoles(g.parts.Observer.Metrics()))
	g.mcp = mcphttp.New(mcphttp.Options{Proxy: g.parts.Proxy, Auth: g.parts.Auth, Catalog: g.parts.Catalog, Origin: g.URL, Node: g.node})
	mux.Handle(mcphttp.Path, g.mcp)
	mux.Handle(mcphttp.Path+"/", g.mcp)
	g.node.ServeForwarded(g.mcp)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { g.serveRest(w, r, pages) })
	return mux
}

// serveClientMetadata describes the gateway to the providers at which people connect their accounts.
func (g *Gateway) serveClientMetadata(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "max-age=3600")
	_, _ = w.Write(g.parts.Accounts.MetadataDocument()) // The caller has gone.
}

// serveRest takes what no fixed route does. That includes the devices' routes, because base_path may change with any apply.
func (g *Gateway) serveRest(w http.ResponseWriter, r *http.Request, pages http.Handler) {
	switch {
	case r.URL.Path == "/" && r.Method == http.MethodPost:
		http.Error(w, "This is the gateway's console. Give an MCP client the address "+g.URL()+mcphttp.Path, http.StatusNotFound)
	case r.URL.Path == "/":
		http.Redirect(w, r, console.Root+"/", http.StatusSeeOther)
	case g.parts.Fleet.IsVerification(r.URL.Path):
		http.Redirect(w, r, console.VerifyPath, http.StatusSeeOther)
	case g.parts.Fleet.Handles(r.URL.Path):
		g.parts.Fleet.ServeHTTP(w, r)
	case r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), "text/html"):
		pages.ServeHTTP(w, r)
	default:
		http.NotFound(w, r)
	}
}

func withBodyTimeout(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The server lifts the deadline itself once the body has been read.
		if r.ContentLength != 0 {
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout))
		}
		next.ServeHTTP(w, r)
	})
}

// forOperator admits only requests with the token from the state folder, and makes them an administrator's.
func (g *Gateway) forOperator(next http.Handler) http.Handler {
	name, want := "local", []byte("Bearer "+g.operator.Token)
	if owner, err := user.Current(); err == nil {
		name += ":" + owner.Username
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), want) != 1 {
			http.Error(w, "The operator channel needs the token from the state folder.", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r.WithContext(auth.WithOperator(r.Context(), name)))
	})
}

func (g *Gateway) forRoles(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch who, err := g.parts.Auth.AuthenticateOperator(r); {
		case err != nil:
			http.Error(w, err.Error(), auth.StatusOf(err))
		case who.Role == "":
			http.Error(w, "This needs a key with a role: `fentaris key create prometheus --role plan`.", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// serveHealth answers 200 while the process lives, because a restart cures none of what the checks find.
func (g *Gateway) serveHealth(w http.ResponseWriter, _ *http.Request) {
	checks := g.health.get(g.checks)
	w.Header().Set("Content-Type", "application/json")
	_ = json.MarshalWrite(w, struct { // The caller has gone.
		Status telemetry.Status  `json:"status"`
		Checks []telemetry.Check `json:"checks"`
	}{telemetry.Worst(checks), checks})
}

func (g *Gateway) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	if check := g.checkGateway(); check.Status == telemetry.Unhealthy {
		http.Error(w, "not ready: "+check.Detail, http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}
