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

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// silence is why a provider that is up has told nothing at its userinfo endpoint. Some always refuse the gateway's
// access token, and a firewall's refusal looks the same.
type silence string

func (s silence) Error() string { return string(s) }

const errNoUserinfo silence = "the identity provider has no userinfo endpoint"

func isOutage(err error) bool {
	_, silent := errors.AsType[silence](err)
	return err != nil && !silent
}

// userinfo returns what the provider says of a subject. Its error is a silence or an outage.
func (i *issuer) userinfo(ctx context.Context, accessToken, subject string) (tokenClaims, error) {
	address := i.state.Load().userinfoURL
	if address == "" || isEntra(i.url) { // Entra ID's is on another host, and has nothing that its ID tokens lack.
		return tokenClaims{}, errNoUserinfo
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
	claims, readable := decodeClaims(body)
	switch {
	case err != nil:
		return tokenClaims{}, i.unavailable(errors.New("its userinfo endpoint gives no whole answer of at most 1 MiB"))
	case response.StatusCode >= http.StatusTooManyRequests:
		return tokenClaims{}, i.unavailable(fmt.Errorf("its userinfo endpoint answers with status %d", response.StatusCode))
	case response.StatusCode != http.StatusOK:
		return tokenClaims{}, silence(fmt.Sprintf("the identity provider's userinfo endpoint answers with status %d", response.StatusCode))
	case !readable || claims.text("sub") != subject:
		return tokenClaims{}, silence("the identity provider's userinfo endpoint answers with no JSON about this person")
	}
	return claims, nil
}

// lacking returns the claims that a block reads and an ID token lacks. OpenID Connect lets a provider keep all but `sub`
// for its userinfo endpoint.
func (c tokenClaims) lacking(spec *catalog.OIDC) []string {
	return slices.DeleteFunc(append(slices.Collect(maps.Keys(spec.RequiredClaims)), spec.UserClaim, spec.GroupsClaim), c.has)
}

// filledFrom returns an ID token's claims, and those that it lacks as userinfo gives them.
func (c tokenClaims) filledFrom(info tokenClaims, spec *catalog.OIDC) tokenClaims {
	lacking := c.lacking(spec)
	if slices.Contains(lacking, "email") && info.all != nil {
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
	return c
}

// requiredAmong returns those of a block's required claims of which something is said.
func (c tokenClaims) requiredAmong(spec *catalog.OIDC) map[string]string {
	required := maps.Clone(spec.RequiredClaims)
	maps.DeleteFunc(required, func(name, _ string) bool { return !c.has(name) })
	return required
}
