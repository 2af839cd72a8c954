package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"

	"golang.org/x/oauth2"
)

const tokenConfig = relayConfig + `
oauth_server {
  client "bench" { redirect_uris = ["https://bench.example/callback"] }
}
`

// token compares calls with an access token and with a key, on one gateway. A second key shows how far equals differ.
func token(ctx context.Context, binary string, args []string) error {
	turns, err := parseTurns("token", args)
	if err != nil {
		return err
	}
	return withRig(ctx, binary, tokenConfig, func(r *rig) error {
		access, err := r.signIn(ctx)
		if err != nil {
			return fmt.Errorf("sign in: %w", err)
		}
		other, err := r.run(ctx, "key", "create", "alice")
		if err != nil {
			return err
		}
		with := func(name, credential string) subject {
			return subject{name: name, url: r.url + "/mcp", token: credential, tool: "near__echo0"}
		}
		return turns.compare(ctx, []subject{with("A key", r.key), with("A token", access), with("Another key", other)}, smallCalls)
	})
}

// signIn lets a client in with alice's key, through the pages that she would see, and returns its access token.
func (r *rig) signIn(ctx context.Context) (string, error) {
	client := oauth2.Config{ClientID: "bench", RedirectURL: "https://bench.example/callback", Endpoint: oauth2.Endpoint{
		AuthURL: "/_fentaris/oauth/authorize", TokenURL: r.url + "/_fentaris/oauth/token", AuthStyle: oauth2.AuthStyleInParams,
	}}
	verifier := oauth2.GenerateVerifier()
	request := client.AuthCodeURL("", oauth2.S256ChallengeOption(verifier), oauth2.SetAuthURLParam("resource", r.url+"/mcp"))
	agreed, err := r.press(newBrowser(r.url), r.key, request, url.Values{"verdict": {"allow"}})
	if err != nil {
		return "", err
	}
	tokens, err := client.Exchange(ctx, agreed.Query().Get("code"), oauth2.VerifierOption(verifier))
	if err != nil {
		return "", err
	}
	return tokens.AccessToken, nil
}

// newBrowser keeps cookies, and stops at a redirect that leaves the gateway.
func newBrowser(gateway string) *http.Client {
	jar, _ := cookiejar.New(nil) // It has no way to fail.
	return &http.Client{Jar: jar, CheckRedirect: func(next *http.Request, _ []*http.Request) error {
		if !strings.HasPrefix(next.URL.String(), gateway+"/") {
			return http.ErrUseLastResponse
		}
		return nil
	}}
}

// press signs in with a key on the way to a page, sends its form, and returns the address elsewhere that this leads to.
func (r *rig) press(browser *http.Client, key, page string, fields url.Values) (*url.URL, error) {
	asked, err := browser.PostForm(r.url+"/_fentaris/console/sign-in", url.Values{"key": {key}, "next": {page}})
	if err != nil {
		return nil, err
	}
	defer asked.Body.Close()
	source, err := io.ReadAll(asked.Body)
	if err != nil {
		return nil, err
	}
	_, formToken, _ := strings.Cut(string(source), `name="token" value="`)
	formToken, _, _ = strings.Cut(formToken, `"`)
	fields.Set("token", formToken)
	sent, err := browser.PostForm(r.url+page, fields)
	if err != nil {
		return nil, err
	}
	defer sent.Body.Close()
	next, err := sent.Location()
	if err != nil {
		return nil, fmt.Errorf("the page answered %s", sent.Status)
	}
	return next, nil
}
