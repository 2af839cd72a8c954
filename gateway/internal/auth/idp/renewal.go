package idp

import (
	"context"
	"time"

	"golang.org/x/oauth2"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// SignedIn is who signed in, and under which oidc block. Subject is the provider's own name for them.
type SignedIn struct{ Block, User, Subject string }

// SubjectOf returns the Subject of an answer that VerifySignIn has accepted.
func SubjectOf(answer *oauth2.Token) string {
	claims, _ := readClaims(idTokenOf(answer))
	return claims.text("sub")
}

const (
	checkRequiredClaims = "required_claims"
	checkSubject        = "subject"
)

// Dismisses reports whether an error of VerifyRenewal is the provider's own word against a person.
func Dismisses(err error) bool {
	return checkOf(err) == checkSubject || checkOf(err) == checkRequiredClaims
}

// VerifyRenewal checks the provider's answer to a refresh, which need not tell anything of the person. A refusal that
// neither dismisses nor renames them is temporary: a rollback, or a clock that is put right, mends it.
func (p *Providers) VerifyRenewal(ctx context.Context, answer *oauth2.Token, was SignedIn) (id Identity, told bool, err error) {
	cat := p.Catalog()
	spec := cat.OIDC[was.Block]
	switch {
	case spec == nil:
		return id, false, ErrIssuerGone
	case idTokenOf(answer) == "":
		id, told, err = p.renewByUserinfo(ctx, cat, answer.AccessToken, was)
	default:
		id, err = p.renewByIDToken(ctx, cat, answer, was)
		told = true
	}
	switch {
	case checkOf(err) != "" && !Dismisses(err):
		return id, false, PutOff(checkOf(err), "the sign-in cannot be renewed for now: %v", err)
	case err != nil || !told:
		return id, false, err
	case id.User != was.User:
		return id, false, Refuse("user_claim", "the identity provider's %q claim, which `user_claim` names, now gives %s another name: sign in again", spec.UserClaim, was.User)
	}
	id.Block, id.Spec = was.Block, spec
	err = p.accept(ctx, cat, id)
	return id, err == nil, err
}

// renewByIDToken asks only the block that took the sign-in: another's required claims say nothing against the person.
func (p *Providers) renewByIDToken(ctx context.Context, cat *catalog.Catalog, answer *oauth2.Token, was SignedIn) (Identity, error) {
	spec := cat.OIDC[was.Block]
	claims, readable := readClaims(idTokenOf(answer))
	if !readable || claims.Issuer != spec.Issuer {
		return Identity{}, Refuse("format", "the identity provider's new ID token cannot be read, or names another issuer: sign in again")
	}
	if err := p.issuer(spec.Issuer).checkSignature(ctx, idTokenOf(answer)); err != nil {
		return Identity{}, err
	}
	if subject := claims.text("sub"); subject != "" && was.Subject != "" && subject != was.Subject {
		return Identity{}, Refuse(checkSubject, "the identity provider now speaks of someone other than %s: sign in again", was.User)
	}
	return p.readIDToken(ctx, cat, spec, claims, answer.AccessToken)
}

// renewByUserinfo tells nothing if the groups are in ID tokens only. They then stay as old as they were.
func (p *Providers) renewByUserinfo(ctx context.Context, cat *catalog.Catalog, accessToken string, was SignedIn) (id Identity, told bool, _ error) {
	spec := cat.OIDC[was.Block]
	place, err := p.placeOfGroups(ctx, spec)
	if err != nil {
		return id, false, err
	}
	info, unanswered := p.issuer(spec.Issuer).userinfo(ctx, accessToken, was.Subject)
	switch {
	case isOutage(unanswered) && UsesGroups(cat):
		return id, false, unanswered
	case unanswered != nil && place == inUserinfo && UsesGroups(cat):
		return id, false, p.errGroupsUnknown(cat, spec, unanswered)
	case unanswered != nil:
		return id, false, nil
	}
	p.issuer(spec.Issuer).seen.silentUserinfo.Store(nil)
	ungrouped := !info.has(spec.GroupsClaim)
	if err := info.checkRequired(info.requiredAmong(spec)); err != nil || ungrouped && place != inUserinfo {
		return id, false, err
	}
	groups, err := info.groups(spec.GroupsClaim)
	// Tokens have whole seconds, and the next one must not count as older.
	return Identity{User: was.User, Groups: groups, Ungrouped: ungrouped, Issued: time.Now().Truncate(time.Second)}, true, err
}
