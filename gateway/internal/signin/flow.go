package signin

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

const (
	// flowCookie begins the name of a cookie that holds one sign-in under way, so that a stranger costs no storage.
	flowCookie   = "fentaris_sign_in_"
	flowLifetime = 10 * time.Minute
	// MaxNext keeps the address to return to within what a browser stores of a cookie.
	MaxNext = 2800
	// maxFlowBytes keeps all of a browser's flows within what load balancers take of a header.
	maxFlowBytes = 6 << 10
	// exchangeRate and exchangeBurst bound how often one sender can have the gateway ask a provider for tokens.
	exchangeRate, exchangeBurst = 2, 50
)

// flow is a sign-in at a provider that is under way. Its state, nonce and verifier all follow from the secret.
type flow struct{ secret, issuer, next string }

func (f flow) state() string    { return hash("state", f.secret)[:32] }
func (f flow) nonce() string    { return hash("nonce", f.secret)[:32] }
func (f flow) verifier() string { return hash("verifier", f.secret) }

func cookieFor(state string) string { return flowCookie + hash("cookie", state)[:8] }

// Begin returns the address at which the browser signs in with an oidc block's provider, to come back to next.
func (s *Service) Begin(w http.ResponseWriter, r *http.Request, issuer, next string) (string, error) {
	to, err := s.provider(r.Context(), issuer)
	if err != nil {
		return "", err
	}
	begun := flow{rand.Text(), issuer, next}
	value := strings.Join([]string{begun.secret, begun.issuer, begun.next}, "\n")
	s.dropOldFlows(w, r, maxFlowBytes-len(value)*4/3)
	s.setCookie(w, cookieFor(begun.state()), value, flowLifetime)
	return to.authorizeURL(begun), nil
}

// dropOldFlows keeps the newest flows that fit in room. A browser sends its oldest cookie first.
func (s *Service) dropOldFlows(w http.ResponseWriter, r *http.Request, room int) {
	for _, cookie := range slices.Backward(r.Cookies()) {
		if !strings.HasPrefix(cookie.Name, flowCookie) {
			continue
		}
		if room -= len(cookie.Name) + len(cookie.Value); room < 0 {
			s.setCookie(w, cookie.Name, "", 0)
		}
	}
}

// Finish takes the provider's answer and starts the session. It returns where the browser was going, also with an error.
func (s *Service) Finish(w http.ResponseWriter, r *http.Request) (next string, _ error) {
	begun, found := flowOf(r)
	if !found {
		return "", failed("this browser did not start that sign-in, or it took too long")
	}
	s.setCookie(w, cookieFor(begun.state()), "", 0)
	token, err := s.redeem(r, begun)
	if err != nil {
		return begun.next, err
	}
	who, err := s.Auth.SignIn(r, token, begun.nonce())
	if err != nil {
		return begun.next, err
	}
	return begun.next, s.admit(w, r, who, token)
}

func flowOf(r *http.Request) (flow, bool) {
	state := r.FormValue("state")
	cookie, err := r.Cookie(cookieFor(state))
	if err != nil {
		return flow{}, false
	}
	parts := strings.SplitN(valueOf(cookie), "\n", 3)
	if len(parts) < 3 {
		return flow{}, false
	}
	begun := flow{parts[0], parts[1], parts[2]}
	return begun, begun.state() == state
}

func (s *Service) redeem(r *http.Request, begun flow) (*oauth2.Token, error) {
	from, err := s.provider(r.Context(), begun.issuer)
	switch code, named := r.FormValue("error"), r.FormValue("iss"); {
	case err != nil:
		return nil, err
	case named != "" && named != from.spec.Issuer:
		return nil, failed("the answer came from another identity provider than the one that was asked")
	case code == "temporarily_unavailable" || code == "server_error":
		return nil, fmt.Errorf("the identity provider has a fault of its own (%s): try again shortly", code)
	case r.FormValue("code") == "":
		return nil, failed("the identity provider refused (%.200s)", code)
	case !s.exchanges.Allow(s.Auth.Sender(r), time.Now()):
		return nil, &adminapi.Error{Status: http.StatusTooManyRequests, Message: fmt.Sprintf(
			"too many sign-ins at once (the limit is %d a second from one address): try again shortly", exchangeRate)}
	}
	return from.redeem(r.Context(), r.FormValue("code"), begun.verifier())
}
