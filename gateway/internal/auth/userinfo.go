package auth

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// withUserinfo adds the claims that a block reads and an ID token lacks. OpenID Connect lets a provider keep all but
// `sub` for its userinfo endpoint.
func (s *Service) withUserinfo(ctx context.Context, cat *catalog.Catalog, spec *catalog.OIDC, c tokenClaims, accessToken string) (tokenClaims, error) {
	lacking := slices.DeleteFunc(append(slices.Collect(maps.Keys(spec.RequiredClaims)), spec.UserClaim, spec.GroupsClaim), c.has)
	if len(lacking) == 0 {
		return c, nil
	}
	info, err := s.issuer(spec.Issuer).userinfo(ctx, accessToken)
	if err != nil && slices.Equal(lacking, []string{spec.GroupsClaim}) && !usesClaims(cat) {
		return c, nil // No rule would miss the groups.
	}
	if err != nil || info.text("sub") != c.text("sub") {
		return c, err
	}
	if slices.Contains(lacking, "email") {
		c.EmailVerified = info.EmailVerified
	}
	if info.leftOut(spec.GroupsClaim) && !c.has(spec.GroupsClaim) {
		c.Elsewhere = info.Elsewhere
	}
	c.all = maps.Clone(c.all)
	for name, value := range info.all {
		if slices.ContainsFunc(lacking, func(claim string) bool { return strings.HasPrefix(claim+".", name+".") }) {
			c.all[name] = value
		}
	}
	return c, nil
}

// reconfirmByUserinfo stores a person's groups after a refresh that brought no ID token. If userinfo does not list them
// either, they stay as old as they were.
func (s *Service) reconfirmByUserinfo(ctx context.Context, basis Principal, accessToken string) error {
	cat := s.served()
	spec := cat.OIDC[basis.Issuer]
	if spec == nil {
		return errIssuerGone
	}
	info, err := s.issuer(spec.Issuer).userinfo(ctx, accessToken)
	if err != nil && usesClaims(cat) {
		return err
	}
	if info.text(spec.UserClaim) != basis.User || !info.has(spec.GroupsClaim) {
		return nil
	}
	groups, err := info.groups(spec.GroupsClaim)
	if err != nil {
		return err
	}
	// Tokens have whole seconds, and the next one must not count as older.
	return s.storeSignIn(ctx, basis.Issuer, spec, identity{user: basis.User, claims: groups, issued: time.Now().Truncate(time.Second)})
}

// userinfo returns no claims if the provider has none for this token, and an error only if it may have some later.
func (i *issuer) userinfo(ctx context.Context, accessToken string) (tokenClaims, error) {
	address := i.state.Load().userinfoURL
	if address == "" || isEntra(i.url) { // Entra ID's is on another host, and has nothing that its ID tokens lack.
		return tokenClaims{}, nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return tokenClaims{}, i.unavailable(err)
	}
	request.Header.Set("Authorization", "Bearer "+accessToken)
	response, err := i.client.Do(request)
	if err != nil {
		return tokenClaims{}, i.unavailable(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return tokenClaims{}, i.unavailable(errors.New("its userinfo endpoint gives no whole answer of at most 1 MiB"))
	case response.StatusCode >= http.StatusTooManyRequests:
		return tokenClaims{}, i.unavailable(fmt.Errorf("its userinfo endpoint answers with status %d", response.StatusCode))
	}
	if claims, readable := decodeClaims(body); readable && response.StatusCode == http.StatusOK {
		return claims, nil
	}
	return tokenClaims{}, nil
}
