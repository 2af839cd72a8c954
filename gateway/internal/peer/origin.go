package peer

import (
	"cmp"
	"net"
	"net/url"
	"strings"
)

// IsLoopback reports whether a host, given without its port, is a name of this machine that no one can rebind.
func IsLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// SameOrigin compares the scheme, host and port of two addresses. It takes all the names of loopback for one.
func SameOrigin(a, b *url.URL) bool {
	sameHost := strings.EqualFold(a.Hostname(), b.Hostname()) || IsLoopback(a.Hostname()) && IsLoopback(b.Hostname())
	return sameHost && a.Scheme == b.Scheme && portOf(a) == portOf(b)
}

func portOf(address *url.URL) string {
	if address.Scheme == "http" {
		return cmp.Or(address.Port(), "80")
	}
	return cmp.Or(address.Port(), "443")
}
