package auth

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// age makes all that is known of the provider older.
func (r *rig) age(by time.Duration) {
	from := r.issuer(r.url)
	_, _, _ = from.fetching.Do("", func() (any, error) { return nil, nil }) // Waits for a fetch that is under way.
	state := *from.state.Load()
	state.discovered, state.fetched, state.tried = state.discovered.Add(-by), state.fetched.Add(-by), state.tried.Add(-by)
	from.state.Store(&state)
}

// uncached is a good token that has not been seen before.
func (r *rig) uncached(key *signingKey) string {
	return r.tokenBy(key, jwt.MapClaims{"jti": rand.Text()})
}

func TestAProvidersOutageIsNeverTheTokensFault(t *testing.T) {
	for name, outage := range map[string]http.HandlerFunc{
		"503":        func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
		"a page":     func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<h1>Back soon</h1>") },
		"other JSON": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"error":"busy"}`) },
		"too large": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, strings.Repeat(" ", maxIssuerAnswer), `{"keys":[]}`)
		},
		"cut off": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "")
			known, next := r.key.Load(), newSigningKey("next")
			r.instead.Store(&outage)
			_, err := r.onMCP(r.uncached(known))
			wantRefusal(t, err, http.StatusServiceUnavailable, "try again shortly")
			answer := httptest.NewRecorder()
			if r.Challenge(answer, r.request("/mcp", ""), err); answer.Header().Get("WWW-Authenticate") != "" || answer.Header().Get("Retry-After") == "" {
				t.Errorf("answered with %v", answer.Header())
			}

			r.instead.Store(nil)
			r.age(retryAfter)
			if must(r.onMCP(r.uncached(known))); r.warns("signing keys") {
				t.Errorf("after the outage: %q", r.Warnings())
			}

			r.instead.Store(&outage)
			for range 2 {
				r.age(refetchAfter)
				must(r.onMCP(r.uncached(known)))
			}
			wantRefusal(t, errOf(r.onMCP(r.uncached(next))), http.StatusServiceUnavailable, "try again shortly")
			wantRefusal(t, errOf(r.onMCP(r.uncached(newSigningKey(known.id)))), http.StatusUnauthorized, "not signed")
			if !r.warns("signing keys") || r.log.count("auth.provider_failed") != 2 {
				t.Errorf("two outages were logged %d times, with the warnings %q", r.log.count("auth.provider_failed"), r.Warnings())
			}
		})
	}
}

func TestANewKeyWorksAtOnceAndAWithdrawnOneEndsWithinTheHour(t *testing.T) {
	r := newRig(t, "")
	first, second := r.key.Load(), newSigningKey("second")
	must(r.onMCP(r.uncached(first)))
	r.key.Store(second)
	must(r.onMCP(r.uncached(second)))
	r.key.Store(first)
	r.age(refetchAfter)
	wantRefusal(t, errOf(r.onMCP(r.uncached(second))), http.StatusUnauthorized, "not signed")

	none := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"keys":[]}`) })
	r.instead.Store(&none)
	r.age(refetchAfter)
	wantRefusal(t, errOf(r.onMCP(r.uncached(first))), http.StatusServiceUnavailable, "no signing key")
}

func TestUnknownKeysShareFetchesAndKeepNoNewKeyOut(t *testing.T) {
	r := newRig(t, "")
	must(r.onMCP(r.token(nil)))
	r.key.Store(newSigningKey("rotated"))
	var callers sync.WaitGroup
	for i := range 100 {
		token := r.uncached(newSigningKey(fmt.Sprint(i)))
		callers.Go(func() { wantRefusal(t, errOf(r.onMCP(token)), http.StatusUnauthorized, "not signed") })
	}
	must(r.onMCP(r.token(nil)))
	if callers.Wait(); r.fetches.Load() > 30 {
		t.Errorf("the provider was asked %d times", r.fetches.Load())
	}
}
