package catalog

// LoginClient is the id under which `fentaris login` signs in at a gateway. No other client may have it.
const LoginClient = "fentaris-login"

// RegisteredClientPrefix begins the id of each client that registers itself, and of no other.
const RegisteredClientPrefix = "dyn_"

// OAuthServer has the gateway issue tokens to MCP clients.
type OAuthServer struct {
	TokenLifetime   Duration `json:"token_lifetime"`
	RefreshLifetime Duration `json:"refresh_lifetime"`
	// LimitRedirects confines the clients that are not declared to AllowedRedirects, which may be empty.
	LimitRedirects   bool     `json:"limit_redirects,omitzero"`
	AllowedRedirects []string `json:"allowed_redirects,omitempty"`
	// NoMetadataDocuments has clients register instead, for a gateway that cannot fetch their documents.
	NoMetadataDocuments bool `json:"no_metadata_documents,omitzero"`
	// PrivateMetadataHosts may serve clients' metadata documents from a private address.
	PrivateMetadataHosts []string `json:"private_metadata_hosts,omitempty"`
	// Clients are the declared ones, by client id.
	Clients map[string]*OAuthClient `json:"clients,omitempty"`
}

// OAuthClient is a client that was registered beforehand.
type OAuthClient struct {
	// Name is what people are shown, if not its id.
	Name         string   `json:"name,omitzero"`
	RedirectURIs []string `json:"redirect_uris"`
	// Secret is the name of a declared secret. A public client has none.
	Secret string `json:"secret,omitzero"`
}
