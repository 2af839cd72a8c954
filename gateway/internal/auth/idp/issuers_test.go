package idp

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fentaris/fentaris-go/gateway/internal/auth/idp/idptest"
)

// age lets time pass, once any fetch that is under way has ended.
func age(by time.Duration) {
	synctest.Wait()
	time.Sleep(by)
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
			onFakeClock(t, func(t *testing.T, r *rig) {
				known, next := r.Key.Load(), idptest.NewKey("next")
				r.Instead.Store(&outage)
				r.cannotTell(r.TokenBy(known, nil), "try again shortly")

				r.Instead.Store(nil)
				age(RetryAfter)
				if r.accepts(r.TokenBy(known, nil)); r.warnsOfKeys() {
					t.Errorf("after the outage: %q", r.Warnings())
				}

				r.Instead.Store(&outage)
				for range 2 {
					age(refetchAfter)
					r.accepts(r.TokenBy(known, nil))
				}
				r.cannotTell(r.TokenBy(next, nil), "try again shortly")
				r.refuses(r.TokenBy(idptest.NewKey(known.ID), nil), "not signed")
				if !r.warnsOfKeys() || r.outages.Load() != 2 {
					t.Errorf("two outages were logged %d times, with the warnings %q", r.outages.Load(), r.Warnings())
				}
			})
		})
	}
}

func TestANewKeyWorksAtOnceAndAWithdrawnOneEndsWithinTheHour(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		first, second := r.Key.Load(), idptest.NewKey("second")
		r.accepts(r.TokenBy(first, nil))
		r.Key.Store(second)
		r.accepts(r.TokenBy(second, nil))
		r.Key.Store(first)
		age(time.Hour - time.Second)
		r.accepts(r.TokenBy(second, nil))
		age(time.Second)
		r.refuses(r.TokenBy(second, nil), "not signed")

		none := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"keys":[]}`) })
		r.Instead.Store(&none)
		age(refetchAfter)
		r.cannotTell(r.TokenBy(first, nil), "no signing key")
	})
}

func TestUnknownKeysShareFetchesAndKeepNoNewKeyOut(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		r.accepts(r.Token(nil))
		r.Key.Store(idptest.NewKey("rotated"))
		var callers sync.WaitGroup
		for i := range 100 {
			token := r.TokenBy(idptest.NewKey(fmt.Sprint(i)), nil)
			callers.Go(func() { r.refuses(token, "not signed") })
		}
		r.accepts(r.Token(nil))
		if callers.Wait(); r.Fetches.Load() > 30 {
			t.Errorf("the provider was asked %d times", r.Fetches.Load())
		}
	})
}

func TestAFailingProviderIsLeftAloneForTwoSeconds(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		down := http.HandlerFunc(http.NotFound)
		r.Instead.Store(&down)
		for range 50 {
			r.cannotTell(r.Token(nil), "404")
			time.Sleep(100 * time.Millisecond)
		}
		if fetches := r.Fetches.Load(); fetches != 3 {
			t.Errorf("in five seconds it was asked %d times", fetches)
		}
	})
}

func TestUnknownKeysCauseTwoFetchesASecond(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		began, token := time.Now(), r.TokenBy(idptest.NewKey("unknown"), nil)
		for range 20 {
			r.refuses(token, "not signed")
		}
		if took := time.Since(began); took != 5*time.Second || r.Fetches.Load() != 20 {
			t.Errorf("%d fetches, of which ten need not wait, took %s", r.Fetches.Load(), took)
		}
	})
}

func TestNoOneWaitsForAProviderThatIsKnownToHang(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		r.accepts(r.Token(nil))
		hang := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		r.Instead.Store(&hang)
		for _, wait := range []time.Duration{10 * time.Second, 0} {
			age(time.Hour)
			began := time.Now()
			r.accepts(r.Token(nil))
			if took := time.Since(began); took != wait {
				t.Errorf("it waited %s, not %s", took, wait)
			}
		}
		age(issuerTimeout)
	})
}
