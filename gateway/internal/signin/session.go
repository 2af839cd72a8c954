package signin

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/store"
)

const (
	// sessionCookie holds the key of the user's record, a dot, and a secret.
	sessionCookie   = "fentaris_console"
	visitorCookie   = "fentaris_visitor"
	sessionLifetime = 8 * time.Hour
	// maxSessions is for each user. One more ends the oldest.
	maxSessions = 20
)

// Session is a browser that has signed in.
type Session struct {
	// Who is the person as they stand now.
	Who auth.Principal
	// FormToken is what the session's forms carry.
	FormToken string
	// Ticket opens the provider's session. One by key has none.
	Ticket Ticket
	cookie string
}

// userSessions is one user's sign-ins, oldest first.
type userSessions struct {
	Sessions []session `json:"sessions"`
}

type session struct {
	// Hash is that of the cookie.
	Hash      string         `json:"hash"`
	Who       auth.Principal `json:"who"`
	ExpiresAt time.Time      `json:"expires_at"`
	// FormToken is that of the session which this one replaced, so that the forms in other tabs go on working.
	FormToken string `json:"form_token,omitzero"`
}

// Expiry implements records.Expiring.
func (u userSessions) Expiry() time.Time {
	if len(u.Sessions) == 0 {
		return time.Now()
	}
	return u.Sessions[len(u.Sessions)-1].ExpiresAt
}

// Admit starts a session for someone who has proved who they are with a key.
func (s *Service) Admit(w http.ResponseWriter, r *http.Request, who auth.Principal) error {
	return s.admit(w, r, who, nil)
}

// admit starts a session in place of the one that the browser had. Only a sign-in at a provider has an answer.
func (s *Service) admit(w http.ResponseWriter, r *http.Request, who auth.Principal, answer *oauth2.Token) error {
	key := hash("user", who.User)
	cookie := key + "." + rand.Text()
	started := session{Hash: hash("session", cookie), Who: who, ExpiresAt: time.Now().Add(sessionLifetime)}
	if earlier, err := s.Resume(r); err == nil && earlier.Who.User == who.User {
		started.FormToken = earlier.FormToken
	}
	_, err := s.sessions.Upsert(r.Context(), key, func(user *userSessions, _ bool) error {
		user.Sessions = append(user.Sessions[max(0, len(user.Sessions)-maxSessions+1):], started)
		return nil
	})
	if err == nil {
		err = s.endPresented(r)
	}
	if err == nil && who.Method == auth.ByOIDC {
		err = s.keepProviderSession(r.Context(), ticketOf(cookie), started, answer)
	}
	if err != nil {
		return err
	}
	s.setCookie(w, sessionCookie, cookie, sessionLifetime)
	s.Audit.Record(store.AuditEntry{Action: "console.sign_in", User: who.User, Credential: who.Credential, Client: who.Client, Outcome: observe.OK})
	return nil
}

// presented returns the session cookies of a request, newest first. A browser can also hold one that an earlier
// release set on a longer path, and sends that first.
func (s *Service) presented(r *http.Request) (cookies []string) {
	for _, cookie := range slices.Backward(append(r.CookiesNamed(s.ownCookie()), r.CookiesNamed(sessionCookie)...)) {
		if value := valueOf(cookie); strings.IndexByte(value, '.') == 2*sha256.Size && len(cookies) < 3 && !slices.Contains(cookies, value) {
			cookies = append(cookies, value)
		}
	}
	return cookies
}

// ownCookie is a name that no gateway at another origin uses.
func (s *Service) ownCookie() string {
	return sessionCookie + "_" + hash("origin", s.Auth.Origin())[:8]
}

// Preserve keeps a session through a visit to another port of this host. A browser has one set of cookies for all
// ports, so signing in to another gateway there would end it.
func (s *Service) Preserve(w http.ResponseWriter, session Session) {
	s.setCookie(w, s.ownCookie(), session.cookie, sessionLifetime)
}

func userKeyOf(cookie string) string { return cookie[:2*sha256.Size] }

// ErrSignedOut means that the person must sign in. Any other error means that the gateway cannot tell.
var ErrSignedOut = errors.New("not signed in")

// Resume returns the session of a request.
func (s *Service) Resume(r *http.Request) (Session, error) {
	for _, cookie := range s.presented(r) {
		user, err := s.sessions.Get(r.Context(), userKeyOf(cookie))
		if err != nil && !errors.Is(err, records.ErrNotFound) {
			return Session{}, err
		}
		for _, known := range user.Sessions {
			if known.Hash == hash("session", cookie) && time.Now().Before(known.ExpiresAt) {
				return s.resume(r, known, cookie)
			}
		}
	}
	return Session{}, ErrSignedOut
}

func (s *Service) resume(r *http.Request, known session, cookie string) (resumed Session, err error) {
	resumed.FormToken, resumed.cookie = cmp.Or(known.FormToken, hash("form", cookie)), cookie
	if known.Who.Method == auth.ByOIDC {
		known.Who.Expires = known.ExpiresAt // The ID token only began the session, which is the credential now.
		resumed.Ticket = ticketOf(cookie)
	}
	if resumed.Who, err = s.Auth.Resume(r, known.Who); err != nil && auth.StatusOf(err) != http.StatusServiceUnavailable {
		err = ErrSignedOut
	}
	return resumed, err
}

// Visitor returns what the forms of a browser that does not sign in carry, and gives it a cookie for that if it has none.
func (s *Service) Visitor(w http.ResponseWriter, r *http.Request) (formToken string) {
	var secret string
	if cookie, err := r.Cookie(visitorCookie); err == nil {
		secret = valueOf(cookie)
	}
	if secret == "" {
		secret = rand.Text()
		s.setCookie(w, visitorCookie, secret, sessionLifetime)
	}
	return hash("visitor", secret)
}

// End signs a browser out. The clients that it let in stay.
func (s *Service) End(w http.ResponseWriter, r *http.Request) error {
	err := s.endPresented(r)
	if err == nil {
		s.setCookie(w, sessionCookie, "", 0)
	}
	return err
}

func (s *Service) endPresented(r *http.Request) (err error) {
	for _, cookie := range s.presented(r) {
		err = errors.Join(err, s.endSession(r.Context(), userKeyOf(cookie), hash("session", cookie)))
	}
	return err
}

func (s *Service) endSession(ctx context.Context, userKey, sessionHash string) error {
	_, err := s.sessions.Update(ctx, userKey, func(user *userSessions) error {
		at := slices.IndexFunc(user.Sessions, func(known session) bool { return known.Hash == sessionHash })
		if at < 0 {
			return records.ErrNotFound
		}
		user.Sessions = slices.Delete(user.Sessions, at, at+1)
		return nil
	})
	if errors.Is(err, records.ErrNotFound) {
		return nil
	}
	return err
}
