package console

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/auth/idp"
	"github.com/fentaris/fentaris-go/gateway/internal/oauth"
	"github.com/fentaris/fentaris-go/gateway/internal/oauth/clients"
	"github.com/fentaris/fentaris-go/gateway/internal/signin"
)

// clientRequest is a client's request, as a person is shown it.
type clientRequest struct {
	oauth.Request
	// Resource is the address that the client would use, and Endpoint its NAME, if it is /mcp/NAME.
	Resource, Endpoint string
	// Toolset is set only for someone who has signed in, and may use something of it.
	Toolset toolset
	// Publisher is the host whose metadata document describes the client, if one does.
	Publisher string
	// Unvouched marks a client that has registered itself.
	Operates, Unvouched bool
}

type consentForm struct {
	*clientRequest
	Who            auth.Principal
	Token, Problem string
}

func authorizeQuery(address string) (query string, isAuthorize bool) {
	return strings.CutPrefix(address, oauth.AuthorizePath+"?")
}

func (c *console) describe(request oauth.Request) *clientRequest {
	shown := &clientRequest{
		Request: request, Resource: request.Audience.Resource(c.Auth.Origin()), Endpoint: request.Audience.Name(),
		Operates: request.Audience == auth.OperatorAPI, Unvouched: request.Client.Kind == clients.Registered,
	}
	if document, err := url.Parse(request.Client.ID); err == nil && request.Client.Kind == clients.Documented {
		shown.Publisher = document.Host
	}
	return shown
}

// authorize serves the authorization endpoint. Its forms are posted to the request's own address, so nothing is stored
// until the person agrees.
func (c *console) authorize(w http.ResponseWriter, r *http.Request) {
	allowFormsToLeave(w)
	verdict := r.PostFormValue("verdict") // First, so that a slow form cannot outlast its session.
	request, err := c.OAuth.Parse(r, r.URL.RawQuery)
	switch {
	case err != nil:
		c.showUnanswerable(w, err)
	case verdict == "deny", request.Fault != nil && c.OAuth.Trusts(request):
		leave(w, c.OAuth.Decline(request))
	case request.Fault != nil:
		c.render(w, http.StatusBadRequest, frame{page: page{"faulty-request", "That client's request is faulty", c.describe(request)}})
	default:
		if err := c.decide(w, r, request, verdict); errors.Is(err, signin.ErrSignedOut) {
			c.showSignIn(w, r, request.Address, nil)
		} else if _, ofProvider := errors.AsType[*idp.Refusal](err); ofProvider {
			c.showSignIn(w, r, request.Address, err)
		} else if err != nil {
			c.showUnanswerable(w, err)
		}
	}
}

// decide lets the client in if the person agrees now or has before, and otherwise asks them.
func (c *console) decide(w http.ResponseWriter, r *http.Request, request oauth.Request, verdict string) error {
	session, err := c.SignIn.Resume(r)
	if err != nil {
		return err
	}
	if request, err = c.OAuth.Fit(request, session.Who); err != nil {
		c.showSignIn(w, r, request.Address, err)
		return nil
	}
	shown := c.describe(request)
	shown.Toolset = c.toolsetFor(c.viewerOf(session.Who), shown.Endpoint)
	// The token covers all that the page shows, so that an answer is always to that question.
	question := fmt.Appendf(nil, "%q %q %q %q", session.FormToken, request.Address, request.Audience, session.Who.Role)
	for _, mcp := range shown.Toolset.MCPs {
		question = fmt.Appendf(question, " %q", mcp)
	}
	form := consentForm{clientRequest: shown, Who: session.Who, Token: fmt.Sprintf("%x", sha256.Sum256(question))}
	agreed, status := verdict == "allow", http.StatusOK
	if refusal := checkForm(r, form.Token); refusal != nil {
		agreed, status, form.Problem = false, http.StatusForbidden, "That answer did not come from this page as you are signed in now, or what it asks has changed, so no client was let in."
	} else if r.Method == http.MethodGet {
		if agreed, err = c.OAuth.Agreed(r.Context(), request, session.Who); err != nil {
			return err
		}
	}
	if !agreed {
		c.render(w, status, frame{page: page{"consent", "Let this client in?", form}})
		return nil
	}
	address, err := c.OAuth.Allow(r, request, session)
	if errors.Is(err, signin.ErrSignedOut) {
		c.showSignIn(w, r, request.Address, errStale)
		return nil
	} else if err == nil {
		leave(w, address)
	}
	return err
}

var errStale = &adminapi.Error{Status: http.StatusOK, Message: "your earlier sign-in is too old, or the identity provider has ended it"}

// leave sends the browser to a client. Unlike http.Redirect, it changes nothing in the address and repeats it in no body.
func leave(w http.ResponseWriter, address string) {
	w.Header().Set("Location", address)
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(http.StatusSeeOther)
}

// showUnanswerable explains a request that goes no further, and sends the browser nowhere.
func (c *console) showUnanswerable(w http.ResponseWriter, err error) {
	status, why := http.StatusServiceUnavailable, "The gateway could not reach its database, or the identity provider's signing keys. Load this page again shortly."
	if refusal, refused := errors.AsType[*clients.Error](err); refused {
		// No browser should take the client's failure for a request to type a password.
		if status, why = refusal.Status, refusal.Description; status == http.StatusUnauthorized {
			status = http.StatusBadRequest
		}
	} else {
		c.Observer.Warn("console.failed", slog.Any("error", err))
	}
	c.render(w, status, frame{page: page{"not-let-in", "The client was not let in", why}})
}
