package auth

import (
	"context"
	"crypto/sha256"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/auth/idp"
)

const (
	oidcCredential  = "oidc:"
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
	id, err := s.Providers.VerifyAccessToken(ctx, token, s.spellings(path))
	if err != nil {
		return Principal{}, err
	}
	who, err := s.admit(ctx, id)
	if err != nil {
		return Principal{}, err
	}
	known := cachedToken{who: who, spec: id.Spec, until: time.Now().Add(min(recheckAfter, time.Until(who.Expires)))}
	if id.ForEndpoint {
		known.endpoint = strings.Clone(path)
	}
	s.tokens.Add(hash, known)
	return who, nil
}

// isEndpoint reports whether a path can be that of one MCP or toolset. Any other is never kept, or sent back.
func isEndpoint(path string) bool {
	name, under := strings.CutPrefix(path, "/mcp/")
	return under && len(name) <= maxName
}

// spellings returns the addresses by which a token names the endpoint at path. Some clients drop a final slash.
func (s *Service) spellings(path string) []string {
	if !isEndpoint(path) {
		return nil
	}
	return slices.Compact([]string{s.Origin() + path, s.Origin() + string(EndpointAt(path))})
}

// SignIn accepts the provider's answer that ends a browser's sign-in.
func (s *Service) SignIn(r *http.Request, answer *oauth2.Token, nonce string) (who Principal, _ error) {
	id, err := s.Providers.VerifySignIn(r.Context(), answer, nonce)
	if err == nil {
		who, err = s.admit(r.Context(), id)
		who.Credential = oidcCredential + id.Spec.ClientID // An ID token need not name its client.
	}
	return s.conclude(r, who, err)
}

// AcceptRenewal accepts the provider's answer to a refresh, and stores the groups that it tells of.
func (s *Service) AcceptRenewal(ctx context.Context, answer *oauth2.Token, was idp.SignedIn) error {
	id, told, err := s.Providers.VerifyRenewal(ctx, answer, was)
	if told {
		_, err = s.admit(ctx, id)
	}
	return err
}

// admit stores what a provider says of someone, and makes their principal.
func (s *Service) admit(ctx context.Context, id idp.Identity) (Principal, error) {
	if stored, _ := s.users.Lookup(id.User); id.GroupsUnknown != nil && len(stored.Claims) > 0 {
		if idp.UsesGroups(s.served()) {
			return Principal{}, id.GroupsUnknown
		}
		id.Groups = stored.Claims // No rule reads them now, but the next apply may deny by them.
	}
	s.logMissingGroups(id)
	return Principal{
		User: id.User, Method: ByOIDC, Credential: oidcCredential + id.Client, Client: id.Client,
		Issued: id.Issued, Expires: id.Expires, Issuer: id.Block, IssuerURL: id.Spec.Issuer,
	}, s.storeSignIn(ctx, id)
}

// checkClient says why a token may not be used as an operator's. A client's id is its issuer's, whichever of that
// issuer's blocks lists it.
func checkClient(cat *catalog.Catalog, who Principal) error {
	client, accepting := strings.TrimPrefix(who.Credential, oidcCredential), cat.OIDC[who.Issuer]
	if accepting == nil {
		return idp.ErrIssuerGone
	}
	if client == idp.UnknownClient {
		return forbidden("client", "the token names no client, and only those of `login_client_id` and `operator_clients` act as operators: "+
			"use `fentaris login URL` or a key, or have the identity provider add the azp claim")
	}
	if idp.AnyBlock(cat, func(spec *catalog.OIDC) bool { return spec.Issuer == accepting.Issuer && spec.Operates(client) }) {
		return nil
	}
	return forbidden("client", "the token was issued to the client %.200q, and only those of `login_client_id` and `operator_clients` act as operators: "+
		"use `fentaris login URL` or a key", client)
}
