package catalog

import (
	"net/url"
	"strings"
	"testing"

	whatwg "github.com/nlnwa/whatwg-url/url"
)

var goodRedirects = []string{
	"https://app.example/callback", "https://app.example", "HTTPS://App.Example:8443/a/b?c=d&e=%20/../", "https://xn--bcher-kva.example/cb",
	"https://203.0.113.7/cb", "https://[2001:db8::1]:8443/cb", "https://app.example/@me/a..b/.well-known", "https://localhost/cb",
	"http://localhost", "http://localhost:6274/oauth/callback", "http://127.0.0.1:33418/", "http://127.8.0.1/cb", "http://[::1]:80/cb",
	"cursor://anysphere.cursor-mcp/oauth/callback", "com.example.app:/callback", "vscode-insiders://x.y/z", "app:///cb", "ms-app://s-1-15-2/",
}

// badRedirects holds addresses by what their error says.
var badRedirects = map[string][]string{
	"whole address": {
		"", "/callback", "//app.example/cb", "app.example/cb", "https:app.example", "localhost:3000/cb", "1a://b", "javascript:alert(1)", "data:text/html,x",
		"urn:ietf:wg:oauth:2.0:oob", "blob:https://app.example/1", "microsoft-edge:https://evil.test",
	},
	"its scheme": {
		"javascript://app.example/%0Aalert(1)", "JavaScript:/a/-alert(1)", "data:/,x", "file:///etc/passwd", "vbscript://a", "ftp://app.example/", "wss://app.example/",
		"intent://a/", "ms-msdt:/id", "x-safari-https://evil.test/", "googlechromes://evil.test/", "web+a://b",
	},
	"must be https": {"http://app.example/cb", "http://localhost.evil.test/", "http://127.0.0.1.evil.test/", "http://10.0.0.1/", "http://0.0.0.0/", "http://a.localhost/"},
	"fragment":      {"https://app.example/cb#", "https://app.example#@evil.test", "app://a/b#c"},
	"user name":     {"https://app.example@evil.test/", "http://localhost:80@evil.test/", "https://@app.example/", "app://a:b@c/"},
	"a character": {
		`https://app.example\@evil.test/`, " https://app.example/", "https://app.example/\n", "java\tscript://a", "https://аpp.example/", "https://app。example/",
		"https://app.example/<b>", "https://app.example/\xff",
	},
	"its host": {
		"https:/app.example", "https:///app.example", "https://", "https://app..example/", "https://app.example./", "https://%61pp.example/", "https://app.example:/",
		"http://127.1/", "https://2130706433/", "https://0x7f000001/", "http://127.0.0.01/", "https://a.1/", "https://[::ffff:127.0.0.1]/", "https://[0::1]/",
		"https://[fe80::1%25eth0]/", "https://[::1/", "https://::1:80/", "https://a.example;b.example/", "app://:80/",
	},
	"its port":    {"https://app.example:65536/", "https://app.example:x/", "http://localhost:+1/"},
	"hexadecimal": {"https://app.example/%zz", "https://app.example/?%"},
	"segment":     {"https://a.example/b/../c", "https://a.example/./c", "https://a.example/b/%2E%2e", "https://a.example/b/..%2fc", "https://a.example/b/..%5Cc", "https://a.example/b/..;/c"},
	"no *":        {"https://*.example.com/", "http://localhost:*/", "https://app.example/*"},
	"longer":      {"https://app.example/" + strings.Repeat("a", maxRedirectBytes)},
}

func TestCheckRedirect(t *testing.T) {
	for _, uri := range goodRedirects {
		if err := CheckRedirect(uri); err != nil {
			t.Errorf("%s: %v", uri, err)
		}
		if exact := (&OAuthServer{LimitRedirects: true, AllowedRedirects: []string{uri}}); CheckRedirectPattern(uri) != nil || !exact.AllowsRedirect(uri) {
			t.Errorf("%s is not a pattern for itself", uri)
		}
	}
	for want, uris := range badRedirects {
		for _, uri := range uris {
			if err := CheckRedirect(uri); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %v, want %q", uri, err, want)
			}
			if want != "no *" && CheckRedirectPattern(uri) == nil {
				t.Errorf("%q is taken as a pattern", uri)
			}
		}
	}
}

func TestPatternsThatWouldMatchTooMuchAreRefused(t *testing.T) {
	for _, pattern := range []string{
		"*", "*://app.example/", "http*://app.example/", "https://app.example*", "https://*example.com/*", "https://example.*/", "https://app.*.com/", "https://app*",
		"http://*/*", "http://*.localhost/*", "http://localhost*", "https://app.example:8*/", "javascript://*", "https://*@app.example/", "https://app.example/*/../*",
	} {
		if CheckRedirectPattern(pattern) == nil {
			t.Errorf("%s is taken", pattern)
		}
	}
}

