package console

import (
	"slices"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

type accountRow struct {
	adminapi.Account
	Description string
	// Stored is set if there is anything to disconnect.
	Stored bool
}

// ownAccounts are an admin's own too.
func (c *console) ownAccounts(v *visit) (rows []accountRow, _ error) {
	listed, err := invoke(c, v, adminapi.ListAccounts, adminapi.UserRef{User: v.who.User})
	stored, mcps := c.Accounts.Stored(v.who.User), c.Catalog.Current().Catalog.MCPs
	for _, a := range listed {
		row := accountRow{Account: a, Stored: slices.Contains(stored, accountOf(v.who, a.MCP))}
		if declared := mcps[a.MCP]; declared != nil {
			row.Description = declared.Description
		}
		rows = append(rows, row)
	}
	return rows, err
}

func (c *console) accounts(v *visit) (page, error) {
	rows, err := c.ownAccounts(v)
	return page{"accounts", "Accounts", rows}, err
}

func (c *console) disconnectAccount(v *visit) (string, notice, error) {
	ended, err := invoke(c, v, adminapi.DisconnectAccount, adminapi.AccountRef{MCP: v.PostFormValue("mcp")})
	return "", done("Your account at %s is disconnected.", ended.MCP).warning(ended.Warning), err
}
