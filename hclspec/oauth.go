package hclspec

import (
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
		AllowedRedirects:     b.texts("allowed_redirects"),
		PrivateMetadataHosts: decodeMetadataHosts(b),
		Clients:              map[string]*catalog.OAuthClient{},
	}
	b.uniqueChildren("client", func(id string, b *block) { server.Clients[id] = decodeClient(id, b) })
	b.Catalog.OAuthServer = server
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
	b.require("redirect_uris")
	return &catalog.OAuthClient{Name: b.name("name", ""), RedirectURIs: b.texts("redirect_uris"), Secret: b.secret("secret", "portal")}
}
