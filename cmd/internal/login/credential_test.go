package login

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

func TestCallersShareOneRefreshOfASingleUseToken(t *testing.T) {
	var refreshes atomic.Int32
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if refreshes.Add(1) > 1 || r.FormValue("refresh_token") != "first" {
			http.Error(w, "spent", http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"access_token":"fresh","refresh_token":"second","expires_in":900}`)
	}))
	defer issuer.Close()

	const gateway = "https://mcp.example"
	folder := Folder(t.TempDir())
	expired := &Credential{URL: gateway, TokenURL: issuer.URL, AccessToken: "stale", RefreshToken: "first", Expires: time.Now()}
	if _, err := folder.Replace(t.Context(), expired); err != nil {
		t.Fatal(err)
	}
	var callers sync.WaitGroup
	for range 5 {
		callers.Go(func() {
			if token, err := folder.Token(t.Context(), gateway); token != "fresh" {
				t.Errorf("got %q, %v", token, err)
			}
		})
	}
	callers.Wait()
	if saved, err := folder.Load(); err != nil || saved.RefreshToken != "second" {
		t.Errorf("saved %+v, %v", saved, err)
	}
	if token, err := folder.Token(t.Context(), "https://other.example"); err == nil {
		t.Errorf("another gateway was given %q", token)
	}
}

func TestATokenIsRenewedHalfwayAndAnOutageIsNoReasonToSignInAgain(t *testing.T) {
	const gateway = "https://mcp.example"
	for _, c := range []struct {
		status  int
		left    time.Duration
		outcome string
	}{
		{http.StatusOK, time.Hour, "fresh"},
		{http.StatusServiceUnavailable, time.Hour, "old"},
		{http.StatusServiceUnavailable, 0, "try again shortly"},
		{http.StatusBadRequest, 0, "run `fentaris login"},
	} {
		var asked atomic.Int32
		issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			asked.Add(1)
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(c.status)
			if c.status == http.StatusOK {
				fmt.Fprint(w, `{"access_token":"fresh","expires_in":900}`)
			}
		}))
		t.Cleanup(issuer.Close)
		folder := Folder(t.TempDir())
		due := &Credential{URL: gateway, TokenURL: issuer.URL, AccessToken: "old", RefreshToken: "r", Expires: time.Now().Add(c.left), RenewAt: time.Now()}
		if _, err := folder.Replace(t.Context(), due); err != nil {
			t.Fatal(err)
		}
		for range 2 {
			if token, err := folder.Token(t.Context(), gateway); token != c.outcome && (err == nil || !strings.Contains(err.Error(), c.outcome)) {
				t.Errorf("%+v: got %q, %v", c, token, err)
			}
		}
		saved, err := folder.Load()
		if err != nil || saved.RefreshToken != "r" || c.left > 0 && (asked.Load() != 1 || time.Until(saved.RenewAt) > 450*time.Second) {
			t.Errorf("%+v: asked %d times, and saved %+v, %v", c, asked.Load(), saved, err)
		}
	}
}

func TestARefreshWhoseAnswerWasLostIsRepeatedAtOnce(t *testing.T) {
	for name, lose := range map[string]func(http.ResponseWriter){
		"on the way": func(http.ResponseWriter) { panic(http.ErrAbortHandler) },
		"by a proxy": func(w http.ResponseWriter) { w.WriteHeader(http.StatusBadGateway) },
	} {
		var asked atomic.Int32
		gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if asked.Add(1) == 1 {
				lose(w)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"access_token":"fresh","refresh_token":"second","expires_in":900}`)
		}))
		t.Cleanup(gateway.Close)
		due := &Credential{TokenURL: gateway.URL, Resource: gateway.URL + adminapi.Resource, AccessToken: "old", RefreshToken: "first", Expires: time.Now().Add(time.Hour)}
		if err := due.renew(t.Context()); err != nil || due.RefreshToken != "second" {
			t.Errorf("%s: got %+v, %v", name, due, err)
		}
	}
}
