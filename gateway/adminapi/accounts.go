package adminapi

import "time"

// The routes about people's own accounts at servers in the cloud. A caller who is no admin reaches only their own.
const (
	ListAccounts      Route[UserRef, []Account]               = "accounts/list"
	ConnectAccount    Route[AccountRequest, Account]          = "accounts/connect"
	DisconnectAccount Route[AccountRef, AccountDisconnection] = "accounts/disconnect"
)

// AccountStatus says whether a person's calls to an MCP can be made as them.
type AccountStatus string

// The statuses.
const (
	AccountConnected AccountStatus = "connected"
	// AccountRequired has never been connected as the MCP now needs it.
	AccountRequired AccountStatus = "required"
	// AccountExpired was connected, and no longer works.
	AccountExpired AccountStatus = "expired"
)

// Account is one person's at one MCP. It holds no token and no value.
type Account struct {
	MCP    string        `json:"mcp"`
	User   string        `json:"user"`
	Status AccountStatus `json:"status"`
	Scopes []string      `json:"scopes"`
	// ConnectedAt is nil while the account is required.
	ConnectedAt *time.Time `json:"connected_at"`
	// Problem says why the person should connect, if they should.
	Problem string `json:"problem,omitzero"`
	// URL is the page on which they do. It works for no one else.
	URL string `json:"url,omitzero"`
}

// AccountRef names an account. With no User, it is the caller's.
type AccountRef struct {
	MCP  string `json:"mcp"`
	User string `json:"user,omitzero"`
}

// AccountRequest gives some of an MCP's user_values, by field. With none it changes nothing, and only asks for the Account.
type AccountRequest struct {
	AccountRef
	Values map[string]string `json:"values,omitempty"`
}

// AccountDisconnection is an account that has been forgotten.
type AccountDisconnection struct {
	MCP  string `json:"mcp"`
	User string `json:"user"`
	// Warning says that its tokens could not be revoked at the provider.
	Warning string `json:"warning,omitzero"`
}
