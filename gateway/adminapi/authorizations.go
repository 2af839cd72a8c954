package adminapi

import "time"

// The routes about the clients that people have let in. A caller who is no admin reaches only their own.
const (
	ListAuthorizations  Route[UserRef, []Authorization]        = "authorizations/list"
	RevokeAuthorization Route[AuthorizationRef, Authorization] = "authorizations/revoke"
)

// Authorization is a client that a person has let act as them.
type Authorization struct {
	ID   string `json:"id"`
	User string `json:"user"`
	// Client is its id. ClientName is its own word, unless the configuration declares it.
	Client     string `json:"client"`
	ClientName string `json:"client_name"`
	// Redirect is where its code was sent, which says more of it than its name.
	Redirect string `json:"redirect"`
	// Resource is the endpoint that its tokens are for. The gateway's origin alone stands for every endpoint.
	Resource string    `json:"resource"`
	Created  time.Time `json:"created"`
	// LastUsed is when it last made a request or was given a token.
	LastUsed time.Time `json:"last_used"`
	// Expires is when the person must sign in again at the latest.
	Expires time.Time `json:"expires"`
	// Problem says why its tokens are refused for now, if they are.
	Problem string `json:"problem,omitzero"`
}

// AuthorizationRef names an authorization by its id, or by one of its tokens.
type AuthorizationRef struct {
	ID string `json:"id"`
}
