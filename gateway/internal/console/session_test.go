package console

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/gateway/internal/audit"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/internal/records/recordstest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestASessionLastsEightHoursAndAnOutageDoesNotEndIt(t *testing.T) {
	ctx, options := t.Context(), Options{DB: recordstest.New(t), Observer: observe.New(nil, nil, nil)}
	options.Catalog = must(live.Open(ctx, live.Options{DB: options.DB, Observer: options.Observer}))
	defer options.Catalog.Close()
	sources := &config.Sources{Files: map[string]string{"main.hcl": `oidc "company" { issuer = "https://login.example" }`}}
	must(options.Catalog.Apply(ctx, must(options.Catalog.Compile(ctx, sources)), live.Change{Author: "test"}))
	options.Auth = must(auth.Open(ctx, auth.Options{DB: options.DB, Catalog: options.Catalog, Observer: options.Observer, Origin: func() string { return "" }}))
	options.Audit = audit.Start(options.DB.Store(), options.Observer)
	defer options.Audit.Close()
	c, started := &console{Options: options, sessions: records.NewTable[userSessions](options.DB, "console_session")}, httptest.NewRecorder()
	if err := c.startSession(ctx, started, auth.Principal{User: "alice", Method: auth.ByOIDC, Issuer: "company", Expires: time.Now()}); err != nil {
		t.Fatal(err)
	}
	request := func(method, path string) *http.Request {
		r := httptest.NewRequestWithContext(ctx, method, Root+path, nil)
		cookie, _, _ := strings.Cut(started.Header().Get("Set-Cookie"), ";")
		r.Header.Set("Cookie", cookie)
		return r
	}
	want := func(method, path string, status int) {
		t.Helper()
		answer := httptest.NewRecorder()
		if New(options).ServeHTTP(answer, request(method, path)); answer.Code != status || answer.Header().Get("Set-Cookie") != "" {
			t.Errorf("%s: got %d with %v", path, answer.Code, answer.Header())
		}
	}
	if who, _, err := c.resume(request(http.MethodGet, "/")); err != nil || time.Until(who.Expires).Round(time.Hour) != 8*time.Hour {
		t.Errorf("once its ID token has expired: %+v, %v", who, err)
	}

	damaged := records.NewTable[int](options.DB, "user")
	must(0, damaged.Put(ctx, "someone", 1))
	want(http.MethodGet, "/access", http.StatusServiceUnavailable)
	want(http.MethodPost, "/sign-out", http.StatusServiceUnavailable)
	must(0, damaged.Delete(ctx, "someone"))
	want(http.MethodGet, "/access", http.StatusOK)

	must(c.sessions.Update(ctx, hash("user", "alice"), func(user *userSessions) error {
		user.Sessions = append(user.Sessions, session{ExpiresAt: user.Sessions[0].ExpiresAt})
		user.Sessions[0].ExpiresAt = time.Now()
		return nil
	}))
	want(http.MethodGet, "/access", http.StatusSeeOther)
}