func TestAllowsRedirect(t *testing.T) {
	for pattern, want := range map[string]struct{ allowed, refused string }{
		"https://*.example.com/*": {
			"https://a.example.com/cb https://a.b.EXAMPLE.com:443/c/d?e https://a.example.com",
			"https://evil.test/.example.com/ https://evil.test?.example.com/ https://evil.test#.example.com/ https://a.example.com@evil.test/ " +
				`https://evil.test\.example.com/ https://example.com/ https://aexample.com/ https://a.example.com.evil.test/ https://a.example.com:8443/ app://a.example.com/`,
		},
		"https://app-*.example.com/cb": {"https://app-1.example.com/cb", "https://app-1.evil.example.com/cb https://app.example.com/cb"},
		"https://a.example/cb":         {"https://a.example/cb", "https://a.example/cb/ https://a.example/CB https://a.example/cb?next=x https://a.example/cbx"},
		"https://a.example":            {"https://a.example/", "https://a.example/cb"},
		"https://a.example:*/cb":       {"https://a.example/cb https://a.example:1/cb", "https://a.example:1/"},
		"https://a.example/oauth/*":    {"https://a.example/oauth/a/b", "https://a.example/oauth https://a.example/oauth/../x https://a.example/oauth/%2e%2e/x https://a.example/oauth/..%2Fx"},
		"https://a.example/*/cb":       {"https://a.example/x/y/cb", "https://a.example/cb https://a.example/evil?/cb"},
		"https://a.example/cb?t=*":     {"https://a.example/cb?t=1", "https://a.example/cb https://a.example/cb?u=1"},
		"https://*":                    {"https://any.example/cb", "http://localhost/cb app://any.example/cb"},
		"http://localhost:*/*":         {"http://localhost/ http://localhost:1/a/b http://localhost:80", "http://127.0.0.1:1/ http://localhost:1@evil.test/ http://localhost.evil.test:1/"},
		"http://localhost:*":           {"http://localhost:1/a/b", "https://localhost:1/"},
		"http://127.0.0.1:3000/cb":     {"http://127.0.0.1/cb http://127.0.0.1:4/cb", "http://127.0.0.1:3000/other http://[::1]:3000/cb"},
		"http://[::1]/*":               {"http://[::1]:9/cb", "http://localhost/cb"},
		"cursor://*":                   {"cursor://anysphere.cursor-mcp/oauth/callback", "cursors://a/b https://cursor/"},
		"com.example.app:/*":           {"com.example.app:/cb", "com.example.app://host/cb"},
	} {
		if err := CheckRedirectPattern(pattern); err != nil {
			t.Errorf("%s: %v", pattern, err)
		}
		server := &OAuthServer{LimitRedirects: true, AllowedRedirects: []string{"https://other.example/", pattern}}
		for uri := range strings.FieldsSeq(want.allowed) {
			if !server.AllowsRedirect(uri) {
				t.Errorf("%s does not allow %s", pattern, uri)
			}
		}
		for uri := range strings.FieldsSeq(want.refused) {
			if server.AllowsRedirect(uri) {
				t.Errorf("%s allows %s", pattern, uri)
			}
		}
	}
	if uri := "https://app.example/cb"; !new(OAuthServer).AllowsRedirect(uri) || (&OAuthServer{LimitRedirects: true}).AllowsRedirect(uri) {
		t.Error("no list must allow all, and an empty one none")
	}
}

// What the gateway shows and matches must be where a browser goes.
func FuzzARedirectHasOneReading(f *testing.F) {
	for _, uri := range goodRedirects {
		f.Add(uri)
	}
	for _, uris := range badRedirects {
		for _, uri := range uris {
			f.Add(uri)
		}
	}
	f.Fuzz(func(t *testing.T, uri string) {
		ours, err := parseRedirect(uri)
		if err != nil {
			return
		}
		inGo, err := url.Parse(uri)
		if err != nil || inGo.Scheme != ours.scheme || !strings.EqualFold(inGo.Hostname(), strings.Trim(ours.host, "[]")) || inGo.Port() != ours.port {
			t.Fatalf("%q is %+v here and %#v in Go: %v", uri, ours, inGo, err)
		}
		inBrowser, err := whatwg.Parse(uri)
		if err != nil && strings.Contains(ours.host, "xn--") {
			return // The browser goes nowhere.
		}
		if err != nil || inBrowser.Scheme() != ours.scheme || !strings.EqualFold(inBrowser.Hostname(), ours.host) ||
			strings.TrimSuffix(inBrowser.Pathname(), "/") != strings.TrimSuffix(inGo.EscapedPath(), "/") {
			t.Fatalf("%q is %+v here and %v in a browser: %v", uri, ours, inBrowser, err)
		}
	})
}

func BenchmarkAllowsRedirect(b *testing.B) {
	server := &OAuthServer{LimitRedirects: true, AllowedRedirects: append(goodRedirects[:11:11], "https://*.example.com/*")}
	for b.Loop() {
		if !server.AllowsRedirect("https://app.example.com/api/mcp/auth_callback") {
			b.Fatal("refused")
		}
	}
}
