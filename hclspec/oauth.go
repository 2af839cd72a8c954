package hclspec

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

const (
	defaultTokenLifetime   = catalog.Duration(time.Hour)
	defaultRefreshLifetime = catalog.Duration(30 * 24 * time.Hour)
	// Clients are told a token's life in whole seconds.
	minLifetime = catalog.Duration(time.Second)
	maxLifetime = catalog.Duration(3650 * 24 * time.Hour)
)

func decodeOAuthServer(_ string, b *block) {
	server := &catalog.OAuthServer{
		TokenLifetime:        b.lifetime("token_lifetime", defaultTokenLifetime),
		RefreshLifetime:      b.lifetime("refresh_lifetime", defaultRefreshLifetime),
		LimitRedirects:       b.has("allowed_redirects"),
		AllowedRedirects:     b.redirects("allowed_redirects", catalog.CheckRedirectPattern),
		NoMetadataDocuments:  !b.flag("metadata_documents", true),
		PrivateMetadataHosts: decodeMetadataHosts(b),
		Clients:              map[string]*catalog.OAuthClient{},
	}
	b.uniqueChildren("client", func(id string, b *block) { server.Clients[id] = decodeClient(id, b) })
	b.Catalog.OAuthServer = server
	if server.TokenLifetime > server.RefreshLifetime && b.has("token_lifetime") && !b.ask("token_lifetime").failed && !b.ask("refresh_lifetime").failed {
		b.warnAt(b.place("token_lifetime"), "token_lifetime is longer than refresh_lifetime",
			"No token outlasts its authorization, so each ends within %s. Shorten the one, or lengthen the other.", server.RefreshLifetime)
	}
	checkIssuer(b)
}

// checkIssuer refuses an issuer that would be the bound address, where that is no name for other machines to trust.
// The gateway block has been decoded, since its type sorts first.
func checkIssuer(b *block) {
	gateway, at := b.Catalog.Gateway, b.declared["gateway"][""]
	host, _, _ := net.SplitHostPort(gateway.Listen)
	if gateway.PublicOrigin == "" && !isLoopback(host) && !b.Flawed[catalog.Pos{File: at.Filename, Line: at.Start.Line}] {
		b.fail("", "The gateway needs a public_origin to issue tokens",
			`It listens on %s, and an issuer must be https unless it is loopback. Set one such as "https://mcp.example" in the gateway block.`, gateway.Listen)
	}
}

// redirects reads addresses, or patterns for them.
func (b *block) redirects(attribute string, check func(string) error) []string {
	addresses := b.texts(attribute)
	for i, address := range addresses {
		if err := check(address); err != nil {
			b.errorAt(b.itemPlace(attribute, i), "Invalid "+attribute, "Entry %d is refused: %v.", i+1, err)
		}
	}
	return addresses
}

func (b *block) lifetime(name string, fallback catalog.Duration) catalog.Duration {
	lifetime := b.duration(name, fallback)
	if lifetime < minLifetime || lifetime > maxLifetime {
		b.invalid(name, "It must be from %s to %s. Leave it out for %s.", minLifetime, maxLifetime, fallback)
	}
	return lifetime
}

// decodeMetadataHosts reads hosts, each with or without a port, and returns them in lower case.
func decodeMetadataHosts(b *block) (hosts []string) {
	const attribute = "private_metadata_hosts"
	for i, text := range b.texts(attribute) {
		if host := strings.ToLower(text); isHost(host) {
			hosts = append(hosts, host)
		} else {
			b.errorAt(b.itemPlace(attribute, i), "Invalid "+attribute,
				`Each is a host, or a host and a port, such as "apps.corp.example", "10.0.0.7:8443" or "[fd00::7]", with no scheme, path or pattern.`)
		}
	}
	return hosts
}

// isHost reports whether a text is a host as a URL gives it, perhaps with a port.
func isHost(text string) bool {
	address, err := url.Parse("https://" + text)
	if err != nil || address.Host != text || strings.HasSuffix(text, ":") {
		return false
	}
	if port, err := strconv.ParseUint(address.Port(), 10, 16); address.Port() != "" && (err != nil || port == 0) {
		return false
	}
	name := address.Hostname()
	if _, err := netip.ParseAddr(name); err == nil {
		return strings.HasPrefix(text+":", net.JoinHostPort(name, ""))
	}
	return name != "" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789._-") == ""
}

func decodeClient(id string, b *block) *catalog.OAuthClient {
	if problem := clientIDProblem(id); problem != "" {
		b.errorAt(b.labelPlace(), "Invalid client id", "%s", problem)
	}
	b.require("redirect_uris")
	client := &catalog.OAuthClient{Name: b.name("name", ""), RedirectURIs: b.redirects("redirect_uris", catalog.CheckRedirect), Secret: b.secret("secret", "portal")}
	if len(client.RedirectURIs) == 0 {
		b.invalid("redirect_uris", `With no address, the client could never sign in. Give one such as "https://portal.example/callback".`)
	}
	// A variable or a lookup with no value never widens access.
	if !b.has("secret") && b.expression("secret") != nil {
		b.invalid("secret", "It is null, which here would mean a public client. Give it a secret, or leave it out if that is what you want.")
	}
	return client
}

// clientIDProblem keeps a declared client apart from every other kind, since conditions know a client by its id alone.
func clientIDProblem(id string) string {
	switch {
	case id == catalog.LoginClient:
		return fmt.Sprintf("%q is the id of `fentaris login`. Choose another.", id)
	case strings.HasPrefix(id, catalog.RegisteredClientPrefix):
		return fmt.Sprintf("Ids that begin with %s are given to clients that register themselves. Choose another.", catalog.RegisteredClientPrefix)
	case strings.Contains(id, "://"):
		return `A client whose id is a URL describes itself there, and needs no block. Choose a word such as "portal".`
	case strings.ContainsFunc(id, func(r rune) bool { return r < ' ' || r > '~' }):
		return "OAuth takes only printable ASCII in an id. Put what people should read in name."
	}
	return nameProblem(id)
}
