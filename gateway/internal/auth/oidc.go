package auth

import (
	"context"
	"crypto/sha256"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/oauth2"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

const (
	maxCachedTokens = 50_000
	// recheckAfter bounds how long a token is taken on trust from the cache.
	recheckAfter = 5 * time.Minute
)

// verifier holds the identity providers, and the tokens that were lately accepted: a signature check costs more than
// a whole call.
type verifier struct {
	mu       sync.RWMutex
	issuers  map[string]*issuer
	accepted map[presentation]acceptance
}

// presentation is a token at one endpoint, whose address may be its audience.
type presentation struct {
	token [sha256.Size]byte
	path  string
}

type acceptance struct {
	who   Principal
	spec  *catalog.OIDC
	until time.Time
}

func (v *verifier) issuer(url string) *issuer {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.issuers[url] == nil {
		v.issuers[url] = newIssuer(url)
	}
	return v.issuers[url]
}

func (v *verifier) recall(seen presentation, cat *catalog.Catalog) (Principal, bool) {
	v.mu.RLock()
	known, found := v.accepted[seen]
	v.mu.RUnlock()
	return known.who, found && known.spec == cat.OIDC[known.who.Issuer] && time.Now().Before(known.until)
}

func (v *verifier) remember(seen presentation, known acceptance) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.accepted) >= maxCachedTokens {
		clear(v.accepted)
	}
	v.accepted[seen] = known
}

func (s *Service) byToken(ctx context.Context, cat *catalog.Catalog, token, path string) (Principal, error) {
	seen := presentation{sha256.Sum256([]byte(token)), path}
	if who, found := s.tokens.recall(seen, cat); found {
		return who, nil
	}
	who, err := s.accept(ctx, cat, token, func(spec *catalog.OIDC) []string { return s.audiences(spec, path) })
	if err != nil {
		return Principal{}, err
	}
	until := time.Now().Add(min(recheckAfter, time.Until(who.Expires)))
	s.tokens.remember(seen, acceptance{who: who, spec: cat.OIDC[who.Issuer], until: until})
	return who, nil
}

// audiences returns those that a token may have at path. Where /mcp is one, a token for /mcp/NAME is good there too.
func (s *Service) audiences(spec *catalog.OIDC, path string) []string {
	audiences, whole := spec.Audiences, s.Origin()+"/mcp"
	if len(audiences) == 0 {
		audiences = []string{whole}
	}
	if slices.Contains(audiences, whole) && strings.HasPrefix(path, "/mcp/") {
		return append(slices.Clip(audiences), s.Origin()+path)
	}
	return audiences
}

// accept verifies a token against the oidc blocks of its issuer, and stores its claims.
func (s *Service) accept(ctx context.Context, cat *catalog.Catalog, token string, audiences func(*catalog.OIDC) []string) (Principal, error) {
	claims, err := readClaims(token)
	if err != nil {
		return Principal{}, err
	}
	err = refused("issuer", "the token is from %.200q, which no oidc block names: sign in with this gateway's identity provider", claims.Issuer)
	for _, name := range slices.Sorted(maps.Keys(cat.OIDC)) {
		spec := cat.OIDC[name]
		if spec.Issuer != claims.Issuer {
			continue
		}
		if err = checkSignature(ctx, s.tokens.issuer(spec.Issuer), token); err != nil {
			break
		}
		var id identity
		if id, err = claims.identify(spec, audiences(spec), time.Now()); err == nil {
			who := Principal{User: id.user, Method: ByOIDC, Credential: "oidc:" + id.client, Issued: id.issued, Expires: id.expires, Issuer: name}
			return who, s.rememberSignIn(ctx, name, spec, id)
		}
	}
	return Principal{}, err
}

// Endpoint returns where a browser signs in with an issuer, and the HTTP client that reaches it.
func (s *Service) Endpoint(ctx context.Context, spec *catalog.OIDC) (oauth2.Endpoint, *http.Client, error) {
	from := s.tokens.issuer(spec.Issuer)
	provider, err := from.discover(ctx)
	if err != nil {
		return oauth2.Endpoint{}, nil, err
	}
	return provider.Endpoint(), from.client, nil
}

// SignIn accepts the ID token that ends a browser's sign-in.
func (s *Service) SignIn(ctx context.Context, idToken, nonce string) (Principal, error) {
	if claims, err := readClaims(idToken); err != nil || claims.text("nonce") != nonce {
		return s.conclude(Principal{}, refused("nonce", "the ID token is not the one that this sign-in asked for: sign in again"))
	}
	who, err := s.accept(ctx, s.Catalog.Current().Catalog, idToken, func(spec *catalog.OIDC) []string {
		return slices.DeleteFunc([]string{spec.ClientID}, func(id string) bool { return id == "" })
	})
	return s.conclude(who, err)
}
