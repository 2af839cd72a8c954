package auth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth/idp"
	"github.com/fentaris/fentaris-go/gateway/internal/auth/lastuse"
	"github.com/fentaris/fentaris-go/gateway/internal/auth/tokens"
	"github.com/fentaris/fentaris-go/gateway/internal/auth/username"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/peer"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// Options are the parts that a Service works with.
type Options struct {
	DB       *records.DB
	Catalog  *live.Catalog
	Observer *observe.Observer
	// Origin returns the public origin.
	Origin func() string
	// AnonymousUser overrides the catalog's anonymous_user.
	AnonymousUser string
}

// Service authenticates from memory: only a token that it has not seen before can cost I/O.
type Service struct {
	Options
	Providers *idp.Providers

	keys   keyStore
	users  *records.Cache[userRecord]
	blocks *records.Cache[blockRecord]
	uses   *lastuse.Tracker
	tokens *lru.Cache[[sha256.Size]byte, cachedToken]

	authorizations       *records.Cache[authorizationRecord]
	authorizationsByUser *records.Index[authorizationRecord]
	redirects            *lru.Cache[string, *catalog.OAuthServer]
	// refusalLog keeps strangers from filling the log, and from hiding each other. unlogged counts what it kept out.
	refusalLog *peer.Limiter
	unlogged   atomic.Int64
}

// Open loads the keys, the users and the authorizations.
func Open(ctx context.Context, options Options) (*Service, error) {
	keys, err := openKeys(ctx, options.DB)
	if err != nil {
		return nil, err
	}
	users, err := records.NewCache[userRecord](ctx, options.DB, "user")
	if err != nil {
		return nil, err
	}
	authorizations, err := records.NewCache[authorizationRecord](ctx, options.DB, "authorization")
	if err != nil {
		return nil, err
	}
	blocks, err := records.NewCache[blockRecord](ctx, options.DB, "user_block")
	if err != nil {
		return nil, err
	}
	uses, err := lastuse.Open(ctx, options.DB, options.Observer)
	if err != nil {
		return nil, err
	}
	lastuse.ForgetWith(uses, keyCredential, keys.plain, keys.limited)
	lastuse.ForgetWith(uses, authorizationCredential, authorizations)
	verified, _ := lru.New[[sha256.Size]byte, cachedToken](maxCachedTokens) // Only a size below one fails.
	redirects, _ := lru.New[string, *catalog.OAuthServer](maxCachedRedirects)
	s := &Service{
		Options: options, keys: keys, users: users, blocks: blocks, authorizations: authorizations, uses: uses,
		authorizationsByUser: records.NewIndex(authorizations, func(a authorizationRecord) string { return a.Basis.User }),
		tokens:               verified, redirects: redirects, refusalLog: peer.NewLimiter(2, 100),
	}
	s.Providers = idp.New(idp.Options{DB: s.DB, Observer: s.Observer, Catalog: s.served, Origin: s.Origin, KeyPrefix: keyPrefix})
	return s, nil
}

// Close stores the latest uses.
func (s *Service) Close() { s.uses.Close() }

// OnChange adds a listener for what can alter Valid, Subject or Claims outside the catalog: a key's end, a user's
// revocation, new claims. It must be quick, and must not write to the store.
func (s *Service) OnChange(listener func()) {
	s.keys.OnChange(func(_ string, before, _ *keyRecord) {
		if before != nil {
			listener()
		}
	})
	s.authorizations.OnChange(func(_ string, _, after *authorizationRecord) {
		if after == nil {
			listener()
		}
	})
	s.users.OnChange(func(_ string, before, after *userRecord) {
		if before == nil || after == nil || !before.RevokedAt.Equal(after.RevokedAt) || !slices.Equal(before.Claims, after.Claims) {
			listener()
		}
	})
}

func (s *Service) served() *catalog.Catalog { return s.Catalog.Current().Catalog }

// anonymous returns the user that a request with no credential acts as, if there is one.
func (s *Service) anonymous() string {
	return cmp.Or(s.AnonymousUser, s.served().Gateway.AnonymousUser)
}

// Anonymous returns whom a request acts as if it has no credential. It does not say whether that user is shut out.
func (s *Service) Anonymous(r *http.Request) (_ Principal, allowed bool) {
	user := s.anonymous()
	return Principal{User: user, Method: ByAnonymous, Credential: string(ByAnonymous)}, user != "" && fromThisMachine(r)
}

// UserOf returns the user whose calls a principal makes. The local operator makes the anonymous user's, if there is one.
func (s *Service) UserOf(who Principal) string {
	if who.Method == ByOperator {
		return s.anonymous()
	}
	return who.User
}

type operatorKey struct{}

// WithOperator marks a request that came over the local operator channel with its token.
func WithOperator(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, operatorKey{}, name)
}

// Authenticate returns who makes an MCP request. Answer its error with Challenge.
func (s *Service) Authenticate(r *http.Request) (Principal, error) {
	who, err := s.identify(r)
	if errors.Is(err, errNoCredential) {
		if anonymous, allowed := s.Anonymous(r); allowed {
			who, err = anonymous, nil
		}
	}
	if err == nil {
		err = s.CheckAudience(who, EndpointAt(r.URL.Path))
	}
	if who, err = s.conclude(r, who, err); err != nil {
		return who, err
	}
	if as := r.Header.Get(adminapi.AsHeader); as != "" {
		return s.actAs(r, who, as)
	}
	switch {
	case !who.ActsAsUser():
		return s.conclude(r, who, ErrPlanKey)
	case who.Method == ByOIDC, who.Method == ByAuthorization:
		who.Role = "" // An AI client may hold the token.
	case who.Method == ByOperator:
		if anonymous := s.anonymous(); anonymous != "" {
			return s.conclude(r, Principal{User: anonymous, Method: ByOperator, Credential: who.Credential, Actor: who.User}, nil)
		}
		return Principal{}, forbidden("user", "say who is calling: pass --as user:NAME, or set FENTARIS_TOKEN to a key")
	}
	return who, nil
}

