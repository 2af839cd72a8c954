package idp

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// UnknownClient stands for the client of a token that names none.
const UnknownClient = "unknown"

// clientClaims are where providers name the client that a token was issued to.
var clientClaims = []string{"azp", "client_id", "appid", "cid"}

// client returns whom the token was issued to. Claims that disagree are joined, so that none passes for the whole.
func (c tokenClaims) client(spec *catalog.OIDC) string {
	var named []string
	for _, claim := range clientClaims {
		value := c.all[claim]
		name := c.text(claim)
		if isSet(value) && value.Kind() != '"' {
			name = string(value)
		}
		if name != "" && !slices.Contains(named, name) {
			named = append(named, name)
		}
	}
	// An ID token, which some providers also give as the access token, names its client as its only audience.
	if audiences := c.audiences(); len(named) == 0 && len(audiences) == 1 && spec.Operates(audiences[0]) {
		return audiences[0]
	}
	return cmp.Or(strings.Join(named, " and "), UnknownClient)
}

// anyOperates looks at every issuer, since one provider may appear as two with the same clients.
func anyOperates(cat *catalog.Catalog, client string) bool {
	return AnyBlock(cat, func(spec *catalog.OIDC) bool { return spec.Operates(client) })
}
