package oauthclient

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/netguard"
	"github.com/fentaris/fentaris-go/engine/oauthclient/oauthtest"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// pipes is a listener in memory, which lets a test's clock be a fake one.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (p pipes) Close() error { close(p); return nil }
func (pipes) Addr() net.Addr { return nil }

// account is alice's, just after her sign-in.
type account struct {
	*testing.T
	*oauthtest.Provider
	server *Server
	store  *store
	first  *Grant
	keeper *keeper
	source upstream.TokenSource
}

// withAccount runs a test on a fake clock. Tokens last an hour.
func withAccount(t *testing.T, options oauthtest.Options, test func(a *account)) {
	var endpoints http.Handler
	options.Wrap = func(handler http.Handler) http.Handler { endpoints = handler; return handler }
	p := oauthtest.Start(t, options)
	synctest.Test(t, func(t *testing.T) {
		listener, mux := make(pipes), http.NewServeMux()
		mux.Handle("/", endpoints)
		mux.Handle("localhost/", p.Guard(http.NotFoundHandler()))
		web := &http.Server{Handler: mux}
		go func() { _ = web.Serve(listener) }()
		t.Cleanup(func() { _ = web.Close() })
		a := &account{T: t, Provider: p, server: newServer("http://localhost/mcp", catalog.OAuth{ClientID: options.ClientID})}
		a.server.guard = netguard.Guard{Proxy: http.ProxyURL(nil), Dial: func(*net.Dialer, context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			listener <- far
			return disguised{near, &net.TCPAddr{IP: net.IPv6loopback}}, nil
		}}
		if options.ClientSecret != "" {
			a.server.Secret = secret(options.ClientSecret)
		}
		a.first = signIn(t, a.server, p)
		a.store = newStore(a.first)
		a.keeper = a.store.keeper(t)
		a.source = a.server.Source(a.keeper)
		test(a)
	})
}

func (a *account) token() (string, error) { return a.source.Token(a.Context()) }

func (a *account) refused(token string, resent bool) (string, error) {
	return a.source.Refused(a.Context(), upstream.Refusal{Status: http.StatusUnauthorized, Token: token, Resent: resent})
}

func (a *account) wantRefreshes(want int) {
	a.Helper()
	synctest.Wait()
	if counts := a.Counts(); counts.Refreshes != want || counts.Reuses > 0 {
		a.Fatalf("got %+v, want %d refreshes and no reuse", counts, want)
	}
}

func (a *account) hold() (release func()) {
	_, release = a.HoldRefreshes()
	a.Cleanup(release)
	return release
}

func TestAGoodTokenCostsNothing(t *testing.T) {
	k := newStore(&Grant{AccessToken: "a", RefreshToken: "r", Expires: time.Now().Add(time.Hour)}).keeper(t)
	source, ctx := (&Server{}).Source(k), t.Context()
	wantEqual(t, testing.AllocsPerRun(100, func() { must(source.Token(ctx)); source.Accepted() }), 0)
	wantEqual(t, k.locks.Load(), 0)
}

func TestATokenIsRenewedBeforeAnyoneMustWait(t *testing.T) {
	withAccount(t, oauthtest.Options{}, func(a *account) {
		time.Sleep(54 * time.Minute)
		must(a.token())
		a.wantRefreshes(0)
		time.Sleep(2 * time.Minute)
		release := a.hold()
		for range 3 {
			wantEqual(t, must(a.token()), a.first.AccessToken)
			a.wantRefreshes(1)
		}
		release()
		synctest.Wait()
		wantEqual(t, must(a.token()), a.store.grant.Load().AccessToken)
		wantEqual(t, a.store.saves.Load(), 1)
	})
}

func TestManyCallersInThreeProcessesRefreshOnce(t *testing.T) {
	withAccount(t, oauthtest.Options{}, func(a *account) {
		sources := []upstream.TokenSource{a.source, a.server.Source(a.store.keeper(a)), a.server.Source(a.store.keeper(a))}
		for round := 1; round <= 4; round++ {
			stale, release := a.store.grant.Load().AccessToken, a.hold()
			ask := func(source upstream.TokenSource) (string, error) {
				return source.Refused(a.Context(), unauthorized(stale))
			}
			if round%2 == 0 {
				time.Sleep(time.Hour)
				ask = func(source upstream.TokenSource) (string, error) { return source.Token(a.Context()) }
			}
			var callers sync.WaitGroup
			for i := range 60 {
				callers.Go(func() {
					token := must(ask(sources[i%3]))
					wantEqual(t, token, a.store.grant.Load().AccessToken) // It is stored before it is used.
					wantEqual(t, token == stale, false)
				})
			}
			synctest.Wait()
			release()
			callers.Wait()
			a.wantRefreshes(round)
			wantEqual(t, int(a.store.locks.Load()), 3*round)
		}
	})
}

