package clients

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/peer"
)

// Redirect is where a browser goes with the answer for a client.
type Redirect struct {
	// URI is as the client asked for it.
	URI string
	// Host is what a person is shown: a host in ASCII, or an application's scheme with what follows it up to the path.
	Host string
	// Local means that any program on the person's machine could be the one that receives the answer.
	Local bool
}

// Redirect checks the redirect_uri of an authorization request. An empty one means the client's only redirect.
func (g *Registry) Redirect(c Client, asked string) (Redirect, error) {
	usable := c.RedirectURIs
	if c.Kind != Declared && c.Kind != Login {
		usable = g.allowed(usable)
	}
	if asked == "" && len(usable) == 1 {
		asked = usable[0]
	}
	if asked == "" {
		return Redirect{}, invalidRequest("The request has no redirect_uri. Only a client that has exactly one may leave it out.")
	}
	if err := catalog.CheckRedirect(asked); err != nil {
		return Redirect{}, invalidRequest("The redirect_uri cannot be used: %v.", err)
	}
	isAsked := func(uri string) bool { return withoutLoopbackPort(uri) == withoutLoopbackPort(asked) }
	switch {
	case !slices.ContainsFunc(c.RedirectURIs, isAsked):
		return Redirect{}, invalidRequest("The redirect_uri is not one of this client's. %s", c.Kind.redirectAdvice())
	case !slices.ContainsFunc(usable, isAsked):
		return Redirect{}, invalidRequest("This gateway does not allow the client's redirect_uri. Its operator can add it to allowed_redirects in oauth_server.")
	}
	return describeRedirect(asked)
}

func (k Kind) redirectAdvice() string {
	switch k {
	case Declared:
		return "The gateway's operator can add it to redirect_uris in the client's block."
	case Registered:
		return "In the client, clear this server's authentication, so that it registers anew."
	case Documented:
		return "The client's metadata document must list it."
	}
	return "Sign in with fentaris login."
}

// allowed returns the redirects that allowed_redirects lets through now.
func (g *Registry) allowed(uris []string) []string {
	server := g.server()
	return slices.DeleteFunc(slices.Clone(uris), func(uri string) bool { return !server.AllowsRedirect(uri) })
}

func describeRedirect(uri string) (Redirect, error) {
	parsed, err := url.Parse(uri)
	if err != nil {
		return Redirect{}, invalidRequest("The redirect_uri is not an address.")
	}
	host := strings.ToLower(parsed.Host)
	if parsed.Scheme != "https" && parsed.Scheme != "http" {
		// The scheme decides who gets the answer. The host alone could be any that people trust.
		return Redirect{URI: uri, Host: parsed.Scheme + "://" + host, Local: true}, nil
	}
	name := strings.ToLower(parsed.Hostname())
	address, _ := netip.ParseAddr(name)
	return Redirect{URI: uri, Host: host, Local: peer.IsLoopback(name) || strings.HasSuffix(name, ".localhost") || address.IsUnspecified()}, nil
}

// withoutLoopbackPort leaves out the port that a native client is given anew at each start (RFC 8252, section 7.3).
// It also fills an empty path: VS Code is declared without the / that it sends.
func withoutLoopbackPort(uri string) string {
	parsed, err := url.Parse(uri)
	if err != nil || !peer.IsLoopback(parsed.Hostname()) {
		return uri
	}
	host := strings.TrimSuffix(parsed.Host, ":"+parsed.Port())
	if parsed.Path == "" {
		host += "/"
	}
	return strings.Replace(uri, "//"+parsed.Host, "//"+host, 1)
}
