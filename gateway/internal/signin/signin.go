// Package signin signs a browser in, with a key or at an identity provider, and later asks that provider whether the
// person is still welcome. The pages are the console's.
package signin

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/audit"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/peer"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// CallbackPath is where a provider sends the browser back to.
const CallbackPath = "/_fentaris/console/callback"

// cookiePath holds both the console and the authorization endpoint.
const cookiePath = "/_fentaris"

// Options are the parts that a Service works with.
type Options struct {
	Auth     *auth.Service
	Audit    *audit.Recorder
	Catalog  *live.Catalog
	DB       *records.DB
	Observer *observe.Observer
	// Secret reads a declared secret.
	Secret func(cat *catalog.Catalog, name string) (string, error)
}

// Service keeps browsers' sessions in the store, so that any gateway can take any step.
type Service struct {
	Options
	sessions         *records.Table[userSessions]
	providerSessions *records.Table[providerSession]
	exchanges        *peer.Limiter
	// Close stops signing out the users who are disabled.
	Close func()
}

// Start returns a Service, which the caller must Close.
func Start(ctx context.Context, options Options) *Service {
	s := &Service{
		Options: options, exchanges: peer.NewLimiter(exchangeRate, exchangeBurst),
		sessions:         records.NewTable[userSessions](options.DB, "console_session"),
		providerSessions: records.NewTable[providerSession](options.DB, "provider_session"),
	}
	s.Close = s.signOutDisabled(ctx)
	return s
}

// failed returns the error of a sign-in that would fail again. An error with no status of its own is an outage.
func failed(format string, args ...any) error {
	return &adminapi.Error{Status: http.StatusUnauthorized, Message: fmt.Sprintf(format, args...)}
}

func hash(purpose, text string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(purpose+" "+text)))
}

// setCookie removes the cookie when it has no lifetime.
func (s *Service) setCookie(w http.ResponseWriter, name, value string, lifetime time.Duration) {
	cookie := &http.Cookie{
		Name: name, Value: base64.RawURLEncoding.EncodeToString([]byte(value)), Path: cookiePath, MaxAge: int(lifetime.Seconds()),
		HttpOnly: true, Secure: strings.HasPrefix(s.Auth.Origin(), "https://"), SameSite: http.SameSiteLaxMode,
	}
	if lifetime == 0 {
		cookie.MaxAge = -1
	}
	http.SetCookie(w, cookie)
}

func valueOf(cookie *http.Cookie) string {
	value, _ := base64.RawURLEncoding.DecodeString(cookie.Value) // A damaged one matches nothing.
	return string(value)
}