func TestACallerWhoGivesUpLosesNothing(t *testing.T) {
	withAccount(t, oauthtest.Options{}, func(a *account) {
		time.Sleep(time.Hour)
		release := a.hold()
		ctx, cancel := context.WithTimeout(a.Context(), time.Second)
		defer cancel()
		wantFault(t, errOf(a.source.Token(ctx)), unavailable, "")
		release()
		a.keeper.tasks.Wait()
		wantEqual(t, a.User(a.store.grant.Load().AccessToken), "alice")
		must(a.refused(must(a.token()), false))
		a.wantRefreshes(2)
	})
}

func TestAnOwnerThatIsStoppingSpendsNoRefreshToken(t *testing.T) {
	withAccount(t, oauthtest.Options{}, func(a *account) {
		a.keeper.stopped.Store(true)
		wantFault(t, errOf(a.refused(a.first.AccessToken, false)), unavailable, "stopping")
		a.wantRefreshes(0)
	})
}

func TestARefreshTokenThatIsNotRotatedIsKept(t *testing.T) {
	withAccount(t, oauthtest.Options{NoRotation: true, ClientID: "abc", ClientSecret: "hush"}, func(a *account) {
		for range 2 {
			time.Sleep(time.Hour)
			wantEqual(t, a.User(must(a.token())), "alice")
		}
		wantEqual(t, a.store.grant.Load().RefreshToken, a.first.RefreshToken)
	})
}

func TestAnOutageIsNoDisconnection(t *testing.T) {
	withAccount(t, oauthtest.Options{}, func(a *account) {
		a.SetDown(true)
		time.Sleep(58 * time.Minute)
		for range 1200 {
			wantEqual(t, must(a.token()), a.first.AccessToken)
			time.Sleep(100 * time.Millisecond)
		}
		if tries := a.Counts().WhileDown; tries < 5 || tries > 20 {
			t.Errorf("the provider was asked %d times in two minutes", tries)
		}
		details := wantFault(t, errOf(a.token()), unavailable, "HTTP 503").Details
		wantEqual(t, details.Reason == "provider" && details.RetryAfterMs > 0 && details.RetryAfterMs <= 10_000, true)
		wantEqual(t, a.store.saves.Load(), 0)
		a.SetDown(false)
		time.Sleep(time.Duration(details.RetryAfterMs+1) * time.Millisecond)
		wantEqual(t, a.User(must(a.token())), "alice")
	})
}

func TestASilentProviderHoldsTheLockForLessThanMaxRefresh(t *testing.T) {
	withAccount(t, oauthtest.Options{}, func(a *account) {
		a.hold()
		start := time.Now()
		wantFault(t, errOf(a.refused(a.first.AccessToken, false)), unavailable, "did not answer in time")
		wantEqual(t, time.Since(start) < MaxRefresh && len(a.store.lock) == 0, true)
	})
}

func TestOnlyInvalidGrantEndsAnAccount(t *testing.T) {
	w := newWorld(t)
	s := w.server(catalog.OAuth{ClientID: "abc"})
	grant := must(finish(t, s))
	for _, test := range []struct {
		status int
		body   string
		ends   bool
	}{
		{400, `{"error":"invalid_grant"}`, true},
		{200, `error=bad_refresh_token`, true},
		{200, `{"ok":false,"error":"invalid_refresh_token"}`, true},
		{500, `{"error":"invalid_grant"}`, false},
		{429, ``, false},
		{401, `{"error":"invalid_client"}`, false},
		{400, `{"error":"invalid_request","error_description":"invalid_grant"}`, false},
		{403, `<html>Are you a robot?`, false},
		{404, ``, false},
		{200, `<html>`, false},
		{200, `{"access_token":"a\r\nb"}`, false},
		{200, `{"access_token":"a","token_type":"DPoP"}`, false},
	} {
		w.text(tokenAt, test.status, test.body, "Retry-After", "90")
		k := newStore(grant).keeper(t)
		_, err := s.Source(k).Refused(t.Context(), unauthorized(grant.AccessToken))
		wantEqual(t, k.grant.Load().Ended, test.ends)
		if test.ends {
			wantFault(t, err, fault.AccountRequired, whyEnded)
			continue
		}
		details := wantFault(t, err, unavailable, "").Details
		wantEqual(t, details.Reason, "provider")
		wantEqual(t, details.RetryAfterMs > 80_000, test.status >= 429)
		wantEqual(t, k.saves.Load(), 0)
	}
}

