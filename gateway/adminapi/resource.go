package adminapi

// ResourceMetadataPath serves an MCP endpoint's ResourceMetadata to anyone, when that endpoint's path follows it.
const ResourceMetadataPath = "/.well-known/oauth-protected-resource"

// ResourceMetadata tells a client where to sign in, as RFC 9728 defines it.
type ResourceMetadata struct {
	Resource             string   `json:"resource"`
	ResourceName         string   `json:"resource_name"`
	AuthorizationServers []string `json:"authorization_servers"`
	Scopes               []string `json:"scopes_supported,omitempty"`
	BearerMethods        []string `json:"bearer_methods_supported"`
	// ClientIDs is Fentaris's own addition: for each authorization server, the public client that is registered there.
	ClientIDs map[string]string `json:"fentaris_client_ids,omitempty"`
}
