package oauth_test

import (
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
)

// browser keeps cookies and fills in plain forms. With a key it signs in by that, and otherwise at the provider.
type browser struct {
	*rig
	http *http.Client
	key  string
}

// tab is what a browser shows, or where it has left for.
type tab struct {
	*browser
	status  int
	header  http.Header
	address *url.URL
	body    string
	left    *url.URL
}

func (r *rig) browser(key string) *browser {
	stayHome := func(next *http.Request, via []*http.Request) error {
		if at := next.URL.Scheme + "://" + next.URL.Host; at != origin && at != r.provider.url || len(via) > 10 {
			return http.ErrUseLastResponse
		}
		return nil
	}
	return &browser{r, &http.Client{Transport: r, Jar: must(cookiejar.New(nil)), CheckRedirect: stayHome}, key}
}

func (b *browser) open(address string) tab { return b.send(http.MethodGet, address, nil) }

func (b *browser) send(method, address string, form url.Values, headers ...string) tab {
	request := must(http.NewRequestWithContext(b.Context(), method, address, strings.NewReader(form.Encode())))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if len(headers) > 0 {
		request.Header.Set(headers[0], headers[1])
	}
	response, err := b.http.Do(request)
	must(0, err)
	defer response.Body.Close()
	left, _ := response.Location() // A page has none.
	return tab{b, response.StatusCode, response.Header, response.Request.URL, string(must(io.ReadAll(response.Body))), left}
}

// formWith returns the form that holds a text.
func (t tab) formWith(text string) (action string, fields url.Values) {
	t.Helper()
	for _, form := range regexp.MustCompile(`(?s)<form[^>]* action="([^"]*)".*?</form>`).FindAllStringSubmatch(t.body, -1) {
		if !strings.Contains(form[0], text) {
			continue
		}
		fields = url.Values{"key": {t.key}}
		for _, field := range regexp.MustCompile(`name="(\w+)" value="([^"]*)"`).FindAllStringSubmatch(form[0], -1) {
			fields.Set(field[1], html.UnescapeString(field[2]))
		}
		return must(t.address.Parse(html.UnescapeString(form[1]))).String(), fields
	}
	t.Fatalf("no form has %s: %d %s", text, t.status, t.body)
	return "", nil
}

func (t tab) press(text string) tab {
	t.Helper()
	action, fields := t.formWith(text)
	return t.send(http.MethodPost, action, fields)
}

func (t tab) goOn() tab {
	t.Helper()
	if t.key != "" && strings.Contains(t.body, `name="key"`) {
		return t.press(`name="key"`)
	}
	return t.press(`class="primary"`)
}

func (t tab) shows(status int, text string) tab {
	t.Helper()
	if t.status != status || t.left != nil || !strings.Contains(html.UnescapeString(t.body), text) {
		t.Errorf("got %d, to %v, want %d with %q: %s", t.status, t.left, status, text, t.body)
	}
	return t
}

const (
	signInPage  = "Sign in with the key"
	consentPage = "Let this client in?"
)
