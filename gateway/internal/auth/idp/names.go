package idp

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// A name is remembered for nameLifetime after its last use, which is noted once in namePrecision.
const nameLifetime, namePrecision = 90 * 24 * time.Hour, 24 * time.Hour

// nameRecord is the `sub` under which a person became a user, and in which kind of token.
type nameRecord struct {
	User      string    `json:"user"`
	IDToken   bool      `json:"id_token,omitzero"`
	ExpiresAt time.Time `json:"expires_at"`
}

// Expiry implements records.Expiring.
func (n nameRecord) Expiry() time.Time { return n.ExpiresAt }

// keepOneName refuses a token that would make a second user of someone who is known by the other kind of token. Taking
// them for that user instead would let the order of their sign-ins choose which rules bind them. Only `sub` is held so:
// any other claim may change between two tokens for good reason.
func (p *Providers) keepOneName(ctx context.Context, cat *catalog.Catalog, spec *catalog.OIDC, id Identity) error {
	if spec.UserClaim != "sub" || id.person == "" || !AnyBlock(cat, signsPeopleIn) {
		return nil
	}
	names, key := records.NewTable[nameRecord](p.DB, "oidc_name"), fmt.Sprintf("%x", sha256.Sum256([]byte(id.person)))
	return records.Retry(ctx, func() error {
		row, err := names.Row(ctx, key)
		if err != nil && !errors.Is(err, records.ErrNotFound) {
			return err
		}
		known, left := row.Value, time.Until(row.Value.ExpiresAt)
		switch {
		case known.User == id.User && left > nameLifetime-namePrecision:
			return nil
		case known.User == id.User:
		case known.IDToken != id.isIDToken && left > 0:
			return p.errTwoNames(spec, id.User, known.User)
		default: // They are new, or the provider has renamed them.
			known = nameRecord{User: id.User, IDToken: id.isIDToken}
		}
		known.ExpiresAt = time.Now().Add(nameLifetime).UTC()
		return p.DB.Commit(ctx, names.Putting(key, known).At(row.Revision))
	})
}

func signsPeopleIn(spec *catalog.OIDC) bool { return spec.ClientID != "" }

// checkAgainstAccessToken refuses a sign-in whose own access token the gateway would take for another user's. That
// token came straight from the provider, so its signature is not looked at.
func (p *Providers) checkAgainstAccessToken(spec *catalog.OIDC, id Identity, accessToken string) error {
	claims, readable := readClaims(accessToken)
	if !readable || claims.Issuer != spec.Issuer {
		return nil
	}
	if other, err := claims.validate(spec, p.audiences(spec, nil), time.Now()); err == nil && other.User != id.User {
		return p.errTwoNames(spec, id.User, other.User)
	}
	return nil
}

func (p *Providers) errTwoNames(spec *catalog.OIDC, name, other string) error {
	p.issuer(spec.Issuer).seen.twoNames.Store(spec)
	return Refuse("user_claim", "the identity provider's ID tokens and access tokens differ in %q, so %q and %q would be two users for one person: "+
		"have an operator set `user_claim` to a claim that is the same in both", spec.UserClaim, name, other)
}
