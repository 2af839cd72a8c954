package idp

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// groupsPlace is where a provider last listed anyone's groups for the gateway's client. It is stored, since only this
// tells someone who is in no group from someone whose groups a silent userinfo endpoint holds.
type groupsPlace string

const (
	neverListed groupsPlace = ""
	inIDToken   groupsPlace = "id_token"
	inUserinfo  groupsPlace = "userinfo"
)

type groupsRecord struct {
	Place groupsPlace `json:"place"`
}

func groupsKey(spec *catalog.OIDC) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", spec.Issuer, spec.ClientID, spec.GroupsClaim)))
}

func (p *Providers) placeOfGroups(ctx context.Context, spec *catalog.OIDC) (groupsPlace, error) {
	record, err := p.groupsPlaces.Get(ctx, groupsKey(spec))
	if errors.Is(err, records.ErrNotFound) {
		return neverListed, nil
	}
	return record.Place, err
}

func (p *Providers) noteGroupsIn(ctx context.Context, spec *catalog.OIDC, place groupsPlace) error {
	p.issuer(spec.Issuer).seen.silentUserinfo.Store(nil)
	if known, err := p.placeOfGroups(ctx, spec); err != nil || known == place {
		return err
	}
	return p.groupsPlaces.Put(ctx, groupsKey(spec), groupsRecord{place})
}

// withoutUserinfo decides on someone whose ID token lists no groups, when userinfo has not answered either.
func (p *Providers) withoutUserinfo(ctx context.Context, cat *catalog.Catalog, spec *catalog.OIDC, id Identity, unanswered error) (Identity, error) {
	place, err := p.placeOfGroups(ctx, spec)
	switch {
	case err != nil:
		return id, err
	case isOutage(unanswered) && UsesGroups(cat):
		return id, unanswered
	case place == inIDToken, place == neverListed && errors.Is(unanswered, errNoUserinfo):
		return id, nil // The provider leaves the claim out for someone in no group.
	}
	id.GroupsUnknown = p.errGroupsUnknown(cat, spec, unanswered)
	if place == inUserinfo && UsesGroups(cat) {
		return id, id.GroupsUnknown
	}
	return id, nil
}

// errGroupsUnknown also tells the operator, where a rule would miss the groups.
func (p *Providers) errGroupsUnknown(cat *catalog.Catalog, spec *catalog.OIDC, unanswered error) error {
	if UsesGroups(cat) && p.issuer(spec.Issuer).seen.silentUserinfo.Swap(spec) != spec {
		p.Observer.Warn("auth.userinfo_refused", slog.String("issuer", spec.Issuer), slog.Any("error", unanswered))
	}
	return PutOff("userinfo", "the gateway cannot tell your groups: no ID token lists them in %q, and %v. Have an operator let the gateway use that endpoint, "+
		"or have the provider put the claim in ID tokens; once someone who is in a group has signed in with it, those in none can too", spec.GroupsClaim, unanswered)
}
