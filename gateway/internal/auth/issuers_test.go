package auth

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// age lets time pass, once any fetch that is under way has ended.
func age(by time.Duration) {
	synctest.Wait()
	time.Sleep(by)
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
		"cut off": func(http.ResponseWriter, *http.Request) {},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, "", func(t *testing.T, r *rig) {
				known, next := r.key.Load(), newSigningKey("next")
				r.instead.Store(&outage)
				_, err := r.onMCP(r.uncached(known))
				wantRefusal(t, err, http.StatusServiceUnavailable, "try again shortly")
				answer := httptest.NewRecorder()
				if r.Challenge(answer, r.request("/mcp", ""), err); answer.Header().Get("WWW-Authenticate") != "" || answer.Header().Get("Retry-After") == "" {
					t.Errorf("answered with %v", answer.Header())
				}

				r.instead.Store(nil)
				age(retryAfter)
				if must(r.onMCP(r.uncached(known))); r.warns("signing keys") {
					t.Errorf("after the outage: %q", r.Warnings())
				}

				r.instead.Store(&outage)
				for range 2 {
					age(refetchAfter)
					must(r.onMCP(r.uncached(known)))
				}
				wantRefusal(t, errOf(r.onMCP(r.uncached(next))), http.StatusServiceUnavailable, "try again shortly")
				wantRefusal(t, errOf(r.onMCP(r.uncached(newSigningKey(known.id)))), http.StatusUnauthorized, "not signed")
				if !r.warns("signing keys") || r.log.count("auth.provider_failed") != 2 {
					t.Errorf("two outages were logged %d times, with the warnings %q", r.log.count("auth.provider_failed"), r.Warnings())
				}
			})
		})
	}
}

func TestANewKeyWorksAtOnceAndAWithdrawnOneEndsWithinTheHour(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T, r *rig) {
		first, second := r.key.Load(), newSigningKey("second")
		must(r.onMCP(r.uncached(first)))
		r.key.Store(second)
		must(r.onMCP(r.uncached(second)))
		r.key.Store(first)
		age(time.Hour - time.Second)
		must(r.onMCP(r.uncached(second)))
		age(time.Second)
		wantRefusal(t, errOf(r.onMCP(r.uncached(second))), http.StatusUnauthorized, "not signed")

		none := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"keys":[]}`) })
		r.instead.Store(&none)
		age(refetchAfter)
		wantRefusal(t, errOf(r.onMCP(r.uncached(first))), http.StatusServiceUnavailable, "no signing key")
	})
}

func TestUnknownKeysShareFetchesAndKeepNoNewKeyOut(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T, r *rig) {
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
	})
}

func TestAFailingProviderIsLeftAloneForTwoSeconds(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T, r *rig) {
		down := http.HandlerFunc(http.NotFound)
		r.instead.Store(&down)
		for range 50 {
			wantRefusal(t, errOf(r.onMCP(r.token(nil))), http.StatusServiceUnavailable, "404")
			time.Sleep(100 * time.Millisecond)
		}
		if fetches := r.fetches.Load(); fetches != 3 {
			t.Errorf("in five seconds it was asked %d times", fetches)
		}
	})
}

func TestUnknownKeysCauseTwoFetchesASecond(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T, r *rig) {
		began, token := time.Now(), r.uncached(newSigningKey("unknown"))
		for range 20 {
			wantRefusal(t, errOf(r.onMCP(token)), http.StatusUnauthorized, "not signed")
		}
		if took := time.Since(began); took != 5*time.Second || r.fetches.Load() != 20 {
			t.Errorf("%d fetches, of which ten need not wait, took %s", r.fetches.Load(), took)
		}
	})
}

func TestNoOneWaitsForAProviderThatIsKnownToHang(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T, r *rig) {
		must(r.onMCP(r.token(nil)))
		hang := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		r.instead.Store(&hang)
		for _, wait := range []time.Duration{10 * time.Second, 0} {
			age(time.Hour)
			began := time.Now()
			must(r.onMCP(r.token(nil)))
			if took := time.Since(began); took != wait {
				t.Errorf("it waited %s, not %s", took, wait)
			}
		}
		age(issuerTimeout)
	})
}
