// Package peer says where a request came from, and shares a rate fairly among callers who have no credential.
package peer

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// Address returns who sent a request: the nearest hop that is not within the trusted prefixes. What lies to its left
// in X-Forwarded-For is the sender's own word. The result is invalid for a connection with no IP address.
func Address(r *http.Request, trusted []string) netip.Addr {
	address, _ := parse(r.RemoteAddr)
	for chain := forwardedFor(r); isTrusted(address, trusted); {
		rest, hop, ok := cutLast(chain)
		if !ok {
			break
		}
		address, chain = hop, rest
	}
	return address
}

// Claimed returns the address that the last hop says it forwards for, whether or not it is to be believed.
func Claimed(r *http.Request) (netip.Addr, bool) {
	_, hop, ok := cutLast(forwardedFor(r))
	return hop, ok
}

// Network returns what counts as one sender. An IPv6 site is given up to a /48, and can use any address in it.
func Network(address netip.Addr) netip.Prefix {
	network, _ := address.Prefix(min(address.BitLen(), 48)) // The length is within the address.
	return network
}

func forwardedFor(r *http.Request) string {
	return strings.Join(r.Header.Values("X-Forwarded-For"), ",")
}

func cutLast(chain string) (rest string, hop netip.Addr, ok bool) {
	comma := strings.LastIndexByte(chain, ',')
	hop, ok = parse(strings.TrimSpace(chain[comma+1:]))
	return chain[:max(comma, 0)], hop, ok
}

// parse reads an address with or without a port, which some load balancers add.
func parse(text string) (netip.Addr, bool) {
	address, err := netip.ParseAddr(text)
	if err != nil {
		withPort, _ := netip.ParseAddrPort(text)
		address = withPort.Addr()
	}
	return address.Unmap().WithZone(""), address.IsValid()
}

func isTrusted(address netip.Addr, trusted []string) bool {
	return slices.ContainsFunc(trusted, func(text string) bool {
		prefix, err := netip.ParsePrefix(text)
		return err == nil && prefix.Contains(address)
	})
}
