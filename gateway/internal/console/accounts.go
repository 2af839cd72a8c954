package console

import (
	"net/http"
	"slices"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

type accountList struct {
	Accounts     []accountRow
	Disconnected *adminapi.AccountDisconnection
}

type accountRow struct {
	adminapi.Account
	Description string
	// Stored is set if there is anything to disconnect.
	Stored bool
}

// accounts shows people their own, admins too.
func (c *console) accounts(v *visit) (page, error) {
	var shown accountList
	if v.Method == http.MethodPost {
		ended, err := invoke(c, v, adminapi.DisconnectAccount, adminapi.AccountRef{MCP: v.PostFormValue("mcp")})
		if shown.Disconnected = &ended; err != nil {
			return page{}, err
		}
	}
	listed, err := invoke(c, v, adminapi.ListAccounts, adminapi.UserRef{User: v.who.User})
	stored, mcps := c.Accounts.Stored(v.who.User), c.Catalog.Current().Catalog.MCPs
	for _, a := range listed {
		row := accountRow{Account: a, Stored: slices.Contains(stored, accountOf(v.who, a.MCP))}
		if declared := mcps[a.MCP]; declared != nil {
			row.Description = declared.Description
		}
		shown.Accounts = append(shown.Accounts, row)
	}
	return page{"accounts", "Accounts", shown}, err
}
