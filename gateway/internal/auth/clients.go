package auth

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

const (
	oidcCredential = "oidc:"
	// unknownClient stands for the client of a token that names none.
	unknownClient = "unknown"
)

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
	return cmp.Or(strings.Join(named, " and "), unknownClient)
}

// checkClient says why a token may not be used as an operator's. A client's id is its issuer's, whichever of that
// issuer's blocks lists it.
func checkClient(cat *catalog.Catalog, who Principal) error {
	client, accepting := strings.TrimPrefix(who.Credential, oidcCredential), cat.OIDC[who.Issuer]
	if accepting == nil {
		return errIssuerGone
	}
	if client == unknownClient {
		return forbidden("client", "the token names no client, and only those of `login_client_id` and `operator_clients` act as operators: "+
			"use `fentaris login URL` or a key, or have the identity provider add the azp claim")
	}
	if anyValue(cat.OIDC, func(spec *catalog.OIDC) bool { return spec.Issuer == accepting.Issuer && spec.Operates(client) }) {
		return nil
	}
	return forbidden("client", "the token was issued to the client %.200q, and only those of `login_client_id` and `operator_clients` act as operators: "+
		"use `fentaris login URL` or a key", client)
}

// anyOperates looks at every issuer, since one provider may appear as two with the same clients.
func anyOperates(issuers map[string]*catalog.OIDC, client string) bool {
	return anyValue(issuers, func(spec *catalog.OIDC) bool { return spec.Operates(client) })
}

func anyValue[V any](named map[string]V, matches func(V) bool) bool {
	for _, value := range named {
		if matches(value) {
			return true
		}
	}
	return false
}
