// Package oauth is the authorisation server that MCP clients expect: the code flow with PKCE, in front of the company's
// identity provider or the gateway's keys. It speaks the protocol. The pages are the console's, and the tokens are auth's.
package oauth

import (
	"cmp"
	"context"
	"net/http"

	"github.com/go-json-experiment/json"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/audit"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/oauth/clients"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/internal/signin"
)

// Root is the path under which the endpoints lie. A browser goes to AuthorizePath, and programs to the others.
const (
	Root          = "/_fentaris/oauth"
	AuthorizePath = Root + "/authorize"
	tokenPath     = clients.TokenPath
	registerPath  = Root + "/register"
	revokePath    = Root + "/revoke"
)

// Options are the parts that a Server works with.
type Options struct {
	Auth     *auth.Service
	SignIn   *signin.Service
	Audit    *audit.Recorder
	Catalog  *live.Catalog
	DB       *records.DB
	Observer *observe.Observer
	// Secret reads a declared secret.
	Secret func(cat *catalog.Catalog, name string) (string, error)
	// EndJoinTokens ends those that were made with a credential.
	EndJoinTokens func(ctx context.Context, credential string) error
	// Spread returns once the other gateways have what this one has written, or have had time to get it.
	Spread func(context.Context)
}

// Server serves adminapi.AuthorizationServerPath, and all under Root but AuthorizePath.
type Server struct {
	Options
	mux      *http.ServeMux
	clients  *clients.Registry
	consents *records.Table[userConsents]
	pace     *pacer
}

// New returns a Server, which answers 404 while the catalog has no oauth_server.
func New(options Options) *Server {
	s := &Server{
		Options: options, mux: http.NewServeMux(), consents: records.NewTable[userConsents](options.DB, "oauth_consent"), pace: newPacer(),
		clients: clients.New(clients.Options{
			DB: options.DB, Catalog: options.Catalog, Observer: options.Observer, Secret: options.Secret, Origin: options.Auth.Origin,
		}),
	}
	s.mux.HandleFunc("GET "+adminapi.AuthorizationServerPath, s.serveMetadata)
	s.mux.HandleFunc("POST "+registerPath, s.clients.ServeRegistration)
	s.mux.HandleFunc("POST "+tokenPath, s.forClients(s.serveToken))
	s.mux.HandleFunc("POST "+revokePath, s.forClients(s.serveRevocation))
	return s
}

// errOff is the answer of every endpoint while there is no oauth_server.
var errOff = &clients.Error{
	Status: http.StatusNotFound, Code: "invalid_request", Description: "this gateway issues no tokens: its configuration needs an oauth_server block",
}

func (s *Server) settings() *catalog.OAuthServer { return s.Catalog.Current().Catalog.OAuthServer }

// ServeHTTP lets any page call these endpoints, since none of them reads a cookie.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Access-Control-Allow-Origin", "*")
	w.Header().Set("Access-Control-Expose-Headers", "Retry-After, WWW-Authenticate")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	switch {
	case r.Method == http.MethodOptions:
		w.Header().Set("Access-Control-Allow-Methods", "GET, POST")
		w.Header().Set("Access-Control-Allow-Headers", "Authorization, Content-Type, Mcp-Protocol-Version, *")
		w.WriteHeader(http.StatusNoContent)
	case s.settings() == nil:
		clients.WriteError(w, errOff)
	default:
		s.mux.ServeHTTP(w, r)
	}
}

// metadata describes the server, as RFC 8414 defines it.
type metadata struct {
	Issuer                string   `json:"issuer"`
	AuthorizationEndpoint string   `json:"authorization_endpoint"`
	TokenEndpoint         string   `json:"token_endpoint"`
	RegistrationEndpoint  string   `json:"registration_endpoint"`
	RevocationEndpoint    string   `json:"revocation_endpoint"`
	ResponseTypes         []string `json:"response_types_supported"`
	ResponseModes         []string `json:"response_modes_supported"`
	GrantTypes            []string `json:"grant_types_supported"`
	ChallengeMethods      []string `json:"code_challenge_methods_supported"`
	TokenAuthMethods      []string `json:"token_endpoint_auth_methods_supported"`
	RevocationAuthMethods []string `json:"revocation_endpoint_auth_methods_supported"`
	TokenAlgorithms       []string `json:"token_endpoint_auth_signing_alg_values_supported"`
	RevocationAlgorithms  []string `json:"revocation_endpoint_auth_signing_alg_values_supported"`
	MetadataDocuments     bool     `json:"client_id_metadata_document_supported"`
	NamesIssuer           bool     `json:"authorization_response_iss_parameter_supported"`
}

func (s *Server) serveMetadata(w http.ResponseWriter, _ *http.Request) {
	origin, settings := s.Auth.Origin(), cmp.Or(s.settings(), &catalog.OAuthServer{})
	writeJSON(w, metadata{
		Issuer: origin, AuthorizationEndpoint: origin + AuthorizePath, TokenEndpoint: origin + tokenPath,
		RegistrationEndpoint: origin + registerPath, RevocationEndpoint: origin + revokePath,
		ResponseTypes: []string{"code"}, ResponseModes: []string{"query"}, GrantTypes: []string{codeGrant, refreshGrant}, ChallengeMethods: []string{"S256"},
		TokenAuthMethods: clients.AuthMethods, RevocationAuthMethods: clients.AuthMethods, MetadataDocuments: !settings.NoMetadataDocuments, NamesIssuer: true,
		TokenAlgorithms: clients.SigningAlgorithms, RevocationAlgorithms: clients.SigningAlgorithms,
	})
}

func writeJSON[T any](w http.ResponseWriter, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	_ = json.MarshalWrite(w, value) // The caller has gone.
}

// refuse returns the error that a request with a fault of its own is answered with.
func refuse(code, description string) *clients.Error {
	return &clients.Error{Status: http.StatusBadRequest, Code: code, Description: description}
}
