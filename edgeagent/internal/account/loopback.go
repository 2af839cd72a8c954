package account

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	callbackPath = "/_fentaris/oauth/callback"
	// browserWait is how long a person has to sign in.
	browserWait = 10 * time.Minute
)

// Browser is how a sign-in reaches a person.
type Browser struct {
	// Port is the one on 127.0.0.1 that the browser returns to, or 0 for any.
	Port int
	// Show presents the address at which to sign in.
	Show func(address string)
	// Paste, if set, offers accept what the person types, until it takes that or ctx ends. An error ends the sign-in.
	Paste func(ctx context.Context, accept func(address string) error) error
}

// loopback is where the browser of one sign-in returns to.
type loopback struct {
	redirectURI, state string

	server  *http.Server
	answers chan url.Values
	// over is closed once succeeded says how the sign-in went.
	over      chan struct{}
	succeeded bool
}

func listen(ctx context.Context, port int) (*loopback, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	if err != nil {
		return nil, fmt.Errorf("%w: free that port, or choose another with --callback-port", err)
	}
	l := &loopback{
		redirectURI: "http://" + listener.Addr().String() + callbackPath, state: rand.Text(),
		answers: make(chan url.Values, 1), over: make(chan struct{}),
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET "+callbackPath, l.serve)
	l.server = &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 10 * time.Second, MaxHeaderBytes: 64 << 10}
	go func() { _ = l.server.Serve(listener) }() // It ends at close.
	return l, nil
}

// close tells a waiting browser how the sign-in went.
func (l *loopback) close(succeeded bool) {
	l.succeeded = succeeded
	close(l.over)
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = l.server.Shutdown(ctx) // Only so that the browser gets its page.
	_ = l.server.Close()
}

// offer takes the provider's answer, and reports whether it is to this sign-in. Only the first counts.
func (l *loopback) offer(answer url.Values) bool {
	if subtle.ConstantTimeCompare([]byte(answer.Get("state")), []byte(l.state)) != 1 {
		return false
	}
	select {
	case l.answers <- answer:
	default:
	}
	return true
}

// serve repeats nothing that it is sent: the provider's words go to the terminal.
func (l *loopback) serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	if !l.offer(r.URL.Query()) {
		http.Error(w, "This is not the sign-in that Fentaris is waiting for. Open the address that the terminal shows now.", http.StatusBadRequest)
		return
	}
	select {
	case <-r.Context().Done():
	case <-l.over:
		if l.succeeded {
			fmt.Fprintln(w, "You are signed in. You can close this tab and return to the terminal.")
		} else {
			http.Error(w, "The sign-in did not succeed. The terminal says why.", http.StatusBadRequest)
		}
	}
}

func (l *loopback) acceptPasted(text string) error {
	address, err := url.Parse(strings.Trim(text, " \t'\"<>"))
	switch {
	case err != nil || !strings.HasSuffix(address.Path, callbackPath):
		return fmt.Errorf("it must start with %s", l.redirectURI)
	case !l.offer(address.Query()):
		return errors.New("it is cut short, or from another sign-in")
	}
	return nil
}

// await returns the provider's answer, from the browser or from the person.
func (l *loopback) await(ctx context.Context, browser Browser) (url.Values, error) {
	waiting, stop := context.WithCancelCause(ctx)
	asked := make(chan struct{})
	defer func() {
		stop(nil)
		<-asked // The terminal is as it was.
	}()
	go func() {
		defer close(asked)
		if browser.Paste == nil {
			return
		}
		if err := browser.Paste(waiting, l.acceptPasted); err != nil {
			stop(err)
		}
	}()
	select {
	case answer := <-l.answers:
		return answer, nil
	case <-waiting.Done():
		return nil, context.Cause(waiting)
	case <-time.After(browserWait):
		return nil, fmt.Errorf("the browser did not return to %s within %.0f minutes. If the provider refused that address, pass the port that it knows as --callback-port",
			l.redirectURI, browserWait.Minutes())
	}
}
