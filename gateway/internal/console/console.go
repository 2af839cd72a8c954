// Package console is the web console: pages that are drawn on the server and work without their one script. It reads
// and acts through the operator API's own handlers, so a person can do here no more than they can there.
package console

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/fentaris/fentaris-go/gateway/internal/account"
	"github.com/fentaris/fentaris-go/gateway/internal/admin"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/oauth"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/signin"
)

// Root is the path under which the console lies, and VerifyPath its page for approving a device.
const (
	Root       = "/_fentaris/console"
	VerifyPath = Root + "/verify"
)

const maxForm, maxAddress = 64 << 10, 8 << 10

// Options are the parts that the console works with.
type Options struct {
	API      *admin.Server
	Accounts *account.Service
	Auth     *auth.Service
	SignIn   *signin.Service
	OAuth    *oauth.Server
	Catalog  *live.Catalog
	Observer *observe.Observer
}

type console struct {
	Options
	mux *http.ServeMux
}

// New returns the handler of everything under Root, and of oauth.AuthorizePath and account.CallbackPath. At any other
// address it says that there is no page.
func New(options Options) http.Handler {
	c := &console{Options: options, mux: http.NewServeMux()}
	c.mux.HandleFunc("/", c.notFound)
	c.mux.HandleFunc("GET "+Root+"/static/{file}", c.serveStatic)
	c.mux.HandleFunc("GET "+Root+"/sign-in", c.signInPage)
	c.mux.HandleFunc("POST "+Root+"/sign-in", c.signInWithKey)
	c.mux.HandleFunc("GET "+Root+"/sign-in/start", c.startSignIn)
	c.mux.HandleFunc("POST "+Root+"/sign-in/start", c.startSignIn)
	c.mux.HandleFunc("GET "+signin.CallbackPath, c.finishSignIn)
	c.mux.HandleFunc("GET "+oauth.AuthorizePath, c.authorize)
	c.mux.HandleFunc("POST "+oauth.AuthorizePath, c.authorize)
	c.mux.HandleFunc("POST "+Root+"/sign-out", c.signOut)
	c.mux.HandleFunc("GET "+account.PagePath+"{mcp}", c.connect)
	c.mux.HandleFunc("POST "+account.PagePath+"{mcp}", c.connect)
	c.mux.HandleFunc("GET "+account.CallbackPath, c.finishConnecting)
	c.mux.HandleFunc("GET "+Root+"/waiting", c.signedIn(c.countWaiting))

	c.serve("/{$}", c.start, nil)
	c.serve("/home", c.home, nil)
	c.serve("/servers", c.servers, nil)
	c.serve("/servers/{mcp}", c.server, c.tryServer)
	c.serve("/devices", c.devices, nil)
	c.serve("/device", c.device, c.changeDevice)
	c.serve("/verify", c.verify, c.answerJoin)
	c.serve("/approvals", c.approvals, c.decideCall)
	c.serve("/approvals/{id}", c.approval, nil)
	c.serve("/sessions", c.sessions, c.endSession)
	c.serve("/audit", c.audit, nil)
	c.serve("/access", c.access, nil)
	c.serve("/history", c.history, nil)
	c.serve("/history/{version}", c.version, nil)
	c.serve("/accounts", c.accounts, c.disconnectAccount)
	c.serve("/keys", c.keys, c.changeKeys)
	c.serve("/clients", c.clients, c.revokeClient)
	return guard(c.mux)
}

func guard(next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy+"; form-action 'self'")
		w.Header().Set("X-Frame-Options", "DENY")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "same-origin")
		if len(r.URL.Path)+len(r.URL.RawQuery) > maxAddress {
			http.Error(w, fmt.Sprintf("An address in the console has at most %d KiB.", maxAddress>>10), http.StatusRequestURITooLong)
			return
		}
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		next.ServeHTTP(w, r)
	})
}

const contentPolicy = "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self'; img-src 'self'; frame-ancestors 'none'; base-uri 'none'"

// allowFormsToLeave is for a page whose forms lead to a provider or a client. Browsers hold each redirect that follows
// a form against the policy, and where those two redirect to is theirs to say.
func allowFormsToLeave(w http.ResponseWriter) {
	w.Header().Set("Content-Security-Policy", contentPolicy)
}

// notFound sends an address that has a slash too many to its page.
func (c *console) notFound(w http.ResponseWriter, r *http.Request) {
	if trimmed := strings.TrimSuffix(r.URL.EscapedPath(), "/"); r.Method == http.MethodGet && strings.HasPrefix(trimmed, Root+"/") && trimmed != r.URL.EscapedPath() {
		http.Redirect(w, r, trimmed, http.StatusSeeOther)
		return
	}
	shown := frame{page: page{"not-found", "There is no such page", c.Auth.Origin()}}
	if v, err := c.resume(r); err == nil {
		shown = c.frameOf(v, shown.page)
	}
	c.render(w, http.StatusNotFound, shown)
}
