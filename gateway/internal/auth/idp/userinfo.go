package idp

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
func (p *Providers) withUserinfo(ctx context.Context, cat *catalog.Catalog, spec *catalog.OIDC, c tokenClaims, accessToken string) (tokenClaims, error) {
	lacking := slices.DeleteFunc(append(slices.Collect(maps.Keys(spec.RequiredClaims)), spec.UserClaim, spec.GroupsClaim), c.has)
	if len(lacking) == 0 {
		return c, nil
	}
	info, err := p.issuer(spec.Issuer).userinfo(ctx, accessToken)
	if err != nil && slices.Equal(lacking, []string{spec.GroupsClaim}) && !UsesGroups(cat) {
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

// renewByUserinfo tells a person's groups after a refresh that brought no ID token, if userinfo lists them.
func (p *Providers) renewByUserinfo(ctx context.Context, block, user, accessToken string) (_ Identity, told bool, _ error) {
	cat := p.Catalog()
	spec := cat.OIDC[block]
	if spec == nil {
		return Identity{}, false, ErrIssuerGone
	}
	info, err := p.issuer(spec.Issuer).userinfo(ctx, accessToken)
	if err != nil && UsesGroups(cat) {
		return Identity{}, false, err
	}
	if info.text(spec.UserClaim) != user || !info.has(spec.GroupsClaim) {
		return Identity{}, false, nil
	}
	groups, err := info.groups(spec.GroupsClaim)
	// Tokens have whole seconds, and the next one must not count as older.
	return Identity{Block: block, Spec: spec, User: user, Groups: groups, Issued: time.Now().Truncate(time.Second)}, err == nil, err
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
