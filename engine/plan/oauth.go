package plan

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

const (
	oauthAddress  = "oauth_server"
	clientAddress = oauthAddress + ".client."
)

// oauthSettings is an oauth_server block as it is written, without its clients, which are declarations of their own.
type oauthSettings struct {
	TokenLifetime        catalog.Duration `json:"token_lifetime"`
	RefreshLifetime      catalog.Duration `json:"refresh_lifetime"`
	AllowedRedirects     *[]string        `json:"allowed_redirects"`
	MetadataDocuments    bool             `json:"metadata_documents"`
	PrivateMetadataHosts []string         `json:"private_metadata_hosts,omitempty"`
}

func oauthChanges(from, to *catalog.OAuthServer) []Change {
	settings := func(server *catalog.OAuthServer) map[string]oauthSettings {
		if server == nil {
			return nil
		}
		written := oauthSettings{server.TokenLifetime, server.RefreshLifetime, nil, !server.NoMetadataDocuments, server.PrivateMetadataHosts}
		if server.LimitRedirects {
			written.AllowedRedirects = &server.AllowedRedirects
		}
		return one(oauthAddress, written)
	}
	return append(compare("", settings(from), settings(to), jsontext.Value(`{"allowed_redirects":null,"metadata_documents":true}`)),
		compare(clientAddress, declaredClients(from), declaredClients(to), jsontext.Value("{}"))...)
}

func declaredClients(server *catalog.OAuthServer) map[string]*catalog.OAuthClient {
	if server == nil {
		return nil
	}
	return server.Clients
}

// oauth names what signs clients out, and what lets more of them in.
func (n *noticeList) oauth(before, after *catalog.Catalog) {
	was, is := before.OAuthServer, after.OAuthServer
	switch {
	case was == nil && is == nil:
		return
	case is == nil:
		n.add(SignsOut, oauthAddress, "The gateway stops issuing and accepting its own tokens: every client that signed in here is signed out, `fentaris login` too.")
		return
	case was == nil:
		n.add(OpensAccess, oauthAddress, "The gateway issues tokens: anyone who can sign in to the console can let %s act as them.", undeclaredClients(is))
		was = &catalog.OAuthServer{}
	default:
		if before.Gateway.PublicOrigin != after.Gateway.PublicOrigin {
			n.add(SignsOut, "gateway", "The change of public_origin changes the issuer and every endpoint's address: each client needs the new URL, and signs in again.")
		}
		if is.RefreshLifetime < was.RefreshLifetime {
			n.add(SignsOut, oauthAddress, "Clients must sign in again after %s, not %s.", is.RefreshLifetime, was.RefreshLifetime)
		}
		n.redirects(was, is)
		if is.NoMetadataDocuments && !was.NoMetadataDocuments {
			n.add(SignsOut, oauthAddress, "Clients that are known by a metadata document are signed out at their next refresh, and must register.")
		}
		if loss := without(was.PrivateMetadataHosts, is.PrivateMetadataHosts); len(loss) > 0 {
			n.add(SignsOut, oauthAddress, "Clients whose metadata is at a private address of %s can no longer sign in.", some(loss))
		}
	}
	if gain := without(is.PrivateMetadataHosts, was.PrivateMetadataHosts); len(gain) > 0 {
		n.add(OpensAccess, oauthAddress, "Anyone who reaches the gateway can have it fetch a client's metadata from %s, even at a private address.", some(gain))
	}
	for _, id := range keysOf(was.Clients, is.Clients) {
		n.client(id, was.Clients[id], is.Clients[id], before, after)
	}
}

// undeclaredClients words which of them may sign in.
func undeclaredClients(server *catalog.OAuthServer) string {
	switch {
	case !server.LimitRedirects:
		return "any client"
	case len(server.AllowedRedirects) == 0:
		return "a declared client"
	}
	return "a declared client, or one that redirects to " + some(server.AllowedRedirects) + ","
}

func (n *noticeList) redirects(was, is *catalog.OAuthServer) {
	switch {
	case was.LimitRedirects && !is.LimitRedirects:
		n.add(OpensAccess, oauthAddress, "Any client can register and sign in, wherever it redirects to.")
	case !was.LimitRedirects && is.LimitRedirects:
		n.add(SignsOut, oauthAddress, "Only %s can sign in. Any other is signed out.", undeclaredClients(is))
	default:
		if gain := without(is.AllowedRedirects, was.AllowedRedirects); len(gain) > 0 {
			n.add(OpensAccess, oauthAddress, "Clients that redirect to %s can register and sign in.", some(gain))
		}
		if loss := without(was.AllowedRedirects, is.AllowedRedirects); len(loss) > 0 {
			n.add(SignsOut, oauthAddress, "Clients that redirect to %s are signed out, unless they are declared or another pattern allows them.", some(loss))
		}
	}
}

func (n *noticeList) client(id string, was, is *catalog.OAuthClient, before, after *catalog.Catalog) {
	address := clientAddress + id
	switch {
	case is == nil:
		n.add(SignsOut, address, "Client %q is signed out, for everyone who has let it in.", id)
		return
	case was == nil:
		n.add(OpensAccess, address, "Client %q can sign in, and gets its codes at %s.", id, some(is.RedirectURIs))
		return
	case was.Secret != "" && is.Secret == "":
		n.add(OpensAccess, address, "Client %q needs no secret any more: any program that gets its codes can use its id.", id)
	case is.Secret != "" && (was.Secret == "" || before.Secrets[was.Secret] != after.Secrets[is.Secret]):
		n.add(SignsOut, address, "Client %q can neither sign in nor refresh until it presents the value of secret %q.", id, is.Secret)
	}
	if gain := without(is.RedirectURIs, was.RedirectURIs); len(gain) > 0 {
		n.add(OpensAccess, address, "Client %q also gets its codes at %s.", id, some(gain))
	}
	if loss := without(was.RedirectURIs, is.RedirectURIs); len(loss) > 0 {
		n.add(SignsOut, address, "Client %q can no longer sign in through %s.", id, some(loss))
	}
}
