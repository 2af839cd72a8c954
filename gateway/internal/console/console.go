// Package console is the web console: pages drawn on the server, with no script. It reads and acts through the
// operator API's own handlers, so a person can do here exactly what they can do there.
package console

import (
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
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

// visit is a request by someone who has signed in.
type visit struct {
	*http.Request
	who auth.Principal
}

// section is an entry of the menu.
type section struct {
	Path, Title string
	shown       func(auth.Principal) bool
}

var sections = []section{
	{"/", "Overview", func(auth.Principal) bool { return true }},
	{"/accounts", "Accounts", auth.Principal.ActsAsUser},
	{"/devices", "Devices", auth.Principal.ActsAsUser},
	{"/clients", "Clients", auth.Principal.ActsAsUser},
	{"/access", "Access", func(auth.Principal) bool { return true }},
	{"/approvals", "Approvals", auth.Principal.ActsAsUser},
	{"/audit", "Audit", auth.Principal.ActsAsUser},
	{"/history", "History", auth.Principal.IsAdmin},
	{"/verify", "Add a device", auth.Principal.ActsAsUser},
}

// New returns the handler of everything under Root, and of oauth.AuthorizePath and account.CallbackPath.
func New(options Options) http.Handler {
	c := &console{Options: options, mux: http.NewServeMux()}
	c.mux.Handle("GET "+Root+"/static/{file}", http.StripPrefix(Root, http.FileServerFS(files)))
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
	c.serve("GET", "/{$}", c.overview)
	c.serve("GET", "/accounts", c.accounts)
	c.serve("POST", "/accounts", c.accounts)
	c.serve("GET", "/devices", c.devices)
	c.serve("GET", "/clients", c.clients)
	c.serve("POST", "/clients", c.clients)
	c.serve("GET", "/access", c.access)
	c.serve("GET", "/history", c.history)
	c.serve("GET", "/history/{version}", c.version)
	c.serve("GET", "/approvals", c.approvals)
	c.serve("POST", "/approvals", c.approvals)
	c.serve("GET", "/audit", c.audit)
	c.serve("GET", "/verify", c.verify)
	c.serve("POST", "/verify", c.verify)

	guarded := http.NewCrossOriginProtection().Handler(c.mux)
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
		guarded.ServeHTTP(w, r)
	})
}

const contentPolicy = "default-src 'none'; style-src 'self'; img-src 'self'; frame-ancestors 'none'; base-uri 'none'"

// allowFormsToLeave is for a page whose forms lead to a provider or a client. Browsers hold each redirect that follows
// a form against the policy, and where those two redirect to is theirs to say.
func allowFormsToLeave(w http.ResponseWriter) {
	w.Header().Set("Content-Security-Policy", contentPolicy)
}

// serve adds a page for people who have signed in.
func (c *console) serve(method, path string, build func(*visit) (page, error)) {
	c.mux.HandleFunc(method+" "+Root+path, func(w http.ResponseWriter, r *http.Request) {
		_ = r.ParseForm() // First, so that a slow form cannot outlast its session. A damaged one has no token.
		session, err := c.OAuth.Resume(r)
		who, formToken := session.Who, session.FormToken
		// A key for one endpoint signs in only to let a client use that.
		if errors.Is(err, signin.ErrSignedOut) || !who.Audience.Covers(auth.OperatorAPI) {
			http.Redirect(w, r, Root+"/sign-in?next="+url.QueryEscape(ownPage(r.URL.RequestURI())), http.StatusSeeOther)
			return
		} else if err != nil {
			c.render(w, http.StatusServiceUnavailable, frame{page: page{"problem", "Try again shortly", err.Error()}})
			return
		}
		shown, status := frame{Who: who, FormToken: formToken}, http.StatusOK
		shown.Links, shown.Current = menu(who, r.URL.Path)
		if err = checkForm(r, formToken); err == nil {
			shown.page, err = build(&visit{r, who})
		}
		if err != nil {
			shown.page, status = page{"problem", "That did not work", err.Error()}, statusOf(err, http.StatusBadRequest)
		}
		c.render(w, status, shown)
	})
}

// statusOf returns the HTTP status that an error carries, if any.
func statusOf(err error, otherwise int) int {
	if refusal, ok := errors.AsType[*adminapi.Error](err); ok {
		return refusal.Status
	}
	return otherwise
}

// checkForm refuses a POST that no page of this session made, also from a browser that sends no origin.
func checkForm(r *http.Request, formToken string) error {
	if r.Method == http.MethodPost && subtle.ConstantTimeCompare([]byte(r.PostFormValue("token")), []byte(formToken)) != 1 {
		return &adminapi.Error{Status: http.StatusForbidden, Message: "This form is not from your present session, so nothing was changed. Open the page again."}
	}
	return nil
}

// menu returns the sections that someone sees, and the one that a path lies in.
func menu(who auth.Principal, path string) (links []section, current string) {
	here, _, _ := strings.Cut(strings.TrimPrefix(path, Root+"/"), "/")
	return slices.DeleteFunc(slices.Clone(sections), func(entry section) bool { return !entry.shown(who) }), "/" + here
}

// invoke performs an operation of the operator API as the visitor.
func invoke[In, Out any](c *console, v *visit, route adminapi.Route[In, Out], in In) (Out, error) {
	return admin.Invoke(v.Context(), c.API, v.who, route, in)
}
