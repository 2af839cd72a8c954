package login

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"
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
	if err := folder.Save(t.Context(), expired); err != nil {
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
