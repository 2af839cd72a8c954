package oauth_test

import (
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// storedSignIn is what a gateway stored for one sign-in, at the start of the fake clock, and what others hold of it.
type storedSignIn struct {
	Cookie, Access, Refresh, ProviderRefresh string
	Records                                  map[string]map[string]json.RawMessage
}

// Never write this file anew: it stands for the databases that people have.
func TestAStoredSignInGoesOnWorking(t *testing.T) {
	withRig(t, settings{server: portal}, func(r *rig) {
		var stored storedSignIn
		text := strings.ReplaceAll(string(must(os.ReadFile("testdata/signed-in.json"))), "https://login.example", r.provider.url)
		must(0, json.Unmarshal([]byte(text), &stored))
		for kind, all := range stored.Records {
			for key, value := range all {
				must(0, records.NewTable[json.RawMessage](r.DB, kind).Put(r.Context(), key, value))
			}
		}
		r.provider.set(func(*providerState) { r.provider.live[stored.ProviderRefresh] = "" })
		time.Sleep(time.Minute)

		c, b := r.declared("portal", portalRedirect), r.browser("")
		r.wantStatus("/mcp", stored.Access, http.StatusOK)
		if r.granted(c.refresh(stored.Refresh)); r.provider.asked() != 1 {
			r.Errorf("the provider was asked %d times", r.provider.asked())
		}
		b.http.Jar.SetCookies(must(url.Parse(origin)), []*http.Cookie{{Name: "fentaris_console", Value: stored.Cookie}})
		if back := b.open(c.address()).left; back == nil || !back.Query().Has("code") {
			r.Errorf("the browser's session or its consent is lost: it goes to %v", back)
		}
	})
}