func TestARefreshedGrantOutlastsAFailingStore(t *testing.T) {
	t.Run("a short failure", func(t *testing.T) {
		withAccount(t, oauthtest.Options{}, func(a *account) {
			time.Sleep(time.Hour)
			a.store.failure.Store(&errStore)
			time.AfterFunc(20*time.Second, func() { a.store.failure.Store(nil) })
			other := a.server.Source(a.store.keeper(a))
			time.AfterFunc(time.Second, func() { must(other.Token(a.Context())) })
			wantEqual(t, a.User(must(a.token())), "alice")
			a.wantRefreshes(1)
		})
	})
	// fail leaves a refreshed grant that could not be saved, and a store that works again.
	fail := func(a *account) {
		time.Sleep(time.Hour)
		a.store.failure.Store(&errStore)
		start := time.Now()
		wantFault(a.T, errOf(a.token()), unavailable, "could not be stored")
		wantEqual(a.T, time.Since(start) < MaxRefresh && len(a.store.lock) == 0, true)
		a.store.failure.Store(nil)
	}
	t.Run("the next call saves it", func(t *testing.T) {
		withAccount(t, oauthtest.Options{}, func(a *account) {
			fail(a)
			time.Sleep(firstPause)
			wantEqual(t, a.User(must(a.token())), "alice")
			a.wantRefreshes(1)
		})
	})
	t.Run("no call comes", func(t *testing.T) {
		withAccount(t, oauthtest.Options{}, func(a *account) {
			fail(a)
			a.store.failure.Store(&errStore)
			time.Sleep(5 * time.Minute)
			a.store.failure.Store(nil)
			time.Sleep(3 * time.Second)
			wantEqual(t, a.User(a.store.grant.Load().AccessToken), "alice")
			a.wantRefreshes(1)
		})
	})
	t.Run("another process took it for ended", func(t *testing.T) {
		withAccount(t, oauthtest.Options{}, func(a *account) {
			fail(a)
			a.store.grant.Store(&Grant{ID: a.first.ID, Ended: true})
			time.Sleep(3 * time.Second)
			wantEqual(t, a.User(a.store.grant.Load().AccessToken), "alice")
		})
	})
	t.Run("the person signed in again", func(t *testing.T) {
		withAccount(t, oauthtest.Options{}, func(a *account) {
			fail(a)
			again := signIn(a.T, a.server, a.Provider)
			a.store.grant.Store(again)
			time.Sleep(3 * time.Second)
			wantEqual(t, must(a.token()), again.AccessToken)
			wantEqual(t, a.store.saves.Load(), 0)
		})
	})
	t.Run("a later sign-in has ended", func(t *testing.T) {
		withAccount(t, oauthtest.Options{}, func(a *account) {
			fail(a)
			a.store.grant.Store(&Grant{ID: "later", Ended: true})
			time.Sleep(3 * time.Second)
			wantFault(t, errOf(a.token()), fault.AccountRequired, whyEnded)
		})
	})
	t.Run("the account is gone", func(t *testing.T) {
		withAccount(t, oauthtest.Options{}, func(a *account) {
			a.store.failure.Store(new(error(a.keeper.Required("it is gone"))))
			wantFault(t, errOf(a.refused(a.first.AccessToken, false)), fault.AccountRequired, "it is gone")
			a.store.failure.Store(nil)
			time.Sleep(time.Minute)
			wantEqual(t, a.store.locks.Load(), 1)
		})
	})
}

func TestAServerThatTakesNoToken(t *testing.T) {
	for _, greetsAnyone := range []bool{false, true} {
		withAccount(t, oauthtest.Options{}, func(a *account) {
			for range 100 {
				if greetsAnyone {
					a.source.Accepted()
					synctest.Wait()
				}
				token, err := a.refused(must(a.token()), false)
				if err == nil {
					_, err = a.refused(token, true)
				}
				wantFault(t, err, fault.AccountRequired, whyRefused)
				wantEqual(t, a.store.grant.Load().Refused, true)
				time.Sleep(time.Second)
			}
			if greetsAnyone {
				a.wantRefreshes(5)
				return
			}
			a.wantRefreshes(4)
			a.source.Accepted()
			synctest.Wait()
			wantEqual(t, a.store.grant.Load().Refused, false)
			wantEqual(t, a.store.saves.Load(), 6)
			must(a.refused(must(a.token()), false))
		})
	}
}

func TestASecondRefusalOfAReplacedTokenMarksNothing(t *testing.T) {
	withAccount(t, oauthtest.Options{}, func(a *account) {
		must(a.refused(a.first.AccessToken, false))
		wantFault(t, errOf(a.refused(a.first.AccessToken, true)), unavailable, "try again")
		wantEqual(t, a.store.grant.Load().Refused, false)
	})
}

