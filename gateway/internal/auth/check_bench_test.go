package auth

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"golang.org/x/oauth2"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records/recordstest"
)

// The token rests on the key, so its check includes whether that still works.
func BenchmarkKeyAgainstToken(b *testing.B) {
	ctx := b.Context()
	options := Options{DB: recordstest.New(b), Observer: observe.New(nil, nil, nil), Origin: func() string { return origin }}
	options.Catalog = must(live.Open(ctx, live.Options{DB: options.DB, Observer: options.Observer}))
	defer options.Catalog.Close()
	must(options.Catalog.Apply(ctx, must(options.Catalog.Compile(ctx, &config.Sources{Files: map[string]string{"main.hcl": "oauth_server {}"}})), live.Change{}))
	s := must(Open(ctx, options))
	defer s.Close()
	with := func(credential string) *http.Request {
		request := httptest.NewRequestWithContext(ctx, http.MethodPost, "/mcp", nil)
		request.Header.Set("Authorization", "Bearer "+credential)
		return request
	}

	byKey, verifier := with(must(s.CreateKey(ctx, adminapi.KeyRequest{User: "alice"})).Token), oauth2.GenerateVerifier()
	agreed := Authorization{Basis: must(s.Authenticate(byKey)), Client: "chat", Redirect: "https://chat.example/callback", Audience: "/mcp"}
	code, _, err := s.Authorize(ctx, agreed, oauth2.S256ChallengeFromVerifier(verifier), "")
	must(0, err)
	_, tokens, err := s.Redeem(byKey, Exchange{Client: "chat", Token: code, Verifier: verifier})
	if err != nil {
		b.Fatal(err)
	}
	for name, request := range map[string]*http.Request{"key": byKey, "token": with(tokens.Access)} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				must(s.Authenticate(request))
			}
		})
	}
}
