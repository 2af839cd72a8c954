package idp

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// VerifyAccessToken checks a token that a client has brought. The addresses are those of the endpoint that it came to,
// if that is one MCP's.
func (p *Providers) VerifyAccessToken(ctx context.Context, token string, addresses []string) (Identity, error) {
	cat := p.Catalog()
	claims, readable := readClaims(token)
	if !readable {
		return Identity{}, p.errUnreadable(token, cat)
	}
	id, err := p.verify(ctx, cat, token, claims, func(spec *catalog.OIDC) (Identity, error) {
		return claims.validate(spec, p.audiences(spec, addresses), time.Now())
	})
	if err != nil {
		return Identity{}, claims.explain(err, cat)
	}
	id.ForEndpoint = slices.ContainsFunc(claims.audiences(), func(given string) bool { return slices.Contains(addresses, given) })
	return id, nil
}

// audiences returns those that a token may have. Where /mcp is one, so are the addresses of the endpoint at hand.
func (p *Providers) audiences(spec *catalog.OIDC, addresses []string) []string {
	audiences, whole := spec.Audiences, p.Origin()+"/mcp"
	if len(audiences) == 0 {
		audiences = []string{whole}
	}
	if slices.Contains(audiences, whole) {
		return slices.Concat(audiences, addresses)
	}
	return audiences
}

// verify checks a token against the oidc blocks of its issuer, and returns what the first that takes it reads there.
func (p *Providers) verify(ctx context.Context, cat *catalog.Catalog, token string, claims tokenClaims, read func(*catalog.OIDC) (Identity, error)) (Identity, error) {
	failure := Refuse("issuer", "the token is from %.200q, which no oidc block names: sign in with this gateway's identity provider", claims.Issuer)
	for _, name := range slices.Sorted(maps.Keys(cat.OIDC)) {
		spec := cat.OIDC[name]
		if spec.Issuer != claims.Issuer {
			continue
		}
		if err := p.issuer(spec.Issuer).checkSignature(ctx, token); err != nil {
			return Identity{}, err
		}
		id, err := read(spec)
		if err == nil {
			id.Block, id.Spec = name, spec
			return id, p.accept(ctx, cat, id)
		}
		if refusal, is := errors.AsType[*Refusal](err); !is || refusal.Temporary {
			return Identity{}, err // This block may be theirs, and a later one's rules may be others.
		}
		// The block that a token is meant for knows best what is wrong with it.
		if check := checkOf(failure); check == "issuer" || check == "audience" {
			failure = err
		}
	}
	return Identity{}, failure
}

// accept makes the last check of any token, and notes what it shows.
func (p *Providers) accept(ctx context.Context, cat *catalog.Catalog, id Identity) error {
	err := p.keepOneName(ctx, cat, id.Spec, id)
	if err == nil {
		p.observe(id)
	}
	return err
}
