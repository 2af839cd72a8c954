package console

import "github.com/fentaris/fentaris-go/gateway/adminapi"

// ownClients are an admin's own too: theirs is the page that the consent page points to.
func (c *console) ownClients(v *visit) ([]adminapi.Authorization, error) {
	return invoke(c, v, adminapi.ListAuthorizations, adminapi.UserRef{User: v.who.User})
}

func (c *console) clients(v *visit) (page, error) {
	clients, err := c.ownClients(v)
	return page{"clients", "Clients", clients}, err
}

func (c *console) revokeClient(v *visit) (string, notice, error) {
	ended, err := invoke(c, v, adminapi.RevokeAuthorization, adminapi.AuthorizationRef{ID: v.PostFormValue("id")})
	return "", done("%s is signed out.", ended.ClientName), err
}

// clientName is the id of a client, or what it calls itself if its user has let it in. No one need have checked that
// name, so it is quoted.
func (c *console) clientName(user, client string) string {
	if client == "" {
		return ""
	}
	for _, authorization := range c.Auth.Authorizations(user) {
		if described := c.Auth.Describe(authorization); described.Client == client && described.ClientName != client {
			return "“" + described.ClientName + "”"
		}
	}
	return client
}
