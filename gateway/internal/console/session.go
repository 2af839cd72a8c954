package console

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/store"
)

const (
	sessionCookie   = "fentaris_console"
	sessionLifetime = 8 * time.Hour
	// maxSessions is for each user. One more ends the oldest.
	maxSessions = 20
)

// userSessions is one user's sign-ins, oldest first.
type userSessions struct {
	Sessions []session `json:"sessions"`
}

type session struct {
	// Hash is that of the cookie.
	Hash      string         `json:"hash"`
	Who       auth.Principal `json:"who"`
	ExpiresAt time.Time      `json:"expires_at"`
}

// Expiry implements records.Expiring.
func (u userSessions) Expiry() time.Time {
	if len(u.Sessions) == 0 {
		return time.Now()
	}
	return u.Sessions[len(u.Sessions)-1].ExpiresAt
}

func hash(purpose, text string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(purpose+" "+text)))
}

// startSession sets a cookie that holds the key of the user's record, a dot, and a secret.
func (c *console) startSession(ctx context.Context, w http.ResponseWriter, who auth.Principal) error {
	key := hash("user", who.User)
	cookie := key + "." + rand.Text()
	_, err := c.sessions.Upsert(ctx, key, func(user *userSessions, _ bool) error {
		kept := user.Sessions[max(0, len(user.Sessions)-maxSessions+1):]
		user.Sessions = append(kept, session{Hash: hash("session", cookie), Who: who, ExpiresAt: time.Now().Add(sessionLifetime)})
		return nil
	})
	if err != nil {
		return err
	}
	c.setCookie(w, sessionCookie, cookie, sessionLifetime)
	c.Audit.Record(store.AuditEntry{Action: "console.sign_in", User: who.User, Credential: who.Credential, Outcome: observe.OK})
	return nil
}

var errSignedOut = errors.New("not signed in")

// resume returns who is signed in, as they stand now, and the token that their forms carry. Any error but
// errSignedOut means that the gateway cannot tell.
func (c *console) resume(r *http.Request) (who auth.Principal, formToken string, err error) {
	cookie := c.cookie(r, sessionCookie)
	key, _, found := strings.Cut(cookie, ".")
	if !found || len(key) != 2*sha256.Size {
		return who, "", errSignedOut
	}
	user, err := c.sessions.Get(r.Context(), key)
	if err != nil && !errors.Is(err, records.ErrNotFound) {
		return who, "", err
	}
	for _, known := range user.Sessions {
		if known.Hash == hash("session", cookie) && time.Now().Before(known.ExpiresAt) {
			if known.Who.Method == auth.ByOIDC {
				known.Who.Expires = known.ExpiresAt // The ID token only began the session, which is the credential now.
			}
			if who, err = c.Auth.Resume(r, known.Who); err != nil && auth.StatusOf(err) != http.StatusServiceUnavailable {
				err = errSignedOut
			}
			return who, hash("form", cookie), err
		}
	}
	return who, "", errSignedOut
}

func (c *console) signOut(w http.ResponseWriter, r *http.Request) {
	who, formToken, err := c.resume(r)
	if err == nil {
		err = checkForm(r, formToken)
	}
	if err == nil {
		current := hash("session", c.cookie(r, sessionCookie))
		_, err = c.sessions.Update(r.Context(), hash("user", who.User), func(user *userSessions) error {
			user.Sessions = slices.DeleteFunc(user.Sessions, func(known session) bool { return known.Hash == current })
			return nil
		})
	}
	if err != nil && !errors.Is(err, errSignedOut) {
		c.render(w, statusOf(err, http.StatusServiceUnavailable), frame{page: page{"problem", "Still signed in", "You are still signed in. " + err.Error()}})
		return
	}
	c.setCookie(w, sessionCookie, "", 0)
	http.Redirect(w, r, Root+"/sign-in", http.StatusSeeOther)
}

// setCookie removes the cookie when it has no lifetime.
func (c *console) setCookie(w http.ResponseWriter, name, value string, lifetime time.Duration) {
	cookie := &http.Cookie{
		Name: name, Value: base64.RawURLEncoding.EncodeToString([]byte(value)), Path: Root, MaxAge: int(lifetime.Seconds()),
		HttpOnly: true, Secure: strings.HasPrefix(c.Auth.Origin(), "https://"), SameSite: http.SameSiteLaxMode,
	}
	if lifetime == 0 {
		cookie.MaxAge = -1
	}
	http.SetCookie(w, cookie)
}

func (c *console) cookie(r *http.Request, name string) string {
	cookie, err := r.Cookie(name)
	if err != nil {
		return ""
	}
	value, _ := base64.RawURLEncoding.DecodeString(cookie.Value) // A damaged one matches nothing.
	return string(value)
}
