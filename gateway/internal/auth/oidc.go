package auth

import (
	"context"
	"crypto/sha256"
	"maps"
	"slices"
	"strings"
	"time"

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
	claims, readable := readClaims(token)
	if !readable {
		return Principal{}, errUnreadable(token, cat)
	}
	who, err := s.verifyToken(ctx, cat, token, claims, func(spec *catalog.OIDC) (identity, error) {
		return claims.validate(spec, s.audiences(spec, path), time.Now())
	})
	if err != nil {
		return Principal{}, claims.explain(err, cat)
	}
	known := cachedToken{who: who, spec: cat.OIDC[who.Issuer], until: time.Now().Add(min(recheckAfter, time.Until(who.Expires)))}
	if slices.ContainsFunc(s.spellings(path), func(own string) bool { return slices.Contains(claims.audiences(), own) }) {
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
	if slices.Contains(audiences, whole) {
		return slices.Concat(audiences, s.spellings(path))
	}
	return audiences
}

// spellings returns the addresses by which a token names the endpoint at path. Some clients drop a final slash.
func (s *Service) spellings(path string) []string {
	if !isEndpoint(path) {
		return nil
	}
	return slices.Compact([]string{s.Origin() + path, s.Origin() + string(EndpointAt(path))})
}

// verifyToken checks a token against the oidc blocks of its issuer, and stores what the first that takes it reads there.
func (s *Service) verifyToken(ctx context.Context, cat *catalog.Catalog, token string, claims tokenClaims, read func(*catalog.OIDC) (identity, error)) (Principal, error) {
	failure := refused("issuer", "the token is from %.200q, which no oidc block names: sign in with this gateway's identity provider", claims.Issuer)
	for _, name := range slices.Sorted(maps.Keys(cat.OIDC)) {
		spec := cat.OIDC[name]
		if spec.Issuer != claims.Issuer {
			continue
		}
		if err := s.issuer(spec.Issuer).checkSignature(ctx, token); err != nil {
			return Principal{}, err
		}
		id, err := read(spec)
		if err == nil {
			return s.admitIdentity(ctx, cat, name, id)
		}
		// The block that a token is meant for knows best what is wrong with it.
		if check := refusalOf(failure).check; check == "issuer" || check == "audience" {
			failure = err
		}
	}
	return Principal{}, failure
}

func (s *Service) admitIdentity(ctx context.Context, cat *catalog.Catalog, block string, id identity) (Principal, error) {
	spec := cat.OIDC[block]
	if err := s.keepOneName(ctx, cat, spec, id); err != nil {
		return Principal{}, err
	}
	s.noteGroups(cat, block, id)
	if !id.isIDToken && id.client == spec.ClientID {
		s.issuer(spec.Issuer).seen.ownClientsToken.Store(spec)
	}
	return Principal{
		User: id.user, Method: ByOIDC, Credential: oidcCredential + id.client, Client: id.client,
		Issued: id.issued, Expires: id.expires, Issuer: block, IssuerURL: spec.Issuer,
	}, s.storeSignIn(ctx, block, spec, id)
}