// actAs returns the principal of an administrator who calls as another user.
func (s *Service) actAs(r *http.Request, who Principal, user string) (Principal, error) {
	if !who.IsAdmin() {
		return s.conclude(r, who, errNotAdmin)
	}
	if err := username.Check(user); err != nil {
		return s.conclude(r, who, forbidden("user", "%v", err))
	}
	who.User, who.Actor, who.Role = user, who.User, ""
	return s.conclude(r, who, nil)
}

// ErrPlanKey refuses MCP to a plan key, and to whatever rests on one.
var ErrPlanKey = forbidden("role", "a plan key can only plan and read status: use a key with no role")

var errNotAdmin = forbidden("role", "acting as another user needs the admin role")

// AuthenticateOperator returns who makes a request to the operator API. No one is anonymous there, and a token must
// have been issued to an operator's client.
func (s *Service) AuthenticateOperator(r *http.Request) (Principal, error) {
	who, err := s.identify(r)
	if errors.Is(err, errUnknownToken) {
		err = refused("token", "the sign-in has ended or was revoked: run `fentaris login %s`", s.Origin())
	}
	if err == nil && who.Method == ByOIDC {
		err = checkClient(s.served(), who)
	}
	if err == nil {
		err = s.CheckAudience(who, OperatorAPI)
	}
	return s.conclude(r, who, err)
}

// AuthenticateKey returns the holder of an API key that a request brought in a form.
func (s *Service) AuthenticateKey(r *http.Request, token string) (Principal, error) {
	who, err := s.byKey(r.Context(), token)
	return s.conclude(r, who, err)
}

// Resume returns a principal that was authenticated earlier as it stands now, or says why it no longer may act.
func (s *Service) Resume(r *http.Request, who Principal) (Principal, error) {
	return s.conclude(r, who, nil)
}

// Sender returns the address that a request came from, behind any trusted proxies.
func (s *Service) Sender(r *http.Request) netip.Addr {
	return peer.Address(r, s.served().Gateway.TrustedProxies)
}

func (s *Service) identify(r *http.Request) (Principal, error) {
	if name, local := r.Context().Value(operatorKey{}).(string); local {
		return Principal{User: name, Role: catalog.RoleAdmin, Method: ByOperator, Credential: string(ByOperator)}, nil
	}
	header := r.Header.Get("Authorization")
	scheme, token, _ := strings.Cut(header, " ")
	token = strings.TrimSpace(token)
	switch {
	case header == "":
		return Principal{}, errNoCredential
	case !strings.EqualFold(scheme, "Bearer"):
		return Principal{}, refused("scheme", "the Authorization header must be `Bearer` and then the token")
	case strings.HasPrefix(token, keyPrefix):
		return s.byKey(r.Context(), token)
	case strings.HasPrefix(token, tokens.AccessPrefix):
		return s.byAccessToken(r.Context(), token)
	case strings.HasPrefix(token, tokens.RefreshPrefix), strings.HasPrefix(token, tokens.CodePrefix):
		return Principal{}, refused("format", "that is a refresh token or a code: exchange it for an access token, and send that")
	}
	return s.byToken(r.Context(), s.served(), token, r.URL.Path)
}

// conclude makes the checks that every credential must pass at every use, gives a signed-in user their role, and
// logs a refusal.
func (s *Service) conclude(r *http.Request, who Principal, err error) (Principal, error) {
	if stale := s.stale(); stale != nil {
		return Principal{}, stale
	}
	if err == nil {
		err = s.check(who)
	}
	if err != nil {
		s.logRefusal(r, err)
		return Principal{}, err
	}
	s.noteUse(who)
	switch {
	case who.Actor != "":
	case who.Method == ByOIDC:
		who.Role = s.roleOf(who.User)
	case who.Method == ByAuthorization && who.Audience == OperatorAPI:
		record, _ := s.authorizations.Lookup(strings.TrimPrefix(who.Credential, authorizationCredential))
		who.Role = s.roleUnder(record.Basis)
	}
	return who, nil
}

func (s *Service) noteUse(who Principal) {
	switch holder := cmp.Or(who.Actor, who.User); who.Method {
	case ByOperator: // The operator is no user, and has no credential that could be forgotten.
	case ByOIDC, ByAnonymous: // Many people share the credential: that of a provider's token names its client.
		s.uses.Note(holder, "")
	default:
		s.uses.Note(holder, who.Credential)
	}
}

// stale says why this gateway could miss a revocation.
func (s *Service) stale() error { return cmp.Or(s.DB.Fresh(), s.Catalog.Err()) }

// fromThisMachine reports whether a request came over loopback, not through a proxy, and names a loopback host. A web
// page that rebinds its own name to 127.0.0.1 fails the last.
func fromThisMachine(r *http.Request) bool {
	host := (&url.URL{Host: r.Host}).Hostname()
	return peer.Address(r, nil).IsLoopback() && peer.IsLoopback(host) &&
		!slices.ContainsFunc(forwardingHeaders, func(name string) bool { return r.Header[name] != nil })
}

var forwardingHeaders = []string{"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-Ip"}
