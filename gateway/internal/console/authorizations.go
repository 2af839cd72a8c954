package console

import (
	"net/http"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

type clientList struct {
	Authorizations []adminapi.Authorization
	Revoked        *adminapi.Authorization
}

// clients shows people their own, admins too: theirs is the page that the consent page points to.
func (c *console) clients(v *visit) (_ page, err error) {
	var shown clientList
	if v.Method == http.MethodPost {
		revoked, err := invoke(c, v, adminapi.RevokeAuthorization, adminapi.AuthorizationRef{ID: v.PostFormValue("id")})
		if shown.Revoked = &revoked; err != nil {
			return page{}, err
		}
	}
	shown.Authorizations, err = invoke(c, v, adminapi.ListAuthorizations, adminapi.UserRef{User: v.who.User})
	return page{"clients", "Clients", shown}, err
}
