package console

import (
	"errors"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/oauth"
	"github.com/fentaris/fentaris-go/gateway/internal/signin"
)

type signInForm struct {
	Issuers       []string
	Next, Problem string
	// Why says how someone who was signed in has come to be here.
	Why string
	// For is the client that the person signs in for, if there is one.
	For *clientRequest
}

// signInReasons are chosen by a link's `why`, so that no link can put words of its own on the page.
var signInReasons = map[string]string{
	"ended":    "Your session has ended: it lasts 8 hours, and ends sooner with its key or if you sign out elsewhere. Sign in to go on.",
	"unsent":   "Your session had ended, so what you just asked for was not done. Sign in, and do it again.",
	"endpoint": "You are signed in with a key for one endpoint, which does not open the console. Sign in another way.",
	"out":      "You are signed out.",
}

func (c *console) signInPage(w http.ResponseWriter, r *http.Request) {
	c.showSignIn(w, r, r.FormValue("next"), nil)
}

func (c *console) showSignIn(w http.ResponseWriter, r *http.Request, next string, problem error) {
	issuers := c.Catalog.Current().Catalog.OIDC
	form, status := signInForm{Next: ownPage(next), Why: signInReasons[r.URL.Query().Get("why")]}, http.StatusOK
	form.Issuers = slices.DeleteFunc(slices.Sorted(maps.Keys(issuers)), func(name string) bool { return issuers[name].ClientID == "" })
	if query, forClient := authorizeQuery(form.Next); forClient {
		request, err := c.OAuth.Parse(r, query)
		if err != nil || request.Fault != nil {
			http.Redirect(w, r, form.Next, http.StatusSeeOther) // That page says what is wrong.
			return
		}
		form.For = c.describe(request)
		allowFormsToLeave(w)
	}
	if problem != nil {
		form.Problem, status = "You were not signed in: "+problem.Error(), statusOf(problem, auth.StatusOf(problem))
	}
	c.render(w, status, frame{page: page{"sign-in", "Sign in", form}})
}

// ownPage keeps a link from sending someone who has just signed in to another site.
func ownPage(next string) string {
	target, err := url.Parse(next)
	if err != nil {
		return Root + "/"
	}
	cleaned := path.Clean(target.Path)
	next = (&url.URL{Path: cleaned, RawQuery: target.Query().Encode()}).String()
	if len(next) > signin.MaxNext || !strings.HasPrefix(cleaned, Root+"/") && cleaned != oauth.AuthorizePath {
		return Root + "/"
	}
	return next
}

func (c *console) signInWithKey(w http.ResponseWriter, r *http.Request) {
	next := ownPage(r.PostFormValue("next"))
	who, err := c.Auth.AuthenticateKey(r, strings.TrimSpace(r.PostFormValue("key")))
	if _, forClient := authorizeQuery(next); err == nil && !forClient && !isConnectPage(next) {
		err = c.Auth.CheckAudience(who, auth.OperatorAPI)
	}
	if err == nil {
		err = c.SignIn.Admit(w, r, who)
	}
	c.goOn(w, r, next, ownPage(next), err)
}

func (c *console) startSignIn(w http.ResponseWriter, r *http.Request) {
	issuer, next := r.FormValue("issuer"), ownPage(r.FormValue("next"))
	switch _, forClient := authorizeQuery(next); {
	case forClient && r.Method != http.MethodPost:
		c.showSignIn(w, r, next, nil) // No link takes someone to the provider for a client that they have not seen.
	case !forClient && !isOnHostOf(r, c.Auth.Origin()) && r.FormValue("moved") == "":
		// The provider returns to the public origin, which would not be sent a cookie that was set under another name.
		// It moves only once, since a load balancer may give every request another name.
		query := url.Values{"issuer": {issuer}, "next": {next}, "moved": {"1"}}
		http.Redirect(w, r, c.Auth.Origin()+Root+"/sign-in/start?"+query.Encode(), http.StatusSeeOther)
	default:
		provider, err := c.SignIn.Begin(w, r, issuer, next)
		c.goOn(w, r, next, provider, err)
	}
}

func (c *console) finishSignIn(w http.ResponseWriter, r *http.Request) {
	next, err := c.SignIn.Finish(w, r)
	c.goOn(w, r, next, ownPage(next), err)
}

// goOn takes the browser to the next step of a sign-in, or back to its start.
func (c *console) goOn(w http.ResponseWriter, r *http.Request, next, step string, err error) {
	if err != nil {
		c.showSignIn(w, r, next, err)
		return
	}
	http.Redirect(w, r, step, http.StatusSeeOther)
}

func (c *console) signOut(w http.ResponseWriter, r *http.Request) {
	session, err := c.SignIn.Resume(r)
	if err == nil {
		err = checkForm(r, session.FormToken)
	}
	if err == nil || errors.Is(err, signin.ErrSignedOut) {
		err = c.SignIn.End(w, r)
	}
	if err != nil {
		c.render(w, statusOf(err, http.StatusServiceUnavailable), frame{page: page{"problem", "Still signed in", "You are still signed in. " + sentence(err)}})
		return
	}
	w.Header().Set("Clear-Site-Data", `"cache"`) // Or Back shows a page that the browser has kept whole.
	http.Redirect(w, r, Root+"/sign-in?why=out", http.StatusSeeOther)
}
