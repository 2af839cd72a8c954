package console

import (
	"crypto/subtle"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/admin"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/signin"
)

// visit is a request by someone who has signed in.
type visit struct {
	*http.Request
	session signin.Session
	who     auth.Principal
}

// fromScript reports whether it is the script that asks, for a page that stays open.
func fromScript(r *http.Request) bool { return r.Header.Get("Fentaris-Script") != "" }

func (c *console) resume(r *http.Request) (*visit, error) {
	session, err := c.OAuth.Resume(r)
	if err == nil && !session.Who.Audience.Covers(auth.OperatorAPI) {
		err = errOneEndpoint
	}
	return &visit{r, session, session.Who}, err
}

// errOneEndpoint is for a key that signs in only to let a client use its one endpoint.
var errOneEndpoint = fmt.Errorf("%w to the console", signin.ErrSignedOut)

func (c *console) signedIn(serve func(http.ResponseWriter, *visit)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_ = r.ParseForm() // First, so that a slow form cannot outlast its session. A damaged one has no token.
		switch v, err := c.resume(r); {
		case err == nil:
			serve(w, v)
		case !errors.Is(err, signin.ErrSignedOut):
			c.render(w, http.StatusServiceUnavailable, frame{page: page{"problem", "Try again shortly", sentence(err)}})
		case fromScript(r):
			w.WriteHeader(http.StatusUnauthorized)
		default:
			query := url.Values{"next": {ownPage(r.URL.RequestURI())}}
			if why := c.whySignIn(r, err); why != "" {
				query.Set("why", why)
			}
			http.Redirect(w, r, Root+"/sign-in?"+query.Encode(), http.StatusSeeOther)
		}
	}
}

// whySignIn returns a key of signInReasons, unless the visitor has simply not signed in yet.
func (c *console) whySignIn(r *http.Request, err error) string {
	from, _ := url.Parse(r.Referer())
	switch {
	case errors.Is(err, errOneEndpoint):
		return "endpoint"
	case r.Method == http.MethodPost:
		return "unsent"
	case c.SignIn.HadSession(r):
		return "ended"
	case from != nil && from.Host == r.Host && sectionOf(from.Path) != nil: // The cookie has expired with the session.
		return "ended"
	}
	return ""
}

// action changes something, and says which page comes next and what it tells. Without a next, it is the form's own.
type action func(*visit) (next string, _ notice, _ error)

// serve adds a page for people who have signed in, and what its forms do.
func (c *console) serve(path string, build func(*visit) (page, error), act action) {
	c.mux.HandleFunc("GET "+Root+path, c.signedIn(func(w http.ResponseWriter, v *visit) {
		built, err := build(v)
		if moved, ok := errors.AsType[redirect](err); ok {
			http.Redirect(w, v.Request, string(moved), http.StatusSeeOther)
			return
		}
		status := http.StatusOK
		if err != nil {
			status = failureStatus(err)
			built = page{"problem", problemTitle(status), sentence(err)}
		}
		shown := c.frameOf(v, built)
		if !fromScript(v.Request) {
			_ = json.Unmarshal([]byte(c.SignIn.TakeNote(w, v.Request, v.session)), &shown.Notice) // Most pages have none.
		}
		c.render(w, status, shown)
	}))
	if act != nil {
		c.mux.HandleFunc("POST "+Root+path, c.signedIn(func(w http.ResponseWriter, v *visit) { c.perform(w, v, act) }))
	}
}

// redirect is what a page gives in place of itself.
type redirect string

func (r redirect) Error() string { return "see " + string(r) }

func problemTitle(status int) string {
	switch status {
	case http.StatusNotFound:
		return "Not found"
	case http.StatusForbidden:
		return "This is not for you to see"
	}
	return "That did not work"
}

// notice tells what a form has done.
type notice struct {
	Tone string `json:"tone"`
	Text string `json:"text"`
	// Secret is shown this once, to be copied.
	Secret string `json:"secret,omitzero"`
}

// maxNotice leaves room in a cookie.
const maxNotice = 1000

func done(format string, args ...any) notice {
	return notice{Tone: good, Text: fmt.Sprintf(format, args...)}
}

// warning adds what else the visitor should know, if there is anything.
func (n notice) warning(text string) notice {
	if text != "" {
		n.Tone, n.Text = warn, n.Text+" "+text
	}
	return n
}

// perform answers a form with a redirect, whatever came of it, so that a reload does nothing twice.
func (c *console) perform(w http.ResponseWriter, v *visit, act action) {
	if err := checkForm(v.Request, v.session.FormToken); err != nil {
		c.render(w, http.StatusForbidden, c.frameOf(v, page{"problem", "Nothing was changed", sentence(err)}))
		return
	}
	next, told, err := act(v)
	if err != nil {
		told = notice{Tone: bad, Text: sentence(err)}
	}
	if fromScript(v.Request) { // It stays on its page, and shows the words.
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		fmt.Fprint(w, strings.ReplaceAll(told.Text, "`", ""))
		return
	}
	if told.Text != "" {
		told.Text = redact.Clip(redact.Line(told.Text), maxNotice)
		note, _ := json.Marshal(told) // Line has left only valid text.
		c.SignIn.LeaveNote(w, v.session, string(note))
	}
	if next == "" {
		next = v.URL.RequestURI()
	}
	leave(w, next)
}

// checkForm refuses a POST that no page of this session made, also from a browser that sends no origin.
func checkForm(r *http.Request, formToken string) error {
	if r.Method == http.MethodPost && subtle.ConstantTimeCompare([]byte(r.PostFormValue("token")), []byte(formToken)) != 1 {
		return &adminapi.Error{Status: http.StatusForbidden, Message: "This form is not from your present session, so nothing was changed. Open the page again."}
	}
	return nil
}

var errNoSuchAction = errors.New("this form asks for nothing that the page can do")

// invoke performs an operation of the operator API as the visitor.
func invoke[In, Out any](c *console, v *visit, route adminapi.Route[In, Out], in In) (Out, error) {
	return admin.Invoke(v.Context(), c.API, v.who, route, in)
}

func (c *console) viewerOf(who auth.Principal) live.Viewer {
	snapshot := c.Catalog.Current()
	return snapshot.For(c.Auth.Subject(snapshot, who.User))
}

// query returns a field of the address, without the spaces that come with pasting.
func (v *visit) query(name string) string { return strings.TrimSpace(v.Form.Get(name)) }

// with returns the visit's address with some fields changed, which are names and values in turn. An empty one goes.
func (v *visit) with(pairs ...string) string {
	query := v.URL.Query()
	for pair := range slices.Chunk(pairs, 2) {
		query.Set(pair[0], pair[1])
	}
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	return (&url.URL{Path: v.URL.Path, RawQuery: query.Encode()}).String()
}
