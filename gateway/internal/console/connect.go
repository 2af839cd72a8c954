package console

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/account"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/signin"
)

// connectForm is the page on which a person connects their account at one MCP.
type connectForm struct {
	adminapi.Account
	// Host is where the account will be used, if the configuration spells that out.
	Description, Host string
	SignsIn           bool
	Fields            []valueField
	// Address is the page's own. Done is set when nothing is left to do.
	Address, Token, Failure string
	Done                    bool
	// Elsewhere is set if the page was not opened at the origin that the provider returns to.
	Elsewhere bool
}

type valueField struct {
	catalog.Field
	Name string
	// Given marks one whose stored value stays if it is left empty.
	Given bool
}

// valuePrefix keeps a field's name apart from the form's own.
const valuePrefix = "value."

// refusal is a page that connects nothing. Next is where the person can start again, if anywhere.
type refusal struct {
	Why, Next   string
	SignInAgain bool
	// Connected is set if they need do nothing all the same.
	Connected bool
}

func accountOf(who auth.Principal, mcp string) account.ID {
	return account.ID{User: who.User, MCP: mcp}
}

func isConnectPage(address string) bool { return strings.HasPrefix(address, account.PagePath) }

func connectAddress(id account.ID) string {
	return account.PagePath + url.PathEscape(id.MCP) + "?for=" + id.Addressee()
}

// browsers returns whom a request may be from: the person who is signed in, and the user that this machine is let in as
// with no credential.
func (c *console) browsers(w http.ResponseWriter, r *http.Request) (found []account.Browser, _ error) {
	session, err := c.OAuth.Resume(r)
	if err == nil {
		found = append(found, account.Browser{Who: session.Who, Session: session.FormToken})
	} else if !errors.Is(err, signin.ErrSignedOut) {
		return nil, err
	}
	if who, allowed := c.Auth.Anonymous(r); allowed && c.Auth.Valid(who) {
		found = append(found, account.Browser{Who: who, Session: c.SignIn.Visitor(w, r)})
	}
	return found, nil
}

// admit returns the person's view of the catalog, if they may connect to an MCP with the credential that they signed in with.
func (c *console) admit(who auth.Principal, mcp string) (live.Viewer, error) {
	v := c.viewerOf(who)
	switch {
	case !who.ActsAsUser():
		return v, auth.ErrPlanKey
	case !account.Offered(v, mcp):
		return v, &adminapi.Error{Status: http.StatusNotFound, Message: "You have no account to connect here: there is no such server, it needs none, or no policy allows it to you."}
	case who.Audience.Covers(auth.EndpointAt("/mcp")), slices.Contains(v.MCPsIn(who.Audience.Name()), mcp):
		return v, nil
	}
	return v, c.Auth.CheckAudience(who, auth.EndpointAt("/mcp/"+mcp))
}

// connect serves the page that ACCOUNT_REQUIRED links to. Only its form goes on to the provider, so no link does.
func (c *console) connect(w http.ResponseWriter, r *http.Request) {
	allowFormsToLeave(w)
	_ = r.ParseForm() // First, so that a slow form cannot outlast its session. A damaged one has no token.
	mcp, addressee, here := r.PathValue("mcp"), r.URL.Query().Get("for"), ownPage(r.URL.RequestURI())
	browsers, err := c.browsers(w, r)
	at := slices.IndexFunc(browsers, func(b account.Browser) bool { return addressee == "" || accountOf(b.Who, mcp).Addressee() == addressee })
	switch {
	case err != nil:
		c.refuse(w, http.StatusServiceUnavailable, refusal{Why: err.Error(), Next: here})
		return
	case at < 0 && (len(browsers) == 0 || browsers[0].Who.Method == auth.ByAnonymous):
		http.Redirect(w, r, Root+"/sign-in?next="+url.QueryEscape(here), http.StatusSeeOther)
		return
	case at < 0:
		c.refuse(w, http.StatusForbidden, refusal{
			Why: "This link was made for someone else. You are signed in as " + browsers[0].Who.User + ": get a link of your own from your AI client.", Next: here, SignInAgain: true,
		})
		return
	}
	browser, status, failure := browsers[at], http.StatusOK, ""
	v, err := c.admit(browser.Who, mcp)
	if err != nil {
		c.refuse(w, statusOf(err, http.StatusForbidden), refusal{Why: err.Error(), Next: here, SignInAgain: true})
		return
	}
	if r.Method == http.MethodPost {
		next, err := c.submit(r, browser, v, mcp)
		if err == nil {
			c.preserveSession(w, r, next)
			leave(w, next)
			return
		}
		status, failure = failureStatus(err), sentence(err)
	}
	form := c.connectForm(v, accountOf(browser.Who, mcp))
	form.Token, form.Failure, form.Done = browser.Session, failure, r.URL.Query().Has("done") && form.Problem == ""
	form.Elsewhere = form.SignsIn && !isOnHostOf(r, c.Auth.Origin())
	c.render(w, status, frame{page: page{"connect", "Connect " + mcp, form}})
}

