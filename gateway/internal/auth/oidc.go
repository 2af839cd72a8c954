package auth

import (
	"context"
	"crypto/sha256"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

const (
	maxCachedTokens = 50_000
	// recheckAfter bounds how long a token is taken on trust from the cache.
	recheckAfter = 5 * time.Minute
)

// cachedToken is a token that was lately accepted: a signature check costs more than a whole call.
type cachedToken struct {
	who   Principal
	spec  *catalog.OIDC
	until time.Time
	// endpoint is the only path at which this holds, when that path was the token's audience.
	endpoint string
}

func (c cachedToken) holds(cat *catalog.Catalog, path string) bool {
	return c.spec == cat.OIDC[c.who.Issuer] && time.Now().Before(c.until) && (c.endpoint == "" || c.endpoint == path)
}

func (s *Service) byToken(ctx context.Context, cat *catalog.Catalog, token, path string) (Principal, error) {
	hash := sha256.Sum256([]byte(token))
	// Peek lets requests share the lock. Use does not extend an entry's life, so the oldest is the one to evict.
	if known, found := s.tokens.Peek(hash); found && known.holds(cat, path) {
		return known.who, nil
	}
	claims, err := readClaims(token)
	if err != nil {
		return Principal{}, err
	}
	who, err := s.verifyToken(ctx, cat, token, claims, func(spec *catalog.OIDC) []string { return s.audiences(spec, path) })
	if err != nil {
		return Principal{}, err
	}
	known := cachedToken{who: who, spec: cat.OIDC[who.Issuer], until: time.Now().Add(min(recheckAfter, time.Until(who.Expires)))}
	if isEndpoint(path) && slices.Contains(claims.audiences(), s.Origin()+path) {
		known.endpoint = strings.Clone(path)
	}
	s.tokens.Add(hash, known)
	return who, nil
}

// isEndpoint reports whether a path can be that of one MCP. Any other is never kept, or sent back.
func isEndpoint(path string) bool {
	name, under := strings.CutPrefix(path, "/mcp/")
	return under && len(name) <= maxName
}

// audiences returns those that a token may have at path. Where /mcp is one, a token for /mcp/NAME is good there too.
func (s *Service) audiences(spec *catalog.OIDC, path string) []string {
	audiences, whole := spec.Audiences, s.Origin()+"/mcp"
	if len(audiences) == 0 {
		audiences = []string{whole}
	}
	if slices.Contains(audiences, whole) && isEndpoint(path) {
		return append(slices.Clip(audiences), s.Origin()+path)
	}
	return audiences
}

// verifyToken checks a token against the oidc blocks of its issuer, and stores its claims.
func (s *Service) verifyToken(ctx context.Context, cat *catalog.Catalog, token string, claims tokenClaims, audiences func(*catalog.OIDC) []string) (Principal, error) {
	err := refused("issuer", "the token is from %.200q, which no oidc block names: sign in with this gateway's identity provider", claims.Issuer)
	for _, name := range slices.Sorted(maps.Keys(cat.OIDC)) {
		spec := cat.OIDC[name]
		if spec.Issuer != claims.Issuer {
			continue
		}
		if err = s.issuer(spec.Issuer).checkSignature(ctx, token); err != nil {
			break
		}
		var id identity
		if id, err = claims.validate(spec, audiences(spec), time.Now()); err == nil {
			s.noteGroups(cat, name, id)
			who := Principal{
				User: id.user, Method: ByOIDC, Credential: oidcCredential + id.client, Client: id.client,
				Issued: id.issued, Expires: id.expires, Issuer: name, IssuerURL: spec.Issuer,
			}
			return who, s.storeSignIn(ctx, name, spec, id)
		}
	}
	return Principal{}, err
}

// Endpoint returns where a browser signs in with an issuer, and the HTTP client that reaches it.
func (s *Service) Endpoint(ctx context.Context, spec *catalog.OIDC) (oauth2.Endpoint, *http.Client, error) {
	from := s.issuer(spec.Issuer)
	state, _ := from.current(ctx)
	if state.discovered.IsZero() {
		return oauth2.Endpoint{}, from.client, from.unavailable(state.err)
	}
	return state.endpoint, from.client, nil
}

// SignIn accepts the ID token that ends a browser's sign-in.
func (s *Service) SignIn(r *http.Request, idToken, nonce string) (Principal, error) {
	claims, err := readClaims(idToken)
	if err != nil || claims.text("nonce") != nonce {
		return s.conclude(r, Principal{}, refused("nonce", "the ID token is not the one that this sign-in asked for: sign in again"))
	}
	cat := s.served()
	who, err := s.verifyToken(r.Context(), cat, idToken, claims, func(spec *catalog.OIDC) []string {
		return slices.DeleteFunc([]string{spec.ClientID}, func(id string) bool { return id == "" })
	})
	if err == nil {
		who.Credential = oidcCredential + cat.OIDC[who.Issuer].ClientID // An ID token need not name its client.
	}
	return s.conclude(r, who, err)
}
