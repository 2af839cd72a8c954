//go:build unix

package e2e

import (
	"cmp"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"
)

// person is someone at a browser that keeps cookies and sends plain forms. It goes to the gateway and the provider, and
// stops at a redirect to anywhere else.
type person struct {
	t       testing.TB
	browser *http.Client
	// field is the one that they fill in to prove who they are, with proof.
	field, proof string
}

// withKey returns someone who signs in with an API key.
func (g *daemon) withKey(key string) *person { return newPerson(g.t, "key", key, g.url) }

// employee returns someone who signs in at the provider.
func (g *daemon) employee(of company, email string) *person {
	return newPerson(g.t, "login", email, g.url, of.issuer)
}

func newPerson(t testing.TB, field, proof string, origins ...string) *person {
	jar, err := cookiejar.New(nil)
	must(t, err)
	return &person{t: t, field: field, proof: proof, browser: &http.Client{
		Jar: jar, Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(next *http.Request, before []*http.Request) error {
			if len(before) > 20 || !slices.Contains(origins, next.URL.Scheme+"://"+next.URL.Host) {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}}
}

// webPage is where a browser has come to rest.
type webPage struct {
	status       int
	source, text string
	forms        []webForm
	// leftFor is the address elsewhere that the browser is sent to, if there is one.
	leftFor *url.URL
}

type webForm struct {
	action *url.URL
	fields url.Values
	// button is the label of its button, and primary whether that is the one that goes on.
	button  string
	primary bool
}

func (p *person) open(address string) webPage {
	p.t.Helper()
	return p.load(http.MethodGet, address, "")
}

// submit sends a form as its own page would, unless headers, which are names and values in turn, say otherwise.
func (p *person) submit(form webForm, headers ...string) webPage {
	p.t.Helper()
	own := []string{"Content-Type", formType, "Origin", form.action.Scheme + "://" + form.action.Host, "Sec-Fetch-Site", "same-origin"}
	return p.load(http.MethodPost, form.action.String(), form.fields.Encode(), append(own, headers...)...)
}

func (p *person) load(method, address, body string, headers ...string) webPage {
	p.t.Helper()
	request, err := http.NewRequestWithContext(p.t.Context(), method, address, strings.NewReader(body))
	must(p.t, err)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := p.browser.Do(request)
	must(p.t, err)
	defer response.Body.Close()
	source, err := io.ReadAll(response.Body)
	must(p.t, err)
	page := webPage{status: response.StatusCode, source: string(source)}
	page.leftFor, _ = response.Location() // Most pages have none.
	document, err := html.Parse(strings.NewReader(page.source))
	must(p.t, err)
	page.text = textWithin(document)
	for node := range document.Descendants() {
		if node.Type == html.ElementNode && node.Data == "form" {
			page.forms = append(page.forms, readForm(p.t, node, response.Request.URL))
		}
	}
	return page
}

func readForm(t testing.TB, node *html.Node, base *url.URL) webForm {
	action, err := base.Parse(attributeOf(node, "action"))
	must(t, err)
	form := webForm{action: action, fields: url.Values{}}
	for control := range node.Descendants() {
		if name := attributeOf(control, "name"); name != "" {
			form.fields.Add(name, attributeOf(control, "value"))
		}
		if control.Type == html.ElementNode && control.Data == "button" {
			form.button, form.primary = textWithin(control), slices.Contains(strings.Fields(attributeOf(control, "class")), "primary")
		}
	}
	return form
}

func attributeOf(node *html.Node, name string) string {
	for _, attribute := range node.Attr {
		if attribute.Key == name {
			return attribute.Val
		}
	}
	return ""
}

func textWithin(node *html.Node) string {
	var text strings.Builder
	for part := range node.Descendants() {
		if part.Type == html.TextNode {
			text.WriteString(part.Data)
		}
	}
	return strings.Join(strings.Fields(text.String()), " ")
}

func (page webPage) form(match func(webForm) bool) *webForm {
	if i := slices.IndexFunc(page.forms, match); i >= 0 {
		return &page.forms[i]
	}
	return nil
}

// consent returns the form that lets a client in, if this is the page that asks.
func (page webPage) consent() *webForm {
	return page.form(func(form webForm) bool { return form.primary && strings.HasPrefix(form.button, "Allow") })
}

// signIn opens a client's request, and goes on until the person is asked to agree or is sent back to the client.
func (p *person) signIn(address string) webPage {
	p.t.Helper()
	page := p.open(address)
	for steps := 0; page.leftFor == nil && page.consent() == nil; steps++ {
		next := cmp.Or(page.form(func(form webForm) bool { return form.fields.Has(p.field) }), page.form(func(form webForm) bool { return form.primary }))
		switch {
		case next == nil || page.status != http.StatusOK || steps > 4:
			p.t.Fatalf("the sign-in went no further than %d: %s", page.status, page.text)
			return page
		case next.fields.Has(p.field):
			next.fields.Set(p.field, p.proof)
		}
		page = p.submit(*next)
	}
	return page
}

// allow signs in, agrees if asked, and returns the address at which the client is answered.
func (p *person) allow(address string) *url.URL {
	p.t.Helper()
	page := p.signIn(address)
	if page.leftFor == nil {
		page = p.submit(*page.consent())
	}
	if page.leftFor == nil {
		p.t.Fatalf("agreeing gave %d: %s", page.status, page.text)
	}
	return page.leftFor
}

// allowAndReturn also follows the answer, to a client that listens on this port of the test's choosing.
func (p *person) allowAndReturn(address, port string) {
	p.t.Helper()
	answer := p.allow(address)
	if answer.Port() != port {
		p.t.Fatalf("the client listens on port %s, and is answered at %s", port, answer.Host)
	}
	wantSame(p.t, "the client's own page", p.open(answer.String()).status, http.StatusOK)
}