// preserveSession is for a provider on the gateway's own host, which may be another gateway.
func (c *console) preserveSession(w http.ResponseWriter, r *http.Request, next string) {
	if isOnHostOf(r, next) {
		if session, err := c.SignIn.Resume(r); err == nil {
			c.SignIn.Preserve(w, session)
		}
	}
}

// isOnHostOf reports whether a browser would send an address the cookies of a request.
func isOnHostOf(r *http.Request, address string) bool {
	other, err := url.Parse(address)
	return err == nil && strings.EqualFold(other.Hostname(), (&url.URL{Host: r.Host}).Hostname())
}

func (c *console) connectForm(v live.Viewer, id account.ID) connectForm {
	mcp, held := v.Catalog.MCPs[id.MCP], c.Accounts.Held(v.Snapshot, id)
	form := connectForm{Account: c.Accounts.Describe(v.Snapshot, id), Description: mcp.Description, SignsIn: mcp.Recipe.SignsIn(), Address: connectAddress(id)}
	if server := mcp.Recipe.HTTP; server != nil && len(server.URL) == 1 {
		if address, err := url.Parse(server.URL[0].Text); err == nil {
			form.Host = address.Host
		}
	}
	for _, name := range mcp.UserValues {
		form.Fields = append(form.Fields, valueField{mcp.Recipe.Setup[name], name, slices.Contains(held.Fields, name)})
	}
	return form
}

// submit stores the form's values, and returns where the browser goes next: to the provider, unless only values were due.
func (c *console) submit(r *http.Request, browser account.Browser, v live.Viewer, name string) (next string, _ error) {
	if err := checkForm(r, browser.Session); err != nil {
		return "", err
	}
	mcp, id, values := v.Catalog.MCPs[name], accountOf(browser.Who, name), map[string]string{}
	for _, field := range mcp.UserValues {
		if value := strings.TrimSpace(r.PostFormValue(valuePrefix + field)); value != "" {
			values[field] = value
		}
	}
	if len(values) > 0 || len(mcp.UserValues) > 0 && (!mcp.Recipe.SignsIn() || !c.Accounts.Held(v.Snapshot, id).Complete) {
		if err := c.Accounts.SetValues(r.Context(), browser.Who, v.Snapshot, id, values); err != nil {
			return "", err
		}
		if c.API.Spread(r.Context()); c.Accounts.Due(v.Snapshot, id) == nil {
			return connectAddress(id) + "&done", nil
		}
	}
	return c.Accounts.Begin(r.Context(), browser, v.Snapshot, name)
}

// finishConnecting takes a provider's answer. It sends no one to sign in: another session could not use the answer.
func (c *console) finishConnecting(w http.ResponseWriter, r *http.Request) {
	answer := r.URL.Query()
	mcp := account.MCPOf(answer)
	browsers, err := c.browsers(w, r)
	if err == nil {
		err = account.ErrNotBegun
	}
	again, connected := "", false
	for _, browser := range browsers {
		v, refused := c.admit(browser.Who, mcp)
		if refused != nil || !errors.Is(err, account.ErrNotBegun) {
			continue
		}
		id := accountOf(browser.Who, mcp)
		again, connected = connectAddress(id), c.Accounts.Due(v.Snapshot, id) == nil
		if err = c.Accounts.Finish(r.Context(), browser, v.Snapshot, answer); err == nil {
			c.API.Spread(r.Context())
			leave(w, again+"&done")
			return
		}
	}
	c.refuse(w, failureStatus(err), refusal{Why: sentence(err), Next: again, Connected: connected})
}

func (c *console) refuse(w http.ResponseWriter, status int, why refusal) {
	c.render(w, status, frame{page: page{"not-connected", "Nothing was connected", why}})
}