func TestWithNoRefreshTokenOnlyASignInHelps(t *testing.T) {
	withAccount(t, oauthtest.Options{NoRefresh: true}, func(a *account) {
		time.Sleep(time.Hour - time.Second)
		for range 2 {
			wantFault(t, errOf(a.refused(must(a.token()), false)), fault.AccountRequired, whyRefused)
		}
		wantEqual(t, a.store.grant.Load().Refused && a.store.locks.Load() == 1, true)
		time.Sleep(time.Second)
		wantFault(t, errOf(a.token()), fault.AccountRequired, whyExpired)
	})
}

func TestAForgottenRegistrationRefusesButDoesNotEnd(t *testing.T) {
	withAccount(t, oauthtest.Options{}, func(a *account) {
		a.ForgetClients()
		time.Sleep(time.Hour)
		for range 2 {
			wantFault(t, errOf(a.token()), fault.AccountRequired, whyUnregistered)
		}
		grant := a.store.grant.Load()
		wantEqual(t, grant.Refused && !grant.Ended && a.store.locks.Load() == 1, true)
		signIn(a.T, a.server, a.Provider)
	})
}

func TestScopesThatACallWants(t *testing.T) {
	withAccount(t, oauthtest.Options{Scopes: []string{"read"}}, func(a *account) {
		want := func(status int, scopes string) error {
			return errOf(a.source.Refused(a.Context(), upstream.Refusal{
				Status: status, Token: a.first.AccessToken, Challenges: []string{fmt.Sprintf("Bearer error=insufficient_scope, scope=%q", scopes)},
			}))
		}
		token, err := a.source.Refused(a.Context(), upstream.Refusal{Status: 403, Challenges: []string{`Bearer error="other", scope="admin"`}})
		wantEqual(t, token == "" && err == nil, true)
		wantFault(t, want(403, ""), fault.AccountRequired, "does not say which")
		wantFault(t, want(403, "write x"+a.first.AccessToken), fault.AccountRequired, "than you have given (write)")
		wantFault(t, want(401, "write"), fault.AccountRequired, "than you have given (write)")
		wantEqual(t, a.store.locks.Load(), 1)
		wantFault(t, want(403, "read"), fault.AccountRequired, "may not help")

		time.Sleep(time.Hour)
		must(a.token())
		wantEqual(t, strings.Join(a.store.grant.Load().StepUp(), " "), "read write")
		for i := range 2 * maxScopes {
			wantFault(t, want(403, fmt.Sprint("s", i)), fault.AccountRequired, "")
		}
		wanted := a.store.grant.Load().Wanted
		wantEqual(t, fmt.Sprint(len(wanted), wanted[len(wanted)-1]), "100s199")
	})
}

func TestClientCredentials(t *testing.T) {
	withAccount(t, oauthtest.Options{ClientID: "robot", ClientSecret: "hush", Scopes: []string{"read"}}, func(a *account) {
		a.server.OAuth.Flow = catalog.FlowClientCredentials
		a.source = a.server.ClientCredentials()
		fetched := func(want int) { t.Helper(); synctest.Wait(); wantEqual(t, a.Counts().ClientTokens, want) }
		var callers sync.WaitGroup
		for range 50 {
			callers.Go(func() { wantEqual(t, a.User(must(a.token())), "robot") })
		}
		callers.Wait()
		fetched(1)

		first := must(a.token())
		time.Sleep(57 * time.Minute)
		wantEqual(t, must(a.token()), first)
		fetched(2)
		second := must(a.refused(first, false))
		fetched(2)
		third := must(a.refused(second, false))
		wantFault(t, errOf(a.refused(third, true)), unavailable, "does not take the token")
		wantFault(t, errOf(a.refused(third, false)), unavailable, "does not take the token")
		wantFault(t, errOf(a.source.Refused(a.Context(), upstream.Refusal{Status: 403, Challenges: []string{"Bearer error=insufficient_scope, scope=write"}})), unavailable, "[write]")
		fetched(3)

		a.SetDown(true)
		time.Sleep(time.Hour - time.Second)
		wantEqual(t, must(a.token()), third)
		time.Sleep(time.Second)
		wantFault(t, errOf(a.token()), unavailable, "HTTP 503")
		tries := a.Counts().WhileDown
		wantFault(t, errOf(a.token()), unavailable, "HTTP 503")
		wantEqual(t, a.Counts().WhileDown, tries)

		a.SetDown(false)
		a.server.Secret = secret("wrong")
		time.Sleep(longestPause)
		wantFault(t, errOf(a.token()), unavailable, "check client_id and client_secret")
		a.server.Secret = secret("hush")
		time.Sleep(longestPause)
		wantEqual(t, a.User(must(a.token())), "robot")
	})
}
