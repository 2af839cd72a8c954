package clients

import (
	"net/netip"
	"slices"
	"strings"
)

// specialNetworks are the special-purpose blocks (RFC 6890 and its successors) that netip has no test for.
var specialNetworks = []string{
	"0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "192.0.2.0/24", "192.31.196.0/24", "192.52.193.0/24", "192.88.99.0/24", "192.175.48.0/24",
	"198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "240.0.0.0/4",
	"168.63.129.16/32", // Azure's service for each of its machines.
	"2001::/23", "2001:db8::/32", "2002::/16", "2620:4f:8000::/48", "3fff::/20",
}

// isPublic reports whether an address belongs to the internet at large.
func isPublic(address netip.Addr) bool {
	address = address.Unmap()
	within := func(network string) bool { return netip.MustParsePrefix(network).Contains(address) }
	if within("64:ff9b::/96") { // NAT64, by which a gateway with only IPv6 reaches the IPv4 address at its end.
		return isPublic(netip.AddrFrom4([4]byte(address.AsSlice()[12:])))
	}
	return (address.Is4() || within("2000::/3")) && address.IsGlobalUnicast() && !address.IsPrivate() && !slices.ContainsFunc(specialNetworks, within)
}

// isInternalName reports whether a name in lower case can only mean something within a network.
func isInternalName(host string) bool {
	dot := strings.LastIndexByte(host, '.')
	return dot < 0 || slices.Contains([]string{"localhost", "localdomain", "local", "internal", "intranet", "corp", "home", "lan", "svc", "arpa"}, host[dot+1:])
}
