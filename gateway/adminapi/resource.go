package adminapi

// ResourceMetadataPath serves an MCP endpoint's ResourceMetadata to anyone, when that endpoint's path follows it.
const ResourceMetadataPath = "/.well-known/oauth-protected-resource"

// Resource names the operator API in a request for a token, after the gateway's origin.
const Resource = "/_fentaris/admin"

// AuthorizationServerPath serves the metadata of a gateway that issues tokens, as RFC 8414 defines it.
const AuthorizationServerPath = "/.well-known/oauth-authorization-server"

// ResourceMetadata tells a client where to sign in, as RFC 9728 defines it.
type ResourceMetadata struct {
	Resource             string   `json:"resource"`
	ResourceName         string   `json:"resource_name"`
	AuthorizationServers []string `json:"authorization_servers"`
	Scopes               []string `json:"scopes_supported,omitempty"`
	BearerMethods        []string `json:"bearer_methods_supported"`
	// The rest are Fentaris's own additions, by authorization server. ClientIDs are the public clients of
	// `fentaris login`, whose tokens the operator API takes: never give one to an AI client.
	ClientIDs map[string]string `json:"fentaris_client_ids,omitempty"`
	// MCPClientIDs are the public clients for AI clients.
	MCPClientIDs map[string]string `json:"fentaris_mcp_client_ids,omitempty"`
	// Logins go with ClientIDs. An older gateway has none.
	Logins map[string]Login `json:"fentaris_logins,omitempty"`
}

// Login says how `fentaris login` asks one identity provider.
type Login struct {
	Scopes []string `json:"scopes"`
	// Consent is set if the provider gives a refresh token only with prompt=consent.
	Consent bool `json:"consent,omitzero"`
	// HasSecret is set if the client is the gateway's own, and has a secret that few providers let it leave out.
	HasSecret bool `json:"has_secret,omitzero"`
}
